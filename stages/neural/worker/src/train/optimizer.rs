//! AdamW and its learning-rate schedule.

use std::f64::consts::PI;

use tch::{Kind, Tensor};
use waymark_neural::Schedule;

const EPSILON: f64 = 1e-8;

/// The share of the peak learning rate after `done` of `total` steps, as in `transformers`.
pub fn rate(schedule: Schedule, warmup: f64, done: usize, total: usize) -> f64 {
    let (done, total) = (done as f64, total as f64);
    let warmup = (warmup * total).ceil();
    if done < warmup {
        return done / warmup;
    }
    let progress = (done - warmup) / (total - warmup);
    match schedule {
        Schedule::Cosine => 0.5 * (1.0 + (PI * progress).cos()),
        Schedule::Linear => 1.0 - progress,
        Schedule::Constant => 1.0,
    }
}

/// AdamW on one flat vector, so that a step is a few long operations and not many short ones.
pub struct AdamW {
    parameters: Vec<Tensor>,
    betas: [f64; 2],
    weight_decay: f64,
    /// The running means of the gradient and of its square.
    pub moments: [Tensor; 2],
}

impl AdamW {
    pub fn new(parameters: Vec<Tensor>, betas: [f64; 2], weight_decay: f64) -> Self {
        let size: usize = parameters.iter().map(Tensor::numel).sum();
        let zeros = || Tensor::zeros(size as i64, (Kind::Float, parameters[0].device()));
        Self { moments: [zeros(), zeros()], parameters, betas, weight_decay }
    }

    /// The gradient of `loss` with respect to every parameter, as one vector.
    pub fn gradient(&self, loss: &Tensor) -> Tensor {
        let parts = Tensor::run_backward(&[loss], &self.parameters, false, false);
        Tensor::cat(&Vec::from_iter(parts.iter().map(|part| part.reshape(-1))), 0)
    }

    /// Takes the step numbered `step`, from 1.
    pub fn step(&mut self, mut gradient: Tensor, step: usize, lr: f64) {
        let _frozen = tch::no_grad_guard();
        let [mean, square] = &mut self.moments;
        let _ = mean.lerp_(&gradient, 1.0 - self.betas[0]);
        let _ = square.lerp_(&gradient.square_(), 1.0 - self.betas[1]);

        // The bias corrections are folded into two scalars, and the gradient's memory is reused.
        let [first, second] = self.betas.map(|beta| 1.0 - beta.powf(step as f64));
        let mut divisor = square.sqrt_out(&gradient);
        divisor += EPSILON * second.sqrt();
        let mut change = mean.div_out(&divisor, &divisor);
        change *= lr * second.sqrt() / first;

        let sizes: Vec<_> = self.parameters.iter().map(|tensor| tensor.numel() as i64).collect();
        for (parameter, change) in self.parameters.iter_mut().zip(change.split_with_sizes(sizes, 0))
        {
            if parameter.dim() > 1 {
                *parameter *= 1.0 - lr * self.weight_decay;
            }
            *parameter -= change.view_as(parameter);
        }
    }
}
