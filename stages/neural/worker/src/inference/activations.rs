//! The work of `model.activations`.

use std::iter::{repeat_n, zip};
use std::sync::Arc;

use anyhow::{Context, Result};
use arrow_array::{ArrayRef, Float32Array, Int64Array, ListArray, StringArray};
use arrow_buffer::OffsetBuffer;
use arrow_schema::{DataType, Field};
use waymark_kind::{Job, Kind};
use waymark_neural::Activations;

use super::chunk::Chunk;
use super::driver::{Inference, Rows};
use crate::floats::to_vec;
use crate::prompts::{depth, position};

pub fn run(params: &Activations, job: &Job) -> Result<()> {
    let inference = Inference {
        port: "prompts",
        output: &Activations::OUTPUTS[0],
        epochs: params.epochs.as_deref(),
        chat: params.chat,
        interventions: &params.interventions,
        rows_at_once: params.batch as usize,
        batch: params.batch,
        device: params.device,
        precision: params.precision,
    };
    inference.run(job, Activations::output_columns, |chunk| rows(params, chunk))
}

fn rows(params: &Activations, chunk: &Chunk) -> Result<Rows> {
    let (count, width) = (chunk.decoder.spec.layers, chunk.decoder.spec.width);
    let depths = match &params.layers {
        Some(layers) => {
            layers.iter().map(|layer| depth("layers", *layer, count)).collect::<Result<_>>()?
        }
        None => Vec::from_iter(0..=count),
    };
    let asked = |prompt: &[u32]| {
        params.positions.clone().unwrap_or_else(|| (0..prompt.len() as i32).collect())
    };
    let positions = chunk.prompts.iter().enumerate().map(|(row, prompt)| {
        let found = asked(prompt).into_iter().map(|index| position(index, prompt.len()));
        found
            .collect::<Result<Vec<_>>>()
            .with_context(|| format!("input `prompts`, {}", chunk.row(row)))
    });
    let positions = positions.collect::<Result<Vec<_>>>()?;
    let texts = Vec::from_iter(chunk.prompts.iter().map(Vec::as_slice));
    let states = chunk.states(&texts, &chunk.edits, &depths, &positions)?;

    let (mut sources, mut layers, mut indices, mut tokens) = (vec![], vec![], vec![], vec![]);
    for (row, (prompt, positions)) in zip(0.., zip(texts, positions)) {
        for depth in &depths {
            for (index, position) in zip(asked(prompt), &positions) {
                sources.push(row);
                layers.push(*depth as i64);
                indices.push(i64::from(index));
                tokens.push(chunk.tokenizer.decode(&[prompt[*position]])?);
            }
        }
    }
    let states = ListArray::try_new(
        Arc::new(Field::new_list_field(DataType::Float32, true)),
        OffsetBuffer::from_lengths(repeat_n(width, sources.len())),
        Arc::new(Float32Array::from(Vec::from_iter(states.iter().flat_map(to_vec)))),
        None,
    )?;
    let columns: [ArrayRef; 4] = [
        Arc::new(Int64Array::from(layers)),
        Arc::new(Int64Array::from(indices)),
        Arc::new(StringArray::from(tokens)),
        Arc::new(states),
    ];
    Ok((sources, columns.into()))
}
