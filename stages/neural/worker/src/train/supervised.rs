//! Next-token training: the work of `model.pretrain` and `model.sft`.

use std::iter::zip;
use std::ops::Range;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::json;
use tch::{Kind, Reduction, Tensor};
use waymark_decoder::Dropout;
use waymark_kernels::Losses;
use waymark_kind::{Job, parse};
use waymark_neural::{Architecture, Loss, Packing, Pretrain, Sft, Supervised, Tokenizer, Training};
use waymark_table::Cell;

use super::fused::Fused;
use super::{Batch, Gradient, Method, Plan, Rows, Tokens, Trainer, fit, load_start};
use crate::backend::{Backend, LONGEST_TRAINED_ROW};
use crate::memory::MicroBatch;
use crate::model::{Config, Decoder, balance_loss};
use crate::runtime;

/// The parameters of both kinds that say how a corpus becomes a loss.
#[derive(Deserialize)]
struct DataParams {
    packing: Packing,
    loss: Loss,
    block: u32,
    batch: u32,
    micro_batch: Option<u32>,
    /// `model.sft` has no such parameter, and is fused wherever it can be.
    fused: Option<bool>,
    router_loss: f64,
    #[serde(default)]
    dropout: f64,
    #[serde(default)]
    label_smoothing: f64,
    seed: u64,
}

impl DataParams {
    fn rows<'a>(&self, tokens: &'a Tokens, epoch: u32) -> Rows<'a> {
        Rows::new(tokens, self.packing, self.block as usize, self.seed, epoch)
    }

    /// The dropout of `batch`, whose rows are those of `step` from `first_row` on, if there is any.
    fn dropout(&self, step: usize, first_row: usize, batch: &Batch) -> Option<Dropout> {
        let length = batch.tokens.len() / batch.rows;
        let key = |at: usize| {
            let words = [
                self.seed,
                self.seed >> 32,
                step as u64,
                (first_row + at / length) as u64,
                (at % length) as u64,
            ];
            Dropout::hash(&words.map(|word| word as u32))
        };
        let token_keys = (0..batch.tokens.len()).map(key);
        (self.dropout > 0.0)
            .then(|| Dropout { rate: self.dropout, token_keys: token_keys.collect() })
    }
}

pub fn pretrain(params: &Supervised<Pretrain>, job: &Job) -> Result<()> {
    let placement = runtime::start(job, params.device, params.precision)?;
    let tokenizer = Tokenizer::load(job.input("tokenizer")?)?;
    let config = Config::new(params, &tokenizer);
    let decoder = Decoder::random(config, params.init_std, params.seed, placement)?;
    train(decoder, &tokenizer, &parse(&json!(params))?, &Training::of(params)?, job)
}

pub fn sft(params: &Supervised<Sft>, job: &Job) -> Result<()> {
    let training = Training::of(params)?.keeping_start();
    let (mut decoder, tokenizer, _) = load_start(job, params.epoch, params.lora, &training)?;
    if params.packing != Packing::None {
        decoder.config.context = decoder.config.context.max(params.block.into());
    }
    train(decoder, &tokenizer, &parse(&json!(params))?, &training, job)
}

fn train(
    decoder: Decoder,
    tokenizer: &Tokenizer,
    data: &DataParams,
    training: &Training,
    job: &Job,
) -> Result<()> {
    let encode = |port| encode(data, job, port, tokenizer).context(format!("input `{port}`"));
    let corpus = encode("corpus")?;
    let validation = job.optional_input("validation").map(|_| encode("validation")).transpose()?;
    let rows = data.rows(&corpus, 1);
    let plan = Plan::new(training, rows.count(), data.batch);
    let row = if data.packing == Packing::None { longest(&corpus) } else { data.block as usize };
    let needs = [
        (data.fused == Some(false), "`fused: false`"),
        (decoder.parameters.iter().any(|(_, tensor)| !tensor.requires_grad()), "LoRA"),
        (row > LONGEST_TRAINED_ROW, "rows of over 4,096 tokens"),
    ];
    let backend = Backend::choose(&decoder.spec, decoder.placement, &needs);
    backend.announce(job);
    let fused = (backend == Backend::Fused).then(|| Fused::new(&decoder, job));
    let trainer = Trainer::new(decoder, Vec::new(), training);
    let Decoder { config, placement, .. } = &trainer.decoder;
    let mut method = NextToken {
        micro_batch: MicroBatch::to_train(config, *placement, data.micro_batch, row, job),
        trainer,
        fused,
        data,
        corpus: &corpus,
        validation: validation.as_ref(),
        epoch: 1,
        rows,
    };
    method.trainer.fused = method.fused.is_some();
    fit(&mut method, &plan, tokenizer, job)
}

