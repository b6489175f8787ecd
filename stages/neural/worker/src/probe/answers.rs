//! Greedy decoding that reduces attention and hidden states as it goes.

use std::iter::zip;

use anyhow::{Result, ensure};
use tch::{Kind, Tensor};

use super::passages::unit;
use super::prompts::Prompt;
use crate::model::{Decoder, RaggedBatch, Watcher};

/// A model's answer to one prompt. The fields are the columns of probes.parquet.
#[derive(Default)]
pub struct Answer {
    pub tokens: Vec<u32>,
    pub finished: bool,
    pub log_probs: Vec<f32>,
    pub attention: Vec<f64>,
    pub uniform: Vec<f64>,
    pub double_softmax: Vec<f64>,
    pub similarity: Vec<f32>,
    pub lookback: Vec<f64>,
    pub state: Vec<f64>,
}

/// A decoder and the rules of its answers.
pub struct Prober<'a> {
    pub decoder: &'a Decoder,
    pub ends: &'a [u32],
    pub max_new_tokens: usize,
    /// The blocks before the hidden state that is compared.
    pub depth: usize,
}

/// What was seen at the newest token of each prompt.
struct Latest<'a> {
    prompts: &'a [&'a Prompt],
    heads: usize,
    depth: usize,
    /// [layers, heads, spans] for each prompt.
    masses: Vec<Vec<f32>>,
    /// [layers, heads] for each prompt.
    lookback: Vec<Vec<f32>>,
    /// [layers, spans] for each prompt, of its own last token.
    double_softmax: Vec<Vec<f64>>,
    /// The hidden states of the last pass.
    hidden: Tensor,
}

impl Watcher for Latest<'_> {
    fn attention(&mut self, sequence: usize, layer: usize, weights: &[f32]) {
        let (masses, spans) = (&mut self.masses[sequence], &self.prompts[sequence].spans);
        masses.truncate(layer * self.heads * spans.len());
        self.lookback[sequence].truncate(layer * self.heads);
        for head in weights.chunks(weights.len() / self.heads) {
            masses.extend(spans.iter().map(|span| head[span.clone()].iter().sum::<f32>()));
            let [context, new] = <[_; 2]>::from(head.split_at(self.prompts[sequence].context))
                .map(|part| part.iter().sum::<f32>() / part.len().max(1) as f32);
            self.lookback[sequence].push(context / (context + new));
        }
        if weights.len() == self.heads * self.prompts[sequence].tokens.len() {
            let mut shares = vec![0.0; spans.len()];
            for head in weights.chunks(weights.len() / self.heads) {
                let sum = |part: &[f32]| part.iter().map(|own| f64::from(*own).exp()).sum::<f64>();
                let whole = sum(head) * self.heads as f64;
                zip(&mut shares, spans)
                    .for_each(|(share, span)| *share += sum(&head[span.clone()]) / whole);
            }
            self.double_softmax[sequence].truncate(layer * spans.len());
            self.double_softmax[sequence].extend(shares);
        }
    }

    fn stream(&mut self, depth: usize, hidden: &Tensor) {
        if depth == self.depth {
            self.hidden = hidden.shallow_clone();
        }
    }
}

impl Prober<'_> {
    /// The answer to each of `prompts`, given the unit vectors of each one's passages.
    pub fn answer(&self, prompts: &[&Prompt], passages: &[Vec<f32>]) -> Result<Vec<Answer>> {
        let mut answers = Vec::from_iter(prompts.iter().map(|_| Answer::default()));
        let mut latest = Latest {
            prompts,
            heads: self.decoder.config.heads as usize,
            depth: self.depth,
            masses: vec![Vec::new(); prompts.len()],
            lookback: vec![Vec::new(); prompts.len()],
            double_softmax: vec![Vec::new(); prompts.len()],
            hidden: Tensor::new(),
        };
        let rows = Vec::from_iter(prompts.iter().map(|prompt| &prompt.tokens[..]));
        let (mut batch, mut hidden) =
            RaggedBatch::prefill(self.decoder, &rows, self.max_new_tokens, Some(&mut latest));

        let mut live = Vec::from_iter(0..prompts.len());
        for step in 0..self.max_new_tokens {
            let (tokens, log_probs) = self.choose(&hidden)?;
            let mut unfinished = (Vec::new(), Vec::new());
            for (&row, (token, log_prob)) in zip(&live, zip(tokens, log_probs)) {
                let answer = &mut answers[row];
                answer.finished = self.ends.contains(&token);
                if !answer.finished || step == 0 {
                    answer.add_position(prompts[row], &latest.masses[row], step);
                    add(&mut answer.lookback, &latest.lookback[row]);
                }
                if !answer.finished {
                    answer.tokens.push(token);
                    answer.log_probs.push(log_prob);
                    unfinished.extend([(row, token)]);
                }
            }
            live = unfinished.0;
            if live.is_empty() {
                break;
            }
            // The last token is run too, as `similarity` needs its hidden state.
            hidden = batch.decode(&live, &unfinished.1, Some(&mut latest));
            for (&row, state) in zip(&live, Vec::<Vec<f32>>::try_from(&latest.hidden)?) {
                add(&mut answers[row].state, &state);
                let state = unit(state);
                let cosine =
                    |passage: &[f32]| zip(passage, &state).map(|(a, b)| a * b).sum::<f32>();
                answers[row].similarity.extend(passages[row].chunks(state.len()).map(cosine));
            }
        }
        for (answer, double_softmax) in zip(&mut answers, latest.double_softmax) {
            answer.double_softmax = double_softmax;
            let positions = answer.tokens.len().max(1) as f64;
            let Answer { attention, uniform, lookback, state, .. } = answer;
            [attention, uniform, lookback, state]
                .into_iter()
                .flatten()
                .for_each(|sum| *sum /= positions);
        }
        Ok(answers)
    }

    /// The likeliest token after each row of `hidden`, and its log-probability.
    fn choose(&self, hidden: &Tensor) -> Result<(Vec<u32>, Vec<f32>)> {
        let logits = self.decoder.logits(hidden);
        let tokens = logits.argmax(-1, true);
        let chosen = logits.log_softmax(-1, Kind::Float).gather(1, &tokens, false);
        let log_probs = Vec::<f32>::try_from(chosen.view(-1))?;
        ensure!(log_probs.iter().all(|own| own.is_finite()), "the model's logits are not finite");
        let tokens = Vec::<i64>::try_from(tokens.view(-1))?;
        Ok((tokens.into_iter().map(|token| token as u32).collect(), log_probs))
    }
}

/// Adds `values` to `sums`, which may still be empty.
fn add(sums: &mut Vec<f64>, values: &[f32]) {
    sums.resize(values.len(), 0.0);
    zip(sums, values).for_each(|(sum, value)| *sum += f64::from(*value));
}

impl Answer {
    /// Adds the attention of the position that is `step` tokens past the last of `prompt`.
    fn add_position(&mut self, prompt: &Prompt, masses: &[f32], step: usize) {
        add(&mut self.attention, masses);
        let seen = (prompt.tokens.len() + step) as f64;
        self.uniform.resize(prompt.spans.len(), 0.0);
        zip(&mut self.uniform, &prompt.spans)
            .for_each(|(sum, span)| *sum += span.len() as f64 / seen);
    }
}
