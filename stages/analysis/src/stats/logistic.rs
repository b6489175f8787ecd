//! Weighted logistic regression with a ridge penalty.
//!
//! linfa's takes no row weights, which balancing the classes needs.

use std::iter::zip;

use serde::{Deserialize, Serialize};

/// A fitted regression, on the features' own scales.
#[derive(Debug, Serialize, Deserialize)]
pub struct Logistic {
    /// Each feature's mean in training, which stands in for a missing value, and its coefficient.
    pub terms: Vec<[f64; 2]>,
    /// The logit where every feature is at its mean.
    intercept: f64,
}

impl Logistic {
    /// Minimises the weighted log loss plus `penalty` / 2 times the squared coefficients of the
    /// standardised features. `rows` are not empty and of one length, with NaN for a missing value.
    pub fn fit(rows: &[&[f64]], labels: &[f64], weights: &[f64], penalty: f64) -> Self {
        let moments = Vec::from_iter((0..rows[0].len()).map(|at| {
            let present = || rows.iter().map(|row| row[at]).filter(|value| !value.is_nan());
            let count = present().count().max(1) as f64;
            let mean = present().sum::<f64>() / count;
            let spread = (present().map(|x| (x - mean).powi(2)).sum::<f64>() / count).sqrt();
            // A feature that is constant but for rounding counts for nothing.
            [mean, if spread > mean.abs() * 1e-12 { spread.recip() } else { 0.0 }]
        }));
        let standardised = |row: &&[f64]| {
            let own = zip(*row, &moments).map(|(value, term)| contribution(*value, term));
            Vec::from_iter(own.chain([1.0]))
        };
        let rows = &Vec::from_iter(rows.iter().map(standardised));
        let found = Problem { rows, labels, weights, penalty }.solve();
        let terms = zip(&moments, &found).map(|([mean, scale], own)| [*mean, scale * own]);
        Self { terms: terms.collect(), intercept: found[moments.len()] }
    }

    pub fn probability(&self, row: &[f64]) -> f64 {
        let terms = zip(row, &self.terms).map(|(value, term)| contribution(*value, term));
        sigmoid(self.intercept + terms.sum::<f64>())
    }
}

fn contribution(value: f64, [mean, factor]: &[f64; 2]) -> f64 {
    if value.is_nan() { 0.0 } else { (value - mean) * factor }
}

pub fn sigmoid(logit: f64) -> f64 {
    1.0 / (1.0 + (-logit).exp())
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    zip(a, b).map(|(a, b)| a * b).sum()
}

fn add_scaled(to: &[f64], factor: f64, other: &[f64]) -> Vec<f64> {
    zip(to, other).map(|(to, other)| to + factor * other).collect()
}

/// Each row ends in a 1, whose coefficient is the intercept and has no penalty.
struct Problem<'a> {
    rows: &'a [Vec<f64>],
    labels: &'a [f64],
    weights: &'a [f64],
    penalty: f64,
}

impl Problem<'_> {
    /// Newton's method. Each step is found by conjugate gradients, so no Hessian is formed.
    fn solve(&self) -> Vec<f64> {
        let mut at = vec![0.0; self.rows[0].len()];
        for _ in 0..100 {
            let chances = Vec::from_iter(self.rows.iter().map(|row| sigmoid(dot(row, &at))));
            let gradient = self.combine(&at, |row| chances[row] - self.labels[row]);
            if dot(&gradient, &gradient).sqrt() <= 1e-9 * self.rows.len() as f64 {
                break;
            }
            let step = conjugate_gradients(gradient, |along| {
                let slope = |row: usize| chances[row] * (1.0 - chances[row]);
                self.combine(along, |row| slope(row) * dot(&self.rows[row], along))
            });
            let loss = self.loss(&at);
            let mut tries = (0..30).map(|halvings| add_scaled(&at, -0.5f64.powi(halvings), &step));
            let Some(next) = tries.find(|next| self.loss(next) < loss) else { break };
            at = next;
        }
        at
    }

    fn loss(&self, at: &[f64]) -> f64 {
        let losses = zip(self.rows, self.labels).map(|(row, label)| {
            let logit = dot(row, at);
            logit.max(0.0) + (-logit.abs()).exp().ln_1p() - label * logit
        });
        let penalised = &at[..at.len() - 1];
        dot(&Vec::from_iter(losses), self.weights) + self.penalty / 2.0 * dot(penalised, penalised)
    }

    /// The penalty's gradient at `at`, plus the sum of the rows times their weights and `factor`.
    fn combine(&self, at: &[f64], factor: impl Fn(usize) -> f64) -> Vec<f64> {
        let penalised = at[..at.len() - 1].iter().map(|own| own * self.penalty);
        let mut sum = Vec::from_iter(penalised.chain([0.0]));
        for (index, row) in self.rows.iter().enumerate() {
            let factor = self.weights[index] * factor(index);
            zip(&mut sum, row).for_each(|(sum, value)| *sum += factor * value);
        }
        sum
    }
}

/// Solves `times(x) = target` until a hundredth of `target` is left, as a Newton step needs no more.
fn conjugate_gradients(target: Vec<f64>, times: impl Fn(&[f64]) -> Vec<f64>) -> Vec<f64> {
    let (mut found, mut left) = (vec![0.0; target.len()], dot(&target, &target));
    let (enough, mut direction, mut residual) = (left * 1e-4, target.clone(), target);
    for _ in 0..2 * found.len() {
        let image = times(&direction);
        let length = left / dot(&direction, &image);
        found = add_scaled(&found, length, &direction);
        residual = add_scaled(&residual, -length, &image);
        let before = std::mem::replace(&mut left, dot(&residual, &residual));
        if left <= enough {
            break;
        }
        direction = add_scaled(&residual, left / before, &direction);
    }
    found
}
