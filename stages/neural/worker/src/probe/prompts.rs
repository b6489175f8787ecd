//! The rows of a probe's `prompts`, as tokens.

use std::ops::Range;

use anyhow::{Context, Result, bail, ensure};
use arrow_array::RecordBatch;
use waymark_neural::{ChatTemplate, Probe, Tokenizer, texts};
use waymark_table::{Cell, cells};

use crate::spans::{covering, list, spans};

/// One row, ready for the model.
pub struct Prompt {
    pub tokens: Vec<u32>,
    /// The tokens of each span.
    pub spans: Vec<Range<usize>>,
    pub passages: Vec<String>,
}

/// Turns rows into [`Prompt`]s.
pub struct Encoder<'a> {
    tokenizer: &'a Tokenizer,
    template: Option<ChatTemplate>,
}

impl<'a> Encoder<'a> {
    pub fn new(params: &Probe, tokenizer: &'a Tokenizer) -> Result<Self> {
        let template = match params.chat {
            Some(false) => None,
            _ => tokenizer.chat_template(params.thinking)?,
        };
        ensure!(
            template.is_some() || params.chat != Some(true),
            "`chat: true` needs a model with a chat template; leave `chat` out"
        );
        Ok(Self { tokenizer, template })
    }

    /// The prompts of `table`. Errors number its rows from `rows_before + 1`.
    pub fn encode(&self, table: &RecordBatch, rows_before: usize) -> Result<Vec<Prompt>> {
        let column = |name| match table.column_by_name(name) {
            Some(column) => cells(column),
            None => Ok(vec![Cell::Null; table.num_rows()]),
        };
        let (systems, passages) = (column("system")?, column("passages")?);
        let replies = column("reply_start")?;
        let (starts, ends) = (column("span_starts")?, column("span_ends")?);
        let prompts = texts(table, "prompt", rows_before).context("input `prompts`")?;
        let encode = |row: usize| {
            let [system, reply] = [&systems[row], &replies[row]].map(Cell::to_string);
            let spans = spans("span", &starts[row], &ends[row], &prompts[row])?;
            let (tokens, spans) = self.tokens([&system, &prompts[row], &reply], &spans)?;
            let passage = |cell: &Cell| match cell.as_str() {
                Some(text) if !text.trim().is_empty() => Ok(text.to_owned()),
                _ => bail!("each of `passages` must be text that is not blank"),
            };
            let passages = list(&passages[row], "passages")?.iter().map(passage);
            anyhow::Ok(Prompt { tokens, spans, passages: passages.collect::<Result<_>>()? })
        };
        let place = |row: usize| format!("input `prompts`, row {}", rows_before + row + 1);
        (0..prompts.len()).map(|row| encode(row).with_context(|| place(row))).collect()
    }

    /// The tokens that the model reads, and those that overlap each of the `spans` of `prompt`.
    fn tokens(
        &self,
        [system, prompt, reply]: [&str; 3],
        spans: &[Range<usize>],
    ) -> Result<(Vec<u32>, Vec<Range<usize>>)> {
        let system = Some(system).filter(|system| !system.is_empty());
        // `in_text` is where the text has the prompt, from its byte `skipped` on.
        let (text, in_text, skipped) = match &self.template {
            Some(template) => {
                let text = template.render(system, prompt)?;
                let in_text = match spans {
                    [] => 0..0,
                    _ => template.locate(system, prompt, &text)?,
                };
                (text + reply, in_text, prompt.len() - prompt.trim_start().len())
            }
            None => {
                let text = Vec::from_iter(system.into_iter().chain([prompt])).join("\n");
                let in_text = text.len() - prompt.len()..text.len();
                (if reply.is_empty() { text } else { text + "\n" + reply }, in_text, 0)
            }
        };
        // A template writes the special tokens itself.
        let (mut tokens, offsets) = self.tokenizer.encode_placed(&text, self.template.is_none())?;
        if tokens.is_empty() {
            // In packed training, a sample starts after the end of another.
            tokens.push(self.tokenizer.end());
        }
        let covered = |span: &Range<usize>| {
            let moved = |at: usize| in_text.end.min(in_text.start + at.saturating_sub(skipped));
            covering(&offsets, &(moved(span.start)..moved(span.end)))
        };
        Ok((tokens, spans.iter().map(covered).collect()))
    }
}
