//! The table that `claims` writes, and its rows as reports and indexes read them back.

use anyhow::Result;
use waymark_kind::columns;
use waymark_table::{Cell, Table};

use super::requests::Need;
use super::verdict::{NOT_JUDGED, Test, Verdict};
use crate::format::{assignments, count, number};
use crate::stats::differences::holm;

pub const COLUMNS: &[(&str, &str)] = columns![
    "claim": string = "The claim's `id`.",
    "statement": string = "What is claimed.",
    "paper": string = "The paper's figure, as text.",
    "quantity": string = "What was measured, in words.",
    "test": string = "The test, in words.",
    "verdict": string = "`reproduced`, `not reproduced`, `inconclusive` or `not judged`.",
    "expected": string = "The accepted verdicts, joined by `or`. Null where none is enforced.",
    "note": string = "Why there is no value or interval, and any other fault of the data.",
    "value": float64 = "The mean over replicates. Null if any of them has no value.",
    "low": float64 = "The lower end of the Student t interval or of `bounds`, or the value if it is exact.",
    "high": float64 = "The upper end.",
    "confidence": float64 = "The interval's confidence level. Null for an exact quantity.",
    "test_low": float64 = "The lower end of the range that passes, if it has one.",
    "test_high": float64 = "The upper end of the range that passes, if it has one.",
    "n": int64 = "The number of replicates.",
    "replicates": [string] = "Their names, such as `seed=0`.",
    "values": [float64] = "Their values, in the same order.",
    "effect": string = "For a claim with a `margin` that is not reproduced: `absent` or `reversed`.",
    "p": float64 = "The two-sided p-value of a decided verdict. Null for an exact quantity.",
    "expected_low": float64 = "The lower end of `expect_value`, where it is enforced.",
    "expected_high": float64 = "Its upper end.",
    "looks": [int64] = "The replicates at each planned look, if the claim is judged sequentially.",
    "unit": string = "For an undecided claim with an interval: what it needs more of, such as `seed` or `examples`.",
    "have": int64 = "How many of those it has, if its table says.",
    "growth": float64 = "How many times as many would decide it. Null if that is over 1,000.",
    "reads": string = "As JSON, the inputs and rows that such a claim reads.",
];

/// The columns that every version of `claims` has written. A table may come from an older one.
const REQUIRED: usize = 17;
/// The most claims that the terminal lists.
const LISTED: usize = 8;

/// Whether a table with these columns was written by `claims`.
pub fn is_claims(columns: &[String]) -> bool {
    COLUMNS[..REQUIRED].iter().all(|(name, _)| columns.iter().any(|column| column == name))
}

/// One row of a claims table. See [`COLUMNS`].
pub struct ClaimRow {
    pub id: String,
    pub statement: String,
    pub paper: String,
    pub quantity: String,
    pub test: String,
    pub verdict: String,
    pub note: String,
    /// The accepted verdicts and range of values, where this claim is outside them.
    pub expected_instead: Option<String>,
    pub value: Option<f64>,
    pub interval: Option<(f64, f64)>,
    /// None for an exact quantity.
    pub confidence: Option<f64>,
    /// The ends of the range that passes the test.
    pub passing: [Option<f64>; 2],
    pub values: Vec<Option<f64>>,
    pub effect: Option<String>,
    pub p: Option<f64>,
    pub sequential: bool,
    pub need: Option<Need>,
}

impl ClaimRow {
    pub fn read(table: &Table, row: &[Cell]) -> Result<Self> {
        let text = |name| table.column(name).map(|at| row[at].to_string());
        let figure = |name| table.column(name).map(|at| row[at].as_f64());
        // Claims gathered over an axis have its columns in front.
        let axes = assignments(&table.columns[..table.column("claim")?], row);
        let axes = if axes.is_empty() { axes } else { format!(" ({axes})") };
        let (verdict, expected) = (text("verdict")?, text("expected")?);
        let optional =
            |name| table.column(name).ok().map(|at| &row[at]).filter(|cell| **cell != Cell::Null);
        let number = |name| optional(name).and_then(Cell::as_f64);
        let met = expected.is_empty() || expected.split(" or ").any(|one| one == verdict);
        let range = number("expected_low").zip(number("expected_high"));
        let missed = range.filter(|&(low, high)| !is_within(number("value"), [low, high]));
        let missed = missed.map(|(low, high)| format!("a value from {low} to {high}"));
        let need = optional("unit").map(|unit| Need {
            unit: unit.to_string(),
            have: number("have").map(|have| have as usize),
            growth: number("growth"),
            reads: optional("reads")
                .and_then(|reads| serde_json::from_str(reads.as_str()?).ok())
                .unwrap_or_default(),
        });
        Ok(Self {
            id: text("claim")?,
            effect: optional("effect").map(Cell::to_string),
            p: number("p"),
            sequential: optional("looks").is_some(),
            need,
            statement: text("statement")? + &axes,
            paper: text("paper")?,
            quantity: text("quantity")?,
            test: text("test")?,
            verdict,
            note: text("note")?,
            expected_instead: (!met)
                .then_some(expected)
                .into_iter()
                .chain(missed)
                .reduce(|a, b| format!("{a}, and {b}")),
            value: figure("value")?,
            interval: figure("low")?.zip(figure("high")?),
            confidence: figure("confidence")?,
            passing: [figure("test_low")?, figure("test_high")?],
            values: match &row[table.column("values")?] {
                Cell::List(values) => values.iter().map(Cell::as_f64).collect(),
                _ => Vec::new(),
            },
        })
    }

