//! The rows of a probe's `prompts`, as tokens.

use std::ops::Range;

use anyhow::{Context, Result, bail};
use arrow_array::RecordBatch;
use waymark_neural::texts;
use waymark_table::Cell;

use crate::chat::{Chat, Encoded, Turn, optional};
use crate::spans::{list, spans};

/// One row, ready for the model.
pub struct Prompt {
    pub tokens: Vec<u32>,
    /// The tokens of each span.
    pub spans: Vec<Range<usize>>,
    /// The tokens that a lookback ratio counts as the context. The last is never among them, so
    /// that the answer's first token has something else to attend to.
    pub context: usize,
    pub passages: Vec<String>,
}

/// The prompts of `table`. Errors number its rows from `rows_before + 1`.
pub fn encode(chat: &Chat, table: &RecordBatch, rows_before: usize) -> Result<Vec<Prompt>> {
    let (turns, passages) = (Turn::of_rows(table)?, optional(table, "passages")?);
    let (starts, ends) = (optional(table, "span_starts")?, optional(table, "span_ends")?);
    let prompts = texts(table, "prompt", rows_before).context("input `prompts`")?;
    let encode = |row: usize| {
        let spans = spans("span", &starts[row], &ends[row], &prompts[row])?;
        let Encoded { tokens, spans, context } = chat.encode(&turns[row], &prompts[row], &spans)?;
        let passage = |cell: &Cell| match cell.as_str() {
            Some(text) if !text.trim().is_empty() => Ok(text.to_owned()),
            _ => bail!("each of `passages` must be text that is not blank"),
        };
        let passages = list(&passages[row], "passages")?.iter().map(passage);
        let (context, passages) = (context.min(tokens.len() - 1), passages.collect::<Result<_>>()?);
        anyhow::Ok(Prompt { tokens, spans, context, passages })
    };
    let place = |row: usize| format!("input `prompts`, row {}", rows_before + row + 1);
    (0..prompts.len()).map(|row| encode(row).with_context(|| place(row))).collect()
}
