//! Subgraphs as rows of a table, and as the text of a prompt.

use std::fmt::Write;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, ListArray, RecordBatch};
use arrow_buffer::OffsetBuffer;
use arrow_schema::{DataType, Field};
use waymark_table::batches;

use super::Link;
use crate::folder::{column, integers, node_numbers};

/// One end of each edge of each subgraph, as a column of lists.
pub fn ends<'a>(
    subgraphs: impl Iterator<Item = &'a [Link]> + Clone,
    end: fn(&Link) -> u32,
) -> ArrayRef {
    let item = Arc::new(Field::new_list_field(DataType::Int64, true));
    let offsets = OffsetBuffer::from_lengths(subgraphs.clone().map(<[Link]>::len));
    Arc::new(ListArray::new(item, offsets, integers(subgraphs.flatten().map(end)), None))
}

fn node_lists(batch: &RecordBatch, name: &str) -> Result<Vec<Vec<u32>>> {
    let fault = || format!("`{name}` must hold lists of node numbers");
    let mut lists = column(batch, name)?.clone();
    if let DataType::LargeList(item) = lists.data_type() {
        lists = arrow_cast::cast(&lists, &DataType::List(item.clone()))?;
    }
    let lists = lists.as_list_opt::<i32>().with_context(fault)?;
    lists.iter().map(|list| node_numbers(&list.with_context(fault)?).with_context(fault)).collect()
}

/// Streams the edges of each row of a table to `visit`, with the row's number from 0.
pub fn for_each_subgraph(
    file: &Path,
    mut visit: impl FnMut(u64, &[Link]) -> Result<()>,
) -> Result<()> {
    let mut row = 0;
    for batch in batches(file, &["sources", "targets"])? {
        let batch = batch?;
        let lists = |name| node_lists(&batch, name).with_context(|| file.display().to_string());
        for (sources, targets) in lists("sources")?.into_iter().zip(lists("targets")?) {
            ensure!(
                sources.len() == targets.len(),
                "{}: row {} has {} `sources` and {} `targets`, and needs one of each an edge",
                file.display(),
                row + 1,
                sources.len(),
                targets.len()
            );
            visit(row, &Vec::from_iter(sources.into_iter().zip(targets)))?;
            row += 1;
        }
    }
    Ok(())
}

/// Stands for `links` in a set of millions. It is never written out.
pub fn fingerprint(links: &[Link]) -> u64 {
    let mut hasher = DefaultHasher::new();
    links.hash(&mut hasher);
    hasher.finish()
}

/// `u v | u v S source E target PATH`.
pub fn prompt(context: &[Link], (source, target): Link) -> Result<String> {
    let mut text = String::new();
    for (place, (from, to)) in context.iter().enumerate() {
        write!(text, "{}{from} {to} ", if place == 0 { "" } else { "| " })?;
    }
    write!(text, "S {source} E {target} PATH")?;
    Ok(text)
}

/// The edges that a [`prompt`] lists, if it has that form.
pub fn context_of(prompt: &str) -> Option<Vec<Link>> {
    let link = |text: &str| match text.split_whitespace().collect::<Vec<_>>()[..] {
        [from, to] => Some((from.parse().ok()?, to.parse().ok()?)),
        _ => None,
    };
    let listed = prompt.split_once("S ")?.0.split('|');
    listed.filter(|text| !text.trim().is_empty()).map(link).collect()
}
