//! Claims as the rows of a table: Claim | Paper | Test | Ours | Verdict.

use crate::claims::Verdict;
use crate::claims::row::ClaimRow;
use crate::format::percent;
use crate::report::html::{alert, each, tag, wrap};
use crate::report::{escape, markdown::row};

/// The header, and each claim's statement, paper's figure, test and measured value.
fn cells(claims: &[ClaimRow]) -> ([String; 5], impl Iterator<Item = (&ClaimRow, [String; 4])>) {
    let level = claims.iter().find_map(|claim| claim.confidence).unwrap_or(0.95);
    let rows = claims.iter().map(move |claim| {
        let thresholds: Vec<f64> = claim.passing.into_iter().flatten().collect();
        let show = |value| figure(value, &thresholds);
        let ours = match (claim.value.map(show), claim.interval, claim.confidence) {
            (None, ..) => "no value".to_owned(),
            (Some(value), None, _) => format!("{value} (no interval)"),
            (Some(value), _, None) => format!("{value} (exact)"),
            (Some(value), Some((low, high)), Some(own)) => {
                let at = if own == level { String::new() } else { format!(" at {}", percent(own)) };
                format!("{value} [{}, {}]{at}", show(low), show(high))
            }
        };
        (claim, [claim.statement.clone(), claim.paper.clone(), claim.test.clone(), ours])
    });
    let ours = format!("Ours [{} interval]", percent(level));
    (["Claim", "Paper", "Test", &ours, "Verdict"].map(String::from), rows)
}

pub fn markdown(claims: &[ClaimRow]) -> String {
    let (header, rows) = cells(claims);
    let rows = each(rows, |(claim, [statement, paper, test, ours])| {
        let [statement, paper, test] = [statement, paper, test].map(|cell| escape::markdown(&cell));
        let bold = if claim.judged() == Some(Verdict::NotReproduced) { "**" } else { "" };
        let expected = each(&claim.expected_instead, |text| format!(" (expected: {text})"));
        row([
            statement,
            paper,
            test,
            ours,
            format!("{bold}{}{bold}{expected}{}", claim.verdict_text(), claim.need_text()),
        ])
    });
    format!("{}|---|---|---|---|---|\n{rows}", row(header))
}

pub fn html(claims: &[ClaimRow]) -> String {
    let (header, rows) = cells(claims);
    let rows = rows.map(|(claim, cells)| {
        let classes = ["long", "words", "words", ""];
        let badge = tag("span", &format!("badge {}", claim.style().0), &claim.verdict_text());
        let verdict =
            badge + &claim.need_text() + &each(claim.unexpected(), |text| alert("p", &text));
        each(classes.iter().zip(&cells), |(class, cell)| tag("td", class, cell))
            + &wrap("td", "words", &verdict)
    });
    html_table(&header.each_ref().map(String::as_str), rows)
}

/// A table of `rows`, each of which is the markup of its cells.
pub fn html_table(header: &[&str], rows: impl Iterator<Item = String>) -> String {
    let rows = [each(header, |name| tag("th", "", name))].into_iter().chain(rows);
    wrap("div", "scroll", &wrap("table", "", &each(rows, |cells| wrap("tr", "", &cells))))
}

/// `value` with enough digits to tell on which side of each of `ends` it lies.
fn figure(value: f64, ends: &[f64]) -> String {
    let size = value.abs();
    let written = |more: usize| match size {
        _ if value.fract() == 0.0 => format!("{:.0}", value + 0.0),
        10.0.. => format!("{value:.*}", 1 + more),
        0.002.. => format!("{value:.*}", 3 + more),
        0.0001.. => format!("{value:.*}", 2 + more + -size.log10().floor() as usize),
        _ => format!("{value:.*e}", 2 + more),
    };
    let faithful = |text: &String| {
        let shown = text.parse().unwrap_or(value);
        ends.iter().all(|end| shown.partial_cmp(end) == value.partial_cmp(end))
    };
    let mut text = (0..6).map(written).find(faithful).unwrap_or_else(|| written(0));
    let first = usize::from(text.starts_with('-'));
    let mut whole = first + text[first..].bytes().take_while(u8::is_ascii_digit).count();
    while whole > first + 3 {
        whole -= 3;
        text.insert(whole, ',');
    }
    if first == 1 { text.replacen('-', "−", 1) } else { text }
}

#[cfg(test)]
mod tests {
    use super::figure;

    #[test]
    fn figures_are_short_and_keep_their_side_of_the_test() {
        let values = [0.86349, -0.0961, 0.001712, 2.187e-5, 70.667, -0.0, 81767.0, -1234567.89];
        let shown =
            ["0.863", "−0.096", "0.00171", "2.19e-5", "70.7", "0", "81,767", "−1,234,567.9"];
        assert_eq!(values.map(|value| figure(value, &[])), shown);
        assert_eq!(figure(0.94996, &[0.95]), "0.94996");
        assert_eq!(figure(0.72741, &[0.72735, 0.72745]), "0.7274");
        assert_eq!(figure(0.95 - 0.8, &[0.15]), "0.150");
    }
}
