//! Rows of tokens, as they go through the decoder.

use waymark_decoder::Dropout;

use crate::model::{Decoder, Pass};

/// Rows padded on the right to one length, with their fields flattened.
#[derive(Debug, Default, PartialEq)]
pub struct Batch {
    /// The number of rows.
    pub rows: usize,
    /// The token at each position.
    pub tokens: Vec<i64>,
    /// The sample of each position, counted from 1 within its row. Padding is 0.
    pub segments: Vec<i64>,
    /// Whether attention must stay within a segment.
    pub isolated: bool,
    /// The positions that the loss is taken at.
    pub scored: Vec<i64>,
    /// The token that follows each of those.
    pub targets: Vec<i64>,
}

impl Batch {
    /// One row for each prompt and its completion, scored on the completion.
    pub(crate) fn of_completions(rows: &[(&[u32], &[u32])]) -> Self {
        // No position is needed for the last token, as nothing is predicted from it.
        let read = |(prompt, completion): &(&[u32], &[u32])| prompt.len() + completion.len() - 1;
        let length = rows.iter().map(read).max().unwrap_or(0);
        let mut batch = Self { rows: rows.len(), ..Self::default() };
        for row @ (prompt, completion) in rows {
            let (first, tokens) = (batch.tokens.len(), prompt.iter().chain(*completion));
            batch.scored.extend((first + prompt.len() - 1..first + read(row)).map(|at| at as i64));
            batch.targets.extend(completion.iter().map(|token| i64::from(*token)));
            batch.tokens.extend(tokens.take(read(row)).map(|token| i64::from(*token)));
            batch.segments.resize(first + read(row), 1);
            batch.tokens.resize(first + length, 0);
            batch.segments.resize(first + length, 0);
        }
        batch
    }

    /// Runs `decoder` on the rows. The result's `hidden` has only the scored positions.
    pub(crate) fn forward(&self, decoder: &Decoder, dropout: Option<&Dropout>) -> Pass {
        let grid = |values| decoder.indices(values).view([self.rows as i64, -1]);
        let segments = self.isolated.then(|| grid(&self.segments));
        let pass = decoder.run_with(&grid(&self.tokens), segments.as_ref(), dropout);
        Pass { hidden: pass.hidden.index_select(0, &decoder.indices(&self.scored)), ..pass }
    }
}
