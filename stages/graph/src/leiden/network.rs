//! The optimiser's graph: undirected edges, with direction kept in the nodes' strengths.

use std::ops::{AddAssign, Sub};

use crate::Graph;

/// The out- and in-strength (weighted degree) of a set of nodes, scaled so that `expected` needs no
/// further factor. An undirected edge counts half in each direction.
#[derive(Debug, Clone, Copy, Default)]
pub struct Strength {
    out: f64,
    into: f64,
}

impl Strength {
    /// The weight that the null model puts between two disjoint sets, times the resolution.
    pub fn expected(self, other: Self) -> f64 {
        self.out * other.into + self.into * other.out
    }
}

impl AddAssign for Strength {
    fn add_assign(&mut self, other: Self) {
        self.out += other.out;
        self.into += other.into;
    }
}

impl Sub for Strength {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self { out: self.out - other.out, into: self.into - other.into }
    }
}

/// A graph in compressed sparse rows. Self-loops are left out: no move changes what they add to
/// modularity. petgraph's `Csr` would sort the neighbours, whose order breaks ties between moves,
/// and with its `adj::List` a search of 100,000 nodes takes about 1.6 times as long.
pub struct Network {
    starts: Vec<usize>,
    neighbours: Vec<u32>,
    weights: Vec<f64>,
    pub strengths: Vec<Strength>,
}

impl Network {
    /// Scales the weights to a mean of 1, so that their unit does not change the search.
    pub fn new(graph: &Graph, resolution: f64) -> Self {
        let nodes = graph.names.len();
        let edges = || graph.edges.iter().filter(|edge| edge.weight > 0.0);
        let count = edges().count() as f64;
        let mean = edges().map(|edge| edge.weight).sum::<f64>() / count;
        let scale = (resolution / count).sqrt();

        let mut starts = vec![0; nodes + 1];
        edges().flat_map(|e| [e.source, e.target]).for_each(|node| starts[node as usize + 1] += 1);
        (0..nodes).for_each(|node| starts[node + 1] += starts[node]);
        let mut free = starts.clone();
        let (mut neighbours, mut weights) = (vec![0; starts[nodes]], vec![0.0; starts[nodes]]);
        let mut strengths = vec![Strength::default(); nodes];
        let forward = if graph.directed { 1.0 } else { 0.5 };
        for edge in edges() {
            let weight = edge.weight / mean;
            let (out, into) = (scale * weight * forward, scale * weight * (1.0 - forward));
            strengths[edge.source as usize] += Strength { out, into };
            strengths[edge.target as usize] += Strength { out: into, into: out };
            for (node, neighbour) in [(edge.source, edge.target), (edge.target, edge.source)] {
                let slot = &mut free[node as usize];
                (neighbours[*slot], weights[*slot]) = (neighbour, weight);
                *slot += 1;
            }
        }
        Self { starts, neighbours, weights, strengths }
    }

    pub fn len(&self) -> usize {
        self.strengths.len()
    }

    #[inline]
    pub fn edges(&self, node: usize) -> impl Iterator<Item = (usize, f64)> {
        let range = self.starts[node]..self.starts[node + 1];
        let neighbours = self.neighbours[range.clone()].iter().map(|node| *node as usize);
        neighbours.zip(self.weights[range].iter().copied())
    }

    /// The strength of each group, whose numbers must be below the number of nodes.
    pub fn group_strengths(&self, groups: &[u32]) -> Vec<Strength> {
        let mut strengths = vec![Strength::default(); self.len()];
        for (group, strength) in groups.iter().zip(&self.strengths) {
            strengths[*group as usize] += *strength;
        }
        strengths
    }

    /// The network with one node for each of the groups `0..count`.
    pub fn aggregate(&self, groups: &[u32], count: usize) -> Self {
        let mut strengths = self.group_strengths(groups);
        strengths.truncate(count);
        let mut merged =
            Self { starts: vec![0], neighbours: Vec::new(), weights: Vec::new(), strengths };
        let mut members: Vec<u32> = (0..self.len() as u32).collect();
        members.sort_by_key(|node| groups[*node as usize]);
        let mut sums = SparseAccumulator::new(count);
        for group in members.chunk_by(|a, b| groups[*a as usize] == groups[*b as usize]) {
            for node in group {
                sums.add_all(self.edges(*node as usize).map(|(to, weight)| (groups[to], weight)));
            }
            let own = groups[group[0] as usize];
            sums.drain(|other, weight| {
                if other != own {
                    merged.neighbours.push(other);
                    merged.weights.push(weight);
                }
            });
            merged.starts.push(merged.neighbours.len());
        }
        merged
    }
}

/// Sums positive weights by group, in time that depends only on the groups touched.
pub struct SparseAccumulator {
    totals: Vec<f64>,
    touched: Vec<u32>,
    used: usize,
}

impl SparseAccumulator {
    pub fn new(groups: usize) -> Self {
        Self { totals: vec![0.0; groups], touched: vec![0; groups + 1], used: 0 }
    }

    pub fn add_all(&mut self, weights: impl Iterator<Item = (u32, f64)>) {
        let mut used = self.used;
        for (group, weight) in weights {
            let total = &mut self.totals[group as usize];
            // Whether a group is new cannot be predicted, so this is written without a branch.
            self.touched[used] = group;
            used += usize::from(*total == 0.0 && weight > 0.0);
            *total += weight;
        }
        self.used = used;
    }

    pub fn get(&self, group: u32) -> f64 {
        self.totals[group as usize]
    }

    /// Gives each sum to `visit`, in order of first touch, and clears them.
    pub fn drain(&mut self, mut visit: impl FnMut(u32, f64)) {
        for &group in &self.touched[..std::mem::take(&mut self.used)] {
            visit(group, std::mem::take(&mut self.totals[group as usize]));
        }
    }
}
