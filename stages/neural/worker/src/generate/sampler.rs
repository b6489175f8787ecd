//! Continuing prompts, a batch at a time.

use anyhow::{Result, ensure};
use rand::Rng;
use rand_chacha::ChaCha8Rng;
use tch::{Kind, Tensor};

use crate::model::{Cache, Decoder};

/// A decoder and the rules for choosing its tokens.
pub struct Sampler<'a> {
    pub decoder: &'a Decoder,
    pub end: u32,
    pub max_new_tokens: usize,
    /// Zero takes the likeliest token.
    pub temperature: f64,
}

impl Sampler<'_> {
    /// The new tokens of each prompt, which draws from its own generator. No prompt is empty.
    pub fn complete(
        &self,
        prompts: &[&[u32]],
        generators: &mut [ChaCha8Rng],
    ) -> Result<Vec<Vec<u32>>> {
        let _frozen = tch::no_grad_guard();
        let tensor =
            |values: &[i64]| Tensor::from_slice(values).to_device(self.decoder.placement.device);
        let grid = |values: &[i64], rows: usize| tensor(values).view([rows as i64, -1]);

        // Padding goes on the left, as a segment of its own. Rotary embeddings depend only on the
        // distance between positions, so the shift changes nothing.
        let longest = prompts.iter().map(|prompt| prompt.len()).max().unwrap_or(0);
        let capacity = longest + self.max_new_tokens;
        let (mut tokens, mut segments) = (Vec::new(), Vec::new());
        for prompt in prompts {
            let padding = longest - prompt.len();
            tokens.extend(
                std::iter::repeat_n(0, padding).chain(prompt.iter().map(|id| i64::from(*id))),
            );
            segments.extend((0..capacity).map(|position| i64::from(position >= padding)));
        }
        let mut segments = segments.contains(&0).then(|| grid(&segments, prompts.len()));

        let mut cache = Cache::new(self.decoder, prompts.len(), capacity);
        let mut outputs = vec![Vec::new(); prompts.len()];
        // The prompt in each row of the cache.
        let mut live = Vec::from_iter(0..prompts.len());
        for _ in 0..self.max_new_tokens {
            let input = grid(&tokens, live.len());
            let hidden = self.decoder.forward(&input, segments.as_ref(), Some(&mut cache)).hidden;
            let last =
                hidden.view([live.len() as i64, -1, self.decoder.config.width]).select(1, -1);
            let draws = live.iter().map(|prompt| generators[*prompt].random());
            tokens = self.choose(&self.decoder.logits(&last), draws)?;
            for (prompt, token) in live.iter().zip(&tokens) {
                outputs[*prompt].push(*token as u32);
            }

            let rows = unfinished(&tokens, self.end.into());
            if rows.is_empty() {
                break;
            }
            if rows.len() < live.len() {
                cache.keep(&rows);
                segments = segments.map(|segments| segments.index_select(0, &tensor(&rows)));
                (live, tokens) =
                    rows.iter().map(|&row| (live[row as usize], tokens[row as usize])).unzip();
            }
        }
        Ok(outputs)
    }

    /// One token for each row of `logits`, given a uniform number for each.
    fn choose(&self, logits: &Tensor, draws: impl Iterator<Item = f64>) -> Result<Vec<i64>> {
        let top = logits.amax(-1, true);
        ensure!(top.sum(None).double_value(&[]).is_finite(), "the model's logits are not finite");
        if self.temperature == 0.0 {
            return Ok(logits.argmax(-1, false).try_into()?);
        }
        // The floor keeps a temperature that rounds to zero in f32 from giving 0 / 0.
        let scaled = (logits - top) / self.temperature.max(1e-30);
        let probabilities = Vec::<f32>::try_from(scaled.softmax(-1, Kind::Float).view(-1))?;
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

/// The rows whose token is not `end`. The last ones fill the gaps, so that few have to move.
fn unfinished(tokens: &[i64], end: i64) -> Vec<i64> {
    let mut rows = Vec::from_iter(0..tokens.len() as i64);
    for row in (0..tokens.len()).rev().filter(|row| tokens[*row] == end) {
        rows.swap_remove(row);
    }
    rows
}
