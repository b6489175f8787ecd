//! Breadth-first search. Distances count edges and ignore weights.

use std::ops::Range;

use petgraph::csr::Csr;
use rayon::prelude::*;

use crate::{Edge, Graph};

/// The nodes that each node leads to, in order.
pub(crate) type Successors = Csr<(), ()>;

pub(crate) const UNREACHED: u32 = u32::MAX;

/// The nodes whose edges are looked at before any of them is followed.
const NODES_AT_ONCE: usize = 64;

/// A search that can be run again from another source, at a cost in proportion to what it reaches.
pub(crate) struct Search<'a> {
    pub successors: &'a Successors,
    /// The distance of each node from the source.
    pub distance: Vec<u32>,
    /// The nodes reached, nearest first.
    pub reached: Vec<u32>,
    /// Room for the steps from a few nodes.
    steps: Vec<(u32, u32)>,
}

impl<'a> Search<'a> {
    pub fn new(successors: &'a Successors) -> Self {
        let distance = vec![UNREACHED; successors.node_count()];
        Self { successors, distance, reached: Vec::new(), steps: Vec::new() }
    }

    /// Searches from `source`, calling `step` for each edge that lies on a shortest path, after
    /// all such edges into its first node.
    pub fn run(&mut self, source: u32, max_hops: u32, mut step: impl FnMut(u32, u32)) {
        for node in self.reached.drain(..) {
            self.distance[node as usize] = UNREACHED;
        }
        self.distance[source as usize] = 0;
        self.reached.push(source);
        let mut next = 0;
        for hops in 1..=max_hops {
            let layer_end = self.reached.len();
            // Once every node is reached, the last layer's edges lead nowhere new.
            if next == layer_end || layer_end == self.distance.len() {
                break;
            }
            while next < layer_end {
                let nodes = next..layer_end.min(next + NODES_AT_ONCE);
                next = nodes.end;
                let count = self.gather(nodes, hops);
                let mut reached = self.reached.len();
                self.reached.resize(reached + count, 0);
                for &(from, to) in &self.steps[..count] {
                    let before = std::mem::replace(&mut self.distance[to as usize], hops);
                    self.reached[reached] = to;
                    reached += usize::from(before == UNREACHED);
                    step(from, to);
                }
                self.reached.truncate(reached);
            }
        }
    }

    /// Puts in `steps` the edges from these places of `reached` to nodes `hops` away, and counts
    /// them. Which edges those are is too random to predict, so each is written down, and is then
    /// kept or overwritten with no branch.
    fn gather(&mut self, nodes: Range<usize>, hops: u32) -> usize {
        let mut count = 0;
        for &from in &self.reached[nodes] {
            let onward = self.successors.neighbors_slice(from);
            if self.steps.len() < count + onward.len() {
                self.steps.resize(count + onward.len(), (0, 0));
            }
            let steps = &mut self.steps[..];
            for &to in onward {
                steps[count] = (from, to);
                count += usize::from(self.distance[to as usize] >= hops);
            }
        }
        count
    }
}

impl Graph {
    pub(crate) fn successors(&self) -> Successors {
        self.adjacency(|edge| (edge.source, edge.target))
    }

    /// The successors of the graph with its edges turned round.
    pub(crate) fn predecessors(&self) -> Successors {
        self.adjacency(|edge| (edge.target, edge.source))
    }

    fn adjacency(&self, arc: fn(&Edge) -> (u32, u32)) -> Successors {
        let mut arcs: Vec<_> = self.edges.iter().map(arc).collect();
        if !self.directed {
            arcs.extend(self.edges.iter().map(arc).map(|(from, to)| (to, from)));
        }
        arcs.sort_unstable();
        let mut successors = Csr::from_sorted_edges(&arcs).expect("edges are sorted and distinct");
        while successors.node_count() < self.names.len() {
            successors.add_node(());
        }
        successors
    }

    /// The fewest edges from the first node of each pair to the second, if any path leads there.
    /// It searches once for each distinct first node, so ask for all pairs in one call.
    pub fn distances(&self, pairs: &[(u32, u32)]) -> Vec<Option<u32>> {
        let successors = self.successors();
        let known = |node: u32| (node as usize) < self.names.len();
        let mut distances = vec![None; pairs.len()];
        let mut wanted = Vec::new();
        for (&(from, to), distance) in pairs.iter().zip(&mut distances) {
            if !known(from) || !known(to) {
                continue;
            } else if successors.contains_edge(from, to) {
                *distance = Some(1);
            } else {
                wanted.push((from, to, distance));
            }
        }
        wanted.sort_unstable_by_key(|(from, ..)| *from);
        wanted.par_chunk_by_mut(|a, b| a.0 == b.0).for_each_init(
            || Search::new(&successors),
            |search, group| {
                search.run(group[0].0, u32::MAX, |_, _| {});
                for (_, to, distance) in group {
                    **distance = Some(search.distance[*to as usize]).filter(|d| *d != UNREACHED);
                }
            },
        );
        distances
    }
}