/// Tokenises the corpus on `port`, and checks that it suits the tokenizer and the block.
fn encode(data: &DataParams, job: &Job, port: &str, tokenizer: &Tokenizer) -> Result<Tokens> {
    let tokens = Tokens::encode(job.input(port)?, tokenizer, data.loss, &job.scratch().join(port))?;
    let (unknown, total, samples) = (tokens.unknown, tokens.total(), tokens.samples());
    ensure!(total > samples, "it has no token to predict: each sample is the end token alone");
    let lacking = format!("the tokenizer lacks {unknown} of its {total} tokens");
    ensure!(unknown * 2 <= total - samples, "{lacking}; was it trained on another corpus?");
    if unknown > 0 {
        job.warn(format!("input `{port}`: {lacking}"));
    }
    let (block, longest) = (data.block as usize, longest(&tokens));
    if longest > block {
        let over = (0..samples).filter(|sample| tokens.length(*sample) > block).count();
        let fault = format!(
            "{over} of its {samples} samples are longer than the block of {block} tokens \
             (the longest has {longest})"
        );
        ensure!(data.packing != Packing::None, "{fault}; raise `block`, or choose a packing");
        job.warn(format!("input `{port}`: {fault}, so the model never sees them whole"));
    }
    Ok(tokens)
}

fn longest(tokens: &Tokens) -> usize {
    (0..tokens.samples()).map(|sample| tokens.length(sample)).max().unwrap_or(1)
}

/// The rows of a validation set that are laid out at once.
const VALIDATED_AT_ONCE: usize = 1024;

struct NextToken<'a> {
    trainer: Trainer,
    fused: Option<Fused<'a>>,
    data: &'a DataParams,
    micro_batch: MicroBatch<'a>,
    corpus: &'a Tokens,
    validation: Option<&'a Tokens>,
    /// The epoch that `rows` were laid out for.
    epoch: u32,
    rows: Rows<'a>,
}

