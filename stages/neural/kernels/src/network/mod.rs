//! The decoder's next-token loss and its gradient, with no tensor library.

mod attention;
mod block;
mod feed_forward;
mod layers;

use std::collections::HashMap;
use std::ops::Range;

use attention::Positions;
use block::{Block, Saved};
use layers::{Linear, Norm, Weight};
use rayon::prelude::*;

use crate::lanes::{add, softmax, vectorised};
use crate::matrix::Matrix;

/// The sizes of a decoder. Its tensors' names tell whether it has biases, more norms or experts.
#[derive(Debug, Clone)]
#[allow(missing_docs, reason = "they are the parameters of `model.pretrain`")]
pub struct Shape {
    pub width: usize,
    pub layers: usize,
    pub heads: usize,
    pub kv_heads: usize,
    pub head_size: usize,
    pub ffn: usize,
    pub experts: usize,
    pub experts_per_token: usize,
    pub norm_eps: f32,
    /// The rotary embedding's angle a position for each pair, and its factor on cos and sin.
    pub rope: (Vec<f32>, f32),
}

/// The tokens that go through the network at once.
#[derive(Debug, Default)]
pub struct Part {
    /// The token at each position.
    pub tokens: Vec<usize>,
    /// The stretches of `tokens` that attention stays within. They cover it.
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

/// A decoder's weights as they are during one step, laid out for it.
pub struct Network<'a> {
    shape: &'a Shape,
    embedding: Weight<'a>,
    blocks: Vec<Block<'a>>,
    norm: Norm<'a>,
    head: Linear<'a>,
}

/// A part that has gone through the blocks and the output layer.
struct Pass {
    losses: Losses,
    blocks: Vec<Saved>,
    /// The stream at each target, before and after the last norm.
    last: [Matrix; 2],
    probabilities: Matrix,
    /// Each expert's tokens, as a share of those of all layers.
    load: Vec<f32>,
}

impl<'a> Network<'a> {
    /// `tensors` go by their Hugging Face names, and the gradient has their order.
    pub fn new(shape: &'a Shape, tensors: &[(&'a str, &'a [f32])]) -> Self {
        let placed = tensors.iter().scan(0, |end, (name, values)| {
            *end += values.len();
            Some((*name, Weight { values, place: *end - values.len()..*end }))
        });
        let tensors = Tensors { shape, named: placed.collect() };
        let head = if tensors.has("lm_head") { "lm_head" } else { "model.embed_tokens" };
        let block = |layer| Block::new(&tensors, layer);
        Self {
            shape,
            embedding: tensors.weight("model.embed_tokens"),
            blocks: side_by_side(Vec::from_iter(0..shape.layers), block),
            norm: tensors.norm("model.norm"),
            head: tensors.linear(&[head.into()], shape.width),
        }
    }

    /// The losses of `parts`.
    pub fn losses(&self, parts: &[Part]) -> Losses {
        let turns = self.turns(parts);
        let each = side_by_side(Vec::from_iter(parts), |part| self.forward(part, &turns).losses);
        each.into_iter().fold(Losses::default(), Losses::plus)
    }

    /// The same. It adds to `gradient` that of each kind of loss, times its entry in `weights`.
    pub fn learn(&self, parts: &[Part], weights: Losses, gradient: &mut [f32]) -> Losses {
        let (turns, width, mut losses) = (self.turns(parts), self.shape.width, Losses::default());
        let threads = rayon::current_num_threads().clamp(1, parts.len().max(1));
        let mut spares = Vec::from_iter((1..threads).map(|_| vec![0.0; gradient.len()]));
        for wave in parts.chunks(threads) {
            let sums = [&mut *gradient].into_iter().chain(spares.iter_mut().map(Vec::as_mut_slice));
            let done = side_by_side(Vec::from_iter(wave.iter().zip(sums)), |(part, sum)| {
                let pass = self.forward(part, &turns);
                (pass.losses, self.backward(part, pass, &turns, weights, sum))
            });
            // In the order of the parts, as one thread would.
            for (index, (part, (own, d_stream))) in wave.iter().zip(done).enumerate() {
                if let Some(spare) = index.checked_sub(1) {
                    drain(&mut spares[spare], gradient);
                }
                let embedding = &mut gradient[self.embedding.place.clone()];
                for (token, d) in part.tokens.iter().zip(d_stream.each()) {
                    add(&mut embedding[token * width..][..width], d);
                }
                losses = losses.plus(own);
            }
        }
        losses
    }

