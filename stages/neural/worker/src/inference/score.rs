//! The work of `model.score`.

use std::iter::zip;

use anyhow::{Context, Result, ensure};
use tch::{Kind as Element, Tensor};
use waymark_kind::{Job, Kind, ParamError};
use waymark_neural::{Score, texts};
use waymark_table::{Cell, to_array};

use super::chunk::Chunk;
use super::driver::{Inference, Rows};

pub fn run(params: &Score, job: &Job) -> Result<()> {
    let inference = Inference {
        port: "texts",
        output: &Score::OUTPUTS[0],
        epochs: params.epochs.as_deref(),
        chat: params.chat,
        interventions: &params.interventions,
        rows_at_once: params.batch as usize,
        batch: params.batch,
        device: params.device,
        precision: params.precision,
    };
    let names = |names: &[String]| {
        if params.top == 0 && !names.iter().any(|name| name == "continuation") {
            return Err(ParamError::new(
                "input `texts` has no column `continuation`; add it, or set `top`",
            ));
        }
        Score::output_columns(names)
    };
    inference.run(job, names, |chunk| score(chunk, params.top))
}

fn score(chunk: &Chunk, top: u32) -> Result<Rows> {
    let continuations = continuations(chunk).context("input `texts`")?;
    // Nothing is predicted from a continuation's last token.
    let read =
        |(prompt, rest): (&Vec<u32>, &Vec<u32>)| [prompt, &rest[..rest.len().max(1) - 1]].concat();
    let read = Vec::from_iter(zip(&chunk.prompts, &continuations).map(read));
    let positions =
        zip(&chunk.prompts, &read).map(|(prompt, all)| Vec::from_iter(prompt.len() - 1..all.len()));
    let (texts, depth) =
        (Vec::from_iter(read.iter().map(Vec::as_slice)), chunk.decoder.spec.layers);
    let states = chunk.states(&texts, &chunk.edits, &[depth], &Vec::from_iter(positions))?;

    let rows =
        zip(states, &continuations).map(|(states, own)| cells(chunk, &states.get(0), own, top));
    let rows = rows.collect::<Result<Vec<_>>>()?;
    let columns = (0..rows[0].len()).map(|at| to_array(rows.iter().map(|row| &row[at])));
    Ok(((0..rows.len() as i64).collect(), columns.collect::<Result<_>>()?))
}

/// A continuation has the tokens that follow the prompt's in the joined text. Where joining would
/// change the prompt's own tokens, it is encoded alone.
fn continuations(chunk: &Chunk) -> Result<Vec<Vec<u32>>> {
    let Chunk { table, first_row, prompts, tokenizer, .. } = chunk;
    if table.column_by_name("continuation").is_none() {
        return Ok(vec![Vec::new(); prompts.len()]);
    }
    let own = texts(table, "continuation", *first_row)?;
    let joined = chunk.encode_before("prompt", &own)?;
    let tokens = |((prompt, joined), own): ((&Vec<u32>, Vec<u32>), String)| match joined
        .strip_prefix(&prompt[..])
    {
        Some(rest) if prompt.last().copied() != tokenizer.unknown() && !rest.is_empty() => {
            Ok(rest.to_vec())
        }
        _ => Ok(tokenizer.encode_placed(&own, false)?.0),
    };
    zip(zip(prompts, joined), own).map(tokens).collect()
}

/// The cells that a text gains, from the `states` that predict its `continuation`.
fn cells(chunk: &Chunk, states: &Tensor, continuation: &[u32], top: u32) -> Result<[Cell; 5]> {
    let Chunk { decoder, tokenizer, .. } = chunk;
    let all = decoder.logits(states).log_softmax(-1, Element::Float);
    let ids = Vec::from_iter(continuation.iter().map(|token| i64::from(*token)));
    let taken =
        Vec::<f64>::try_from(all.gather(1, &decoder.indices(&ids).unsqueeze(1), false).view(-1))?;
    let (likeliest, tokens) =
        all.get(0).topk(i64::from(top).min(decoder.config.vocabulary), 0, true, true);
    let likeliest = Vec::<f64>::try_from(likeliest)?;
    ensure!(
        !taken.iter().chain(&likeliest).any(|value| value.is_nan()),
        "the model's logits are not finite"
    );
    let words =
        Vec::<i64>::try_from(tokens)?.into_iter().map(|token| tokenizer.decode(&[token as u32]));
    let (words, sum) =
        (words.collect::<Result<Vec<_>>>()?, taken.iter().fold(0.0, |sum, own| sum + own));
    Ok([Cell::Float(sum), ids.into(), taken.into(), words.into(), likeliest.into()])
}
