//! Causal attention with rotary positions within whole sequences, forward and backward.

use std::ops::Range;

use waymark_decoder::Spec;

use crate::matrix::{LINE, Matrix, Target, View};
use crate::packed::Packed;
use crate::product::{add_product, write_product};
use crate::simd::{dot, rope, softmax, vectorised};

/// The queries that are scored at once, against the keys up to the last of them.
const BAND: usize = 24;
/// The attention weights of a longer sequence are computed again for the backward pass, to save
/// memory.
const LONGEST_SAVED: usize = 256;

/// A row of `qkv` holds every head's query, then the keys, then the values.
#[derive(Clone, Copy)]
pub struct Attention<'a> {
    pub spec: &'a Spec,
    /// The rows that attention stays within. Every row is in one.
    pub sequences: &'a [Range<usize>],
    /// The RoPE table, with a row a position: the cosines, then the sines.
    pub cos_sin: &'a Matrix,
}

impl Attention<'_> {
    /// Applies RoPE to `qkv`, and returns the heads' outputs. If it `saves` them, the attention
    /// weights of each short sequence's heads follow.
    pub fn forward(&self, qkv: &mut Matrix, saves: bool) -> (Matrix, Vec<Matrix>) {
        self.rotate(qkv, 1.0);
        let mut attended = Matrix::unfilled(qkv.rows, self.spec.heads * self.spec.head_size);
        let mut saved = Vec::new();
        for sequence in self.sequences {
            let head = |index| self.head(qkv, sequence, index);
            for (queries, key, value) in self.groups() {
                let (keys, values) = (Packed::of(head(key).transposed()), Packed::of(head(value)));
                for query in queries {
                    let weights = self.attention_weights(head(query), &keys);
                    write_weighted(
                        self.head_mut(&mut attended, sequence, query),
                        &weights,
                        &values,
                    );
                    saved.extend((saves && sequence.len() <= LONGEST_SAVED).then_some(weights));
                }
            }
        }
        (attended, saved)
    }

    /// Returns the gradient at `qkv` before RoPE.
    pub fn backward(&self, qkv: &Matrix, saved: Vec<Matrix>, d_attended: &Matrix) -> Matrix {
        let (mut d, mut saved) = (Matrix::zeros(qkv.rows, qkv.columns), saved.into_iter());
        let scale = self.scale();
        for sequence in self.sequences {
            let head = |index| self.head(qkv, sequence, index);
            let mut d_scores = score_matrix(sequence.len());
            for (queries, key, value) in self.groups() {
                let [keys, values_t] = [head(key), head(value).transposed()].map(Packed::of);
                let is_long = sequence.len() > LONGEST_SAVED;
                let keys_t = is_long.then(|| Packed::of(head(key).transposed()));
                for query in queries {
                    let weights = match &keys_t {
                        Some(keys_t) => self.attention_weights(head(query), keys_t),
                        None => saved.next().expect("the forward pass saved them"),
                    };
                    let d_head = self.head(d_attended, sequence, query);
                    score(&mut d_scores, d_head, &values_t);
                    vectorised!(for (row, seen) in rows_and_widths(sequence.len()) {
                        let (d, weights) = (&mut d_scores.row_mut(row)[..seen], weights.row(row));
                        let mean = dot(d, &weights[..seen]);
                        for (d, weight) in d.iter_mut().zip(weights) {
                            *d = (*d - mean) * weight * scale;
                        }
                    });
                    let [queries, d_head] = [head(query), d_head].map(Packed::of);
                    write_weighted(self.head_mut(&mut d, sequence, query), &d_scores, &keys);
                    add_transposed(self.head_mut(&mut d, sequence, key), &d_scores, &queries);
                    add_transposed(self.head_mut(&mut d, sequence, value), &weights, &d_head);
                }
            }
        }
        self.rotate(&mut d, -1.0);
        d
    }

    /// The attention of each query to each key.
    fn attention_weights(&self, queries: View, keys_t: &Packed) -> Matrix {
        let mut weights = score_matrix(queries.rows);
        score(&mut weights, queries, keys_t);
        let scale = self.scale();
        vectorised!(for (row, seen) in rows_and_widths(queries.rows) {
            weights.row_mut(row)[row + 1..seen].fill(f32::NEG_INFINITY);
        });
        vectorised!(for (row, seen) in rows_and_widths(queries.rows) {
            softmax(&mut weights.row_mut(row)[..seen], scale);
        });
        weights
    }

    /// Applies RoPE to the queries and keys, or its inverse if `sign` is -1.
    fn rotate(&self, qkv: &mut Matrix, sign: f32) {
        let Spec { heads, kv_heads, head_size, .. } = *self.spec;
        vectorised!(for sequence in self.sequences {
            for (row, cos_sin) in sequence.clone().zip(self.cos_sin.each()) {
                rope(&mut qkv.row_mut(row)[..(heads + kv_heads) * head_size], cos_sin, sign);
            }
        });
    }

    fn head<'m>(&self, of: &'m Matrix, sequence: &Range<usize>, index: usize) -> View<'m> {
        let size = self.spec.head_size;
        of.view().rows(sequence.clone()).columns(index * size..(index + 1) * size)
    }

    fn head_mut<'m>(&self, of: &'m mut Matrix, rows: &Range<usize>, index: usize) -> Target<'m> {
        of.at(rows.start, index * self.spec.head_size)
    }

    /// The groups of grouped-query attention: query heads, their key head and their value head.
    fn groups(&self) -> impl Iterator<Item = (Range<usize>, usize, usize)> {
        let Spec { heads, kv_heads, .. } = *self.spec;
        let size = heads / kv_heads;
        (0..kv_heads).map(move |at| (at * size..(at + 1) * size, heads + at, heads + kv_heads + at))
    }

    fn scale(&self) -> f32 {
        1.0 / (self.spec.head_size as f32).sqrt()
    }
}

