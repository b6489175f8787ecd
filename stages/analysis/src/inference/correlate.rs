//! The `stats.correlate` kind.

use anyhow::Result;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use waymark_kind::{Job, Kind, Output, ParamError, Port, Run, Wiring, columns};
use waymark_table::Cell;

use super::groups::{Group, Selection, check_columns};
use super::output::{self, BY, CONFIDENCE, NOTE, StatsTable, estimate_cells};
use crate::filter::Filter;
use crate::format::count;
use crate::params::{List, default_confidence, refuse};
use crate::stats::correlation::{pearson, spearman};

const CORRELATIONS: Output = Output::table(
    "correlations.parquet",
    "One row for each group and pair of columns.",
    columns![
        BY,
        "x": string = "The name of the pair's first column.",
        "y": string = "The name of its second.",
        "n": int64 = "The rows that have both values.",
        "pearson": float64 = "Pearson's r, with Fisher's interval.",
        "pearson_low": float64 = "The lower end of its interval.",
        "pearson_high": float64 = "The upper end.",
        "pearson_p": float64 = "Its two-sided p-value.",
        "spearman": float64 = "Spearman's rank correlation, with Bonett and Wright's interval.",
        "spearman_low": float64 = "The lower end of its interval.",
        "spearman_high": float64 = "The upper end.",
        "spearman_p": float64 = "Its two-sided p-value, from Student's t.",
        CONFIDENCE,
        NOTE,
    ],
);

/// Gives Pearson's and Spearman's correlations of pairs of columns.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Correlate {
    /// The rows to keep, as in `table.summary`.
    #[serde(default, rename = "where")]
    filter: Filter,
    /// The columns to group by. Each group is analysed alone.
    #[serde(default)]
    by: List<String>,
    /// The columns to correlate, each with those after it. True counts as 1.
    columns: List<String>,
    /// Columns to pair each of `columns` with instead.
    #[serde(default)]
    against: List<String>,
    /// The confidence level of the intervals.
    #[serde(default = "default_confidence")]
    #[schemars(extend("exclusiveMinimum" = 0, "exclusiveMaximum" = 1))]
    confidence: f64,
}

impl Kind for Correlate {
    const NAME: &'static str = "stats.correlate";
    const VERSION: u32 = 1;
    const INPUTS: &'static [Port] = output::INPUT;
    const OUTPUTS: &'static [Output] = &[CORRELATIONS];

    fn check(&self, inputs: &Wiring) -> Result<(), ParamError> {
        check_columns(inputs, "columns", &self.columns)?;
        match self.against.is_empty() {
            true => refuse(self.columns.len() < 2, "columns", "name two, or add `against`")?,
            false => check_columns(inputs, "against", &self.against)?,
        }
        output::check(self, &self.filter, &self.by, inputs)
    }

    fn columns(&self, file: &str, _inputs: &Wiring) -> Option<Vec<String>> {
        output::header(Self::OUTPUTS, file, &self.by)
    }
}

impl Correlate {
    /// The cells from `x` on.
    fn row(&self, group: &Group, names: [&str; 2]) -> Vec<Cell> {
        let pairs = group.column(names[0]).iter().zip(group.column(names[1]));
        let (x, y): (Vec<f64>, Vec<f64>) =
            pairs.filter(|(x, y)| !x.is_nan() && !y.is_nan()).unzip();
        let mut cells = vec![names[0].into(), names[1].into(), x.len().into()];
        for method in [pearson, spearman] {
            let found = method(&x, &y, self.confidence);
            cells.extend(estimate_cells(found.as_ref().map(|found| found.estimate)));
            cells.push(found.and_then(|found| found.p).into());
        }
        let note = if x.len() < 4 {
            let ([a, b], rows) = (names, count(x.len(), "row"));
            Some(format!("`{a}` and `{b}` share {rows}, and an interval needs 4"))
        } else {
            let flat = [x, y].iter().position(|values| values.iter().all(|v| *v == values[0]));
            flat.map(|at| format!("`{}` does not vary", names[at]))
        };
        [cells, vec![self.confidence.into(), note.into()]].concat()
    }
}

impl Run for Correlate {
    fn run(&self, job: &Job) -> Result<()> {
        let numbers = self.columns.iter().chain(self.against.iter()).map(String::as_str).collect();
        let selection = Selection { filter: &self.filter, by: &self.by, numbers, label: None };
        let mut table = StatsTable::new(CORRELATIONS, &self.by);
        for group in selection.read(job)? {
            for (at, x) in self.columns.iter().enumerate() {
                for y in
                    if self.against.is_empty() { &self.columns[at + 1..] } else { &self.against }
                {
                    table.push(&group.key, &[&self.row(&group, [x, y])]);
                }
            }
        }
        table.warn(job)?;
        table.write(job)
    }
}
