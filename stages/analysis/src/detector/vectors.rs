//! The features of the linear sets, whose columns may hold lists.

use std::collections::BTreeMap;
use std::iter::repeat_n;

use anyhow::{Result, ensure};
use waymark_table::{Cell, Table};

use crate::inference::groups::Group;
use crate::tables::{NotNumber, finite};

/// By set, the numbers of each row of a group. NaN stands for a missing one.
pub type Vectors<'a> = BTreeMap<&'a str, Vec<Vec<f64>>>;

/// Reads `sets`, each a name and its columns. A null or an empty list is all missing values.
pub fn read<'a>(
    sets: impl Iterator<Item = (&'a String, &'a [String])>,
    table: &Table,
    group: &Group,
) -> Result<Vectors<'a>> {
    let mut vectors = Vectors::new();
    for (set, columns) in sets {
        let mut rows = vec![Vec::new(); group.rows.len()];
        for name in columns {
            let at = table.column(name)?;
            let mut lengths = table.rows.iter().map(|row| items(&row[at]).len());
            let width = lengths.find(|length| *length > 0).unwrap_or(1);
            for (numbers, &row) in rows.iter_mut().zip(&group.rows) {
                let items = items(&table.rows[row][at]);
                ensure!(
                    [0, width].contains(&items.len()),
                    "input `table`: `{name}` has {} numbers in data row {}, and {width} in an earlier one",
                    items.len(),
                    row + 1
                );
                numbers.extend(repeat_n(f64::NAN, width - items.len()));
                for item in items {
                    let value = finite(item, table, at)
                        .map_err(|error| NotNumber::locate(error, "table", 0))?;
                    numbers.push(value.unwrap_or(f64::NAN));
                }
            }
        }
        vectors.insert(set, rows);
    }
    Ok(vectors)
}

fn items(cell: &Cell) -> &[Cell] {
    match cell {
        Cell::Null => &[],
        Cell::List(items) => items,
        number => std::slice::from_ref(number),
    }
}
