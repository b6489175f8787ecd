//! The tables of `qa.context`, and the rows of the one that `qa.score` reads back.

use anyhow::{Result, ensure};
use itertools::izip;
use waymark_kind::{Output, columns};
use waymark_table::{Cell, row};

use crate::dataset::{Question, Triple};
use crate::knowledge::Rules;
use crate::rows::{Row, flags};

pub const PROMPTS: Output = Output::table(
    "prompts.parquet",
    "The model's input alone, so that changing the support set's rules does not rerun the model.",
    columns![
        "id": string = "The question's id.",
        "system": string = "The system message.",
        "prompt": string = "The user's message.",
        "reply_start": string = "The text that the reply goes on from.",
        "span_starts": [int64] = "The byte of `prompt` at which each triple starts.",
        "span_ends": [int64] = "The byte after each triple.",
        "passages": [string] = "The text of each triple.",
    ],
);

pub const CONTEXTS: Output = Output::table(
    "contexts.parquet",
    "What scoring needs, a row for each prompt. Lists follow the order of the prompt's triples.",
    columns![
        "id": string = "The question's id.",
        "question": string = "The question.",
        "topics": [string] = "The entities that it names.",
        "answers": [string] = "The gold answers.",
        "table": string = "The table that it asks about, if any.",
        "heads": [string] = "The triples' subjects.",
        "relations": [string] = "Their relations.",
        "tails": [string] = "Their objects.",
        "core": [bool] = "Whether each is in the core.",
        "support": [bool] = "Whether each is in the support set.",
        "core_cut": bool = "Whether the prompt lacks a part of the core.",
        "hops": int64 = "The parameter of that name.",
        "neighbours": int64 = "The parameter of that name.",
        "support_size": int64 = "The parameter of that name.",
        "support_relations": [string] = "The parameter of that name.",
    ],
);

pub const OMITTED: Output = Output::table(
    "omitted.parquet",
    "The questions that were drawn and left out.",
    columns![
        "id": string = "The question's id.",
        "question": string = "The question.",
        "reason": string = "`unknown_topic`, `unknown_answer` or `no_path`.",
    ],
);

pub const SUMMARY: Output = Output::table(
    "summary.parquet",
    "One row of counts.",
    columns![
        "questions": int64 = "The questions in the set.",
        "drawn": int64 = "Those drawn until the sample was full.",
        "unknown_topic": int64 = "Left out, as no entity of the question is in the graph.",
        "unknown_answer": int64 =
            "Left out, as no answer is in the graph, or is a cell of the table.",
        "no_path": int64 = "Left out, as no answer is within `hops` of the question.",
        "prompts": int64 = "The rest.",
        "core_cut": int64 = "Prompts that lack a part of their core.",
    ],
);

/// A question with the triples of its prompt.
#[derive(Debug)]
pub struct Subgraph {
    pub question: Question,
    pub triples: Vec<Triple>,
    /// Positions in `triples`.
    pub core: Vec<usize>,
    /// Positions in `triples`.
    pub support: Vec<usize>,
    pub core_cut: bool,
    pub rules: Rules,
}

impl Subgraph {
    pub fn lines(&self) -> Vec<String> {
        self.triples.iter().map(Triple::to_string).collect()
    }

    /// Its row of [`CONTEXTS`].
    pub fn to_row(&self) -> Vec<Cell> {
        let Self { question, triples, core, support, core_cut, rules } = self;
        let part = |of: fn(&Triple) -> &str| Vec::from_iter(triples.iter().map(of));
        let parts = row![part(|t| &t.head), part(|t| &t.relation), part(|t| &t.tail)];
        let marks = row![flags(core, triples.len()), flags(support, triples.len()), *core_cut];
        let rules =
            row![rules.hops, rules.neighbours, rules.support_size, rules.support_relations.clone()];
        [question.clone().into_row(), parts, marks, rules].concat()
    }

    pub fn from_row(row: Row) -> Result<Self> {
        let parts = izip!(row.texts("heads")?, row.texts("relations")?, row.texts("tails")?);
        let subgraph = Self {
            question: Question::from_row(row)?,
            triples: parts.map(|(head, relation, tail)| Triple { head, relation, tail }).collect(),
            core: row.marked("core")?,
            support: row.marked("support")?,
            core_cut: row.number("core_cut")? > 0.0,
            rules: Rules {
                hops: (row.number("hops")? as usize).max(1),
                neighbours: row.number("neighbours")? as usize,
                support_size: row.number("support_size")? as usize,
                support_relations: row.optional("support_relations", Row::texts)?,
            },
        };
        let mut marked = subgraph.core.iter().chain(&subgraph.support);
        ensure!(marked.all(|at| *at < subgraph.triples.len()), "there are more flags than triples");
        Ok(subgraph)
    }
}
