//! Running a decoder over rollouts.

use tch::{Kind, Tensor};

use crate::model::Decoder;
use crate::train::Batch;

/// One sampled answer.
pub struct Rollout<'a> {
    pub prompt: &'a [u32],
    pub tokens: Vec<u32>,
    /// One entry a token.
    pub actions: Vec<Action>,
}

/// What an update needs to know of one sampled token.
#[derive(Clone, Copy)]
pub struct Action {
    /// Its log-probability under the policy that sampled it.
    pub log_probability: f64,
    pub advantage: f64,
    /// The return that the value head is trained towards.
    pub value_target: f64,
}

/// Splits the rollouts numbered `chosen` into micro-batches of at most `size`. Each is padded to
/// its longest rollout, so rollouts are grouped by length.
pub fn micro_batches(
    rollouts: &[Rollout],
    chosen: &[usize],
    size: usize,
) -> Vec<(Vec<usize>, Batch)> {
    let row = |index: &usize| (rollouts[*index].prompt, &rollouts[*index].tokens[..]);
    let length = |index: &usize| row(index).0.len() + row(index).1.len();
    let mut sorted = chosen.to_vec();
    sorted.sort_by_key(length);
    let (mut rest, mut parts) = (&sorted[..], Vec::new());
    while let Some(shortest) = rest.first().map(length) {
        let alike = rest.iter().take(size).take_while(|index| length(index) <= 2 * shortest);
        let part;
        (part, rest) = rest.split_at(alike.count());
        parts.push((part.to_vec(), Batch::of_completions(&Vec::from_iter(part.iter().map(row)))));
    }
    parts
}

/// A decoder's distribution at each sampled token of a batch.
pub struct LogProbs {
    hidden: Tensor,
    /// The log-probability of every token of the vocabulary: [tokens, vocabulary].
    all: Tensor,
    /// The log-probability of the token that was sampled.
    pub taken: Tensor,
}

impl LogProbs {
    pub fn new(decoder: &Decoder, batch: &Batch, temperature: f64) -> Self {
        let (hidden, targets) =
            (batch.forward(decoder, None).hidden, decoder.indices(&batch.targets));
        let all = (decoder.logits(&hidden) / temperature).log_softmax(-1, Kind::Float);
        let taken = all.gather(1, &targets.unsqueeze(1), false).squeeze_dim(1);
        Self { hidden, all, taken }
    }

    /// The entropy, summed over tokens.
    pub fn entropy(&self) -> Tensor {
        -(self.all.exp() * &self.all).sum(None)
    }

    /// The KL divergence from `reference`, summed over tokens.
    pub fn divergence(&self, reference: &Self) -> Tensor {
        (self.all.exp() * (&self.all - &reference.all)).sum(None)
    }
}

/// A linear estimate of the reward still to come, from the final hidden state. It starts at zero.
pub struct ValueHead {
    weight: Tensor,
    bias: Tensor,
}

impl ValueHead {
    pub fn new(decoder: &Decoder) -> Self {
        let options = (Kind::Float, decoder.placement.device);
        let zeros = |size: i64| Tensor::zeros(size, options).set_requires_grad(true);
        Self { weight: zeros(decoder.config.width), bias: zeros(1) }
    }

    pub fn tensors(&self) -> Vec<(String, Tensor)> {
        let named = [("value.weight", &self.weight), ("value.bias", &self.bias)];
        named.map(|(name, tensor)| (name.into(), tensor.shallow_clone())).into()
    }

    /// The value of the state before each token.
    pub fn forward(&self, decoder: &Decoder, log_probs: &LogProbs) -> Tensor {
        decoder.features(&log_probs.hidden).mv(&self.weight) + &self.bias
    }
}
