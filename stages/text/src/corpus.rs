//! Reading the text of a table.

use std::path::Path;

use anyhow::Result;
use waymark_table::{Cell, batches, cells};

/// The values of one column, a batch at a time. A missing value is empty text.
pub fn texts(
    path: &Path,
    column: &str,
) -> Result<impl Iterator<Item = Result<Vec<String>>> + use<>> {
    let text = |cell| if let Cell::Text(text) = cell { text } else { cell.to_string() };
    let batches = batches(path, &[column])?;
    Ok(batches.map(move |batch| Ok(cells(batch?.column(0))?.into_iter().map(text).collect())))
}
