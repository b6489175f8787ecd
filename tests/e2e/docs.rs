//! The manual's examples run, and its generated page is current.
//!
//! A fenced block marked `file=NAME` or `append=NAME` is written to that file. In a `console`
//! block, each `$` line is run, and must print the lines below it, in which `...` is any text.

use std::fs;
use std::path::{Path, PathBuf};

use crate::project::{Output, Project, REPOSITORY, WAYMARK, files};

fn page(name: &str) -> String {
    fs::read_to_string(format!("{REPOSITORY}/{name}")).unwrap()
}

/// Each fenced block's first line and its body.
fn blocks(page: &str) -> impl Iterator<Item = (&str, &str)> {
    page.split("\n```").skip(1).step_by(2).filter_map(|block| block.split_once('\n'))
}

fn fits(line: &str, pattern: &str) -> bool {
    let mut parts = pattern.split("...").map(str::trim_end);
    let rest = line.strip_prefix(parts.next().unwrap_or_default());
    let rest = parts.fold(rest, |rest, part| Some(rest?.split_once(part)?.1));
    rest.is_some_and(|rest| rest.is_empty() || pattern.ends_with("..."))
}

fn follow(name: &str, more_programs: Option<PathBuf>) {
    let (project, text) = (Project::empty(), page(name));
    let own = Path::new(WAYMARK).parent().unwrap();
    let inherited = std::env::var_os("PATH").unwrap();
    let search = [own.to_owned(), own.join("examples")]
        .into_iter()
        .chain(more_programs)
        .chain(std::env::split_paths(&inherited));
    let search = std::env::join_paths(search).unwrap();
    let mut commands = 0;
    for (info, body) in blocks(&text) {
        match info.split_once(' ').and_then(|(_, mark)| mark.split_once('=')) {
            Some(("file", file)) => project.write(file, format!("{body}\n")),
            Some(("append", file)) => {
                project.write(file, format!("{}{body}\n", project.read(file)))
            }
            _ if info == "console" => {
                for step in format!("\n{body}").split("\n$ ").skip(1) {
                    let (command, expected) = step.split_once('\n').unwrap_or((step, ""));
                    let mut sh = project.program("sh");
                    sh.env("PATH", &search).args(["-ec", &format!("exec 2>&1; {command}")]);
                    let printed = Output::of(sh.output().unwrap()).exits(0).stdout;
                    for pattern in expected.lines() {
                        assert!(
                            printed.lines().any(|line| fits(line, pattern)),
                            "$ {command}\n{printed}\nhas no {pattern}"
                        );
                    }
                    commands += 1;
                }
            }
            _ => {}
        }
    }
    assert!(commands > 0, "{name} has no example");
}

#[test]
fn the_tutorial_can_be_followed() {
    follow("docs/tutorial.md", None);
}

#[test]
fn the_examples_of_the_manifest_and_of_caching_run() {
    follow("docs/manifest.md", None);
    follow("docs/caching.md", None);
    follow("docs/sharing.md", None);
    follow("docs/statistics.md", None);
    follow("docs/hallucination.md", None);
}

#[test]
fn the_examples_of_installation_run() {
    follow("docs/install.md", None);
}

#[test]
#[ignore = "needs WAYMARK_PYTHON"]
fn a_kind_can_be_added_in_python_or_rust_as_the_manual_says() {
    for example in ["examples/hubs.py", "examples/hubs.rs"] {
        assert!(
            page("docs/extending.md").contains(&page(example)),
            "docs/extending.md differs from {example}"
        );
    }
    let python = PathBuf::from(std::env::var_os("WAYMARK_PYTHON").unwrap());
    follow("docs/extending.md", python.parent().map(Path::to_owned));
}

#[test]
fn the_reference_of_kinds_is_current() {
    let generated = Project::empty().waymark("kinds --markdown").exits(0).stdout;
    if std::env::var_os("WAYMARK_BLESS").is_some() {
        fs::write(format!("{REPOSITORY}/docs/kinds.md"), &generated).unwrap();
    }
    assert!(
        page("docs/kinds.md") == generated,
        "rewrite docs/kinds.md with WAYMARK_BLESS=1 ./x test"
    );
}

#[test]
fn every_link_between_pages_leads_somewhere() {
    let docs =
        files(&Path::new(REPOSITORY).join("docs")).into_keys().filter(|name| name.ends_with(".md"));
    for name in docs.map(|name| format!("docs/{name}")).chain(["README.md".to_owned()]) {
        let text = page(&name);
        let links = text.split("](").skip(1).filter_map(|rest| Some(rest.split_once(')')?.0));
        for link in links.filter(|link| !link.contains("://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let own = Path::new(REPOSITORY).join(&name);
            let target = if file.is_empty() { own } else { own.with_file_name(file) };
            assert!(target.exists(), "{name}: {link}");
            let slug = |line: &str| {
                line.trim_start_matches(['#', ' '])
                    .to_lowercase()
                    .replace(' ', "-")
                    .replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), "")
            };
            let has_anchor = || {
                fs::read_to_string(&target)
                    .unwrap()
                    .lines()
                    .any(|line| line.starts_with('#') && slug(line) == anchor)
            };
            assert!(anchor.is_empty() || has_anchor(), "{name}: {link}");
        }
    }
}