    /// As in `not reproduced (effect absent)`.
    pub fn verdict_text(&self) -> String {
        let effect = self.effect.as_ref().map(|effect| format!(" (effect {effect})"));
        self.verdict.clone() + &effect.unwrap_or_default()
    }

    /// As in `; needs about 4 more seeds (7 in all)`. Empty unless more data would decide the claim.
    pub fn need_text(&self) -> String {
        self.need.as_ref().map(|need| format!("; needs {need}")).unwrap_or_default()
    }

    /// The verdict. None if the claim is not judged.
    pub fn judged(&self) -> Option<Verdict> {
        Verdict::ALL.into_iter().find(|verdict| verdict.name() == self.verdict)
    }
}

/// As in `2 reproduced, 1 inconclusive`.
pub fn count_verdicts(claims: &[ClaimRow]) -> String {
    let names = Verdict::ALL.map(Verdict::name).into_iter().chain([NOT_JUDGED]);
    let counts = names.filter_map(|verdict| {
        let n = claims.iter().filter(|claim| claim.verdict == verdict).count();
        (n > 0).then(|| format!("{n} {verdict}"))
    });
    counts.collect::<Vec<_>>().join(", ")
}

/// Whether there is a value, and it is in the range, ends included.
pub fn is_within(value: Option<f64>, [low, high]: [f64; 2]) -> bool {
    value.is_some_and(|value| Test::Between(low, high).judge((value, value)) == Verdict::Reproduced)
}

/// A sentence on how many verdicts survive Holm's correction for the number of claims, which names
/// those that do not. Exact and unjudged claims are no tests, and do not count.
pub fn correction(claims: &[ClaimRow]) -> Option<String> {
    let tests = claims.iter().filter(|claim| claim.judged().is_some());
    let tests: Vec<_> = tests.filter_map(|claim| Some((claim, 1.0 - claim.confidence?))).collect();
    let adjusted = holm(&tests.iter().map(|(claim, _)| claim.p.unwrap_or(1.0)).collect::<Vec<_>>());
    let decided = tests.iter().zip(adjusted).filter(|((claim, _), _)| claim.p.is_some());
    let (kept, lost): (Vec<_>, Vec<_>) = decided.partition(|((_, alpha), p)| p <= alpha);
    let (kept, decided) = (kept.len(), kept.len() + lost.len());
    let mut names: Vec<_> =
        lost.iter().take(LISTED).map(|((claim, _), _)| claim.id.as_str()).collect();
    names.extend((lost.len() > LISTED).then_some("…"));
    let lost =
        if names.is_empty() { String::new() } else { format!(" (not {})", names.join(", ")) };
    (tests.len() > 1 && decided > 0).then(|| {
        format!(
            "Verdicts that survive Holm's correction for {} claims: {kept} of {decided}{lost}.",
            tests.len()
        )
    })
}

/// The verdicts as lines for the terminal. Of many, only some that are unexpected or open are
/// listed, after the counts.
pub fn summary(claims: &[ClaimRow]) -> Vec<String> {
    let many = claims.len() > LISTED;
    let notable = |claim: &&ClaimRow| {
        claim.expected_instead.is_some() || claim.judged() == Some(Verdict::Inconclusive)
    };
    let mut listed: Vec<_> = claims.iter().filter(|claim| !many || notable(claim)).collect();
    listed.sort_by_key(|claim| many && claim.expected_instead.is_none());
    listed.truncate(LISTED);
    let width = |text: fn(&ClaimRow) -> &String| {
        listed.iter().map(|claim| text(claim).chars().count()).max().unwrap_or(0)
    };
    let (verdicts, ids) = (width(|claim| &claim.verdict), width(|claim| &claim.id));
    let lines = listed.iter().map(|claim| {
        let value = claim.value.map_or("no value".to_owned(), |value| number(value, 3));
        let mut line = format!("{:verdicts$}  {:ids$}  {value}", claim.verdict, claim.id);
        if let Some((low, high)) = claim.confidence.and(claim.interval) {
            line += &format!(" [{}, {}]", number(low, 3), number(high, 3));
        }
        line += &format!("  test: {}", claim.test);
        line.extend(claim.effect.iter().map(|effect| format!("; effect {effect}")));
        line + &claim.need_text()
    });
    let counts =
        many.then(|| format!("{}: {}", count(claims.len(), "claim"), count_verdicts(claims)));
    counts.into_iter().chain(lines).chain(correction(claims)).collect()
}
