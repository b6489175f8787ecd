//! A claim about a figure that comes with its own interval.

use anyhow::{Result, bail, ensure};
use waymark_table::Table;

use super::finding::Finding;
use super::quantity::Quantity;
use crate::tables::{finite, telling_column};

/// Reads the one row that `own` selects. No such row is an error only if `strict`.
pub fn read(own: &Quantity, bounds: &[String; 2], table: &Table, strict: bool) -> Result<Finding> {
    let [low, high] = bounds;
    let columns = [table.column(own.value)?, table.column(low)?, table.column(high)?];
    let (rows, complaint) = own.filter.select(table)?;
    let mut finding = Finding {
        quantity: own.describe(false),
        notes: Vec::from_iter(complaint),
        ..Finding::default()
    };
    let row = match rows[..] {
        [] if strict => bail!(finding.notes.concat()),
        [] => return Ok(finding),
        [row] => row,
        [a, b, ..] => match telling_column(table, a, b) {
            Some(name) => bail!(
                "`bounds` needs one row, but several match, which differ in `{name}`; pick one in `where`"
            ),
            None => bail!("`bounds` needs one row, but several match, which are copies of one"),
        },
    };

    let [value, from, to] = columns.map(|at| finite(&row[at], table, at));
    let (value, interval) = (value?, from?.zip(to?));
    ensure!(interval.is_none_or(|(from, to)| from <= to), "`{low}` is above `{high}`");
    let cell = |name| table.column(name).ok().map(|at| &row[at]);
    if value.is_none() || interval.is_none() {
        let missing =
            if value.is_none() { own.value.to_owned() } else { format!("{low}` or `{high}") };
        let cause = cell("note").and_then(|note| note.as_str()).map(|note| format!(": {note}"));
        finding
            .notes
            .push(format!("`{missing}` is null or not finite{}", cause.unwrap_or_default()));
    }
    let level = cell("confidence").and_then(|level| level.as_f64());
    Ok(Finding {
        replicates: vec![(String::new(), value)],
        value,
        interval: value.and(interval),
        confidence: level.filter(|level| 0.0 < *level && *level < 1.0),
        ..finding
    })
}
