//! Breadth-first search. Distances count edges and ignore weights.

use petgraph::csr::Csr;
use rayon::prelude::*;

use crate::{Edge, Graph};

/// The nodes that each node leads to, in order.
pub(crate) type Successors = Csr<(), ()>;

pub(crate) const UNREACHED: u32 = u32::MAX;

/// A search that can be run again from another source, at a cost in proportion to what it reaches.
pub(crate) struct Search<'a> {
    pub successors: &'a Successors,
    /// The distance of each node from the source.
    pub distance: Vec<u32>,
    /// The nodes reached, nearest first.
    pub reached: Vec<u32>,
}

impl<'a> Search<'a> {
    pub fn new(successors: &'a Successors) -> Self {
        Self { successors, distance: vec![UNREACHED; successors.node_count()], reached: Vec::new() }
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
        while let Some(&from) = self.reached.get(next) {
            next += 1;
            let hops = self.distance[from as usize] + 1;
            // Once every node is reached, the last layer's edges lead nowhere new.
            let all_reached = self.reached.len() == self.distance.len();
            let last = self.reached[self.reached.len() - 1];
            if hops > max_hops || (all_reached && hops > self.distance[last as usize]) {
                break;
            }
            for &to in self.successors.neighbors_slice(from) {
                let distance = &mut self.distance[to as usize];
                if *distance == UNREACHED {
                    *distance = hops;
                    self.reached.push(to);
                }
                if *distance == hops {
                    step(from, to);
                }
            }
        }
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
