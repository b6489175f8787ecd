//! The `stats.compare` kind.

use std::collections::{BTreeMap, BTreeSet};
use std::iter::zip;

use anyhow::{Result, bail};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use waymark_kind::{Job, Kind, Output, ParamError, Port, Run, Wiring, columns};
use waymark_table::Cell;

use super::groups::{Group, Selection, check_columns, present};
use super::output::{self, BY, CONFIDENCE, NOTE, StatsTable, estimate_cells};
use crate::filter::{Filter, is};
use crate::format::{count, label, quoted};
use crate::params::{List, Scalar, default_confidence, refuse};
use crate::stats::differences::{TTest, adjusted, cohens_d, difference};
use crate::stats::ranking::{STRATA, strata};
use crate::stats::{Sample, median};

const COMPARE: Output = Output::table(
    "compare.parquet",
    "One row for each group and value column.",
    columns![
        BY,
        "metric": string = "The name of the column that is compared.",
        "a": string = "The values of `group` on side a, as text.",
        "b": string = "Those on side b.",
        "n_a": int64 = "The values counted on side a.",
        "mean_a": float64 = "Their mean.",
        "median_a": float64 = "Their median.",
        "sd_a": float64 = "Their standard deviation, with n - 1 degrees of freedom.",
        "n_b": int64 = "The values counted on side b.",
        "mean_b": float64 = "Their mean.",
        "median_b": float64 = "Their median.",
        "sd_b": float64 = "Their standard deviation.",
        "difference": float64 = "The mean of a minus that of b, with Welch's interval.",
        "difference_low": float64 = "The lower end of its interval.",
        "difference_high": float64 = "The upper end.",
        "t": float64 = "Student's t, with the variances pooled.",
        "p": float64 = "Its two-sided p-value.",
        "welch_t": float64 = "Welch's t, which allows unequal variances.",
        "welch_df": float64 = "Its degrees of freedom.",
        "welch_p": float64 = "Its two-sided p-value.",
        "d": float64 = "Cohen's d: the difference over the pooled standard deviation.",
        "d_low": float64 = "The lower end of its interval.",
        "d_high": float64 = "The upper end.",
        CONFIDENCE,
        NOTE,
    ],
);

const ADJUSTED: Output = Output::table(
    "adjusted.parquet",
    "Only with `confounder`: the same rows, less its own, with it held fixed.",
    columns![
        BY,
        "metric": string = "The name of the column that is compared.",
        "n": int64 = "The values in the strata that hold both sides.",
        "difference": float64 = "The mean of a minus that of b, within strata.",
        "difference_low": float64 = "The lower end of its interval.",
        "difference_high": float64 = "The upper end.",
        "p": float64 = "Its two-sided p-value.",
        "d": float64 = "The difference over the pooled standard deviation of all the values.",
        "d_low": float64 = "The lower end of its interval.",
        "d_high": float64 = "The upper end.",
        CONFIDENCE,
        NOTE,
    ],
);

/// Compares two sets of rows: means, medians, Student's and Welch's t-tests, and Cohen's d.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Compare {
    /// The rows to keep, as in `table.summary`.
    #[serde(default, rename = "where")]
    filter: Filter,
    /// The columns to group by. Each group is analysed alone.
    #[serde(default)]
    by: List<String>,
    /// The column that puts a row on side a or b. Every difference is a minus b.
    group: String,
    /// The values of `group` on side a. By default those not in `b` or, if that is left out too,
    /// false, or the lesser of the column's two values.
    #[serde(default)]
    a: List<Scalar>,
    /// The values on side b. By default, those not in `a`.
    #[serde(default)]
    b: List<Scalar>,
    /// The columns to compare. True counts as 1.
    values: List<String>,
    /// A column of numbers, such as the answer's length, to hold fixed in `adjusted.parquet`. It
    /// makes a stratum of each value if there are at most 20, and else of each of 20 quantiles.
    #[serde(skip_serializing_if = "Option::is_none")]
    confounder: Option<String>,
    /// The confidence level of the intervals.
    #[serde(default = "default_confidence")]
    #[schemars(extend("exclusiveMinimum" = 0, "exclusiveMaximum" = 1))]
    confidence: f64,
}

