//! The `detector.*` kinds: boosted trees that predict a flag from columns of a table.

pub mod score;
mod split;
pub mod train;
mod trees;

use std::path::Path;

use anyhow::Result;
use arrow_schema::DataType;
use waymark_table::{Cell, Table};

use crate::tables::{self, unused_name};

/// The column that holds a feature set's probabilities.
fn score_column(set: &str) -> String {
    format!("score_{set}")
}

/// The input's columns and then `added`. One of the input's that has such a name gives way, and
/// becomes `table_NAME`.
fn extended(own: &[String], added: &[String]) -> Vec<String> {
    let mut columns = [own, added].concat();
    for at in (0..own.len()).filter(|&at| added.contains(&own[at])) {
        columns[at] = unused_name(&own[at], "table", &columns);
    }
    columns
}

/// Writes the rows of `table` that have more cells in `more`, under the columns `added`.
fn write_extended(
    table: Table,
    more: Vec<Option<Vec<Cell>>>,
    added: &[(String, DataType)],
    path: &Path,
) -> Result<()> {
    let (names, types): (Vec<_>, Vec<_>) = added.iter().cloned().unzip();
    let rows = table.rows.into_iter().zip(more).filter_map(|(mut row, more)| {
        row.extend(more?);
        Some(row)
    });
    tables::write(
        &Table { columns: extended(&table.columns, &names), rows: rows.collect() },
        &types,
        path,
    )
}

/// A probability, or null for NaN.
fn probability(value: f64) -> Cell {
    (!value.is_nan()).then_some(value).into()
}
