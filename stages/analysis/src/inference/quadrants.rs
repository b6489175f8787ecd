//! The `stats.quadrants` kind.

use anyhow::Result;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use waymark_kind::{Job, Kind, Output, ParamError, Port, Run, Wiring, columns};
use waymark_table::Cell;

use super::groups::{Group, Selection, check_columns, present};
use super::output::{self, BY, CONFIDENCE, NOTE, StatsTable, estimate_cells};
use crate::filter::Filter;
use crate::format::count;
use crate::params::{List, default_confidence, refuse};
use crate::stats::differences::{difference, rate, rate_difference};
use crate::stats::{Estimate, Sample, median};

/// Each quadrant's name, and whether x and y are above their medians there.
const QUADRANTS: [(&str, [bool; 2]); 4] =
    [("Q1", [true, true]), ("Q2", [false, true]), ("Q3", [false, false]), ("Q4", [true, false])];
const METRIC: (&str, &str) =
    columns!["metric": string = "The name of the column that is averaged."][0];

const MEANS: Output = Output::table(
    "quadrants.parquet",
    "One row for each group, value column and quadrant.",
    columns![
        BY,
        "quadrant": string = "`Q1` (high x, high y), `Q2` (low, high), `Q3` (low, low) or `Q4`.",
        "name": string = "The same in words, such as `high ssr, low sas`.",
        "x_median": float64 = "The group's median of x. High is above it.",
        "y_median": float64 = "Its median of y.",
        "rows": int64 = "The rows in the quadrant.",
        METRIC,
        "n": int64 = "The values counted.",
        "mean": float64 = "Their mean, with Wilson's interval for flags and else Student's.",
        "mean_low": float64 = "The lower end of its interval.",
        "mean_high": float64 = "The upper end.",
        CONFIDENCE,
        NOTE,
    ],
);
const CONTRASTS: Output = Output::table(
    "contrasts.parquet",
    "Each quadrant against each other one, and against the rest together.",
    columns![
        BY,
        METRIC,
        "quadrant": string = "A quadrant.",
        "versus": string = "Another, or `rest`.",
        "difference": float64 = "The first's mean minus the other's, with Newcombe's interval for flags and else Welch's.",
        "difference_low": float64 = "The lower end of its interval.",
        "difference_high": float64 = "The upper end.",
        CONFIDENCE,
        NOTE,
    ],
);

/// Splits rows at the medians of two columns, and gives means or rates in the four quadrants.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Quadrants {
    /// The rows to keep, as in `table.summary`.
    #[serde(default, rename = "where")]
    filter: Filter,
    /// The columns to group by. Each group is analysed alone.
    #[serde(default)]
    by: List<String>,
    /// The first column to split at its median.
    x: String,
    /// The second. A row needs both.
    y: String,
    /// The columns to average. True counts as 1, so the mean of a flag is a rate.
    values: List<String>,
    /// The confidence level of the intervals.
    #[serde(default = "default_confidence")]
    #[schemars(extend("exclusiveMinimum" = 0, "exclusiveMaximum" = 1))]
    confidence: f64,
}

impl Kind for Quadrants {
    const NAME: &'static str = "stats.quadrants";
    const VERSION: u32 = 1;
    const INPUTS: &'static [Port] = output::INPUT;
    const OUTPUTS: &'static [Output] = &[MEANS, CONTRASTS];

    fn check(&self, inputs: &Wiring) -> Result<(), ParamError> {
        check_columns(inputs, "x", &[&self.x])?;
        check_columns(inputs, "y", &[&self.y])?;
        refuse(self.x == self.y, "y", "must not be the same column as `x`")?;
        check_columns(inputs, "values", &self.values)?;
        output::check(self, &self.filter, &self.by, inputs)
    }

    fn columns(&self, file: &str, _inputs: &Wiring) -> Option<Vec<String>> {
        output::header(Self::OUTPUTS, file, &self.by)
    }
}