impl Kind for Compare {
    const NAME: &'static str = "stats.compare";
    const VERSION: u32 = 1;
    const INPUTS: &'static [Port] = output::INPUT;
    const OUTPUTS: &'static [Output] = &[COMPARE, ADJUSTED];

    fn check(&self, inputs: &Wiring) -> Result<(), ParamError> {
        check_columns(inputs, "group", &[&self.group])?;
        check_columns(inputs, "values", &self.values)?;
        self.confounder.iter().try_for_each(|name| check_columns(inputs, "confounder", &[name]))?;
        refuse(self.by.contains(&self.group), "by", "holds `group`, so no group has two sides")?;
        if let Some(both) = self.a.iter().find(|value| among(&value.0, &self.b)) {
            return refuse(true, "b", format!("{} is in `a` too", quoted(&both.0)));
        }
        output::check(self, &self.filter, &self.by, inputs)
    }

    fn withholds(&self, file: &str) -> Option<String> {
        let withheld = file == ADJUSTED.path && self.confounder.is_none();
        withheld.then(|| "it is written only with `confounder`".to_owned())
    }

    fn columns(&self, file: &str, _inputs: &Wiring) -> Option<Vec<String>> {
        output::header(Self::OUTPUTS, file, &self.by)
    }
}

/// A flag is matched by its number too, as CSV files write it either way.
fn among(cell: &Cell, listed: &[Scalar]) -> bool {
    let flag = |cell: &Cell| cell.as_f64().filter(|value| [0.0, 1.0].contains(value));
    listed
        .iter()
        .any(|each| is(cell, each) || (flag(cell).is_some() && flag(cell) == flag(&each.0)))
}

impl Compare {
    /// The values of `group` on each side, given those that the rows have.
    fn sides(&self, found: &BTreeSet<&Cell>) -> Result<[Vec<Scalar>; 2]> {
        let rest = |taken: &[Scalar]| -> Vec<Scalar> {
            let known = found.iter().filter(|cell| !is(cell, &Scalar(Cell::Null)));
            known.filter(|cell| !among(cell, taken)).map(|&cell| Scalar(cell.clone())).collect()
        };
        let flags = [false, true].map(|flag| Scalar(flag.into()));
        Ok(match (&self.a[..], &self.b[..]) {
            ([], []) if rest(&flags).is_empty() => flags.map(|flag| vec![flag]),
            ([], []) => match &rest(&[])[..] {
                [a, b, c, ..] => bail!(
                    "`{}` has more than two values, such as {}; name the sides in `a` and `b`",
                    self.group,
                    [a, b, c].map(|value| quoted(&value.0)).join(", ")
                ),
                values => [values[..1].to_vec(), values[1..].to_vec()],
            },
            (a, []) => [a.to_vec(), rest(a)],
            ([], b) => [rest(b), b.to_vec()],
            (a, b) => [a.to_vec(), b.to_vec()],
        })
    }

    /// The cells from `n_a` on.
    fn figures(&self, metric: &str, names: &[String; 2], sides: &[Vec<&Group>; 2]) -> Vec<Cell> {
        let mut cells = Vec::new();
        let [a, b] = sides.each_ref().map(|parts| {
            let values = || parts.iter().flat_map(|part| present(part.column(metric)));
            let sample: Sample = values().collect();
            cells.push(sample.n().into());
            cells.extend([sample.mean(), median(values()), sample.sd()].map(Cell::from));
            sample
        });
        let (student, welch) = (TTest::student(&a, &b), TTest::welch(&a, &b));
        cells.extend(estimate_cells(difference(&a, &b, self.confidence)));
        cells.extend([student.map(|test| test.t), student.and_then(TTest::p)].map(Cell::from));
        let (t, df) = welch.map(|test| (test.t, test.df)).unzip();
        cells.extend([t, df, welch.and_then(TTest::p)].map(Cell::from));
        cells.extend(estimate_cells(cohens_d(&a, &b, self.confidence)));

        let note = match [a.n(), b.n()].into_iter().zip(names).min().filter(|(n, _)| *n < 2) {
            Some((_, name)) if name.is_empty() => Some(format!("`{}` has one value", self.group)),
            Some((n, name)) => Some(format!(
                "`{metric}` has {} where {} is {name}, and a test needs 2",
                count(n as usize, "value"),
                self.group
            )),
            None => welch.is_none().then(|| format!("`{metric}` does not vary on either side")),
        };
        [cells, vec![self.confidence.into(), note.into()]].concat()
    }

