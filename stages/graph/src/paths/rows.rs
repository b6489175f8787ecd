//! Paths as rows of a table.

use std::fmt::Write;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use arrow_array::ArrayRef;
use arrow_array::builder::StringBuilder;
use waymark_kind::columns;
use waymark_table::batches;

use super::END;
use crate::folder::{as_lists, integers, node_lists, node_numbers};

pub const SOURCE: (&str, &str) =
    columns!["source": int64 = "The node at which the path starts."][0];
pub const TARGET: (&str, &str) = columns!["target": int64 = "The node at which it ends."][0];
pub const HOPS: (&str, &str) = columns!["hops": int64 = "Its number of edges."][0];
pub const NODES: (&str, &str) =
    columns!["nodes": [int64] = "Its nodes in order, ends included."][0];

/// A ragged array of paths: their nodes in one buffer, and the offset at which each ends.
#[derive(Default)]
pub struct Paths {
    pub nodes: Vec<u32>,
    pub ends: Vec<usize>,
}

/// The first and last nodes of a path.
pub fn pair(path: &[u32]) -> (u32, u32) {
    (path[0], path[path.len() - 1])
}

impl Paths {
    #[inline]
    pub fn push(&mut self, path: &[u32]) {
        // Not `extend_from_slice`: its vector loads would stall on the stores that made `path`.
        for node in path {
            self.nodes.push(*node);
        }
        self.ends.push(self.nodes.len());
    }

    /// Removes the paths, and keeps the allocation.
    pub fn clear(&mut self) {
        self.nodes.clear();
        self.ends.clear();
    }

    pub fn iter(&self) -> impl Iterator<Item = &[u32]> {
        let mut start = 0;
        self.ends.iter().map(move |&end| &self.nodes[std::mem::replace(&mut start, end)..end])
    }

    /// The columns `source`, `target`, `hops` and `nodes`.
    pub fn arrays(&self) -> Vec<ArrayRef> {
        vec![
            integers(self.iter().map(|path| pair(path).0)),
            integers(self.iter().map(|path| pair(path).1)),
            integers(self.iter().map(|path| path.len() as i64 - 1)),
            node_lists(self.iter().map(<[u32]>::len), integers(self.nodes.iter().copied())),
        ]
    }

    /// The columns `prompt` and `answer`.
    pub fn texts(&self) -> Result<[ArrayRef; 2]> {
        let (mut prompts, mut answers) = (StringBuilder::new(), StringBuilder::new());
        for path in self.iter() {
            let (source, target) = pair(path);
            write!(prompts, "S {source} E {target} ")?;
            prompts.append_value("PATH");
            path.iter().try_for_each(|node| write!(answers, "{node} "))?;
            answers.append_value(END);
        }
        Ok([Arc::new(prompts.finish()), Arc::new(answers.finish())])
    }
}

/// Streams the `nodes` column of a table to `visit`.
pub fn for_each_path(file: &Path, mut visit: impl FnMut(&[u32]) -> Result<()>) -> Result<()> {
    let fault =
        || format!("{}: `nodes` must hold lists of two or more node numbers", file.display());
    for batch in batches(file, &[NODES.0])? {
        let lists = as_lists(batch?.column(0)).with_context(fault)?;
        let nodes = node_numbers(lists.values()).with_context(fault)?;
        for bounds in lists.value_offsets().windows(2) {
            let path = &nodes[bounds[0] as usize..bounds[1] as usize];
            ensure!(path.len() > 1, fault());
            visit(path)?;
        }
    }
    Ok(())
}