/// A score for each pair of self. An odd number of cache lines a row avoids conflict misses.
fn score_matrix(length: usize) -> Matrix {
    Matrix::unfilled(length, (length.div_ceil(LINE) | 1) * LINE)
}

fn bands(length: usize) -> impl Iterator<Item = Range<usize>> {
    (0..length).step_by(BAND).map(move |start| start..length.min(start + BAND))
}

/// Each row, and how many of its columns are in use: up to its band's end, in whole vectors.
#[inline(always)]
fn rows_and_widths(length: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..length).map(move |row| (row, ((row / BAND + 1) * BAND).min(length).next_multiple_of(8)))
}

/// Fills each band of `scores` with the products of its `rows` and the `columns` up to its end.
fn score(scores: &mut Matrix, rows: View, columns: &Packed) {
    for band in bands(rows.rows) {
        let reach = band.end.next_multiple_of(LINE);
        let columns = columns.part(0..rows.columns, reach);
        write_product(scores.at(band.start, 0), rows.rows(band), columns);
    }
}

/// Writes `weights x values` to `to`, skipping the keys after each band of queries.
fn write_weighted(to: Target, weights: &Matrix, values: &Packed) {
    for band in bands(weights.rows) {
        let target = Target { values: &mut to.values[band.start * to.stride..], ..to };
        let weights = weights.view().rows(band.clone()).columns(0..band.end);
        write_product(target, weights, values.part(0..band.end, values.columns));
    }
}

/// Adds the same with the transpose of `weights`, skipping the queries before each band of keys.
fn add_transposed(to: Target, weights: &Matrix, values: &Packed) {
    for band in bands(weights.rows) {
        let target = Target { values: &mut to.values[band.start * to.stride..], ..to };
        let later = band.start..weights.rows;
        let weights = weights.view().rows(later.clone()).columns(band).transposed();
        add_product(target, weights, values.part(later, values.columns));
    }
}