impl Quadrants {
    /// The two medians, and the group's rows in each quadrant.
    fn split(&self, group: &Group) -> ([Option<f64>; 2], [Vec<usize>; 4]) {
        let axes = [group.column(&self.x), group.column(&self.y)];
        let placed =
            (0..group.rows.len()).filter(|&row| axes.iter().all(|axis| !axis[row].is_nan()));
        let medians = axes.map(|axis| median(placed.clone().map(|row| axis[row])));
        let sides = |row: usize| [0, 1].map(|axis| Some(axes[axis][row]) > medians[axis]);
        (
            medians,
            QUADRANTS.map(|(_, high)| placed.clone().filter(|&row| sides(row) == high).collect()),
        )
    }

    fn add(&self, group: &Group, means: &mut StatsTable, contrasts: &mut StatsTable) {
        let (medians, members) = self.split(group);
        for metric in self.values.iter() {
            let values = group.column(metric);
            let flags = present(values).all(|value| value == 0.0 || value == 1.0);
            let sample = |wanted: &dyn Fn(usize) -> bool| -> Sample {
                let rows = (0..4).filter(|&at| wanted(at)).flat_map(|at| &members[at]);
                rows.map(|&row| values[row]).filter(|value| !value.is_nan()).collect()
            };
            let samples = [0, 1, 2, 3].map(|own| sample(&|at| at == own));
            // The figure, its interval, the level, and why any is missing.
            let finish = |estimate: Option<Estimate>, sides: &[(&str, Sample)]| {
                let short = sides.iter().find(|side| side.1.n() < if flags { 1 } else { 2 });
                let note =
                    estimate.and_then(|estimate| estimate.interval).is_none().then(
                        || match short {
                            Some((name, side)) => format!(
                                "`{metric}` has {} in {name}",
                                count(side.n() as usize, "value")
                            ),
                            None => format!("`{metric}` does not vary on either side"),
                        },
                    );
                [&estimate_cells(estimate)[..], &[self.confidence.into(), note.into()]].concat()
            };
            for (own, (quadrant, high)) in QUADRANTS.into_iter().enumerate() {
                let ([x, y], ours) =
                    (high.map(|high| if high { "high" } else { "low" }), samples[own]);
                let names = [quadrant.into(), format!("{x} {}, {y} {}", self.x, self.y).into()];
                let counts = [members[own].len().into(), metric.as_str().into(), ours.n().into()];
                let mean = match flags {
                    true => rate(&ours, self.confidence),
                    false => ours
                        .mean()
                        .map(|value| Estimate { value, interval: ours.interval(self.confidence) }),
                };
                let figures = finish(mean, &[(quadrant, ours)]);
                means.push(&group.key, &[&names, &medians.map(Cell::from), &counts, &figures]);

                let others =
                    (0..4).filter(|&at| at != own).map(|at| (QUADRANTS[at].0, samples[at]));
                for (versus, theirs) in others.chain([("rest", sample(&|at| at != own))]) {
                    let method = if flags { rate_difference } else { difference };
                    let gap = method(&ours, &theirs, self.confidence);
                    let names = [metric, quadrant, versus].map(Cell::from);
                    contrasts.push(
                        &group.key,
                        &[&names, &finish(gap, &[(quadrant, ours), (versus, theirs)])],
                    );
                }
            }
        }
    }
}

impl Run for Quadrants {
    fn run(&self, job: &Job) -> Result<()> {
        let numbers = self.values.iter().chain([&self.x, &self.y]).map(String::as_str).collect();
        let selection = Selection { filter: &self.filter, by: &self.by, numbers, label: None };
        let [mut means, mut contrasts] =
            [MEANS, CONTRASTS].map(|file| StatsTable::new(file, &self.by));
        selection.read(job)?.iter().for_each(|group| self.add(group, &mut means, &mut contrasts));
        means.warn(job)?;
        means.write(job)?;
        contrasts.write(job)
    }
}
