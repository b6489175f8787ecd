//! The work of `model.probe`.

mod answers;
mod passages;
mod prompts;

use std::convert::identity;
use std::iter::zip;
use std::path::{Path, PathBuf};

use answers::{Answer, Prober};
use anyhow::{Context, Result};
use passages::Passages;
use prompts::{Prompt, encode};
use waymark_kind::{Job, Kind};
use waymark_neural::{Probe, Tokenizer};
use waymark_table::{Cell, Writer, batches, conform, to_array};

use crate::chat::Chat;
use crate::durable::write_atomically;
use crate::memory::MicroBatch;
use crate::model::{Config, Decoder, checkpoint_folder};
use crate::prompts::{PromptTable, PromptWarnings, depth};
use crate::runtime;

pub fn run(params: &Probe, job: &Job) -> Result<()> {
    let placement = runtime::start(job, params.device, params.precision)?;
    let input = PromptTable::open(job, "prompts", &["prompt"])?;
    let (names, total) = (Probe::output_columns(&input.columns)?, input.rows);

    let folder = checkpoint_folder(job.input("model")?, params.epoch)?;
    let tokenizer = Tokenizer::load(&folder)?;
    let chat = Chat::new(&tokenizer, params.chat, params.thinking)?;
    let decoder = Decoder::load_for_inference(&folder, placement, &[])?;
    decoder.backend.announce(job);
    decoder.vet(&tokenizer, job)?;
    let depth = depth("hidden_layer", params.hidden_layer, decoder.spec.layers)?;
    let limit = params.max_prompt_tokens.map_or(i64::MAX, i64::from).min(decoder.config.context);
    let fits = |prompt: &&Prompt| prompt.tokens.len() as i64 <= limit;
    // Each batch is saved under the number of its first row.
    let part = |first: usize| job.resume().join(format!("{first}.parquet"));

    // A first pass finds a bad row before hours are spent on those above it.
    let mut passages = Passages::new(&decoder, &tokenizer, depth);
    // A prompt that is too long has a warning of its own here.
    let (mut parts, mut long, mut warnings) =
        (Vec::new(), 0, PromptWarnings::new(&tokenizer, i64::MAX));
    input.each_batch(params.batch as usize, |table, first| {
        let saved = part(first).exists();
        for (prompt, row) in encode(&chat, table, first)?.iter().zip(first + 1..) {
            long += usize::from(!fits(&prompt));
            warnings.count(&prompt.tokens);
            for text in prompt.passages.iter().filter(|_| fits(&prompt) && !saved) {
                passages.register(text).with_context(|| format!("input `prompts`, row {row}"))?;
            }
        }
        parts.push(part(first));
        Ok(())
    })?;
    if long > 0 {
        job.warn(format!("prompts of more than {limit} tokens, not answered: {long} of {total}"));
    }
    warnings.warn(job);

    let max_new_tokens = params.max_new_tokens as usize;
    let prober = Prober { decoder: &decoder, ends: tokenizer.ends(), max_new_tokens, depth };
    let at_once = MicroBatch::new(params.batch as usize, job);
    input.each_batch(params.batch as usize, |table, first| {
        job.progress(first as u64, total, String::new);
        if part(first).exists() {
            return Ok(());
        }
        let prompts = encode(&chat, table, first)?;
        let fitting = Vec::from_iter(prompts.iter().filter(fits));
        let lists = Vec::from_iter(fitting.iter().map(|prompt| &prompt.passages[..]));
        let vectors = passages.take(&lists)?;
        let answers = at_once.fit(fitting.len(), |size| {
            let parts = zip(fitting.chunks(size), vectors.chunks(size));
            parts
                .map(|(prompts, vectors)| prober.answer(prompts, vectors))
                .collect::<Result<Vec<_>>>()
        })?;
        let mut answers = answers.into_iter().flatten();
        let mut rows = Vec::new();
        for prompt in &prompts {
            let answer = if fits(&prompt) { answers.next() } else { None };
            rows.push(cells(prompt, answer.as_ref(), &tokenizer, &decoder.config)?);
        }
        let mut columns = table.columns().to_vec();
        for at in 0..rows[0].len() {
            columns.push(to_array(rows.iter().map(|row| &row[at]))?);
        }
        let rows = conform(&Probe::OUTPUTS[0], zip(names.iter().map(String::as_str), columns))?;
        write_atomically(&part(first), |path| Writer::write_all(path, &rows))
    })?;
    job.progress(total, total, String::new);
    join(&parts, &job.out().join("probes.parquet"))
}

/// A row's cells in the columns that [`Probe::output_columns`] adds.
fn cells(
    prompt: &Prompt,
    answer: Option<&Answer>,
    tokenizer: &Tokenizer,
    config: &Config,
) -> Result<Vec<Cell>> {
    let floats =
        |all: &[f32], of: fn(f32) -> f32| all.iter().map(|x| f64::from(of(*x))).collect::<Vec<_>>();
    Ok(vec![
        answer.map_or("too_long", |_| "ok").into(),
        answer.map(|answer| tokenizer.decode(&answer.tokens)).transpose()?.into(),
        answer.map(|answer| answer.finished).into(),
        prompt.tokens.len().into(),
        answer.map(|answer| answer.tokens.clone()).into(),
        answer.map(|answer| floats(&answer.log_probs, identity)).into(),
        // The token that was taken is the likeliest.
        answer.map(|answer| floats(&answer.log_probs, f32::exp)).into(),
        config.layers.into(),
        config.heads.into(),
        answer.map(|_| Vec::from_iter(prompt.spans.iter().map(|span| span.len()))).into(),
        answer.map(|answer| answer.attention.clone()).into(),
        answer.map(|answer| answer.uniform.clone()).into(),
        answer.map(|answer| floats(&answer.similarity, identity)).into(),
        answer.map(|answer| answer.double_softmax.clone()).into(),
        answer.map(|answer| answer.lookback.clone()).into(),
        answer.map(|answer| answer.state.clone()).into(),
    ])
}

fn join(parts: &[PathBuf], path: &Path) -> Result<()> {
    let mut writer = Writer::create(path, batches(&parts[0], &[])?.schema())?;
    for part in parts {
        batches(part, &[])?.try_for_each(|rows| writer.write(&rows?))?;
    }
    writer.finish()
}
