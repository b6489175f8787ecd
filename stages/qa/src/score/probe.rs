//! The output of `model.probe` for one answer, and the metrics that follow from it.

use anyhow::{Result, ensure};

use crate::rows::Row;

pub struct Probe {
    pub layers: usize,
    pub heads: usize,
    spans: usize,
    /// [layers, heads, spans]
    attention: Vec<f64>,
    /// [spans]
    pub uniform: Vec<f64>,
    /// [layers, spans], or empty if the table has no such column.
    double_softmax: Vec<f64>,
    /// [answer tokens, spans]
    similarity: Vec<f64>,
    log_probs: Vec<f64>,
    max_probs: Vec<f64>,
}

pub fn mean(values: impl Iterator<Item = f64>) -> Option<f64> {
    let (sum, count) = values.fold((0.0, 0), |(sum, count), value| (sum + value, count + 1));
    (count > 0).then(|| sum / f64::from(count))
}

impl Probe {
    /// Reads the probe of a prompt of `spans` triples. An answer of no tokens has none.
    pub fn from_row(row: Row, spans: usize) -> Result<Option<Self>> {
        let log_probs = row.numbers("log_probs")?;
        if log_probs.is_empty() {
            return Ok(None);
        }
        let probe = Self {
            layers: row.number("layers")? as usize,
            heads: row.number("heads")? as usize,
            spans,
            attention: row.numbers("attention")?,
            uniform: row.numbers("uniform")?,
            double_softmax: row.optional("double_softmax", Row::numbers)?,
            similarity: row.numbers("similarity")?,
            max_probs: row.numbers("max_probs")?,
            log_probs,
        };
        ensure!(spans * probe.layers * probe.heads > 0, "there is no attention on any triple");
        let twice = probe.double_softmax.len();
        for (name, found, wanted) in [
            ("double_softmax", twice, if twice == 0 { 0 } else { probe.layers * spans }),
            ("attention", probe.attention.len(), probe.layers * probe.heads * spans),
            ("uniform", probe.uniform.len(), spans),
            ("similarity", probe.similarity.len(), probe.log_probs.len() * spans),
        ] {
            ensure!(found == wanted, "`{name}` has {found} values, where {wanted} were expected");
        }
        Ok(Some(probe))
    }

    /// One head's attention on each triple.
    pub fn head(&self, layer: usize, head: usize) -> &[f64] {
        &self.attention[(layer * self.heads + head) * self.spans..][..self.spans]
    }

    /// The attention on each triple, over all heads of `layers`.
    pub fn mass(&self, layers: &[usize]) -> Vec<f64> {
        let heads = layers.iter().flat_map(|layer| (0..self.heads).map(|h| self.head(*layer, h)));
        let of_span = |span| mean(heads.clone().map(|masses| masses[span])).unwrap_or_default();
        (0..self.spans).map(of_span).collect()
    }

    /// The share of each triple after a second softmax, over the last four layers.
    pub fn released_mass(&self) -> Option<Vec<f64>> {
        let layers = self.double_softmax.chunks(self.spans).rev().take(4);
        (0..self.spans).map(|span| mean(layers.clone().map(|shares| shares[span]))).collect()
    }

    /// The mean over answer tokens of the best cosine with a triple of `support`.
    pub fn sas(&self, support: &[usize]) -> Option<f64> {
        let best = |cosines: &[f64]| support.iter().map(|span| cosines[*span]).reduce(f64::max);
        mean(self.similarity.chunks(self.spans).filter_map(best))
    }

    /// Perplexity, and 1 less the mean and 1 less the greatest probability of a token.
    pub fn uncertainties(&self) -> [Option<f64>; 3] {
        let probs = self.max_probs.iter().copied();
        [
            mean(self.log_probs.iter().copied()).map(|log| (-log).exp()),
            mean(probs.clone()).map(|prob| 1.0 - prob),
            probs.reduce(f64::max).map(|prob| 1.0 - prob),
        ]
    }
}
