//! The unit of work of the kinds that run a frozen model.

use anyhow::Result;
use arrow_array::RecordBatch;
use tch::Tensor;
use waymark_neural::Tokenizer;

use crate::memory::MicroBatch;
use crate::model::{Decoder, Edits, RaggedBatch};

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
    pub at_once: &'a MicroBatch<'a>,
    /// Reports that this share of the rows is done.
    pub progress: &'a dyn Fn(f64),
}

impl Chunk<'_> {
    /// How a message names the row at `index`.
    pub fn row(&self, index: usize) -> String {
        format!("row {}", self.first_row + index + 1)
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