    /// The cells of [`ADJUSTED`] from `n` on.
    fn adjusted(&self, metric: &str, confounder: &str, sides: &[Vec<&Group>; 2]) -> Vec<Cell> {
        let (mut values, mut held) = (Vec::new(), Vec::new());
        for (side, parts) in sides.iter().enumerate() {
            let rows = parts.iter().flat_map(|own| zip(own.column(metric), own.column(confounder)));
            for (value, other) in rows.filter(|(value, other)| !value.is_nan() && !other.is_nan()) {
                values.push((side, *value));
                held.push(*other);
            }
        }
        let (mut within, mut all) = (BTreeMap::<_, [Sample; 2]>::new(), [Sample::default(); 2]);
        for ((side, value), stratum) in zip(values, strata(&held, STRATA)) {
            // Adding zero makes one stratum of 0 and -0.
            within.entry((stratum + 0.0).to_bits()).or_default()[side].add(value);
            all[side].add(value);
        }
        let within = Vec::from_iter(within.into_values());
        let mixed = within.iter().filter(|sides| sides.iter().all(|side| side.n() > 0));
        let n: u64 = mixed.flatten().map(Sample::n).sum();
        let fit = adjusted(&within, &all, self.confidence);
        let note = fit.is_none().then(|| match n {
            0 => format!("no stratum of `{confounder}` has `{metric}` on both sides"),
            _ => format!("`{metric}` does not vary within the strata of `{confounder}`"),
        });
        let mut cells = vec![n.into()];
        cells.extend(estimate_cells(fit.as_ref().map(|fit| fit.difference)));
        cells.push(fit.as_ref().and_then(|fit| fit.p).into());
        cells.extend(estimate_cells(fit.map(|fit| fit.d)));
        [cells, vec![self.confidence.into(), note.into()]].concat()
    }
}

impl Run for Compare {
    fn run(&self, job: &Job) -> Result<()> {
        let (depth, by) =
            (self.by.len(), [&self.by[..], std::slice::from_ref(&self.group)].concat());
        let numbers = self.values.iter().chain(&self.confounder).map(String::as_str).collect();
        let parts = Selection { filter: &self.filter, by: &by, numbers, label: None }.read(job)?;
        let found: BTreeSet<_> = parts.iter().map(|part| &part.key[depth]).collect();
        let sides = self.sides(&found)?;
        for listed in self.a.iter().chain(self.b.iter()).map(std::slice::from_ref) {
            if !found.iter().any(|cell| among(cell, listed)) {
                job.warn(format!("no row has {} = {}", self.group, quoted(&listed[0].0)));
            }
        }

        let (mut groups, mut unplaced) = (BTreeMap::<&[Cell], [Vec<&Group>; 2]>::new(), 0);
        groups.extend(self.by.is_empty().then(Default::default));
        for part in &parts {
            let (group, value) = (groups.entry(&part.key[..depth]).or_default(), &part.key[depth]);
            match sides.iter().position(|side| among(value, side)) {
                Some(side) => group[side].push(part),
                None if is(value, &Scalar(Cell::Null)) => unplaced += part.rows.len(),
                None => {}
            }
        }
        if unplaced > 0 {
            job.warn(format!("`{}` is null in {}", self.group, count(unplaced, "row")));
        }

        let names = sides
            .map(|side| side.iter().map(|value| label(&value.0)).collect::<Vec<_>>().join(" or "));
        let mut table = StatsTable::new(COMPARE, &self.by);
        for (key, sides) in &groups {
            for metric in self.values.iter() {
                let words = [metric, &names[0], &names[1]].map(|text| text.as_str().into());
                table.push(key, &[&words, &self.figures(metric, &names, sides)]);
            }
        }
        if let Some(confounder) = &self.confounder {
            let mut table = StatsTable::new(ADJUSTED, &self.by);
            for (key, sides) in &groups {
                for metric in self.values.iter().filter(|metric| *metric != confounder) {
                    let figures = self.adjusted(metric, confounder, sides);
                    table.push(key, &[&[metric.as_str().into()], &figures]);
                }
            }
            table.warn(job)?;
            table.write(job)?;
        }
        table.warn(job)?;
        table.write(job)
    }
}
