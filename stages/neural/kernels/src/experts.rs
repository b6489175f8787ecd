//! Routing tokens to a sparse mixture of experts and back, forward and backward.

use std::iter::zip;
use std::rc::Rc;

use crate::layers::Linear;
use crate::matrix::Matrix;
use crate::simd::{add, add_scaled, dot, softmax, vectorised};
use crate::tape::{Activations, Id, Tape};

/// What a router decided.
pub struct Routing {
    /// [tokens, experts]
    pub probabilities: Matrix,
    /// For each expert, its tokens and its share in the output of each.
    pub tokens: Vec<Vec<(usize, f32)>>,
}

/// A routing, and the number under which the router's logits get their gradient.
pub struct Routed {
    pub(crate) routing: Rc<Routing>,
    logits: Id,
}

/// Chooses the experts of each row of `x`. Returns each expert's rows too.
pub fn route<'a>(
    tape: &mut Tape<'a>,
    router: &'a Linear,
    x: &Activations,
    per_token: usize,
) -> (Routed, Vec<Activations>) {
    let mut probabilities = router.forward(&x.matrix);
    vectorised!(for row in probabilities.each_mut() {
        softmax(row, 1.0);
    });
    let mut tokens = vec![Vec::new(); probabilities.columns];
    let mut ranked = Vec::from_iter(0..probabilities.columns);
    for (token, row) in probabilities.each().enumerate() {
        ranked.sort_unstable_by(|a, b| row[*b].total_cmp(&row[*a]).then(a.cmp(b)));
        let chosen = &ranked[..per_token];
        let total: f32 = chosen.iter().map(|expert| row[*expert]).sum();
        chosen.iter().for_each(|expert| tokens[*expert].push((token, row[*expert] / total)));
    }
    let inputs = Vec::from_iter(tokens.iter().map(|own| {
        tape.number(Matrix::gather(x.values(), x.columns(), own.iter().map(|(token, _)| *token)))
    }));
    let routing = Rc::new(Routing { probabilities, tokens });

    let (x, decided) = (x.clone(), routing.clone());
    let ids = Vec::from_iter(inputs.iter().map(|input| input.id));
    let logits = tape.record(Matrix::default(), move |d_logits, gradients| {
        let mut d_x = router.backward(&x.matrix, &d_logits, gradients.weights);
        for (id, tokens) in zip(ids, &decided.tokens) {
            let d = gradients.take(id);
            vectorised!(for ((token, _), d) in zip(tokens, d.each()) {
                add(d_x.row_mut(*token), d);
            });
        }
        gradients.add(x.id, d_x);
    });
    (Routed { routing, logits: logits.id }, inputs)
}

/// Adds each token's share of each expert's `outputs` to `stream`.
pub fn add_outputs(
    tape: &mut Tape,
    stream: Activations,
    Routed { routing, logits }: Routed,
    outputs: Vec<Activations>,
) -> Activations {
    let (mut sum, stream) = stream.into_parts();
    vectorised!(for (tokens, y) in zip(&routing.tokens, &outputs) {
        for ((token, share), y) in zip(tokens, y.matrix.each()) {
            add_scaled(sum.row_mut(*token), *share, y);
        }
    });
    tape.record(sum, move |d_sum, gradients| {
        gradients.add(logits, routing.d_logits(&outputs, &d_sum, &gradients.balance));
        for (tokens, y) in zip(&routing.tokens, outputs) {
            let mut d_y = Matrix::zeros(tokens.len(), d_sum.columns);
            vectorised!(for ((token, share), d) in zip(tokens, d_y.each_mut()) {
                add_scaled(d, *share, d_sum.row(*token));
            });
            gradients.add(y.id, d_y);
        }
        gradients.add(stream, d_sum);
    })
}

impl Routing {
    /// `d_balance` is the gradient of the load-balancing loss at each expert's probability.
    fn d_logits(&self, outputs: &[Activations], d_sum: &Matrix, d_balance: &[f32]) -> Matrix {
        let mut d_logits = self.probabilities.clone();
        vectorised! {
            for row in d_logits.each_mut() {
                let mean = dot(row, d_balance);
                zip(row, d_balance).for_each(|(d, d_balance)| *d *= d_balance - mean);
            }
            // A token's shares are a softmax of the chosen logits alone.
            let mut means = vec![0.0; d_sum.rows];
            for (expert, (tokens, y)) in zip(&self.tokens, outputs).enumerate() {
                for ((token, share), y) in zip(tokens, y.matrix.each()) {
                    let d_gate = share * dot(d_sum.row(*token), y);
                    d_logits.row_mut(*token)[expert] += d_gate;
                    means[*token] += d_gate;
                }
            }
            for (expert, tokens) in self.tokens.iter().enumerate() {
                for (token, share) in tokens {
                    d_logits.row_mut(*token)[expert] -= share * means[*token];
                }
            }
        }
        d_logits
    }
}

/// The Switch Transformer's load-balancing loss, pooled over layers as in `transformers`.
pub struct Balance {
    /// The loss, times the number of targets.
    pub loss: f64,
    /// Each expert's tokens, as a share of those of all layers.
    load: Vec<f32>,
    /// The experts times the targets.
    count: f64,
    /// The tokens times the layers.
    slots: usize,
}

impl Balance {
    pub fn new(layers: &[Rc<Routing>], targets: usize) -> Self {
        let experts = layers.first().map_or(0, |layer| layer.tokens.len());
        let slots = layers.iter().map(|layer| layer.probabilities.rows).sum::<usize>().max(1);
        let (mut load, mut importance) = (vec![0.0; experts], vec![0.0; experts]);
        for layer in layers {
            let shares = layer.tokens.iter().map(|own| own.len() as f32 / slots as f32);
            add(&mut load, &Vec::from_iter(shares));
            layer.probabilities.each().for_each(|row| add(&mut importance, row));
        }
        let overlap = zip(&load, &importance).fold(0.0, |sum, (a, b)| sum + a * b);
        let count = (experts * targets) as f64;
        Self { loss: f64::from(overlap / slots as f32) * count, load, count, slots }
    }

    /// The gradient of `weight x loss` at each expert's probability.
    pub fn gradient(&self, weight: f64) -> Vec<f32> {
        let factor = (weight * self.count / self.slots as f64) as f32;
        self.load.iter().map(|load| load * factor).collect()
    }
}
