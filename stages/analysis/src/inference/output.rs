//! A table of statistics: the `by` columns, and then the columns that its kind declares.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use waymark_kind::{Job, Kind, Output, ParamError, Port, TABLE, Wiring, columns};
use waymark_table::{Cell, Table};

use super::groups::check_columns;
use crate::filter::Filter;
use crate::format::assignments;
use crate::params::{first_repeat, refuse};
use crate::stats::Estimate;

pub const INPUT: &[Port] = &[Port::new("table", TABLE, "The rows: Parquet, CSV or JSONL.")];
pub const BY: (&str, &str) = columns!["*": any = "The `by` columns, in ascending order."][0];
pub const CONFIDENCE: (&str, &str) =
    columns!["confidence": float64 = "The intervals' confidence level."][0];
pub const NOTE: (&str, &str) = columns!["note": string = "Why a figure is null."][0];

/// The columns of the table `file` among `outputs`, if it is one that starts with [`BY`].
pub fn header(outputs: &[Output], file: &str, by: &[String]) -> Option<Vec<String>> {
    let output = outputs.iter().find(|output| output.path == file)?;
    let own = output.columns.strip_prefix(&[BY])?.iter().map(|column| column.0.to_owned());
    Some(by.iter().cloned().chain(own).collect())
}

/// Checks the `where` and `by` of `kind` against its input and the tables that it writes.
pub fn check<K: Kind>(
    kind: &K,
    filter: &Filter,
    by: &[String],
    inputs: &Wiring,
) -> Result<(), ParamError> {
    if !by.is_empty() {
        check_columns(inputs, "by", by)?;
    }
    for Output { path, .. } in K::OUTPUTS.iter().filter(|own| kind.withholds(own.path).is_none()) {
        let header = header(K::OUTPUTS, path, by).unwrap_or_default();
        if let Some(index) = first_repeat(&header) {
            return refuse(
                true,
                "by",
                format!("{path} would have two columns `{}`", header[index]),
            );
        }
    }
    filter.check(inputs, "table")
}

/// An estimate and the two ends of its interval.
pub fn estimate_cells(estimate: Option<Estimate>) -> [Cell; 3] {
    let (low, high) = estimate.and_then(|estimate| estimate.interval).unzip();
    [estimate.map(|estimate| estimate.value), low, high].map(Cell::from)
}

pub struct StatsTable<'a> {
    output: Output,
    by: &'a [String],
    table: Table,
}

impl<'a> StatsTable<'a> {
    pub fn new(output: Output, by: &'a [String]) -> Self {
        let header = header(&[output], output.path, by).expect("its columns start with `BY`");
        Self { output, by, table: Table::new(header) }
    }

    /// Adds a row: the group's key, and then `runs`, concatenated.
    pub fn push(&mut self, key: &[Cell], runs: &[&[Cell]]) {
        self.table.rows.push([key, &runs.concat()].concat());
    }

    /// Gives each distinct `note` as one warning, however many groups have it.
    pub fn warn(&self, job: &Job) -> Result<()> {
        let (at, mut notes) = (self.table.column(NOTE.0)?, BTreeMap::<_, BTreeSet<_>>::new());
        for row in &self.table.rows {
            if let Some(note) = row[at].as_str() {
                notes.entry(note).or_default().insert(&row[..self.by.len()]);
            }
        }
        for (note, keys) in notes {
            let first = assignments(self.by, keys.first().copied().unwrap_or_default());
            job.warn(match keys.len() {
                _ if self.by.is_empty() => note.to_owned(),
                1 => format!("{first}: {note}"),
                n => format!("{first} and {} more: {note}", n - 1),
            });
        }
        Ok(())
    }

    pub fn write(self, job: &Job) -> Result<()> {
        self.table.write_output(job.out(), &self.output)
    }
}
