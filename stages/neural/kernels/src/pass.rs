//! The fused kernels as a back end: each operation of the decoder, with its backward step.

use std::rc::Rc;

use waymark_decoder::{Backend, Dropout, Spec};

use crate::attention::Attention;
use crate::experts::{self, Routing};
use crate::layers::{Linear, Norm};
use crate::matrix::Matrix;
use crate::simd::{add, available, halves, sigmoid, vectorised};
use crate::tape::{Activations, Tape};

/// What the kernels lack to run a decoder of `spec` here, if anything.
pub fn unsupported(spec: &Spec) -> Option<&'static str> {
    // Every field is named, so that a new one does not compile until it has been considered.
    let Spec {
        vocabulary: _,
        width: _,
        layers: _,
        heads,
        kv_heads,
        head_size,
        ffn: _,
        norm_eps: _,
        rope: (angles, _),
        qkv_bias: _,
        qk_norm: _,
        experts: _,
        tie_embeddings: _,
    } = spec;
    let faults = [
        (!available(), "a processor without AVX2 or NEON"),
        (2 * angles.len() != *head_size, "a rotary embedding of part of a head"),
        (!heads.is_multiple_of(*kv_heads), "groups of heads that differ in size"),
    ];
    faults.into_iter().find_map(|(applies, what)| applies.then_some(what))
}

/// The owner of a pass that takes no gradient, which does its attention.
pub trait Context {
    /// See [`Backend::attend`]. All four slices have a row for each token.
    fn attend(&mut self, layer: usize, qkv: [&mut [f32]; 3], attended: &mut [f32]);

    /// See [`Backend::hook`].
    fn hook(&mut self, depth: usize, stream: &mut [f32]);
}

/// What the tokens of a pass attend to.
pub(crate) enum Attends<'a> {
    /// The earlier tokens of their sequence, all of which are in the pass.
    Within(Attention<'a>),
    Through(&'a mut dyn Context),
    /// The pass goes through no block.
    Nothing,
}

/// One forward pass of the kernels.
pub struct Pass<'a> {
    spec: &'a Spec,
    tokens: &'a [usize],
    attends: Attends<'a>,
    wanted: Option<&'a [usize]>,
    pub(crate) dropout: Option<&'a Dropout>,
    pub(crate) tape: Tape<'a>,
    /// The decisions of each layer that has experts.
    pub(crate) routings: Vec<Rc<Routing>>,
}

impl<'a> Pass<'a> {
    /// A pass over `tokens` that takes no gradient, and ends with the `wanted` rows or else all.
    pub fn inference(
        spec: &'a Spec,
        tokens: &'a [usize],
        wanted: Option<&'a [usize]>,
        context: &'a mut dyn Context,
    ) -> Self {
        Self { wanted, ..Self::new(spec, tokens, Attends::Through(context), false) }
    }

    /// A pass that can only run the final norm and the output layer.
    pub fn head(spec: &'a Spec) -> Self {
        Self::new(spec, &[], Attends::Nothing, false)
    }

    pub(crate) fn new(
        spec: &'a Spec,
        tokens: &'a [usize],
        attends: Attends<'a>,
        records: bool,
    ) -> Self {
        let (wanted, dropout, routings) = Default::default();
        Self { spec, tokens, attends, wanted, dropout, tape: Tape::new(records), routings }
    }

    /// The `rows` of `x`.
    pub(crate) fn select(&mut self, x: &Activations, rows: Vec<usize>) -> Activations {
        let (id, height, width) = (x.id, x.matrix.rows, x.columns());
        let selected = Matrix::gather(x.values(), width, rows.iter().copied());
        self.tape.record(selected, move |d_y, gradients| {
            let mut d_x = Matrix::zeros(height, width);
            vectorised!(for (row, d) in rows.iter().zip(d_y.each()) {
                add(d_x.row_mut(*row), d);
            });
            gradients.add(id, d_x);
        })
    }
}

