//! Reading a table of prompts, and warning of those that a model will not continue well.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use arrow_array::RecordBatch;
use waymark_kind::Job;
use waymark_neural::{Tokenizer, texts};
use waymark_table::{Writer, batches, batches_with_text, is_parquet, row_count};

/// An input table that has rows, and that is cheap to read again.
pub struct PromptTable {
    path: PathBuf,
    pub columns: Vec<String>,
    pub rows: u64,
}

impl PromptTable {
    /// The table on `port`. The columns `text` are text even if they look like numbers.
    pub fn open(job: &Job, port: &str, text: &[&str]) -> Result<Self> {
        let mut path = job.input(port)?.to_owned();
        if !is_parquet(&path) {
            // Each reading of a text file would scan it for its types.
            let rows = batches_with_text(&path, &[], text)?;
            path = job.scratch().join(port).with_extension("input");
            Writer::copy(&path, rows)?;
        }
        let (schema, rows) = (batches(&path, &[])?.schema(), row_count(&path)?);
        ensure!(rows > 0, "input `{port}` has no rows");
        Ok(Self {
            columns: schema.fields().iter().map(|own| own.name().clone()).collect(),
            path,
            rows,
        })
    }

    /// Visits it in batches of at most `size`, each with the number of rows before it.
    pub fn each_batch(
        &self,
        size: usize,
        mut visit: impl FnMut(&RecordBatch, usize) -> Result<()>,
    ) -> Result<()> {
        let mut before = 0;
        for table in batches(&self.path, &[])? {
            let table = table?;
            let rows = table.num_rows();
            for first in (0..rows).step_by(size) {
                visit(&table.slice(first, size.min(rows - first)), before + first)?;
            }
            before += rows;
        }
        Ok(())
    }
}

/// The tokens of each text in `column`, of which none is empty. Errors count rows from `first_row`.
pub fn encode(
    table: &RecordBatch,
    column: &str,
    first_row: usize,
    tokenizer: &Tokenizer,
) -> Result<Vec<Vec<u32>>> {
    let mut prompts = tokenizer.encode(&texts(table, column, first_row)?)?;
    // In packed training, a sample starts after the end of another.
    prompts.iter_mut().filter(|ids| ids.is_empty()).for_each(|ids| ids.push(tokenizer.end()));
    Ok(prompts)
}

/// The place in a list of `length` that `index` names: from 0, or from -1 for the last.
pub fn place(index: i32, length: usize) -> Option<usize> {
    let place = i64::from(index) + if index < 0 { length as i64 } else { 0 };
    usize::try_from(place).ok().filter(|place| *place < length)
}

/// The position in a prompt of `length` tokens that `index` names.
pub fn position(index: i32, length: usize) -> Result<usize> {
    place(index, length)
        .with_context(|| format!("a prompt of {length} tokens has no position {index}"))
}

/// The blocks before the hidden state that the parameter `name` gives as `layer`.
pub fn depth(name: &str, layer: i32, layers: usize) -> Result<usize> {
    let least = -1 - layers as i64;
    place(layer, layers + 1).with_context(|| {
        format!(
            "`{name}: {layer}` must be from {least} to {layers}, as the model has {layers} layers"
        )
    })
}

/// Counts of the prompts that the model is unlikely to continue well.
pub struct PromptWarnings<'a> {
    tokenizer: &'a Tokenizer,
    unknown_token: Option<u32>,
    context: i64,
    counts: [usize; 3],
}

impl<'a> PromptWarnings<'a> {
    /// For a model that was trained on rows of `context` tokens.
    pub fn new(tokenizer: &'a Tokenizer, context: i64) -> Self {
        Self { tokenizer, unknown_token: tokenizer.unknown(), context, counts: [0; 3] }
    }

    pub fn count(&mut self, prompt: &[u32]) {
        let faults = [
            self.unknown_token.is_some_and(|token| prompt.contains(&token)),
            prompt.len() > 1 && prompt[0] == prompt[1] && self.tokenizer.starts_twice(prompt),
            prompt.len() as i64 >= self.context,
        ];
        self.counts.iter_mut().zip(faults).for_each(|(count, has)| *count += usize::from(has));
    }

    pub fn warn(&self, job: &Job) {
        let faults = [
            "with a word that the tokenizer lacks",
            "that have the start token twice, as the tokenizer or the chat template adds a second",
            "that fill the block the model was trained on",
        ];
        for (fault, count) in faults.iter().zip(self.counts).filter(|(_, count)| *count > 0) {
            job.warn(format!("prompts {fault}: {count}"));
        }
    }
}
