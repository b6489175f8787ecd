//! Finding, reading and writing the tables that a stage names.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, bail};
use arrow_schema::DataType;
use waymark_kind::{Job, ParamError, suggestion};
use waymark_table::{Cell, Table, Writer, batch, to_array};

use crate::words::quoted;

/// A job's tables, by input name.
pub type Tables = BTreeMap<String, Table>;

pub fn read_all(job: &Job) -> Result<Tables> {
    let tables = job.inputs().iter().map(|(name, path)| {
        Ok((name.clone(), Table::read_any(path).with_context(|| format!("input `{name}`"))?))
    });
    tables.collect()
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

/// A cell of the column `name` as a number, or none if it is null, NaN or infinite.
pub fn finite(cell: &Cell, name: &str) -> Result<Option<f64>> {
    match cell {
        Cell::Text(_) | Cell::List(_) => {
            bail!("column `{name}` must hold numbers, but has {}", quoted(cell))
        }
        _ => Ok(cell.as_f64().filter(|value| value.is_finite())),
    }
}

/// The column most likely to be the setting that tells two rows apart: the leftmost in which they
/// differ, since gathered axes and groups come before measurements.
pub fn telling_column<'a>(table: &'a Table, a: &[Cell], b: &[Cell]) -> Option<&'a str> {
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
