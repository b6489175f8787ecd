//! Paths as rows of a table.

use std::fmt::Write;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use arrow_array::builder::StringBuilder;
use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, ListArray};
use arrow_buffer::OffsetBuffer;
use arrow_schema::{DataType, Field};
use waymark_table::batches;

use super::END;
use crate::folder::{integers, node_numbers};

pub const SOURCE: (&str, &str) = ("source", "The node at which the path starts.");
pub const TARGET: (&str, &str) = ("target", "The node at which it ends.");
pub const HOPS: (&str, &str) = ("hops", "Its number of edges.");
pub const NODES: (&str, &str) = ("nodes", "Its nodes in order, ends included.");

/// Paths, held end to end.
#[derive(Default)]
pub struct Paths {
    nodes: Vec<u32>,
    ends: Vec<usize>,
}

/// The first and last nodes of a path.
pub fn pair(path: &[u32]) -> (u32, u32) {
    (path[0], path[path.len() - 1])
}

impl Paths {
    pub fn push(&mut self, path: &[u32]) {
        // A path is short and was just written, so a wide copy would have to wait for it.
        for node in path {
            self.nodes.push(*node);
        }
        self.ends.push(self.nodes.len());
    }

    /// The number of nodes in all the paths, which is what their memory depends on.
    pub fn size(&self) -> usize {
        self.nodes.len()
    }

    /// Forgets the paths, and keeps their memory.
    pub fn clear(&mut self) {
        self.nodes.clear();
        self.ends.clear();
    }

    /// The nodes of all the paths, and the place at which each path ends.
    pub fn flat(&self) -> (&[u32], &[usize]) {
        (&self.nodes, &self.ends)
    }

    pub fn iter(&self) -> impl Iterator<Item = &[u32]> {
        let starts = std::iter::once(&0).chain(&self.ends);
        starts.zip(&self.ends).map(|(start, end)| &self.nodes[*start..*end])
    }

    /// The columns `source`, `target`, `hops` and `nodes`.
    pub fn columns(&self) -> Vec<(&'static str, ArrayRef)> {
        let item = Arc::new(Field::new_list_field(DataType::Int64, true));
        let offsets = OffsetBuffer::from_lengths(self.iter().map(<[u32]>::len));
        let nodes = ListArray::new(item, offsets, integers(self.nodes.iter().copied()), None);
        vec![
            (SOURCE.0, integers(self.iter().map(|path| pair(path).0))),
            (TARGET.0, integers(self.iter().map(|path| pair(path).1))),
            (HOPS.0, integers(self.iter().map(|path| path.len() as i64 - 1))),
            (NODES.0, Arc::new(nodes)),
        ]
    }

    /// The columns `prompt` and `answer`.
    pub fn texts(&self) -> Result<[(&'static str, ArrayRef); 2]> {
        let (mut prompts, mut answers) = (StringBuilder::new(), StringBuilder::new());
        for path in self.iter() {
            let (source, target) = pair(path);
            write!(prompts, "S {source} E {target} ")?;
            prompts.append_value("PATH");
            path.iter().try_for_each(|node| write!(answers, "{node} "))?;
            answers.append_value(END);
        }
        Ok([("prompt", Arc::new(prompts.finish())), ("answer", Arc::new(answers.finish()))])
    }
}

/// Streams the `nodes` column of a table to `visit`.
pub fn for_each_path(file: &Path, mut visit: impl FnMut(&[u32]) -> Result<()>) -> Result<()> {
    let fault =
        || format!("{}: `nodes` must hold lists of two or more node numbers", file.display());
    for batch in batches(file, &[NODES.0])? {
        let mut column = batch?.column(0).clone();
        if let DataType::LargeList(item) = column.data_type() {
            column = arrow_cast::cast(&column, &DataType::List(item.clone()))?;
        }
        let lists = column.as_list_opt::<i32>().with_context(fault)?;
        let nodes = node_numbers(lists.values()).with_context(fault)?;
        for bounds in lists.value_offsets().windows(2) {
            let path = &nodes[bounds[0] as usize..bounds[1] as usize];
            ensure!(path.len() > 1, fault());
            visit(path)?;
        }
    }
    Ok(())
}
