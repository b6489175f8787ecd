//! The rows of a table, read and written by column name.

use std::path::Path;

use anyhow::{Context, Result, bail};
use waymark_kind::Output;
use waymark_table::{Cell, Table, Writer};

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

/// Writes rows whose cells are in the order of the columns that `output` documents.
pub fn write(folder: &Path, output: &Output, mut rows: Vec<Vec<Cell>>) -> Result<()> {
    let (count, names) = (rows.len(), output.columns.iter().map(|(name, _)| *name));
    // A last row, which is not written, gives a type to each column that has no value.
    let is_blank = |cell: &&Cell| matches!(cell, Cell::Null) || **cell == Cell::List(Vec::new());
    let typed = names.clone().enumerate().map(|(index, name)| {
        let found = rows.iter().map(|row| &row[index]).find(|cell| !is_blank(cell));
        found.cloned().unwrap_or_else(|| value_like(output, name))
    });
    rows.push(typed.collect());
    let batch = Table { rows, ..Table::new(names) }.to_batch()?;
    Writer::write_all(folder.join(output.path), &batch.slice(0, count))
}

/// A value of the type of a column that can be without any.
fn value_like(output: &Output, column: &str) -> Cell {
    match column {
        _ if output.path == "summary.parquet" => 0.0.into(),
        "id" | "question" | "reason" | "table" | "head" | "relation" | "tail" => "".into(),
        "topics" | "answers" => vec![""].into(),
        "hallucinated" | "hallucinated_by_hit" => false.into(),
        "exact_match" | "hit_at_1" | "names_answer" => false.into(),
        _ => 0.0.into(),
    }
}
