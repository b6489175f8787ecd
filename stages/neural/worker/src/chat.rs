//! A row's `system`, `prompt` and `reply_start` as the tokens that a model reads.

use std::ops::Range;

use anyhow::{Result, ensure};
use arrow_array::RecordBatch;
use waymark_neural::{ChatTemplate, Tokenizer};
use waymark_table::{Cell, cells};

use crate::spans::covering;

/// What stands before and after a user's message. Either may be empty.
#[derive(Clone, Default)]
pub struct Turn {
    pub system: String,
    pub reply_start: String,
}

impl Turn {
    /// That of each row of `table`.
    pub fn of_rows(table: &RecordBatch) -> Result<Vec<Self>> {
        let (systems, replies) = (optional(table, "system")?, optional(table, "reply_start")?);
        let turn = |(system, reply): (&Cell, &Cell)| Self {
            system: system.to_string(),
            reply_start: reply.to_string(),
        };
        Ok(systems.iter().zip(&replies).map(turn).collect())
    }
}

/// The cells of the column `name`, which are null if `table` lacks it.
pub fn optional(table: &RecordBatch, name: &str) -> Result<Vec<Cell>> {
    table.column_by_name(name).map_or(Ok(vec![Cell::Null; table.num_rows()]), |own| cells(own))
}

/// A turn as tokens.
pub struct Encoded {
    pub tokens: Vec<u32>,
    /// The tokens that overlap each span of the user's message.
    pub spans: Vec<Range<usize>>,
    /// The tokens before `reply_start`.
    pub context: usize,
}

/// Lays turns out by a model's chat template or, without one, with line breaks between the parts.
pub struct Chat<'a> {
    tokenizer: &'a Tokenizer,
    template: Option<ChatTemplate>,
}

impl<'a> Chat<'a> {
    /// `chat` and `thinking` are the parameters of those names.
    pub fn new(tokenizer: &'a Tokenizer, chat: Option<bool>, thinking: bool) -> Result<Self> {
        let template = match chat {
            Some(false) => None,
            _ => tokenizer.chat_template(thinking)?,
        };
        ensure!(
            template.is_some() || chat != Some(true),
            "`chat: true` needs a model with a chat template; leave `chat` out"
        );
        Ok(Self { tokenizer, template })
    }

    /// Encodes the user's message `prompt`, of which `spans` are bytes, within `turn`.
    pub fn encode(&self, turn: &Turn, prompt: &str, spans: &[Range<usize>]) -> Result<Encoded> {
        let system = Some(turn.system.as_str()).filter(|system| !system.is_empty());
        let reply = turn.reply_start.as_str();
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
        let in_reply = covering(&offsets, &(text.len() - reply.len()..text.len()));
        let context = if in_reply.is_empty() { tokens.len() } else { in_reply.start };
        Ok(Encoded { tokens, spans: spans.iter().map(covered).collect(), context })
    }
}
