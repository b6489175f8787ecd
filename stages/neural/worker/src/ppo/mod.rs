//! The work of `model.ppo`. A step samples rollouts, scores them, and learns from them.

mod objective;
mod policy;
mod rewards;

use anyhow::Result;
pub use objective::{Losses, advantages};
use policy::{Action, LogProbs, Rollout, ValueHead, micro_batches};
use rand::seq::SliceRandom;
use rewards::Judge;
use tch::Tensor;
use waymark_kind::{Job, Kind};
use waymark_neural::{FullPpo, Outcome, Ppo, Tokenizer, Training};
use waymark_table::Cell;

use crate::backend::Backend;
use crate::memory::MicroBatch;
use crate::model::{Decoder, Edits};
use crate::runtime::{Draw, generator};
use crate::sampler::Sampler;
use crate::train::{Gradient, Method, Plan, Trainer, fit, load_start};

/// The number of a step's metrics: the columns of log.parquet from `rollouts` on, in order.
const METRICS: usize = 14;
/// Those of them, after `rollouts`, that describe paths.
const PATH_TERMS: std::ops::Range<usize> = 1..7;

pub fn run(full: &FullPpo, job: &Job) -> Result<()> {
    let (training, params): (_, &Ppo) = (Training::of(full)?.keeping_start(), full);
    let (decoder, tokenizer, folder) = load_start(job, params.epoch, params.lora, &training)?;
    // The policy is trained on libtorch, whatever computes the frozen reference.
    Backend::Libtorch("PPO's objective").announce(job);
    let judge =
        Judge::new(job, params.reward, &full.base.added, &tokenizer, decoder.config.context)?;
    let plan = Plan::new(&training, judge.queries.len(), params.batch);
    let longest = judge.queries.iter().map(|query| query.prompt.len()).max().unwrap_or(0);
    let row = longest + params.max_new_tokens as usize;
    let value = ValueHead::new(&decoder);
    let reference = Decoder::load(&folder, decoder.placement)?;
    let trainer = Trainer::new(decoder, value.tensors(), &training);
    let mut method = PpoLoop {
        params,
        tokenizer: &tokenizer,
        judge: &judge,
        micro_batch: MicroBatch::to_train(
            &reference.config,
            reference.placement,
            params.micro_batch,
            row,
            job,
        ),
        reference,
        trainer,
        value,
        epoch: 0,
        order: Vec::new(),
    };
    fit(&mut method, &plan, &tokenizer, job)
}

struct PpoLoop<'a> {
    params: &'a Ppo,
    tokenizer: &'a Tokenizer,
    judge: &'a Judge<'a>,
    micro_batch: MicroBatch<'a>,
    trainer: Trainer,
    value: ValueHead,
    /// The model that training began at.
    reference: Decoder,
    /// The epoch that takes the queries in `order`.
    epoch: u32,
    order: Vec<usize>,
}

impl Method<METRICS> for PpoLoop<'_> {
    type Stage = Ppo;
    const METRICS: [&'static str; METRICS] = {
        let (mut names, mut at) = ([""; METRICS], 0);
        while at < METRICS {
            names[at] = Ppo::OUTPUTS[3].columns[3 + at].0;
            at += 1;
        }
        names
    };
    const MEAN: usize = 1;
    const COUNT: usize = 0;

    fn trainer(&self) -> &Trainer {
        &self.trainer
    }

    fn step(&mut self, plan: &Plan, step: usize) -> Result<[f64; METRICS]> {
        if self.epoch != plan.epoch(step) {
            self.epoch = plan.epoch(step);
            self.order = Vec::from_iter(0..self.judge.queries.len());
            self.order.shuffle(&mut generator(self.params.seed, Draw::Order(self.epoch)));
        }
        let rows = &self.order[plan.rows(step)];
        let mut rollouts = self.micro_batch.fit(rows.len(), |size| self.sample(rows, size))?;
        let tokens = Vec::from_iter(rollouts.iter().map(|rollout| &rollout.tokens[..]));
        let (rewards, paths) = self.judge.rewards(rows, &tokens)?;
        let policy = self
            .micro_batch
            .fit(rows.len(), |size| self.estimate_advantages(&mut rollouts, &rewards, size))?;
        let losses = self.learn(&rollouts, plan, step)?;

        let count = rewards.len() as f64;
        let mean = |term: fn(&Outcome) -> f64| paths.iter().map(term).sum::<f64>() / count;
        let sampled = [
            count,
            rewards.iter().sum::<f64>() / count,
            mean(|path| path.valid_edges),
            mean(|path| path.arrived.into()),
            mean(|path| path.correct.into()),
            mean(|path| path.shortest.into()),
            mean(|path| path.hops.into()),
            mean(|path| path.extra_hops.into()),
        ];
        Ok([&sampled[..], &policy, &losses].concat()[..].try_into()?)
    }

    fn log(&self, [rollouts, means @ ..]: [f64; METRICS], lr: f64) -> Vec<Cell> {
        let mut means = means.map(Cell::Float);
        if !self.judge.has_graph() {
            means[PATH_TERMS].fill(Cell::Null);
        }
        [lr.into(), Cell::Int(rollouts as i64)].into_iter().chain(means).collect()
    }
}

