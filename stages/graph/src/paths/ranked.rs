//! Counting shortest paths, and finding the one of a given rank without listing the others.
//!
//! Paths are ranked by source, then target, then their nodes from last to first.

use std::ops::RangeInclusive;

use crate::Graph;
use crate::search::{Search, Successors};

/// The shortest paths from one source at a time. Counts stop at `u128::MAX`.
pub struct PathsFrom<'a> {
    search: Search<'a>,
    hops: RangeInclusive<u32>,
    /// The number of shortest paths to each node.
    ways: Vec<u128>,
}

impl<'a> PathsFrom<'a> {
    pub fn new(successors: &'a Successors, hops: RangeInclusive<u32>) -> Self {
        Self { search: Search::new(successors), hops, ways: vec![0; successors.node_count()] }
    }

    fn search(&mut self, source: u32, mut step: impl FnMut(u32, u32)) {
        let ways = &mut self.ways;
        self.search.reached.iter().for_each(|node| ways[*node as usize] = 0);
        ways[source as usize] = 1;
        self.search.run(source, *self.hops.end(), |from, to| {
            ways[to as usize] = ways[to as usize].saturating_add(ways[from as usize]);
            step(from, to);
        });
    }

    fn targets(&self) -> impl Iterator<Item = u32> {
        let wanted = |node: &u32| self.hops.contains(&self.search.distance[*node as usize]);
        self.search.reached.iter().copied().filter(wanted)
    }

    /// The number of paths from `source`, and a bound on their hops.
    pub fn count(&mut self, source: u32) -> (u128, u32) {
        self.search(source, |_, _| {});
        let ways = self.targets().map(|target| self.ways[target as usize]);
        let farthest = self.search.reached.last().map_or(0, |n| self.search.distance[*n as usize]);
        (ways.fold(0, u128::saturating_add), farthest)
    }

    /// Gives `visit` the paths from `source` of these ranks, which must rise and be below its count.
    pub fn find(
        &mut self,
        source: u32,
        ranks: impl Iterator<Item = u128>,
        mut visit: impl FnMut(&[u32]),
    ) {
        let mut steps = Vec::new();
        self.search(source, |from, to| steps.push((to, from)));
        steps.sort_unstable();
        let mut first_step = vec![0; self.ways.len()];
        for (index, (to, _)) in steps.iter().enumerate().rev() {
            first_step[*to as usize] = index;
        }
        let mut targets: Vec<u32> = self.targets().collect();
        targets.sort_unstable();

        let ways = |node: u32| self.ways[node as usize];
        let (mut target, mut passed) = (0, 0);
        let mut path = Vec::new();
        for rank in ranks {
            while rank - passed >= ways(targets[target]) {
                passed += ways(targets[target]);
                target += 1;
            }
            let (mut node, mut rank) = (targets[target], rank - passed);
            path.clear();
            path.push(node);
            while node != source {
                let mut step = first_step[node as usize];
                while rank >= ways(steps[step].1) {
                    rank -= ways(steps[step].1);
                    step += 1;
                }
                node = steps[step].1;
                path.push(node);
            }
            path.reverse();
            visit(&path);
        }
    }
}

/// A number that the paths are sure to reach, found in two searches where counting takes one for
/// each node. Whatever leads to a hub has a shortest path to whatever the hub leads to.
pub fn lower_bound(graph: &Graph, successors: &Successors, hops: RangeInclusive<u32>) -> f64 {
    const MOST_SHORT_HOPS: u32 = 16;
    let (&min, &max) = (hops.start(), hops.end());
    let predecessors = graph.predecessors();
    let nodes = 0..successors.node_count() as u32;
    let traffic = |node: &u32| successors.out_degree(*node) * predecessors.out_degree(*node);
    let Some(hub) = nodes.clone().max_by_key(traffic).filter(|_| min <= MOST_SHORT_HOPS) else {
        return 0.0;
    };
    let reach = |links: &Successors, hops: u32| {
        let mut search = Search::new(links);
        search.run(hub, hops, |_, _| {});
        search.reached.len() as f64
    };
    let mut pairs = reach(&predecessors, max / 2) * reach(successors, max - max / 2);

    // Each pair that is too near has a walk of its own with fewer than `min` hops.
    let mut walks = vec![1.0; nodes.len()];
    for _ in 0..min {
        pairs -= walks.iter().sum::<f64>();
        let onward =
            |node| successors.neighbors_slice(node).iter().map(|to| walks[*to as usize]).sum();
        walks = nodes.clone().map(onward).collect();
    }
    pairs
}
