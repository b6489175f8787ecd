//! The rows of a table, read by column name.

use anyhow::{Context, Result, bail};
use waymark_table::{Cell, Table};

/// One row of a table.
#[derive(Clone, Copy)]
pub struct Row<'a> {
    table: &'a Table,
    cells: &'a [Cell],
}

pub fn rows(table: &Table) -> impl Iterator<Item = Row<'_>> {
    table.rows.iter().map(move |cells| Row { table, cells })
}

impl<'a> Row<'a> {
    pub fn cell(self, name: &str) -> Result<&'a Cell> {
        Ok(&self.cells[self.table.column(name)?])
    }

    /// A value as text, which is empty for null.
    pub fn text(self, name: &str) -> Result<String> {
        Ok(self.cell(name)?.to_string())
    }

    pub fn number(self, name: &str) -> Result<f64> {
        self.cell(name)?.as_f64().with_context(|| format!("column `{name}` must hold a number"))
    }

    pub fn texts(self, name: &str) -> Result<Vec<String>> {
        Ok(self.list(name)?.iter().map(Cell::to_string).collect())
    }

    pub fn numbers(self, name: &str) -> Result<Vec<f64>> {
        let numbers: Option<_> = self.list(name)?.iter().map(Cell::as_f64).collect();
        numbers.with_context(|| format!("column `{name}` must hold lists of numbers"))
    }

    /// What `read` finds in a column that the table may lack.
    pub fn optional<T: Default>(self, name: &str, read: fn(Self, &str) -> Result<T>) -> Result<T> {
        if self.table.column(name).is_ok() { read(self, name) } else { Ok(T::default()) }
    }

    /// The positions at which a list of flags is true.
    pub fn marked(self, name: &str) -> Result<Vec<usize>> {
        let flags = self.numbers(name)?;
        Ok((0..flags.len()).filter(|index| flags[*index] > 0.0).collect())
    }

    fn list(self, name: &str) -> Result<&'a [Cell]> {
        match self.cell(name)? {
            Cell::List(items) => Ok(items),
            Cell::Null => Ok(&[]),
            _ => bail!("column `{name}` must hold lists"),
        }
    }
}

/// `length` flags, which are true at `positions`.
pub fn flags(positions: &[usize], length: usize) -> Cell {
    (0..length).map(|index| positions.contains(&index)).collect::<Vec<_>>().into()
}
