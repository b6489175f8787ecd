//! A table, as (row, column, cell) triples.

use std::collections::HashSet;

use super::retrieval::{Core, Knowledge, Neighbour, SkipReason};
use crate::dataset::{Question, Triple};
use crate::words::{contains_phrase, key, words};

pub struct Cells<'a> {
    triples: &'a [Triple],
    keys: Vec<String>,
}

/// What a question has to do with one cell.
#[derive(Clone, Copy)]
struct Role {
    topic: bool,
    answer: bool,
    in_topic_row: bool,
    in_named_column: bool,
}

impl<'a> Cells<'a> {
    pub fn new(triples: &'a [Triple]) -> Self {
        Self { triples, keys: triples.iter().map(|cell| key(&cell.tail)).collect() }
    }

    fn roles(&self, question: &Question) -> Vec<Role> {
        let asked = words(&question.text);
        let answers: Vec<_> = question.answers.iter().map(|answer| key(answer)).collect();
        let is_topic = |cell: &Triple| question.topics.contains(&cell.tail);
        let topic_rows: HashSet<_> =
            self.triples.iter().filter(|cell| is_topic(cell)).map(|cell| &cell.head).collect();
        let role = |(cell, key): (&Triple, &String)| Role {
            topic: is_topic(cell),
            answer: answers.contains(key),
            in_topic_row: topic_rows.contains(&cell.head),
            in_named_column: contains_phrase(&asked, &words(&cell.relation)),
        };
        self.triples.iter().zip(&self.keys).map(role).collect()
    }
}

impl Knowledge for Cells<'_> {
    /// For each answer, the cells that hold it and are tied best to the question, each with the
    /// topics of its row. A topic in the row is a better tie than a named column.
    fn core(&self, question: &Question, _hops: usize) -> Result<Core, SkipReason> {
        let roles = self.roles(question);
        let tie = |cell: &usize| (roles[*cell].in_topic_row, roles[*cell].in_named_column);
        let mut routes = Vec::new();
        for answer in question.answers.iter().map(|answer| key(answer)) {
            let holders =
                Vec::from_iter((0..roles.len()).filter(|cell| self.keys[*cell] == answer));
            let best = holders.iter().map(tie).max();
            for cell in holders.into_iter().filter(|cell| Some(tie(cell)) == best) {
                let same_row = |other: &usize| self.triples[*other].head == self.triples[cell].head;
                let topics = (0..roles.len()).filter(|other| *other != cell && roles[*other].topic);
                routes.push(std::iter::once(cell).chain(topics.filter(same_row)).collect());
            }
        }
        if roles.is_empty() || (routes.is_empty() && !question.answers.is_empty()) {
            return Err(SkipReason::UnknownAnswer);
        }
        Ok(Core::new(routes, []))
    }

    fn neighbourhood(&self, question: &Question, core: &[usize], _: usize) -> Vec<Neighbour> {
        let core_rows: HashSet<_> = core.iter().map(|cell| &self.triples[*cell].head).collect();
        let score = |(cell, role): (usize, Role)| {
            let in_core_row = core_rows.contains(&self.triples[cell].head);
            let holds = [in_core_row, role.in_topic_row, role.answer, role.in_named_column];
            let [core_row, topic_row, answer, column] = holds.map(usize::from);
            let score = 3 * core_row + 2 * topic_row + 2 * answer + column;
            Neighbour { triple: cell, score, anchor: 0 }
        };
        self.roles(question).into_iter().enumerate().map(score).collect()
    }

    fn supporting(
        &self,
        question: &Question,
        _core: &[usize],
        per_entity: usize,
        eligible: &dyn Fn(usize) -> bool,
    ) -> Vec<usize> {
        let roles = self.roles(question).into_iter().enumerate();
        let relevant = roles.filter(|(_, role)| role.topic || role.answer || role.in_named_column);
        let cells = relevant.map(|(cell, _)| cell);
        cells.filter(|cell| per_entity > 0 && eligible(*cell)).collect()
    }

    fn names(&self) -> Vec<&str> {
        self.triples.iter().map(|cell| cell.tail.as_str()).collect()
    }
}
