//! The reward of a generated path.

use std::collections::HashMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use waymark_graph::Graph;

/// The weight of each term of a reward. A term that is left out has none.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Reward {
    /// For the share of the path's steps that are edges. Alone, it is won by stopping early.
    pub valid_edges: f64,
    /// For going from the source to the target and ending there, by any steps.
    pub arrived: f64,
    /// For arriving by edges alone, which is `paths.score`'s strict accuracy.
    pub correct: f64,
    /// For being correct and as short as can be.
    pub shortest: f64,
    /// For each step beyond the shortest length. A negative weight makes it a penalty.
    pub extra_hops: f64,
}

/// What one path did. The fields that [`Reward`] has too mean the same there.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Outcome {
    /// The share of its steps that are edges.
    pub valid_edges: f64,
    /// Whether it is all nodes, goes from the source to the target, and ends.
    pub arrived: bool,
    /// Whether it arrived by edges alone.
    pub correct: bool,
    /// Whether it is correct and as short as can be.
    pub shortest: bool,
    /// Its steps.
    pub hops: u32,
    /// Its steps beyond the shortest length.
    pub extra_hops: u32,
}

impl Reward {
    /// The weighted sum of the terms.
    pub fn of(&self, path: &Outcome) -> f64 {
        self.valid_edges * path.valid_edges
            + self.arrived * f64::from(path.arrived)
            + self.correct * f64::from(path.correct)
            + self.shortest * f64::from(path.shortest)
            + self.extra_hops * f64::from(path.extra_hops)
    }
}

/// Judges each text as a path between a source and a target. It reads them as `paths.score` does,
/// but a step to or from a word that is no node counts as a false edge, so that none is free.
pub fn judge(graph: &Graph, attempts: &[((u32, u32), String)]) -> Vec<Outcome> {
    let node = |word: &str| word.parse().ok().filter(|node: &u32| node.to_string() == word);
    let known = |word| node(word).filter(|node| (*node as usize) < graph.names().len());
    let walks = Vec::from_iter(attempts.iter().map(|(_, text)| {
        Vec::from_iter(text.split_whitespace().take_while(|word| *word != "END").map(known))
    }));
    let steps = |walk: &[Option<u32>]| Vec::from_iter(walk.windows(2).flat_map(|w| w[0].zip(w[1])));
    let queries = attempts.iter().map(|(query, _)| *query);
    let pairs = Vec::from_iter(walks.iter().flat_map(|walk| steps(walk)).chain(queries));
    let distances: HashMap<_, _> = pairs.iter().zip(graph.distances(&pairs)).collect();

    let outcome = |query: &(u32, u32), text: &str, walk: &[Option<u32>]| {
        let hops = walk.len().saturating_sub(1) as u32;
        let edges = steps(walk).iter().filter(|step| distances[step] == Some(1)).count() as u32;
        let arrived = text.split_whitespace().count() > walk.len()
            && !walk.contains(&None)
            && (walk.first(), walk.last()) == (Some(&Some(query.0)), Some(&Some(query.1)));
        let (correct, least) = (arrived && edges == hops, distances[query]);
        Outcome {
            valid_edges: if correct { 1.0 } else { f64::from(edges) / f64::from(hops.max(1)) },
            arrived,
            correct,
            shortest: correct && least == Some(hops),
            hops,
            extra_hops: least.map_or(0, |least| hops.saturating_sub(least)),
        }
    };
    attempts.iter().zip(&walks).map(|((query, text), walk)| outcome(query, text, walk)).collect()
}
