//! The work of `model.pretrain`: restore, step, save.

mod optimizer;
mod packing;
mod plan;
mod resume;
mod tokens;
mod trainer;

use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
pub use packing::{Batch, Rows};
use plan::Plan;
use resume::History;
pub use tokens::Tokens;
use trainer::Trainer;
use waymark_kind::Job;
use waymark_neural::{Device, Packing, Pretrain, Tokenizer};

use crate::model::{Config, Decoder};
use crate::runtime;

/// The most work that a kill can lose within an epoch.
const SAVE_EVERY: Duration = Duration::from_secs(120);
/// Epochs that keep no checkpoint and are shorter than this would be mostly saving.
const SAVE_AT_MOST_EVERY: Duration = Duration::from_secs(1);

pub fn run(params: &Pretrain, job: &Job) -> Result<()> {
    let placement = runtime::start(job, params.device, params.precision)?;
    let tokenizer = Tokenizer::load(job.input("tokenizer")?)?;
    let encode = |port| encode(params, job, port, &tokenizer).context(format!("input `{port}`"));
    let corpus = encode("corpus")?;
    let validation = job.optional_input("validation").map(|_| encode("validation")).transpose()?;
    let rows = |tokens, epoch| {
        Rows::new(tokens, params.packing, params.block as usize, params.seed, epoch)
    };
    let plan = Plan::new(params, rows(&corpus, 1).count());

    let config = Config::new(params, &tokenizer);
    let decoder = Decoder::random(config, params.init_std, params.seed, placement)?;
    let mut trainer = Trainer::new(decoder, params, micro_batch(params, &corpus));
    let mut history = resume::restore(job.resume(), &mut trainer)?;
    let keep = |epoch, trainer: &Trainer, history: &mut History| {
        history.validation.extend(validation.as_ref().map(|set| trainer.evaluate(&rows(set, 1))));
        let save = |folder: &_| trainer.decoder.save(folder, &tokenizer);
        resume::put(job.resume(), &plan::folder(epoch), save)
    };
    match history.steps.len() {
        0 if plan.keeps(0) => keep(0, &trainer, &mut history)?,
        0 => {}
        done => eprintln!("resuming after step {done} of {}", plan.steps),
    }

    let (started, mut saved, mut tokens) = (Instant::now(), Instant::now(), 0);
    for epoch in plan.epoch(history.steps.len() + 1)..=plan.last_epoch() {
        let (rows, last) = (rows(&corpus, epoch), plan.last_step(epoch));
        for step in history.steps.len() + 1..=last {
            let measured = trainer.step(&rows, plan.rows(step), step, plan.lr(step));
            let measured = measured.map_err(|cause| diverged(cause, &plan, step, job))?;
            history.steps.push(measured);

            let kept = step == last && plan.keeps(epoch);
            if kept {
                keep(epoch, &trainer, &mut history)?;
            }
            if kept || saved.elapsed() > if step == last { SAVE_AT_MOST_EVERY } else { SAVE_EVERY }
            {
                resume::save(job.resume(), &trainer, &history)?;
                saved = Instant::now();
            }
            tokens += measured.tokens;
            job.progress(step as u64, plan.steps as u64, || {
                let (epochs, speed) =
                    (plan.last_epoch(), tokens as f64 / started.elapsed().as_secs_f64());
                format!("epoch {epoch}/{epochs}, loss {:.3}, {speed:.0} tokens/s", measured.loss)
            });
        }
    }

    for folder in plan.kept().map(plan::folder) {
        resume::publish(&job.resume().join(&folder), &job.out().join(&folder))?;
    }
    plan.write_tables(&history, job.out())
}

/// Tokenises the corpus on `port`, and checks that it suits the tokenizer and the block.
fn encode(params: &Pretrain, job: &Job, port: &str, tokenizer: &Tokenizer) -> Result<Tokens> {
    let tokens =
        Tokens::encode(job.input(port)?, tokenizer, params.loss, &job.scratch().join(port))?;
    let (unknown, total, samples) = (tokens.unknown, tokens.total(), tokens.samples());
    ensure!(total > samples, "it has no token to predict: each sample is the end token alone");
    let lacking = format!("the tokenizer lacks {unknown} of its {total} tokens");
    ensure!(unknown * 2 <= total - samples, "{lacking}; was it trained on another corpus?");
    if unknown > 0 {
        job.warn(format!("input `{port}`: {lacking}"));
    }
    let (block, longest) = (params.block as usize, longest(&tokens));
    if longest > block {
        let over = (0..samples).filter(|sample| tokens.length(*sample) > block).count();
        let fault = format!(
            "{over} of its {samples} samples are longer than the block of {block} tokens \
             (the longest has {longest})"
        );
        ensure!(params.packing != Packing::None, "{fault}; raise `block`, or choose a packing");
        job.warn(format!("input `{port}`: {fault}, so the model never sees them whole"));
    }
    Ok(tokens)
}

fn longest(tokens: &Tokens) -> usize {
    (0..tokens.samples()).map(|sample| tokens.length(sample)).max().unwrap_or(1)
}

fn micro_batch(params: &Pretrain, corpus: &Tokens) -> usize {
    let row = if params.packing == Packing::None { longest(corpus) } else { params.block as usize };
    let tokens = if params.device == Device::Cuda { 65_536 } else { 4096 };
    params.micro_batch.map_or((tokens / row).max(1), |rows| rows as usize)
}

fn diverged(cause: anyhow::Error, plan: &Plan, step: usize, job: &Job) -> anyhow::Error {
    let epoch = plan.epoch(step);
    let left = match plan.kept().take_while(|kept| *kept < epoch).last() {
        Some(kept) => {
            let folder = job.resume().join(plan::folder(kept));
            format!("The last good checkpoint is {}", folder.display())
        }
        None => "No checkpoint had been kept".into(),
    };
    anyhow!("training diverged at step {step}, in epoch {epoch}: {cause}; try a lower `lr`. {left}")
}
