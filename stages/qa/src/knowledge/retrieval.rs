//! What retrieval from a graph and from a table have in common.

use std::cmp::Reverse;
use std::collections::HashMap;

use indexmap::IndexSet;
use itertools::Itertools;

use crate::dataset::{Question, Triple};

/// Why a question has no core.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SkipReason {
    UnknownTopic,
    UnknownAnswer,
    NoPath,
}

impl SkipReason {
    pub const ALL: [Self; 3] = [Self::UnknownTopic, Self::UnknownAnswer, Self::NoPath];

    pub fn name(self) -> &'static str {
        match self {
            Self::UnknownTopic => "unknown_topic",
            Self::UnknownAnswer => "unknown_answer",
            Self::NoPath => "no_path",
        }
    }
}

/// The triples that join a question to its answers.
#[derive(Debug, Default)]
pub struct Core {
    /// Sets of triples that each give one answer, the smallest first.
    pub routes: Vec<Vec<usize>>,
    /// Every triple of the core, those of the routes first.
    pub triples: IndexSet<usize>,
}

impl Core {
    pub fn new(mut routes: Vec<Vec<usize>>, others: impl IntoIterator<Item = usize>) -> Self {
        routes.sort_by_key(Vec::len);
        Self { triples: routes.iter().flatten().copied().chain(others).collect(), routes }
    }

    /// The whole core if it has at most `size` triples, or else the whole routes that fit.
    pub fn within(&self, size: usize) -> Vec<usize> {
        if self.triples.len() <= size {
            return self.triples.iter().copied().collect();
        }
        let mut kept = IndexSet::new();
        for route in &self.routes {
            let new = route.iter().filter(|triple| !kept.contains(*triple)).count();
            if kept.is_empty() || kept.len() + new <= size {
                kept.extend(route.iter().copied());
            }
        }
        kept.into_iter().take(size).collect()
    }
}

/// A triple beside a core.
pub struct Neighbour {
    pub triple: usize,
    /// The higher goes first.
    pub score: usize,
    /// The entity that connects it to the core.
    pub anchor: usize,
}

/// Sorts by score. Ties go round-robin over the anchors, or a hub would fill the prompt.
pub fn rank(neighbours: Vec<Neighbour>) -> Vec<usize> {
    let mut turns = HashMap::new();
    let keyed = neighbours.into_iter().map(|Neighbour { triple, score, anchor }| {
        let turn = turns.entry((score, anchor)).and_modify(|turn| *turn += 1).or_insert(0);
        ((Reverse(score), *turn), triple)
    });
    keyed.sorted_by_key(|(key, _)| *key).map(|(_, triple)| triple).collect()
}

/// A graph or a table to retrieve triples from.
pub trait Knowledge: Sync {
    /// The core of a question, with paths of up to `hops` triples.
    fn core(&self, question: &Question, hops: usize) -> Result<Core, SkipReason>;

    /// The candidates to fill the prompt around `core`.
    fn neighbourhood(&self, question: &Question, core: &[usize], hops: usize) -> Vec<Neighbour>;

    /// Of the triples that are `eligible`, those that support `core`, up to `per_entity` for each
    /// of its entities.
    fn supporting(
        &self,
        question: &Question,
        core: &[usize],
        per_entity: usize,
        eligible: &dyn Fn(usize) -> bool,
    ) -> Vec<usize>;

    /// The names that can be an answer.
    fn names(&self) -> Vec<&str>;
}

/// How a core is found and widened. The gold-free scores follow the rules of the context.
#[derive(Debug, Clone)]
pub struct Rules {
    pub hops: usize,
    pub neighbours: usize,
    pub support_size: usize,
    /// A neighbour's relation must hold one of these, if there are any.
    pub support_relations: Vec<String>,
}

impl Rules {
    /// The support set, which is never less than the core. `within` is made from `triples`.
    pub fn support(
        &self,
        within: &dyn Knowledge,
        triples: &[Triple],
        question: &Question,
        core: &[usize],
    ) -> Vec<usize> {
        let patterns = &self.support_relations;
        let eligible = |triple: usize| {
            let matches = |pattern: &String| triples[triple].relation.contains(pattern);
            !core.contains(&triple) && (patterns.is_empty() || patterns.iter().any(matches))
        };
        let more = within.supporting(question, core, self.neighbours, &eligible);
        core.iter().copied().chain(more).take(self.support_size.max(core.len())).collect()
    }
}