impl<'a> PpoLoop<'a> {
    /// A rollout for each of the queries in `rows`.
    fn sample(&self, rows: &[usize], size: usize) -> Result<Vec<Rollout<'a>>> {
        let sampler = Sampler {
            decoder: &self.trainer.decoder,
            ends: self.tokenizer.ends(),
            max_new_tokens: self.params.max_new_tokens as usize,
            temperature: self.params.temperature,
        };
        let mut rollouts = Vec::new();
        for rows in rows.chunks(size) {
            let draws = |row: usize| generator(self.params.seed, Draw::Rollout(row, self.epoch));
            let (prompts, mut generators): (Vec<_>, Vec<_>) =
                rows.iter().map(|&row| (&self.judge.queries[row].prompt[..], draws(row))).unzip();
            let sampled =
                sampler.complete(&prompts, &vec![Edits::default(); rows.len()], &mut generators)?;
            let rollout = |(prompt, tokens)| Rollout { prompt, tokens, actions: Vec::new() };
            rollouts.extend(prompts.into_iter().zip(sampled).map(rollout));
        }
        Ok(rollouts)
    }

    /// Fills in the rollouts' actions, and returns the policy's mean KL divergence and entropy.
    fn estimate_advantages(
        &self,
        rollouts: &mut [Rollout],
        rewards: &[f64],
        size: usize,
    ) -> Result<[f64; 2]> {
        let _no_grad = tch::no_grad_guard();
        let Ppo { kl, gamma, lambda, temperature, .. } = *self.params;
        let (mut divergence, mut entropy) = (0.0, 0.0);
        let all = Vec::from_iter(0..rollouts.len());
        for (part, batch) in micro_batches(rollouts, &all, size) {
            let policy = LogProbs::new(&self.trainer.decoder, &batch, temperature);
            let reference = LogProbs::new(&self.reference, &batch, temperature);
            divergence += policy.divergence(&reference).double_value(&[]);
            entropy += policy.entropy().double_value(&[]);
            let values = Vec::<f64>::try_from(self.value.forward(&self.trainer.decoder, &policy))?;
            let mut token_rewards = Vec::<f64>::try_from((&reference.taken - &policy.taken) * kl)?;
            let taken = Vec::<f64>::try_from(policy.taken)?;

            let mut end = 0;
            for index in part {
                let span = end..end + rollouts[index].tokens.len();
                end = span.end;
                token_rewards[end - 1] += rewards[index];
                let found =
                    advantages(&token_rewards[span.clone()], &values[span.clone()], gamma, lambda);
                rollouts[index].actions =
                    Vec::from_iter(span.zip(found).map(|(at, advantage)| Action {
                        log_probability: taken[at],
                        advantage,
                        value_target: values[at] + advantage,
                    }));
            }
        }

        // Normalised advantages make the size of an update independent of the scale of the reward.
        let mut actions =
            Vec::from_iter(rollouts.iter_mut().flat_map(|rollout| &mut rollout.actions));
        let tokens = actions.len() as f64;
        let mean = actions.iter().map(|each| each.advantage).sum::<f64>() / tokens;
        let squares: f64 = actions.iter().map(|each| (each.advantage - mean).powi(2)).sum();
        let spread = (squares / tokens + 1e-8).sqrt();
        actions.iter_mut().for_each(|each| each.advantage = (each.advantage - mean) / spread);
        Ok([divergence / tokens, entropy / tokens])
    }

    /// Makes the updates of `step`, and returns the means of their metrics.
    fn learn(&mut self, rollouts: &[Rollout], plan: &Plan, step: usize) -> Result<[f64; 4]> {
        let (passes, size) = (self.params.passes, self.params.minibatch as usize);
        let updates = |step| passes as usize * plan.rows(step).len().div_ceil(size);
        let (mut update, mut sums): (usize, _) = ((1..step).map(updates).sum(), [0.0; 4]);
        for pass in 0..passes {
            let mut order = Vec::from_iter(0..rollouts.len());
            order.shuffle(&mut generator(self.params.seed, Draw::Minibatches(step, pass)));
            for chosen in order.chunks(size) {
                update += 1;
                let (gradient, [policy, value, clipped]) = self
                    .micro_batch
                    .fit(chosen.len(), |size| self.gradient(rollouts, chosen, size))?;
                let loss = policy + self.params.value_loss * value;
                let norm = self.trainer.update(gradient, loss, update, plan.lr(step))?;
                sums.iter_mut().zip([policy, value, clipped, norm]).for_each(|(sum, x)| *sum += x);
            }
        }
        Ok(sums.map(|sum| sum / updates(step) as f64))
    }

    /// The gradient of the loss on the `chosen` rollouts, and the mean [`Losses`] per token.
    fn gradient(
        &self,
        rollouts: &[Rollout],
        chosen: &[usize],
        size: usize,
    ) -> Result<(Gradient, [f64; 3])> {
        let (params, decoder) = (self.params, &self.trainer.decoder);
        let tokens = chosen.iter().map(|index| rollouts[*index].tokens.len() as f64).sum::<f64>();
        let (mut gradient, mut means) = (None, [0.0; 3]);
        for (part, batch) in micro_batches(rollouts, chosen, size) {
            let column = |field: fn(&Action) -> f64| {
                let actions = part.iter().flat_map(|index| &rollouts[*index].actions);
                let values = Vec::from_iter(actions.map(|each| field(each) as f32));
                Tensor::from_slice(&values).to_device(decoder.placement.device)
            };
            let log_probs = LogProbs::new(decoder, &batch, params.temperature);
            let Losses { policy, value, clipped } = Losses::new(
                &(&log_probs.taken - column(|each| each.log_probability)),
                &column(|each| each.advantage),
                &(self.value.forward(decoder, &log_probs) - column(|each| each.value_target)),
                params.clip_range,
            );
            let loss = &policy + &value * params.value_loss - log_probs.entropy() * params.entropy;
            self.trainer.accumulate(&mut gradient, &(loss / tokens));
            for (mean, sum) in means.iter_mut().zip([policy, value, clipped]) {
                *mean += sum.f_double_value(&[])? / tokens;
            }
        }
        Ok((gradient, means))
    }
}
