//! Continuing prompts, a batch at a time.

use std::iter::zip;

use anyhow::{Result, ensure};
use rand::Rng;
use rand_chacha::ChaCha8Rng;
use rayon::prelude::*;
use tch::{Kind, Tensor};

use crate::backend::Backend;
use crate::floats::to_vec;
use crate::model::{Decoder, Edits, RaggedBatch};
use crate::runtime::NotFinite;

/// Up to this width a matrix product is too small to split, so threads split the prompts instead.
const NARROW: i64 = 256;

/// A decoder and the rules for choosing its tokens.
pub struct Sampler<'a> {
    pub decoder: &'a Decoder,
    pub ends: &'a [u32],
    pub max_new_tokens: usize,
    /// Zero takes the likeliest token.
    pub temperature: f64,
}

/// A sampler whose decoder is the fused back end's.
struct Frozen<'a>(&'a Sampler<'a>);

// SAFETY: a decoder of the fused back end holds only plain floats: no tensor and no adapter.
unsafe impl Sync for Frozen<'_> {}

impl Sampler<'_> {
    /// The new tokens of each prompt, which has its own edits and generator. No prompt is empty.
    pub fn complete(
        &self,
        prompts: &[&[u32]],
        edits: &[Edits],
        generators: &mut [ChaCha8Rng],
    ) -> Result<Vec<Vec<u32>>> {
        let share = prompts.len().div_ceil(rayon::current_num_threads()).max(32);
        let splits = self.decoder.backend == Backend::Fused && self.decoder.config.width <= NARROW;
        if !splits || share >= prompts.len() {
            return self.complete_batch(prompts, edits, generators);
        }
        let frozen = &Frozen(self);
        let parts = prompts
            .par_chunks(share)
            .zip(edits.par_chunks(share))
            .zip(generators.par_chunks_mut(share));
        let parts = parts.map(move |((prompts, edits), generators)| {
            frozen.0.complete_batch(prompts, edits, generators)
        });
        Ok(parts.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect())
    }

    fn complete_batch(
        &self,
        prompts: &[&[u32]],
        edits: &[Edits],
        generators: &mut [ChaCha8Rng],
    ) -> Result<Vec<Vec<u32>>> {
        let _no_grad = tch::no_grad_guard();
        let (mut batch, mut hidden) = RaggedBatch::prefill_edited(
            self.decoder,
            prompts,
            edits,
            self.max_new_tokens - 1,
            None,
        );
        let mut outputs = vec![Vec::new(); prompts.len()];
        // The prompt of each row of `hidden`.
        let mut live = Vec::from_iter(0..prompts.len());
        for step in 1.. {
            let draws = live.iter().map(|prompt| generators[*prompt].random());
            let chosen = self.choose(&self.decoder.logits(&hidden), draws)?;
            let chosen = zip(live, chosen).map(|(prompt, token)| (prompt, token as u32));
            let tokens: Vec<_>;
            (live, tokens) = chosen
                .inspect(|(prompt, token)| outputs[*prompt].push(*token))
                .filter(|(_, token)| !self.ends.contains(token))
                .unzip();
            if live.is_empty() || step == self.max_new_tokens {
                break;
            }
            hidden = batch.decode(&live, &tokens, None);
        }
        Ok(outputs)
    }

    /// One token for each row of `logits`, given a uniform number for each.
    fn choose(&self, logits: &Tensor, draws: impl Iterator<Item = f64>) -> Result<Vec<i64>> {
        let top = logits.amax(-1, true);
        ensure!(
            top.sum(None).double_value(&[]).is_finite(),
            NotFinite("the model's logits are not finite".into())
        );
        if self.temperature == 0.0 {
            return Ok(logits.argmax(-1, false).try_into()?);
        }
        // The floor keeps a temperature that rounds to zero in f32 from giving 0 / 0.
        let scaled = (logits - top) / self.temperature.max(1e-30);
        let probabilities = to_vec(&scaled.softmax(-1, Kind::Float));
        let rows = probabilities.chunks(self.decoder.config.vocabulary as usize);
        Ok(rows.zip(draws).map(|(row, draw)| pick(row, draw) as i64).collect())
    }
}

/// The token at which the running sum of `probabilities` passes `draw`.
fn pick(probabilities: &[f32], mut draw: f64) -> usize {
    let passes = |probability: &f32| {
        draw -= f64::from(*probability);
        draw < 0.0
    };
    // Rounding can leave the whole sum just under the draw.
    let last_possible = || probabilities.iter().rposition(|probability| *probability > 0.0);
    probabilities.iter().position(passes).or_else(last_possible).unwrap_or(0)
}
