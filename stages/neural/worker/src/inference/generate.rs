//! The work of `model.generate`.

use std::sync::Arc;

use anyhow::Result;
use arrow_array::{ArrayRef, BooleanArray, Int64Array, StringArray};
use waymark_kind::{Job, Kind};
use waymark_neural::{FullGenerate, Generate};
use waymark_table::BATCH_ROWS;

use super::chunk::Chunk;
use super::driver::Inference;
use crate::runtime::{Draw, generator};
use crate::sampler::Sampler;

pub fn run(params: &FullGenerate, job: &Job) -> Result<()> {
    let inference = Inference {
        port: "prompts",
        output: &Generate::OUTPUTS[0],
        epochs: params.epochs.as_deref(),
        chat: params.added.chat,
        interventions: &params.added.interventions,
        rows_at_once: BATCH_ROWS.div_ceil(params.samples as usize),
        batch: params.batch,
        device: params.device,
        precision: params.precision,
    };
    let rows = |chunk: &Chunk| {
        let (outputs, tokenizer) = (complete(params, chunk)?, chunk.tokenizer);
        let (rows, samples) = (0..outputs.len() as i64, i64::from(params.samples));
        let mut columns: Vec<ArrayRef> = Vec::new();
        if samples > 1 {
            columns.push(Arc::new(Int64Array::from_iter_values(
                rows.clone().map(|row| row % samples),
            )));
        }
        let texts = outputs.iter().map(|tokens| tokenizer.decode(tokens));
        columns.push(Arc::new(StringArray::from(texts.collect::<Result<Vec<_>>>()?)));
        let finished =
            |tokens: &Vec<u32>| tokens.last().is_some_and(|last| tokenizer.ends().contains(last));
        columns.push(Arc::new(BooleanArray::from(Vec::from_iter(outputs.iter().map(finished)))));
        Ok((rows.map(|row| row / samples).collect(), columns))
    };
    inference.run(job, |names| params.output_columns(names), rows)
}

/// The new tokens of each prompt and sample, in that order.
fn complete(params: &Generate, chunk: &Chunk) -> Result<Vec<Vec<u32>>> {
    let Generate { temperature, seed, .. } = *params;
    let (samples, max_new_tokens) = (params.samples as usize, params.max_new_tokens as usize);
    let sampler = Sampler {
        decoder: chunk.decoder,
        ends: chunk.tokenizer.ends(),
        max_new_tokens,
        temperature,
    };
    let prompt = |output: usize| &chunk.prompts[output / samples][..];
    let edits = |output: usize| &chunk.edits[output / samples];
    let draw = |output| Draw::Sample(chunk.first_row + output / samples, (output % samples) as u32);

    // Sorting groups prompts with a shared prefix, and equal ones, which greedy decoding runs once.
    let mut order = Vec::from_iter(0..chunk.prompts.len() * samples);
    order.sort_by_key(|output| prompt(*output));
    let same = |a: &usize, b: &usize| {
        temperature == 0.0 && (prompt(*a), edits(*a)) == (prompt(*b), edits(*b))
    };
    let groups = Vec::from_iter(order.chunk_by(same));

    let mut outputs = vec![Vec::new(); order.len()];
    let mut left = &groups[..];
    while !left.is_empty() {
        let completed = chunk.at_once.fit(left.len(), |size| {
            let firsts = left.iter().take(size).map(|group| group[0]);
            let prompts = Vec::from_iter(firsts.clone().map(prompt));
            let mut generators =
                Vec::from_iter(firsts.clone().map(|first| generator(seed, draw(first))));
            sampler.complete(&prompts, &Vec::from_iter(firsts.map(edits).cloned()), &mut generators)
        })?;
        let done;
        (done, left) = left.split_at(completed.len());
        for (group, tokens) in done.iter().zip(completed) {
            group.iter().for_each(|output| outputs[*output].clone_from(&tokens));
        }
        (chunk.progress)(1.0 - left.len() as f64 / groups.len() as f64);
    }
    Ok(outputs)
}
