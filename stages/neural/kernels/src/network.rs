//! The decoder's next-token loss and its gradient, with no tensor library.

use std::collections::HashMap;
use std::marker::PhantomData;
use std::ops::Range;

use rayon::prelude::*;
use waymark_decoder::{Dropout, Load, Model, Spec};

use crate::attention::Attention;
use crate::experts::Balance;
use crate::layers::{Linear, Norm, Weight};
use crate::matrix::Matrix;
use crate::pass::{Attends, Pass};
use crate::simd::{add, softmax, sum, vectorised};
use crate::tape::{Gradients, Id, Tape};

/// The tokens that go through the network at once.
#[derive(Debug, Default)]
pub struct Part {
    /// The token at each position.
    pub tokens: Vec<usize>,
    /// The ranges of `tokens` that attention stays within. Every token is in one.
    pub sequences: Vec<Range<usize>>,
    /// The positions that the loss is taken at, each with the token that follows it.
    pub targets: Vec<(usize, usize)>,
}

/// Sums over the targets of some parts.
#[derive(Debug, Default, Clone, Copy, PartialEq)]
pub struct Losses {
    /// The cross-entropy.
    pub next_token: f64,
    /// The load-balancing loss of each target's part. It is zero without experts.
    pub balance: f64,
}

/// What a training step does besides plain cross-entropy.
#[derive(Debug, Default)]
pub struct Regularisation {
    /// The share of each target's probability that is spread over the whole vocabulary.
    pub label_smoothing: f64,
    /// The dropout of each part, or none at all.
    pub dropout: Vec<Dropout>,
}

/// A decoder's weights packed for the matrix products of one step.
pub struct Network<'a> {
    spec: Spec,
    model: Model<Linear, Norm>,
    /// It must be made anew once the tensors have changed.
    tensors: PhantomData<&'a [f32]>,
}

/// A part that has gone through the blocks and the output layer.
struct Forward<'a> {
    losses: Losses,
    tape: Tape<'a>,
    logits: Id,
    probabilities: Matrix,
    balance: Balance,
}

/// A decoder's tensors by their Hugging Face names, and the epsilon of its norms.
struct Named<'a>(HashMap<&'a str, Weight<'a>>, f32);

impl<'a> Named<'a> {
    fn get(&self, layer: &str, tensor: &str, size: usize) -> Result<Weight<'a>, String> {
        let name = format!("{layer}.{tensor}");
        self.0.get(&*name).filter(|own| own.values.len() == size).cloned().ok_or(name)
    }
}

impl Load for Named<'_> {
    type Linear = Linear;
    type Norm = Norm;
    type Error = String;

    fn linear(
        &mut self,
        inputs: usize,
        parts: &[(String, usize)],
        bias: bool,
    ) -> Result<Linear, String> {
        let all = |tensor, each: usize| -> Result<Vec<_>, _> {
            parts.iter().map(|(name, outputs)| self.get(name, tensor, outputs * each)).collect()
        };
        let biases = if bias { all("bias", 1)? } else { Vec::new() };
        Ok(Linear::trained(&all("weight", inputs)?, inputs, &biases))
    }

    fn norm(&mut self, name: String, size: usize) -> Result<Norm, String> {
        Ok(Norm::trained(self.get(&name, "weight", size)?, self.1))
    }
}

impl<'a> Network<'a> {
    /// `tensors` go by their Hugging Face names, and the gradient has their order.
    ///
    /// # Panics
    /// If they are not those of `spec`.
    pub fn of(spec: &Spec, tensors: &[(&'a str, &'a [f32])]) -> Self {
        let placed = tensors.iter().scan(0, |end, (name, values)| {
            *end += values.len();
            Some((*name, Weight { values, place: *end - values.len()..*end }))
        });
        let model = Model::load(spec, &mut Named(placed.collect(), spec.norm_eps as f32))
            .unwrap_or_else(|name| panic!("`{name}` is missing, or has another size"));
        Self { spec: spec.clone(), model, tensors: PhantomData }
    }

    /// The losses of `parts`.
    pub fn losses(&self, parts: &[Part]) -> Losses {
        let cos_sin = self.cos_sin(parts);
        let losses = |part| self.forward(self.pass(part, &cos_sin, false), part, 0.0).losses;
        parallel_map(Vec::from_iter(parts), losses)
            .into_iter()
            .fold(Losses::default(), Losses::plus)
    }

    /// The losses of `parts`. Adds the gradient of their sum, weighted by `weights`, to `gradient`.
    pub fn learn(&self, parts: &[Part], weights: Losses, gradient: &mut [f32]) -> Losses {
        self.learn_with(parts, weights, &Regularisation::default(), gradient)
    }

