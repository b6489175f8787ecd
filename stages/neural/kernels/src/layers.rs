//! Linear layers and RMSNorm, forward and backward.
//!
//! In the backward pass, `d_y` is the gradient of the loss at `y`. A layer adds to each of its
//! weights' gradients exactly once, so a part's gradient is the same whether it is added to the sum
//! of those before it or to zero.

use std::ops::Range;

use crate::decode::rms_norm;
use crate::matrix::{Matrix, Target, View};
use crate::packed::Packed;
use crate::product::{add_product, write_product};
use crate::simd::{add, dot, vectorised};

/// A tensor that is trained, and its place in the flat gradient.
#[derive(Clone)]
pub struct Weight<'a> {
    pub values: &'a [f32],
    pub place: Range<usize>,
}

/// One or more matrices that read the same input, with their outputs side by side.
pub struct Linear {
    forward: Packed,
    /// Empty if it has none.
    bias: Vec<f32>,
    /// The rest is empty if it is frozen.
    backward: Packed,
    weight_places: Vec<Range<usize>>,
    bias_places: Vec<Range<usize>>,
}

impl Linear {
    /// A layer that is not trained. `weight` has a row of `inputs` for each output, and `bias` is
    /// empty or has an entry for each.
    pub fn frozen(weight: &[f32], inputs: usize, bias: Vec<f32>) -> Self {
        let forward = Packed::new(weight, weight.len() / inputs, inputs);
        let (backward, weight_places, bias_places) = Default::default();
        Self { forward, bias, backward, weight_places, bias_places }
    }

    pub(crate) fn trained(weights: &[Weight], inputs: usize, biases: &[Weight]) -> Self {
        let join = |all: &[Weight]| Vec::from_iter(all.iter().map(|own| own.values)).concat();
        let places = |all: &[Weight]| all.iter().map(|own| own.place.clone()).collect();
        let joined = join(weights);
        let matrix = View::new(&joined, joined.len() / inputs, inputs);
        Self {
            forward: Packed::of(matrix.transposed()),
            bias: join(biases),
            backward: Packed::of(matrix),
            weight_places: places(weights),
            bias_places: places(biases),
        }
    }

    /// The rows of its matrix that `tokens` number, and the matrix's place in the gradient.
    pub(crate) fn rows(&self, tokens: &[usize]) -> (Matrix, usize) {
        let mut rows = Matrix::unfilled(tokens.len(), self.forward.depth);
        rows.each_mut().zip(tokens).for_each(|(row, token)| self.forward.column(*token, row));
        (rows, self.weight_places.first().map_or(0, |place| place.start))
    }

    pub(crate) fn forward(&self, x: &Matrix) -> Matrix {
        let mut y = Matrix::unfilled(x.rows, self.forward.columns);
        write_product(y.at(0, 0), x.view(), self.forward.whole());
        if !self.bias.is_empty() {
            vectorised!(for row in y.each_mut() {
                add(row, &self.bias);
            });
        }
        y
    }

    /// Returns `d_x`.
    pub(crate) fn backward(&self, x: &Matrix, d_y: &Matrix, gradient: &mut [f32]) -> Matrix {
        let mut d_x = Matrix::unfilled(x.rows, x.columns);
        write_product(d_x.at(0, 0), d_y.view(), self.backward.whole());
        let inputs = Packed::of(x.view());
        for (place, outputs) in with_outputs(&self.weight_places, x.columns) {
            let target = Target { values: &mut gradient[place], stride: x.columns };
            add_product(target, d_y.view().columns(outputs).transposed(), inputs.whole());
        }
        for (place, outputs) in with_outputs(&self.bias_places, 1) {
            let mut sums = vec![0.0; outputs.len()];
            vectorised!(for row in d_y.each() {
                add(&mut sums, &row[outputs.clone()]);
            });
            add(&mut gradient[place], &sums);
        }
        d_x
    }
}

/// The place of each tensor with the outputs that it gives, if it has `each` entries an output.
fn with_outputs(
    places: &[Range<usize>],
    each: usize,
) -> impl Iterator<Item = (Range<usize>, Range<usize>)> {
    places.iter().scan(0, move |end, place| {
        let start = *end;
        *end += place.len() / each;
        Some((place.clone(), start..*end))
    })
}

/// RMSNorm, of each slice of a row that is as long as its weight.
pub struct Norm {
    weight: Vec<f32>,
    eps: f32,
    /// Its weight's place in the flat gradient.
    place: Range<usize>,
}

impl Norm {
    /// A norm that is not trained.
    pub fn frozen(weight: Vec<f32>, eps: f32) -> Self {
        Self { weight, eps, place: 0..0 }
    }

    pub(crate) fn trained(Weight { values, place }: Weight, eps: f32) -> Self {
        Self { weight: values.into(), eps, place }
    }

    pub(crate) fn forward(&self, x: &Matrix) -> Matrix {
        let mut y = Matrix::unfilled(x.rows, x.columns);
        rms_norm(x.values(), &self.weight, self.eps, y.values_mut());
        y
    }

    /// Puts the normed `columns` of `x` in the same columns of `y`.
    pub(crate) fn write(&self, y: &mut Matrix, x: &Matrix, columns: Range<usize>) {
        for (y, x) in y.each_mut().zip(x.each()) {
            rms_norm(&x[columns.clone()], &self.weight, self.eps, &mut y[columns.clone()]);
        }
    }

    /// Turns `columns` of `d` from `d_y` into `d_x`.
    pub(crate) fn backward(
        &self,
        x: &Matrix,
        d: &mut Matrix,
        columns: Range<usize>,
        gradient: &mut [f32],
    ) {
        let (weights, size) = (&self.weight, self.weight.len());
        let mut sums = vec![0.0; size];
        vectorised!(for (d, x) in d.each_mut().zip(x.each()) {
            for start in columns.clone().step_by(size) {
                let (d, x) = (&mut d[start..][..size], &x[start..][..size]);
                let scale = (dot(x, x) / size as f32 + self.eps).sqrt().recip();
                for (((d, x), weight), sum) in d.iter_mut().zip(x).zip(weights).zip(&mut sums) {
                    *sum = (*d * scale).mul_add(*x, *sum);
                    *d *= scale * weight;
                }
                let along = dot(d, x) * scale * scale / size as f32;
                for (d, x) in d.iter_mut().zip(x) {
                    *d = x.mul_add(-along, *d);
                }
            }
        });
        add(&mut gradient[self.place.clone()], &sums);
    }
}
