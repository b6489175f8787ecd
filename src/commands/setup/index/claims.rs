//! Claims as the rows of a table: Claim | Paper | Test | Ours | Verdict.

use anyhow::Result;
use waymark_analysis::escape;
use waymark_table::{Cell, Table};

pub struct Claim {
    statement: String,
    paper: String,
    test: String,
    pub verdict: String,
    /// The accepted verdicts, if this one is not among them.
    pub surprise: Option<String>,
    value: Option<f64>,
    interval: Option<(f64, f64)>,
    /// None for an exact quantity.
    confidence: Option<f64>,
    /// The ends of the range that passes.
    ends: Vec<f64>,
}

impl Claim {
    /// The rows of a `claims` table, whose job is at the point `axes` of a sweep.
    pub fn all(table: &Table, axes: &str) -> Result<Vec<Self>> {
        let read = |row: &Vec<Cell>| {
            let text = |name| table.column(name).map(|at| row[at].to_string());
            let figure = |name| table.column(name).map(|at| row[at].as_f64());
            let (verdict, expected) = (text("verdict")?, text("expected")?);
            let met = expected.is_empty() || expected.split(" or ").any(|one| one == verdict);
            let point = if axes.is_empty() { String::new() } else { format!(" ({axes})") };
            Ok(Self {
                statement: text("statement")?.trim_end_matches('.').to_owned() + &point,
                paper: text("paper")?,
                test: text("test")?,
                verdict,
                surprise: (!met).then_some(expected),
                value: figure("value")?,
                interval: figure("low")?.zip(figure("high")?),
                confidence: figure("confidence")?,
                ends: [figure("test_low")?, figure("test_high")?].into_iter().flatten().collect(),
            })
        };
        table.rows.iter().map(read).collect()
    }

    /// Its statement, the paper's figure, the test and our figure, under a header that gives `level`.
    pub fn cells(&self, level: f64) -> [String; 4] {
        let show = |value| figure(value, &self.ends);
        let ours = match (self.value.map(show), self.interval, self.confidence) {
            (None, ..) => "no value".to_owned(),
            (Some(value), None, _) => format!("{value} (no interval)"),
            (Some(value), _, None) => format!("{value} (exact)"),
            (Some(value), Some((low, high)), Some(own)) => {
                let at = if own == level { String::new() } else { format!(" at {}", percent(own)) };
                format!("{value} [{}, {}]{at}", show(low), show(high))
            }
        };
        [self.statement.clone(), self.paper.clone(), self.test.clone(), ours]
    }
}

/// The header of a table of `claims`, and the confidence level that it gives.
pub fn header(claims: &[Claim]) -> ([String; 5], f64) {
    let level = claims.iter().find_map(|claim| claim.confidence).unwrap_or(0.95);
    let ours = format!("Ours [{} interval]", percent(level));
    (["Claim", "Paper", "Test", &ours, "Verdict"].map(String::from), level)
}

pub fn markdown(claims: &[Claim]) -> String {
    let (header, level) = header(claims);
    let row = |claim: &Claim| {
        let [statement, paper, test, ours] = claim.cells(level);
        let [statement, paper, test] = [statement, paper, test].map(|cell| escape::markdown(&cell));
        let mut verdict = match claim.verdict.as_str() {
            "not reproduced" => "**not reproduced**".to_owned(),
            other => other.to_owned(),
        };
        verdict.extend(claim.surprise.iter().map(|expected| format!(" (expected: {expected})")));
        format!("| {statement} | {paper} | {test} | {ours} | {verdict} |\n")
    };
    let rows: String = claims.iter().map(row).collect();
    format!("| {} |\n|---|---|---|---|---|\n{rows}", header.join(" | "))
}

fn percent(share: f64) -> String {
    format!("{}%", (share * 1e6).round() / 1e4)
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
