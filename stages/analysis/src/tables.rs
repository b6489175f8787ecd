//! Finding, reading and writing the tables that a stage names.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;

use anyhow::{Context, Result};
use arrow_schema::DataType;
use waymark_kind::{Job, ParamError, suggestion};
use waymark_table::{Cell, Table, Writer, batch, to_array};

use crate::format::quoted;

/// A job's tables, by input name.
pub type Tables = BTreeMap<String, Table>;

pub fn read_all(job: &Job) -> Result<Tables> {
    let tables = job.inputs().iter().map(|(name, path)| {
        Ok((name.clone(), Table::read(path).with_context(|| format!("input `{name}`"))?))
    });
    tables.collect()
}

/// `name` after `prefix_`, as many times as it takes to be none of `taken`.
pub fn unused_name(name: &str, prefix: &str, taken: &[String]) -> String {
    let name = format!("{prefix}_{name}");
    if taken.contains(&name) { unused_name(&name, prefix, taken) } else { name }
}

/// The input that `table:` names among `all`, or else the only one of `usual`.
pub fn choose<'a>(
    named: Option<&str>,
    all: &[&'a str],
    usual: &[&'a str],
) -> Result<&'a str, ParamError> {
    match (named, usual, all) {
        (Some(name), ..) => all.iter().copied().find(|input| *input == name).ok_or_else(|| {
            ParamError::at(["table"], format!("no input `{name}`; {}", suggestion(name, all)))
        }),
        (None, [only], _) | (None, _, [only]) => Ok(only),
        (None, _, []) => Err(ParamError::new("the stage has no table to read; add it to `inputs`")),
        _ => {
            Err(ParamError::new(format!("`table` is missing; choose from `{}`", all.join("`, `"))))
        }
    }
}

pub fn names<T>(inputs: &BTreeMap<String, T>) -> Vec<&str> {
    inputs.keys().map(String::as_str).collect()
}

/// The positions of the columns `names`.
pub fn positions(table: &Table, names: &[String]) -> Result<Vec<usize>> {
    names.iter().map(|name| table.column(name)).collect()
}

/// The cells of `row` at `positions`.
pub fn pick(row: &[Cell], positions: &[usize]) -> Vec<Cell> {
    positions.iter().map(|&position| row[position].clone()).collect()
}

/// Like [`pick`], for a look-up in every row of a large table. A key of one cell is not copied.
pub fn key_of<'a>(row: &'a [Cell], positions: &[usize]) -> Cow<'a, [Cell]> {
    match *positions {
        [] => Cow::Borrowed(&[]),
        [only] => Cow::Borrowed(&row[only..=only]),
        _ => pick(row, positions).into(),
    }
}

/// A value that is not a number, in a column that is used as numbers.
#[derive(Debug)]
pub struct NotNumber {
    column: String,
    /// From 0, below any header.
    row: usize,
    value: String,
}

impl fmt::Display for NotNumber {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { column, row, value } = self;
        write!(f, "column `{column}` must hold numbers, but data row {} has {value}", row + 1)
    }
}

impl std::error::Error for NotNumber {}

impl NotNumber {
    pub fn column(&self) -> &str {
        &self.column
    }

    /// Names the one value that is not a number: in a CSV file it makes the whole column text.
    pub fn in_column(table: &Table, at: usize) -> anyhow::Error {
        let wordy = |row: &Vec<Cell>| matches!(row[at], Cell::Text(_) | Cell::List(_));
        let row = table.stray(at).or_else(|| table.rows.iter().position(wordy)).unwrap_or(0);
        Self { column: table.columns[at].clone(), row, value: quoted(&table.rows[row][at]) }.into()
    }

    /// If `error` is a `NotNumber`, names its input and adds the rows of earlier batches to its row.
    pub fn locate(mut error: anyhow::Error, input: &str, rows_before: usize) -> anyhow::Error {
        let Some(fault) = error.downcast_mut::<Self>() else { return error };
        fault.row += rows_before;
        error.context(format!("input `{input}`"))
    }
}

/// A cell of `table`'s column `at` as a number, or none if it is null, NaN or infinite.
pub fn finite(cell: &Cell, table: &Table, at: usize) -> Result<Option<f64>> {
    match cell {
        Cell::Text(_) | Cell::List(_) => Err(NotNumber::in_column(table, at)),
        _ => Ok(cell.as_f64().filter(|value| value.is_finite())),
    }
}

/// Fails if a column that may be text or numbers looks like numbers with a typo among them, such
/// as `(3)` or `1O`. A plain word, such as `all`, is taken to be meant.
pub fn refuse_mistyped_number(table: &Table, at: usize) -> Result<()> {
    let has_digit =
        |row: usize| table.rows[row][at].to_string().contains(|c: char| c.is_ascii_digit());
    if table.stray(at).is_some_and(has_digit) {
        Err(NotNumber::in_column(table, at))
    } else {
        Ok(())
    }
}

/// The column most likely to be the setting that tells two rows apart: the leftmost in which they
/// differ, since gathered axes and groups come before measurements.
pub fn first_differing_column<'a>(table: &'a Table, a: &[Cell], b: &[Cell]) -> Option<&'a str> {
    a.iter().zip(b).position(|(a, b)| a != b).map(|index| table.columns[index].as_str())
}

/// Writes `table` with its last columns in `types`, which they keep even when all null.
pub fn write(table: &Table, types: &[DataType], path: &Path) -> Result<()> {
    let untyped = table.columns.len() - types.len();
    let columns = table.columns.iter().enumerate().map(|(index, name)| {
        let array = to_array(table.rows.iter().map(|row| &row[index]))?;
        let array = match index.checked_sub(untyped) {
            Some(typed) => arrow_cast::cast(&array, &types[typed])?,
            None => array,
        };
        Ok((name.as_str(), array))
    });
    Writer::write_all(path, &batch(columns.collect::<Result<Vec<_>>>()?)?)
}
