//! One step of next-token training.

use std::ops::Range;

use anyhow::{Result, ensure};
use tch::{Kind, Reduction, Tensor};
use waymark_neural::Pretrain;

use super::optimizer::AdamW;
use super::{Batch, Rows};
use crate::model::{Decoder, balance_loss};

/// What a step measured, before it changed the weights.
#[derive(Debug, Clone, Copy)]
pub struct Measured {
    pub loss: f64,
    pub router_loss: f64,
    pub grad_norm: f64,
    pub tokens: usize,
}

/// A decoder and its optimiser.
pub struct Trainer {
    pub decoder: Decoder,
    optimizer: AdamW,
    micro_batch: usize,
    router_weight: f64,
    clip: f64,
}

impl Trainer {
    pub fn new(decoder: Decoder, params: &Pretrain, micro_batch: usize) -> Self {
        let weights = decoder.parameters.iter().map(|(_, tensor)| tensor.shallow_clone()).collect();
        let optimizer = AdamW::new(weights, [params.beta1, params.beta2], params.weight_decay);
        Self {
            decoder,
            optimizer,
            micro_batch,
            router_weight: params.router_loss,
            clip: params.clip,
        }
    }

    /// Every tensor that a step changes, by name.
    pub fn state(&self) -> Vec<(&str, &Tensor)> {
        let weights = self.decoder.parameters.iter().map(|(name, tensor)| (name.as_str(), tensor));
        weights
            .chain(["adam.mean", "adam.square"].into_iter().zip(&self.optimizer.moments))
            .collect()
    }

    /// Takes the step numbered `step` on the rows in `range`. If the loss or the gradient is not
    /// finite, it fails and changes nothing.
    pub fn step(
        &mut self,
        rows: &Rows,
        range: Range<usize>,
        step: usize,
        lr: f64,
    ) -> Result<Measured> {
        let batches: Vec<_> = self.micro_batches(rows, range).collect();
        let tokens: usize = batches.iter().map(|batch| batch.targets.len()).sum();
        let zero = || Tensor::zeros([], (Kind::Float, self.decoder.placement.device));
        let (mut loss, mut router_loss, mut gradient) = (zero(), zero(), None::<Tensor>);
        for batch in &batches {
            // Dividing by the whole batch's tokens makes the parts add up to its mean exactly.
            let (sum, balance) = self.losses(batch);
            let mut objective = sum / tokens as f64;
            loss += objective.detach();
            if let Some(balance) = balance {
                let balance = balance * (batch.targets.len() as f64 / tokens as f64);
                router_loss += balance.detach();
                objective += balance * self.router_weight;
            }
            let part = self.optimizer.gradient(&objective);
            match &mut gradient {
                Some(gradient) => *gradient += part,
                None => gradient = Some(part),
            }
        }
        let Some(mut gradient) = gradient else {
            return Ok(Measured { loss: 0.0, router_loss: 0.0, grad_norm: 0.0, tokens });
        };
        let [loss, router_loss, square] =
            [loss, router_loss, gradient.dot(&gradient)].map(|value| value.double_value(&[]));
        let grad_norm = square.sqrt();
        ensure!(
            loss.is_finite() && grad_norm.is_finite(),
            "the loss is {loss:.4} and the gradient's norm is {grad_norm:.4}"
        );
        if self.clip > 0.0 && grad_norm > self.clip {
            gradient *= self.clip / grad_norm;
        }
        self.optimizer.step(gradient, step, lr);
        Ok(Measured { loss, router_loss, grad_norm, tokens })
    }

    /// The mean loss a token over all of `rows`.
    pub fn evaluate(&self, rows: &Rows) -> f64 {
        let _frozen = tch::no_grad_guard();
        let (mut sum, mut tokens) = (0.0, 0);
        for batch in self.micro_batches(rows, 0..rows.count()) {
            sum += self.losses(&batch).0.double_value(&[]);
            tokens += batch.targets.len();
        }
        sum / tokens as f64
    }

    /// The parts of `range` that fit in memory, less those with nothing to predict.
    fn micro_batches(&self, rows: &Rows, range: Range<usize>) -> impl Iterator<Item = Batch> {
        let (size, end) = (self.micro_batch, range.end);
        let batches =
            range.step_by(size).map(move |first| rows.batch(first..end.min(first + size)));
        batches.filter(|batch| !batch.targets.is_empty())
    }

    /// The summed cross-entropy, and the load-balancing loss of a model with experts.
    fn losses(&self, batch: &Batch) -> (Tensor, Option<Tensor>) {
        let tensor = |values| Tensor::from_slice(values).to_device(self.decoder.placement.device);
        let grid = |values| tensor(values).view([batch.rows as i64, -1]);
        let segments = grid(&batch.segments);
        let within = batch.isolated.then_some(&segments);
        let pass = self.decoder.forward(&grid(&batch.tokens), within, None);
        let logits = self.decoder.logits(&pass.hidden.index_select(0, &tensor(&batch.scored)));
        let targets = tensor(&batch.targets);
        let sum = logits.cross_entropy_loss(&targets, None::<Tensor>, Reduction::Sum, -1, 0.0);
        (sum, balance_loss(&pass.routing, &segments.view(-1).ne(0).to_kind(Kind::Float)))
    }
}
