//! Parts of a prompt, from byte offsets to tokens.

use std::iter::zip;
use std::ops::Range;

use anyhow::{Result, bail, ensure};
use waymark_table::Cell;

/// The items of the cell of the column `name`. A null has none.
pub fn list<'a>(cell: &'a Cell, name: &str) -> Result<&'a [Cell]> {
    match cell {
        Cell::Null => Ok(&[]),
        Cell::List(items) => Ok(items),
        other => bail!("`{name}` must be a list, not `{other}`"),
    }
}

/// The parts of `prompt` that the cells of the columns `NAME_starts` and `NAME_ends` give.
pub fn spans(name: &str, starts: &Cell, ends: &Cell, prompt: &str) -> Result<Vec<Range<usize>>> {
    let (starts, ends) =
        (list(starts, &format!("{name}_starts"))?, list(ends, &format!("{name}_ends"))?);
    let counts = (starts.len(), ends.len());
    ensure!(
        counts.0 == counts.1,
        "it has {} `{name}_starts` and {} `{name}_ends`",
        counts.0,
        counts.1
    );
    let span = |pair| match pair {
        (&Cell::Int(start), &Cell::Int(end)) if 0 <= start && start <= end => {
            let (span, length) = (start as usize..end as usize, prompt.len());
            ensure!(span.end <= length, "the span {span:?} goes past the prompt's {length} bytes");
            let whole = prompt.get(span.clone()).is_some();
            ensure!(whole, "the span {span:?} cuts a character; offsets count UTF-8 bytes");
            Ok(span)
        }
        (start, end) => {
            bail!("a span must be two byte offsets in order, not `{start}` and `{end}`")
        }
    };
    zip(starts, ends).map(span).collect()
}

/// The tokens that overlap the bytes `span`, given the `offsets` of each.
pub fn covering(offsets: &[Range<usize>], span: &Range<usize>) -> Range<usize> {
    let overlaps = |place: &Range<usize>| place.start.max(span.start) < place.end.min(span.end);
    let ends = offsets.iter().position(overlaps).zip(offsets.iter().rposition(overlaps));
    ends.map_or(0..0, |(first, last)| first..last + 1)
}