    fn forward(&self, part: &Part, turns: &Matrix) -> Pass {
        let (width, positions) =
            (self.shape.width, Positions { sequences: &part.sequences, turns });
        let mut stream = Matrix::gather(self.embedding.values, width, part.tokens.iter().copied());
        let blocks = Vec::from_iter(self.blocks.iter().map(|b| b.forward(&mut stream, &positions)));

        let scored = Matrix::gather(stream.values(), width, part.targets.iter().map(|(at, _)| *at));
        let normed = self.norm.forward(&scored);
        let (mut probabilities, mut next_token) = (self.head.forward(&normed), 0.0);
        vectorised!(for (row, (_, target)) in probabilities.each_mut().zip(&part.targets) {
            let logit = row[*target];
            let [top, total] = softmax(row, 1.0);
            next_token += f64::from(top - logit) + f64::from(total).ln();
        });

        // The Switch Transformer's loss, pooled over layers as in `transformers`.
        let (experts, slots) = (self.shape.experts, (part.tokens.len() * blocks.len()) as f32);
        let (mut load, mut favour) = (vec![0.0; experts], vec![0.0; experts]);
        for routed in blocks.iter().filter_map(Saved::routed) {
            let counts = routed.visits.iter().map(|visit| visit.tokens.len() as f32 / slots);
            add(&mut load, &Vec::from_iter(counts));
            routed.probabilities.each().for_each(|row| add(&mut favour, row));
        }
        let overlap: f32 = load.iter().zip(&favour).map(|(load, favour)| load * favour).sum();
        let balance = f64::from(overlap / slots) * (experts * part.targets.len()) as f64;
        let losses = Losses { next_token, balance };
        Pass { losses, blocks, last: [scored, normed], probabilities, load }
    }

    /// Gives the gradient at each position's embedding, and adds all others to `gradient`.
    fn backward(
        &self,
        part: &Part,
        Pass { blocks, last: [scored, normed], probabilities: mut d_logits, load, .. }: Pass,
        turns: &Matrix,
        weights: Losses,
        gradient: &mut [f32],
    ) -> Matrix {
        let (width, positions) =
            (self.shape.width, Positions { sequences: &part.sequences, turns });
        for (row, (_, target)) in d_logits.each_mut().zip(&part.targets) {
            row[*target] -= 1.0;
            row.iter_mut().for_each(|d| *d *= weights.next_token as f32);
        }
        let mut d_scored = self.head.backward(&normed, &d_logits, gradient);
        self.norm.backward(&scored, &mut d_scored, 0..width, gradient);
        let mut d_stream = Matrix::zeros(part.tokens.len(), width);
        for ((at, _), d) in part.targets.iter().zip(d_scored.each()) {
            add(d_stream.row_mut(*at), d);
        }

        let slots = (part.tokens.len() * blocks.len()) as f64;
        let factor = (weights.balance * (load.len() * part.targets.len()) as f64 / slots) as f32;
        let pressure = Vec::from_iter(load.iter().map(|load| load * factor));
        for (block, saved) in self.blocks.iter().zip(blocks).rev() {
            block.backward(saved, &mut d_stream, &positions, &pressure, gradient);
        }
        d_stream
    }

    /// The cosines and sines of every position that `parts` have.
    fn turns(&self, parts: &[Part]) -> Matrix {
        let longest = parts.iter().flat_map(|part| &part.sequences).map(Range::len).max();
        let (rates, factor) = &self.shape.rope;
        let mut turns = Matrix::zeros(longest.unwrap_or(0), self.shape.head_size);
        for (position, row) in turns.each_mut().enumerate() {
            for (pair, rate) in rates.iter().enumerate() {
                // In f64, whose last bits alone can differ between C libraries.
                let (sin, cos) = f64::from(position as f32 * rate).sin_cos();
                (row[pair], row[rates.len() + pair]) = (cos as f32 * factor, sin as f32 * factor);
            }
        }
        turns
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
fn side_by_side<T: Send, U: Send>(items: Vec<T>, work: impl Fn(T) -> U + Sync + Send) -> Vec<U> {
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

/// Hands each layer its tensors.
struct Tensors<'a> {
    shape: &'a Shape,
    named: HashMap<&'a str, Weight<'a>>,
}

impl<'a> Tensors<'a> {
    fn find(&self, layer: &str, tensor: &str) -> Option<Weight<'a>> {
        self.named.get(format!("{layer}.{tensor}").as_str()).cloned()
    }

    fn has(&self, layer: &str) -> bool {
        self.find(layer, "weight").is_some()
    }

    fn weight(&self, layer: &str) -> Weight<'a> {
        self.find(layer, "weight").unwrap_or_else(|| panic!("the decoder has no `{layer}`"))
    }

    fn norm(&self, layer: &str) -> Norm<'a> {
        Norm { weight: self.weight(layer), eps: self.shape.norm_eps }
    }

    fn linear(&self, layers: &[String], inputs: usize) -> Linear<'a> {
        let biases = layers.iter().filter_map(|layer| self.find(layer, "bias")).collect();
        Linear::new(layers.iter().map(|layer| self.weight(layer)).collect(), biases, inputs)
    }
}
