//! A decoder with its optimiser, whatever the objective.

use std::ops::Range;

use anyhow::{Result, ensure};
use tch::{Kind, Tensor};
use waymark_kernels::AdamW;
use waymark_neural::{Optimizer, Training};

use super::muon;
use crate::floats::{borrow, borrow_mut};
use crate::model::Decoder;
use crate::runtime::NotFinite;

const EPSILON: f64 = 1e-8;
/// BLAS counts a vector's elements in 32 bits.
const LONGEST_DOT: i64 = 1 << 30;

/// The sum of the gradients of a batch's parts so far. It is one flat vector, so that a step is a
/// few long operations and not many short ones.
pub type Gradient = Option<Tensor>;

/// A decoder and its optimiser.
pub struct Trainer {
    pub decoder: Decoder,
    /// Whether the fused kernels do its sums and products, which needs the CPU.
    pub fused: bool,
    params: Training,
    /// The name of each of `parameters`.
    names: Vec<String>,
    parameters: Vec<Tensor>,
    /// Where each starts in the flat gradient, and then the total.
    starts: Vec<i64>,
    /// The running means of the gradient and of its square. Only AdamW uses the second.
    moments: [Tensor; 2],
}

impl Trainer {
    /// `extra` tensors are trained with the decoder, and are in no checkpoint.
    pub fn new(decoder: Decoder, extra: Vec<(String, Tensor)>, params: &Training) -> Self {
        let (names, parameters): (_, Vec<_>) = decoder.trained().into_iter().chain(extra).unzip();
        let mut starts = vec![0];
        parameters
            .iter()
            .for_each(|own| starts.push(starts[starts.len() - 1] + own.numel() as i64));
        let zeros =
            || Tensor::zeros(starts[parameters.len()], (Kind::Float, decoder.placement.device));
        let moments = [zeros(), zeros()];
        Self { decoder, fused: false, params: params.clone(), names, parameters, starts, moments }
    }

    /// Every tensor that a step changes, by name.
    pub fn state(&self) -> Vec<(&str, &Tensor)> {
        let names = self.names.iter().map(String::as_str).chain(["adam.mean", "adam.square"]);
        names.zip(self.parameters.iter().chain(&self.moments)).collect()
    }

    /// Adds the gradient of `loss` to `sum`.
    pub fn accumulate(&self, sum: &mut Gradient, loss: &Tensor) {
        let parts = Tensor::run_backward(&[loss], &self.parameters, false, false);
        let flat = Tensor::cat(&Vec::from_iter(parts.into_iter().map(|part| part.reshape(-1))), 0);
        match sum {
            Some(sum) => *sum += flat,
            None => *sum = Some(flat),
        }
    }

    /// Makes the update numbered `update`, from 1, and returns the norm of the gradient. If that or
    /// `loss` is not finite, it fails and changes nothing.
    pub fn update(&mut self, gradient: Gradient, loss: f64, update: usize, lr: f64) -> Result<f64> {
        let Some(gradient) = gradient else { return Ok(0.0) };
        let norm = match self.fused {
            // SAFETY: no tensor is touched while the norm is taken.
            true => waymark_kernels::norm(unsafe { borrow(&gradient) }),
            false => {
                let squares = |part: &Tensor| part.dot(part).double_value(&[]);
                gradient.split(LONGEST_DOT, 0).iter().map(squares).sum::<f64>().sqrt()
            }
        };
        ensure!(
            loss.is_finite() && norm.is_finite(),
            NotFinite(format!("the loss is {loss:.4} and the gradient's norm is {norm:.4}"))
        );
        let Training { clip, beta1, beta2, weight_decay, .. } = self.params;
        // The bias corrections are folded into two scalars.
        let [first, second] = [beta1, beta2].map(|beta| 1.0 - beta.powf(update as f64));
        let step = AdamW {
            clipping: if clip > 0.0 && norm > clip { (clip / norm) as f32 } else { 1.0 },
            moves: [beta1, beta2].map(|beta| (1.0 - beta) as f32),
            epsilon: (EPSILON * second.sqrt()) as f32,
            rate: (lr * second.sqrt() / first) as f32,
            decay: (1.0 - lr * weight_decay) as f32,
        };
        let (_no_grad, all) = (tch::no_grad_guard(), 0..self.parameters.len());
        match self.params.added.optimizer {
            Optimizer::Sgd => all.for_each(|index| self.sgd(index, &gradient, step, lr)),
            Optimizer::Muon => all.for_each(|index| {
                // Embeddings, the output layer and vectors are no maps between hidden states.
                match self.parameters[index].dim() == 2
                    && self.names[index].starts_with("model.layers.")
                {
                    true => self.muon(index, &gradient, step, lr),
                    false => self.adamw(index..index + 1, &gradient, step),
                }
            }),
            _ => self.adamw(all, &gradient, step),
        }
        Ok(norm)
    }

