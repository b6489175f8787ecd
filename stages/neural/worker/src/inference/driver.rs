//! The loop of the kinds that take a table of prompts through each checkpoint of a model.

use std::iter::{repeat_n, zip};
use std::sync::Arc;

use anyhow::{Context, Result};
use arrow_array::{ArrayRef, Int64Array};
use arrow_select::take::take_record_batch;
use waymark_kind::{Job, Output, ParamError};
use waymark_neural::{Device, Intervention, Precision, Tokenizer};
use waymark_table::{Writer, conform};

use super::chunk::Chunk;
use super::interventions::{self, text_columns};
use crate::chat::{Chat, Turn};
use crate::memory::MicroBatch;
use crate::model::{Decoder, Edits, checkpoints};
use crate::prompts::{PromptTable, PromptWarnings};
use crate::runtime;

/// What those kinds have in common.
pub struct Inference<'a> {
    /// The input that has the prompts.
    pub port: &'a str,
    pub output: &'a Output,
    pub epochs: Option<&'a [u32]>,
    pub chat: bool,
    pub interventions: &'a [Intervention],
    /// The rows that are read at once, and the sequences that the model holds at once.
    pub rows_at_once: usize,
    pub batch: u32,
    pub device: Device,
    pub precision: Precision,
}

/// The output for a chunk: the row that each comes from, and the columns that follow the table's.
pub type Rows = (Vec<i64>, Vec<ArrayRef>);

impl Inference<'_> {
    /// Writes the output, whose `names` follow from those of the table.
    pub fn run(
        &self,
        job: &Job,
        names: impl FnOnce(&[String]) -> Result<Vec<String>, ParamError>,
        mut work: impl FnMut(&Chunk) -> Result<Rows>,
    ) -> Result<()> {
        let placement = runtime::start(job, self.device, self.precision)?;
        let checkpoints = checkpoints(job.input("model")?, self.epochs, "epochs")?;
        let text = [&["prompt", "continuation"], &text_columns(self.interventions)[..]].concat();
        let table = PromptTable::open(job, self.port, &text)?;
        let (names, total) = (names(&table.columns)?, table.rows * checkpoints.len() as u64);
        let in_input = || format!("input `{}`", self.port);

        // A checkpoint's tokenizer and shape are those of the whole run.
        let tokenizer = &Tokenizer::load(&checkpoints[0].folder)?;
        let chat = self.chat.then(|| Chat::new(tokenizer, Some(true), false)).transpose()?;
        let (at_once, mut writer) = (&MicroBatch::new(self.batch as usize, job), None);
        for (index, checkpoint) in checkpoints.iter().enumerate() {
            let decoder =
                &Decoder::load_for_inference(&checkpoint.folder, placement, self.interventions)?;
            let mut warnings = PromptWarnings::new(tokenizer, decoder.config.context);
            if index == 0 {
                decoder.backend.announce(job);
                decoder.vet(tokenizer, job)?;
            }
            table.each_batch(self.rows_at_once, |rows, first_row| {
                let progress = &|share: f64| {
                    let own = first_row as u64 + (share * rows.num_rows() as f64) as u64;
                    let epoch = || format!("epoch {}", checkpoint.epoch);
                    job.progress(index as u64 * table.rows + own, total, epoch);
                };
                let turns = |chat| Turn::of_rows(rows).map(|turns| (chat, turns));
                let mut chunk = Chunk {
                    table: rows,
                    first_row,
                    prompts: Vec::new(),
                    edits: vec![Edits::default(); rows.num_rows()],
                    decoder,
                    tokenizer,
                    chat: chat.as_ref().map(turns).transpose()?,
                    at_once,
                    progress,
                };
                chunk.prompts = chunk.encode("prompt").with_context(in_input)?;
                chunk.prompts.iter().for_each(|prompt| warnings.count(prompt));
                chunk.edits =
                    interventions::edits(self.interventions, &chunk).with_context(in_input)?;
                let (sources, own) = work(&chunk)?;
                progress(1.0);

                let constant =
                    |value| Arc::new(Int64Array::from_iter_values(repeat_n(value, sources.len())));
                let mut columns: Vec<ArrayRef> =
                    vec![constant(checkpoint.epoch), constant(checkpoint.step)];
                columns.extend_from_slice(
                    take_record_batch(rows, &Int64Array::from(sources))?.columns(),
                );
                columns.extend(own);
                let rows = conform(self.output, zip(names.iter().map(String::as_str), columns))?;
                match &mut writer {
                    Some(writer) => writer,
                    None => writer
                        .insert(Writer::create(job.out().join(self.output.path), rows.schema())?),
                }
                .write(&rows)
            })?;
            if index == 0 {
                warnings.warn(job);
            }
        }
        writer.map_or(Ok(()), Writer::finish)
    }
}