    /// [`Self::learn`] with dropout or label smoothing.
    pub fn learn_with(
        &self,
        parts: &[Part],
        weights: Losses,
        Regularisation { label_smoothing, dropout }: &Regularisation,
        gradient: &mut [f32],
    ) -> Losses {
        let (cos_sin, mut losses) = (self.cos_sin(parts), Losses::default());
        let threads = rayon::current_num_threads().clamp(1, parts.len().max(1));
        let mut spares = Vec::from_iter((1..threads).map(|_| vec![0.0; gradient.len()]));
        for (group, first) in parts.chunks(threads).zip((0..).step_by(threads)) {
            let sums = [&mut *gradient].into_iter().chain(spares.iter_mut().map(Vec::as_mut_slice));
            let work = Vec::from_iter(group.iter().zip(first..).zip(sums));
            let done = parallel_map(work, |((part, index), sum)| {
                let mut pass = self.pass(part, &cos_sin, true);
                pass.dropout = dropout.get::<usize>(index);
                let forward = self.forward(pass, part, *label_smoothing);
                (forward.losses, forward.backward(part, weights, *label_smoothing, sum))
            });
            // Summed in the order of the parts, so that the thread count changes no bit.
            for (index, (part, (own, (table, d_embedded)))) in group.iter().zip(done).enumerate() {
                if let Some(spare) = index.checked_sub(1) {
                    drain(&mut spares[spare], gradient);
                }
                for (token, d) in part.tokens.iter().zip(d_embedded.each()) {
                    add(&mut gradient[table + token * d.len()..][..d.len()], d);
                }
                losses = losses.plus(own);
            }
        }
        losses
    }

    fn pass<'p>(&'p self, part: &'p Part, cos_sin: &'p Matrix, records: bool) -> Pass<'p> {
        let attention = Attention { spec: &self.spec, sequences: &part.sequences, cos_sin };
        Pass::new(&self.spec, &part.tokens, Attends::Within(attention), records)
    }

    fn forward<'p>(&'p self, mut pass: Pass<'p>, part: &Part, smoothing: f64) -> Forward<'p> {
        let stream = self.model.forward(&mut pass, self.spec.layers);
        let scored = pass.select(&stream, part.targets.iter().map(|(at, _)| *at).collect());
        let (mut probabilities, logits) = self.model.logits(&mut pass, &scored).into_parts();
        let mut next_token = 0.0;
        vectorised!(for (row, (_, target)) in probabilities.each_mut().zip(&part.targets) {
            let mut logit = row[*target];
            if smoothing > 0.0 {
                logit += smoothing as f32 * (sum(row) / row.len() as f32 - logit);
            }
            let [top, total] = softmax(row, 1.0);
            next_token += f64::from(top - logit) + f64::from(total).ln();
        });
        let balance = Balance::new(&pass.routings, part.targets.len());
        let losses = Losses { next_token, balance: balance.loss };
        Forward { losses, tape: pass.tape, logits, probabilities, balance }
    }

    /// The RoPE table: the cosines and sines of every position that `parts` have.
    fn cos_sin(&self, parts: &[Part]) -> Matrix {
        let longest = parts.iter().flat_map(|part| &part.sequences).map(Range::len).max();
        let (rates, factor) = &self.spec.rope;
        let mut cos_sin = Matrix::zeros(longest.unwrap_or(0), self.spec.head_size);
        for (position, row) in cos_sin.each_mut().enumerate() {
            for (pair, rate) in rates.iter().enumerate() {
                // In f64, whose last bits alone can differ between C libraries.
                let (sin, cos) = f64::from(position as f32 * rate).sin_cos();
                (row[pair], row[rates.len() + pair]) = (cos as f32 * factor, sin as f32 * factor);
            }
        }
        cos_sin
    }
}

impl Forward<'_> {
    /// Adds the gradient at all weights but the embedding's to `gradient`. Returns the embedding's
    /// place there, and the gradient at each token's embedding.
    fn backward(
        self,
        part: &Part,
        weights: Losses,
        smoothing: f64,
        gradient: &mut [f32],
    ) -> (usize, Matrix) {
        let mut d_logits = self.probabilities;
        let spread = (smoothing / d_logits.columns as f64) as f32;
        vectorised!(for (row, (_, target)) in d_logits.each_mut().zip(&part.targets) {
            row[*target] -= (1.0 - smoothing) as f32;
            row.iter_mut().for_each(|d| *d = (*d - spread) * weights.next_token as f32);
        });
        let mut gradients = Gradients::new(gradient, self.balance.gradient(weights.balance));
        self.tape.backward(self.logits, d_logits, &mut gradients);
        let (table, d_embedded) = gradients.embedded.expect("a pass starts with the embedding");
        (table, std::rc::Rc::unwrap_or_clone(d_embedded))
    }
}

impl Losses {
    /// The sums over both.
    pub fn plus(self, other: Self) -> Self {
        Self {
            next_token: self.next_token + other.next_token,
            balance: self.balance + other.balance,
        }
    }
}

/// `work` on each item. With one thread, it does not leave the caller's.
fn parallel_map<T: Send, U: Send>(items: Vec<T>, work: impl Fn(T) -> U + Sync + Send) -> Vec<U> {
    match rayon::current_num_threads() {
        1 => items.into_iter().map(work).collect(),
        _ => items.into_par_iter().map(work).collect(),
    }
}

/// Adds `from` to `to`, and leaves it zero.
fn drain(from: &mut [f32], to: &mut [f32]) {
    const AT_ONCE: usize = 1 << 15;
    from.par_chunks_mut(AT_ONCE).zip(to.par_chunks_mut(AT_ONCE)).for_each(|(from, to)| {
        vectorised!(add(to, from));
        from.fill(0.0);
    });
}