    /// The part of the `flat` vector that belongs to `parameters`. It shares its memory.
    fn part(&self, flat: &Tensor, parameters: Range<usize>) -> Tensor {
        flat.slice(0, self.starts[parameters.start], self.starts[parameters.end], 1)
    }

    /// The clipped gradient of the parameter `index`, and its running mean, in its shape.
    fn gradient_and_mean(&self, index: usize, gradient: &Tensor, step: AdamW) -> [Tensor; 2] {
        let shaped = |flat| self.part(flat, index..index + 1).view_as(&self.parameters[index]);
        [shaped(gradient) * f64::from(step.clipping), shaped(&self.moments[0])]
    }

    fn sgd(&mut self, index: usize, gradient: &Tensor, step: AdamW, lr: f64) {
        let [mut gradient, mut velocity] = self.gradient_and_mean(index, gradient, step);
        let parameter = &mut self.parameters[index];
        if parameter.dim() > 1 {
            gradient += &*parameter * self.params.weight_decay;
        }
        velocity *= self.params.added.momentum.unwrap_or(0.9);
        velocity += gradient;
        *parameter -= velocity * lr;
    }

    fn muon(&mut self, index: usize, gradient: &Tensor, step: AdamW, lr: f64) {
        let [gradient, mut mean] = self.gradient_and_mean(index, gradient, step);
        let momentum = self.params.added.momentum.unwrap_or(0.95);
        let parameter = &mut self.parameters[index];
        *parameter *= f64::from(step.decay);
        *parameter -= muon::update(&gradient, &mut mean, momentum, self.fused) * lr;
    }

    /// Overwrites their part of `gradient`.
    fn adamw(&mut self, parameters: Range<usize>, gradient: &Tensor, step: AdamW) {
        if self.fused {
            return parameters.for_each(|index| self.fused_adamw(index, gradient, step));
        }
        let [mut gradient, mut mean, mut square] = [gradient, &self.moments[0], &self.moments[1]]
            .map(|flat| self.part(flat, parameters.clone()));
        gradient *= f64::from(step.clipping);
        let _ = mean.lerp_(&gradient, f64::from(step.moves[0]));
        let _ = square.lerp_(&gradient.square_(), f64::from(step.moves[1]));

        // The gradient's memory is reused.
        let mut divisor = square.sqrt_out(&gradient);
        divisor += f64::from(step.epsilon);
        let mut change = mean.div_out(&divisor, &divisor);
        change *= f64::from(step.rate);

        let parameters = &mut self.parameters[parameters];
        let sizes = Vec::from_iter(parameters.iter().map(|tensor| tensor.numel() as i64));
        for (parameter, change) in parameters.iter_mut().zip(change.split_with_sizes(sizes, 0)) {
            if parameter.dim() > 1 {
                *parameter *= f64::from(step.decay);
            }
            *parameter -= change.view_as(parameter);
        }
    }

    fn fused_adamw(&mut self, index: usize, gradient: &Tensor, step: AdamW) {
        let own = self.starts[index] as usize..self.starts[index + 1] as usize;
        let (parameter, [mean, square]) = (&mut self.parameters[index], &mut self.moments);
        let step = if parameter.dim() > 1 { step } else { AdamW { decay: 1.0, ..step } };
        // SAFETY: the four were allocated apart, and no tensor is touched while the kernel runs.
        let (weights, gradient, mean, square) = unsafe {
            (borrow_mut(parameter), borrow(gradient), borrow_mut(mean), borrow_mut(square))
        };
        step.step(weights, &gradient[own.clone()], &mut mean[own.clone()], &mut square[own]);
    }
}