impl<'a> Backend<'a> for Pass<'a> {
    type Linear = Linear;
    type Norm = Norm;
    type Tensor = Activations;
    /// Side by side in each row.
    type Parts = Activations;
    type Routing = experts::Routed;

    fn embed(&mut self, table: &'a Linear) -> Activations {
        let (rows, place) = table.rows(self.tokens);
        self.tape.record(rows, move |d, gradients| gradients.embedded = Some((place, d)))
    }

    fn norm(&mut self, norm: &'a Norm, x: &Activations) -> Activations {
        let x = x.clone();
        self.tape.record(norm.forward(&x.matrix), move |d, gradients| {
            let mut d = Rc::unwrap_or_clone(d);
            norm.backward(&x.matrix, &mut d, 0..x.columns(), gradients.weights);
            gradients.add(x.id, d);
        })
    }

    fn linear(&mut self, layer: &'a Linear, x: &Activations) -> Activations {
        let x = x.clone();
        self.tape.record(layer.forward(&x.matrix), move |d_y, gradients| {
            let d_x = layer.backward(&x.matrix, &d_y, gradients.weights);
            gradients.add(x.id, d_x);
        })
    }

    fn linears(&mut self, layer: &'a Linear, x: &Activations) -> Activations {
        self.linear(layer, x)
    }

    fn norm_heads(&mut self, norms: &'a [Norm; 2], qkv: Activations) -> Activations {
        let Spec { heads, kv_heads, head_size, .. } = *self.spec;
        let (queries, keys) = (heads * head_size, kv_heads * head_size);
        let parts = move || norms.iter().zip([0..queries, queries..queries + keys]);
        let mut normed = (*qkv.matrix).clone();
        parts().for_each(|(norm, columns)| norm.write(&mut normed, &qkv.matrix, columns));
        self.tape.record(normed, move |d, gradients| {
            let mut d = Rc::unwrap_or_clone(d);
            for (norm, columns) in parts() {
                norm.backward(&qkv.matrix, &mut d, columns, gradients.weights);
            }
            gradients.add(qkv.id, d);
        })
    }

    fn attend(&mut self, layer: usize, qkv: Activations) -> Activations {
        let (mut qkv, id) = qkv.into_parts();
        match &mut self.attends {
            &mut Attends::Within(attention) => {
                let (attended, saved) = attention.forward(&mut qkv, self.tape.records());
                self.tape.record(attended, move |d, gradients| {
                    gradients.add(id, attention.backward(&qkv, saved, &d));
                })
            }
            Attends::Through(context) => {
                let Spec { heads, kv_heads, head_size, .. } = *self.spec;
                let places = [(0, heads), (heads, kv_heads), (heads + kv_heads, kv_heads)];
                let mut parts = places.map(|(first, count)| {
                    let mut part = Matrix::unfilled(qkv.rows, count * head_size);
                    for (to, from) in part.each_mut().zip(qkv.each()) {
                        to.copy_from_slice(&from[first * head_size..][..to.len()]);
                    }
                    part
                });
                let mut attended = Matrix::unfilled(qkv.rows, heads * head_size);
                context.attend(
                    layer,
                    parts.each_mut().map(Matrix::values_mut),
                    attended.values_mut(),
                );
                self.tape.number(attended)
            }
            Attends::Nothing => unreachable!("a pass through the blocks attends to something"),
        }
    }

    fn swiglu(&mut self, gate_up: Activations) -> Activations {
        let mut inner = Matrix::unfilled(gate_up.matrix.rows, gate_up.columns() / 2);
        vectorised!(for (inner, both) in inner.each_mut().zip(gate_up.matrix.each()) {
            let (gates, ups) = both.split_at(inner.len());
            for ((inner, gate), up) in inner.iter_mut().zip(gates).zip(ups) {
                *inner = gate * sigmoid(*gate) * up;
            }
        });
        self.tape.record(inner, move |d_inner, gradients| {
            let (mut d, id) = gate_up.into_parts();
            vectorised!(for (both, d_inner) in d.each_mut().zip(d_inner.each()) {
                let (gates, ups) = halves(both);
                for ((gate, up), d_inner) in gates.iter_mut().zip(ups).zip(d_inner) {
                    let open = sigmoid(*gate);
                    let d_open = d_inner * open;
                    (*gate, *up) = (d_open * *up * gate.mul_add(1.0 - open, 1.0), d_open * *gate);
                }
            });
            gradients.add(id, d);
        })
    }

    fn add(&mut self, stream: Activations, branch: Activations, site: usize) -> Activations {
        let ((mut sum, branch), dropout) = (branch.into_parts(), self.dropout);
        dropout.inspect(|dropout| drop_out(&mut sum, dropout, site));
        vectorised!(add(sum.values_mut(), stream.values()));
        let stream = stream.id;
        self.tape.record(sum, move |mut d, gradients| {
            gradients.add(stream, d.clone());
            dropout.inspect(|dropout| drop_out(Rc::make_mut(&mut d), dropout, site));
            gradients.add(branch, d);
        })
    }

    fn route(
        &mut self,
        router: &'a Linear,
        x: &Activations,
        per_token: usize,
    ) -> (experts::Routed, Vec<Activations>) {
        let (routed, inputs) = experts::route(&mut self.tape, router, x, per_token);
        self.routings.push(routed.routing.clone());
        (routed, inputs)
    }

    fn add_experts(
        &mut self,
        stream: Activations,
        routed: experts::Routed,
        outputs: Vec<Activations>,
        site: usize,
    ) -> Activations {
        if self.dropout.is_none() {
            return experts::add_outputs(&mut self.tape, stream, routed, outputs);
        }
        let zeros = self.tape.number(Matrix::zeros(stream.matrix.rows, stream.columns()));
        let branch = experts::add_outputs(&mut self.tape, zeros, routed, outputs);
        self.add(stream, branch, site)
    }

    fn wanted_rows(&mut self, x: Activations) -> Activations {
        self.wanted.map(|rows| self.select(&x, rows.into())).unwrap_or(x)
    }

    fn hook(&mut self, depth: usize, mut stream: Activations) -> Activations {
        if let Attends::Through(context) = &mut self.attends {
            context.hook(depth, Rc::make_mut(&mut stream.matrix).values_mut());
        }
        stream
    }
}

/// Applies the mask `site` to `x`. That is its own backward step too.
fn drop_out(x: &mut Matrix, dropout: &Dropout, site: usize) {
    let columns = Dropout::column_keys(site, x.columns);
    let (threshold, scale) = (dropout.threshold(), dropout.scale());
    vectorised!(for (row, token) in x.each_mut().zip(&dropout.token_keys) {
        for (value, column) in row.iter_mut().zip(&columns) {
            *value *= if Dropout::mix(token ^ column) >= threshold { scale } else { 0.0 };
        }
    });
}