/// The metrics are measured before the step changes the weights.
impl Method<4> for NextToken<'_> {
    type Stage = Pretrain;
    const METRICS: [&'static str; 4] = ["loss", "router_loss", "grad_norm", "tokens"];
    const MEAN: usize = 0;
    const COUNT: usize = 3;

    fn trainer(&self) -> &Trainer {
        &self.trainer
    }

    fn step(&mut self, plan: &Plan, step: usize) -> Result<[f64; 4]> {
        if self.epoch != plan.epoch(step) {
            self.epoch = plan.epoch(step);
            self.rows = self.data.rows(self.corpus, self.epoch);
        }
        let (tokens, share, (sums, gradient)) =
            self.micro_batch.fit(plan.rows(step).len(), |size| {
                let (first_rows, batches) = micro_batches(&self.rows, plan.rows(step), size);
                let dropout = zip(first_rows, &batches)
                    .flat_map(|(first, own)| self.data.dropout(step, first, own));
                let dropout = Vec::from_iter(dropout);
                let tokens: usize = batches.iter().map(|batch| batch.targets.len()).sum();
                // Dividing by the whole batch's tokens makes the parts add up to its mean exactly.
                let share = 1.0 / tokens.max(1) as f64;
                let weights = Losses { next_token: share, balance: share * self.data.router_loss };
                let learnt = match &self.fused {
                    Some(fused) if tokens > 0 => {
                        let (decoder, smoothing) =
                            (&self.trainer.decoder, self.data.label_smoothing);
                        let (sums, gradient) =
                            fused.learn(decoder, &batches, weights, &dropout, smoothing)?;
                        (sums, Some(gradient))
                    }
                    _ => self.learn(&batches, weights, &dropout),
                };
                Ok((tokens, share, learnt))
            })?;
        let (loss, router_loss) = (sums.next_token * share, sums.balance * share);
        let grad_norm = self.trainer.update(gradient, loss, step, plan.lr(step))?;
        Ok([loss, router_loss, grad_norm, tokens as f64])
    }

    fn validate(&self) -> Result<Option<f64>> {
        let (Some(validation), _no_grad) = (self.validation, tch::no_grad_guard()) else {
            return Ok(None);
        };
        let rows = self.data.rows(validation, 1);
        let (mut sum, mut tokens) = (0.0, 0);
        for first in (0..rows.count()).step_by(VALIDATED_AT_ONCE) {
            let range = first..rows.count().min(first + VALIDATED_AT_ONCE);
            self.micro_batch.fit(range.len(), |size| {
                let (_, batches) = micro_batches(&rows, range.clone(), size);
                sum += match &self.fused {
                    Some(fused) => fused.losses(&self.trainer.decoder, &batches)?.next_token,
                    None => batches
                        .iter()
                        .map(|batch| self.losses(batch, None, 0.0).0.double_value(&[]))
                        .sum(),
                };
                tokens += batches.iter().map(|batch| batch.targets.len()).sum::<usize>();
                Ok(())
            })?;
        }
        Ok(Some(sum / tokens as f64))
    }

    fn log(&self, [loss, router_loss, grad_norm, tokens]: [f64; 4], lr: f64) -> Vec<Cell> {
        let measured = |metric: f64| Cell::from((tokens > 0.0).then_some(metric));
        let routed = self.trainer.decoder.config.architecture == Architecture::Mixtral;
        let router_loss = if routed { measured(router_loss) } else { Cell::Null };
        vec![measured(loss), lr.into(), measured(grad_norm), Cell::Int(tokens as i64), router_loss]
    }
}

/// `range` in parts of `size` rows, less those with nothing to predict, and the rows before each.
fn micro_batches(rows: &Rows, range: Range<usize>, size: usize) -> (Vec<usize>, Vec<Batch>) {
    let Range { start, end } = range;
    let batches =
        range.step_by(size).map(|first| (first - start, rows.batch(first..end.min(first + size))));
    batches.filter(|(_, batch)| !batch.targets.is_empty()).unzip()
}

impl NextToken<'_> {
    /// [`Fused::learn`] on libtorch. It waits for the device only at its end.
    fn learn(&self, batches: &[Batch], weights: Losses, dropout: &[Dropout]) -> (Losses, Gradient) {
        let zero = || Tensor::zeros([], (Kind::Float, self.trainer.decoder.placement.device));
        let (mut next_token, mut balance, mut gradient) = (zero(), zero(), None);
        for (index, batch) in batches.iter().enumerate() {
            let (sum, imbalance) =
                self.losses(batch, dropout.get(index), self.data.label_smoothing);
            next_token += sum.detach();
            let mut objective = sum * weights.next_token;
            if let Some(imbalance) = imbalance {
                let sum = imbalance * batch.targets.len() as f64;
                balance += sum.detach();
                objective += sum * weights.balance;
            }
            self.trainer.accumulate(&mut gradient, &objective);
        }
        let [next_token, balance] = [next_token, balance].map(|sum| sum.double_value(&[]));
        (Losses { next_token, balance }, gradient)
    }

    /// The summed cross-entropy, and the load-balancing loss of a model with experts.
    fn losses(
        &self,
        batch: &Batch,
        dropout: Option<&Dropout>,
        smoothing: f64,
    ) -> (Tensor, Option<Tensor>) {
        let decoder = &self.trainer.decoder;
        let (pass, targets) = (batch.forward(decoder, dropout), decoder.indices(&batch.targets));
        let logits = decoder.logits(&pass.hidden);
        let sum =
            logits.cross_entropy_loss(&targets, None::<Tensor>, Reduction::Sum, -1, smoothing);
        (sum, balance_loss(&pass.routing, &batch.segments))
    }
}
