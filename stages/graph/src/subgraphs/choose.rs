//! Choosing subgraphs: all of them in turn, or some at random.
//!
//! A subgraph is a set of nodes and the edges among them, less a few. A choice that leaves a node
//! without an edge is passed over, as it repeats a subgraph with fewer nodes. So no two choices
//! give the same edges, and nothing has to be remembered.

use std::ops::RangeInclusive;

use anyhow::Result;
use rand::Rng;
use rand::seq::{IndexedRandom, index};

use super::{Link, touched};
use crate::Graph;
use crate::search::Successors;

/// The subgraphs of a graph within given sizes.
pub struct Family {
    successors: Successors,
    predecessors: Successors,
    directed: bool,
    sizes: RangeInclusive<usize>,
    max_removed: usize,
}

impl Family {
    pub fn new(graph: &Graph, sizes: RangeInclusive<usize>, max_removed: usize) -> Self {
        let (successors, predecessors) = (graph.successors(), graph.predecessors());
        Self { successors, predecessors, directed: graph.directed, sizes, max_removed }
    }

    /// The edges among `nodes`, which are in order.
    fn induced(&self, nodes: &[u32]) -> Vec<Link> {
        let leaving = |&from: &u32| {
            let targets = self.successors.neighbors_slice(from).iter();
            targets.map(move |&to| (from, to)).filter(|(from, to)| self.directed || from < to)
        };
        nodes.iter().flat_map(leaving).filter(|(_, to)| nodes.binary_search(to).is_ok()).collect()
    }

    fn for_each_induced(&self, mut visit: impl FnMut(usize, &[Link]) -> Result<()>) -> Result<()> {
        self.sizes.clone().try_for_each(|size| {
            combinations(self.successors.node_count(), size, |nodes| {
                let nodes: Vec<u32> = nodes.iter().map(|node| *node as u32).collect();
                visit(size, &self.induced(&nodes))
            })
        })
    }

    /// The choices that [`Family::for_each`] would try. `allow` sees the count as it grows, and
    /// can end it.
    pub fn count(&self, allow: impl Fn(f64) -> Result<()>) -> Result<f64> {
        let nodes = self.successors.node_count();
        allow(self.sizes.clone().map(|size| binomial(nodes, size)).sum())?;
        let mut choices = 0.0;
        self.for_each_induced(|_, links| {
            let removals = 0..=self.max_removed.min(links.len());
            choices += removals.map(|removed| binomial(links.len(), removed)).sum::<f64>();
            allow(choices)
        })?;
        Ok(choices)
    }

    /// Gives `visit` each choice: its edges and the number removed, if it is a subgraph.
    pub fn for_each(
        &self,
        mut visit: impl FnMut(Option<(Vec<Link>, usize)>) -> Result<()>,
    ) -> Result<()> {
        self.for_each_induced(|size, links| {
            (0..=self.max_removed.min(links.len())).try_for_each(|removed| {
                combinations(links.len(), removed, |gone| visit(without(links, gone, size)))
            })
        })
    }

    /// One random choice. Its nodes grow along edges, because a uniform set of nodes of a large
    /// graph would have almost no edge.
    pub fn draw(&self, random: &mut impl Rng) -> Option<(Vec<Link>, usize)> {
        let size = random.random_range(self.sizes.clone());
        let mut last = random.random_range(0..self.successors.node_count() as u32);
        let (mut nodes, mut border) = (vec![last], Vec::new());
        while nodes.len() < size {
            border.extend(self.successors.neighbors_slice(last));
            border.extend(self.predecessors.neighbors_slice(last));
            border.retain(|node| nodes.binary_search(node).is_err());
            last = *border.choose(random)?;
            nodes.insert(nodes.partition_point(|node| *node < last), last);
        }
        let links = self.induced(&nodes);
        let removed = random.random_range(0..=self.max_removed.min(links.len()));
        without(&links, &index::sample(random, links.len(), removed).into_vec(), size)
    }
}

/// `links` less those at the places `gone`, if they still touch `size` nodes.
fn without(links: &[Link], gone: &[usize], size: usize) -> Option<(Vec<Link>, usize)> {
    let kept = links.iter().enumerate().filter(|(place, _)| !gone.contains(place));
    let kept: Vec<Link> = kept.map(|(_, link)| *link).collect();
    (touched(&kept).len() == size).then_some((kept, gone.len()))
}

/// Stops at infinity, so that a vast count takes no time.
fn binomial(of: usize, taken: usize) -> f64 {
    let mut ways = 1.0_f64;
    for step in 0..taken.min(of - taken) {
        ways = ways * (of - step) as f64 / (step + 1) as f64;
        if ways.is_infinite() {
            break;
        }
    }
    ways
}

/// Gives `visit` each rising list of `taken` numbers below `of`, which is at least `taken`.
fn combinations(
    of: usize,
    taken: usize,
    mut visit: impl FnMut(&[usize]) -> Result<()>,
) -> Result<()> {
    let mut chosen = Vec::from_iter(0..taken);
    loop {
        visit(&chosen)?;
        let Some(place) = (0..taken).rfind(|place| chosen[*place] < of - taken + place) else {
            return Ok(());
        };
        chosen[place] += 1;
        (place + 1..taken).for_each(|next| chosen[next] = chosen[next - 1] + 1);
    }
}
