//! The index as a page with links, and as Markdown that needs no other file.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use waymark_analysis::STYLE;
use waymark_analysis::escape::{self, xml};

use super::claims::{self, Claim};
use super::standing::Standing;

const TITLE: &str = "Studies and verdicts";

/// What every study was run with.
fn settings(studies: &[Standing]) -> String {
    match studies.first().map(|study| study.overrides.as_str()) {
        None | Some("") => "Each study at its default profile.".to_owned(),
        Some(overrides) => format!("Each study with {overrides}, and not at its defaults."),
    }
}

fn has_section(study: &&Standing) -> bool {
    !study.claims.is_empty() || !study.faults.is_empty()
}

pub fn markdown(studies: &[Standing]) -> String {
    let text = escape::markdown;
    let mut page = format!("# {TITLE}\n\n{}\n\n", text(&settings(studies)));
    page += "| Study | State | Verdicts |\n|---|---|---|\n";
    for study in studies {
        let bold = if study.faults.is_empty() { "" } else { "**" };
        let (name, state, tally) = (text(&study.name), study.state(), study.tally());
        page += &format!("| {name} | {bold}{state}{bold} | {tally} |\n");
    }
    for study in studies.iter().filter(has_section) {
        page += &format!("\n## {}\n", text(&study.name));
        page.extend(study.faults.iter().map(|fault| format!("\n> {}\n", text(fault))));
        if !study.claims.is_empty() {
            page += &format!("\n{}", claims::markdown(&study.claims));
        }
    }
    page
}

/// The page, with links from `folder`, so that it can be moved along with the reports.
pub fn html(studies: &[Standing], folder: &Path) -> String {
    let overview = studies.iter().map(|study| {
        let links = study
            .reports
            .iter()
            .map(|(job, page)| format!("<a href=\"{}\">{}</a>", address(folder, page), xml(job)));
        let class = if study.faults.is_empty() { "" } else { " class=\"surprise\"" };
        let (name, state, tally) = (xml(&study.name), study.state(), study.tally());
        let links = links.collect::<Vec<_>>().join("<br>");
        format!("<td>{name}</td><td{class}>{state}</td><td>{tally}</td><td>{links}</td>")
    });
    let mut body = format!("<p class=\"note\">{}</p>\n", xml(&settings(studies)));
    body += &table(&["Study", "State", "Verdicts", "Report"].map(String::from), overview);
    for study in studies.iter().filter(has_section) {
        body += &format!("<h2>{}</h2>\n", xml(&study.name));
        let fault = |fault: &String| format!("<p class=\"surprise\">{}</p>\n", xml(fault));
        body.extend(study.faults.iter().map(fault));
        if !study.claims.is_empty() {
            let (header, level) = claims::header(&study.claims);
            body += &table(&header, study.claims.iter().map(|claim| row(claim, level)));
        }
    }
    format!(
        r#"<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{TITLE}</title>
<style>
{STYLE}.scroll, table {{ width: 100%; }}
.words {{ min-width: 7rem; white-space: normal; }}
</style>
</head>
<body>
<main>
<h1>{TITLE}</h1>
{body}</main>
</body>
</html>
"#
    )
}

fn table(header: &[String], rows: impl Iterator<Item = String>) -> String {
    let header: String = header.iter().map(|name| format!("<th>{name}</th>")).collect();
    let rows: String = rows.map(|cells| format!("<tr>{cells}</tr>\n")).collect();
    format!("<div class=\"scroll\"><table>\n<tr>{header}</tr>\n{rows}</table></div>\n")
}

fn row(claim: &Claim, level: f64) -> String {
    let [statement, paper, test, ours] = claim.cells(level).map(|cell| xml(&cell));
    let tone = match claim.verdict.as_str() {
        "reproduced" => "good",
        "not reproduced" => "bad",
        "inconclusive" => "unsure",
        _ => "unjudged",
    };
    let surprise = claim.surprise.as_deref().map(xml);
    let surprise =
        surprise.map(|expected| format!("<p class=\"surprise\">Expected: {expected}</p>"));
    format!(
        "<td class=\"long\">{statement}</td><td class=\"words\">{paper}</td>\
         <td class=\"words\">{test}</td><td>{ours}</td>\
         <td><span class=\"badge {tone}\">{}</span>{}</td>",
        xml(&claim.verdict),
        surprise.unwrap_or_default()
    )
}

/// The relative URL of `file` from `folder`. Both are absolute.
fn address(folder: &Path, file: &Path) -> String {
    let file = file.canonicalize().unwrap_or_else(|_| file.to_owned());
    let shared = folder.iter().zip(&file).take_while(|(one, other)| one == other).count();
    let up = folder.iter().skip(shared).map(|_| "..".as_ref());
    let path: PathBuf = up.chain(file.iter().skip(shared)).collect();
    let encode = |&byte: &u8| match byte.is_ascii_alphanumeric() || b"/.-_=".contains(&byte) {
        true => char::from(byte).to_string(),
        false => format!("%{byte:02X}"),
    };
    path.as_os_str().as_bytes().iter().map(encode).collect()
}
