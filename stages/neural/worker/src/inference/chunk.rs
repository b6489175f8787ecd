//! The unit of work of the kinds that run a frozen model.

use std::iter::zip;
use std::ops::Range;

use anyhow::{Context, Result};
use arrow_array::RecordBatch;
use tch::Tensor;
use waymark_neural::{Tokenizer, texts};

use crate::chat::{Chat, Turn};
use crate::memory::MicroBatch;
use crate::model::{Decoder, Edits, RaggedBatch};
use crate::prompts;
use crate::spans::covering;

/// Some rows of the table, with one checkpoint.
pub struct Chunk<'a> {
    pub table: &'a RecordBatch,
    /// The rows before these.
    pub first_row: usize,
    pub prompts: Vec<Vec<u32>>,
    /// Those of each prompt.
    pub edits: Vec<Edits>,
    pub decoder: &'a Decoder,
    pub tokenizer: &'a Tokenizer,
    /// With `chat: true`: the template, and each row's turn.
    pub chat: Option<(&'a Chat<'a>, Vec<Turn>)>,
    pub at_once: &'a MicroBatch<'a>,
    /// Reports that this share of the rows is done.
    pub progress: &'a dyn Fn(f64),
}

impl Chunk<'_> {
    /// How a message names the row at `index`.
    pub fn row(&self, index: usize) -> String {
        format!("row {}", self.first_row + index + 1)
    }

    /// The tokens of each row's text in `column`, read as its prompt. None is empty.
    pub fn encode(&self, column: &str) -> Result<Vec<Vec<u32>>> {
        match self.chat {
            None => prompts::encode(self.table, column, self.first_row, self.tokenizer),
            Some(_) => self.encode_before(column, &vec![String::new(); self.table.num_rows()]),
        }
    }

    /// The tokens of the same texts, with the model's reply going on by each of `replies`.
    pub fn encode_before(&self, column: &str, replies: &[String]) -> Result<Vec<Vec<u32>>> {
        let rows = zip(texts(self.table, column, self.first_row)?, replies);
        let Some((chat, turns)) = &self.chat else {
            return self.tokenizer.encode(&Vec::from_iter(rows.map(|(text, reply)| text + reply)));
        };
        let encode = |(row, (text, reply)): (usize, (String, &String))| {
            let mut turn = turns[row].clone();
            turn.reply_start += reply;
            Ok(chat.encode(&turn, &text, &[]).with_context(|| self.row(row))?.tokens)
        };
        rows.enumerate().map(encode).collect()
    }

    /// The tokens that overlap each of `spans`, which are bytes of the `prompt` of `row`.
    pub fn place(
        &self,
        row: usize,
        prompt: &str,
        spans: &[Range<usize>],
    ) -> Result<Vec<Range<usize>>> {
        if let Some((chat, turns)) = &self.chat {
            return Ok(chat.encode(&turns[row], prompt, spans)?.spans);
        }
        let (_, offsets) = self.tokenizer.encode_placed(prompt, true)?;
        Ok(spans.iter().map(|bytes| covering(&offsets, bytes)).collect())
    }

    /// [`RaggedBatch::states`] of a text for each row, as many at once as fit.
    pub fn states(
        &self,
        texts: &[&[u32]],
        edits: &[Edits],
        depths: &[usize],
        positions: &[Vec<usize>],
    ) -> Result<Vec<Tensor>> {
        self.at_once.fit(texts.len(), |size| {
            let parts = texts.chunks(size).zip(edits.chunks(size)).zip(positions.chunks(size));
            let states = parts.flat_map(|((texts, edits), positions)| {
                RaggedBatch::states(self.decoder, texts, edits, depths, positions)
            });
            Ok(states.collect())
        })
    }
}
