//! libtorch as a back end of the decoder. Its autograd does the backward pass.

use std::rc::Rc;

use tch::{Kind, Tensor};
use waymark_decoder::{Backend, Dropout, Spec};

use super::experts::Routing;
use super::lora::Adapter;
use crate::runtime::Placement;

/// One matrix of a linear layer.
pub struct Matrix {
    /// [outputs, inputs]
    pub weight: Tensor,
    pub bias: Option<Tensor>,
    pub adapter: Option<Rc<Adapter>>,
}

impl Matrix {
    /// Computes in the type of `x`. Gradients flow back through the cast to f32 master weights.
    fn forward(&self, x: &Tensor) -> Tensor {
        let cast = |tensor: &Tensor| tensor.to_kind(x.kind());
        let output = x.linear(&cast(&self.weight), self.bias.as_ref().map(cast));
        match &self.adapter {
            Some(adapter) => output + adapter.forward(x),
            None => output,
        }
    }
}

/// The owner of a pass, which does its attention.
pub trait Context {
    /// See [`Backend::attend`]. It takes [tokens, heads, head_size], and gives a row a token.
    fn attend(&mut self, layer: usize, qkv: [Tensor; 3]) -> Tensor;

    /// See [`Backend::hook`].
    fn hook(&mut self, _depth: usize, stream: Tensor) -> Tensor {
        stream
    }
}

/// One forward pass. The residual stream stays in f32, whatever the type of the products.
pub struct Pass<'a> {
    pub spec: &'a Spec,
    pub placement: Placement,
    pub tokens: Option<&'a Tensor>,
    /// The rows to end with, if not all.
    pub wanted: Option<Tensor>,
    pub dropout: Option<&'a Dropout>,
    pub context: Option<&'a mut dyn Context>,
    /// Receives the decisions of each layer that has experts.
    pub routing: Vec<Routing>,
}

impl<'a> Pass<'a> {
    /// A pass that can only run the final norm and the output layer.
    pub fn head(spec: &'a Spec, placement: Placement) -> Self {
        let (tokens, wanted, dropout, context, routing) = Default::default();
        Self { spec, placement, tokens, wanted, dropout, context, routing }
    }

    fn context(&mut self) -> &mut dyn Context {
        self.context.as_deref_mut().expect("a pass through the blocks has a context")
    }

    fn heads(&self, x: &Tensor) -> Tensor {
        x.view([x.size()[0], -1, self.spec.head_size as i64])
    }

    /// What `dropout` multiplies the branch `site` by: [tokens, width].
    fn mask(&self, dropout: &Dropout, site: usize) -> Tensor {
        let keys = |keys: &[u32]| {
            let keys = Vec::from_iter(keys.iter().map(|key| i64::from(*key)));
            Tensor::from_slice(&keys).to_device(self.placement.device)
        };
        let columns = keys(&Dropout::column_keys(site, self.spec.width));
        let mut hash = keys(&dropout.token_keys).unsqueeze(1).bitwise_xor_tensor(&columns);
        for (shift, factor) in Dropout::ROUNDS {
            let shifted = hash.bitwise_right_shift_tensor_scalar(i64::from(shift));
            hash = (hash.bitwise_xor_tensor(&shifted) * i64::from(factor))
                .bitwise_and(0xffff_ffff_i64);
        }
        hash.ge(i64::from(dropout.threshold())).to_kind(Kind::Float) * f64::from(dropout.scale())
    }
}

impl<'a> Backend<'a> for Pass<'_> {
    type Linear = Vec<Matrix>;
    type Norm = Tensor;
    type Tensor = Tensor;
    type Parts = Vec<Tensor>;
    type Routing = Routing;

    fn embed(&mut self, table: &Vec<Matrix>) -> Tensor {
        let tokens = self.tokens.expect("a pass through the blocks has tokens");
        table[0].weight.index_select(0, tokens).to_kind(Kind::Float)
    }

    /// It is computed in f32, and given in the type of the products.
    fn norm(&mut self, weight: &Tensor, x: &Tensor) -> Tensor {
        let normed =
            x.to_kind(Kind::Float).rms_norm(weight.size(), Some(weight), self.spec.norm_eps);
        normed.to_kind(self.placement.kind)
    }

    fn linear(&mut self, layer: &Vec<Matrix>, x: &Tensor) -> Tensor {
        layer[0].forward(x)
    }

    fn linears(&mut self, layer: &Vec<Matrix>, x: &Tensor) -> Vec<Tensor> {
        layer.iter().map(|matrix| matrix.forward(x)).collect()
    }

    fn norm_heads(&mut self, norms: &[Tensor; 2], mut qkv: Vec<Tensor>) -> Vec<Tensor> {
        for (x, weight) in qkv.iter_mut().zip(norms) {
            *x = self.norm(weight, &self.heads(x));
        }
        qkv
    }

    fn attend(&mut self, layer: usize, qkv: Vec<Tensor>) -> Tensor {
        let qkv = [0, 1, 2].map(|part| self.heads(&qkv[part]));
        self.context().attend(layer, qkv)
    }

    fn swiglu(&mut self, gate_up: Vec<Tensor>) -> Tensor {
        gate_up[0].silu() * &gate_up[1]
    }

    fn add(&mut self, stream: Tensor, branch: Tensor, site: usize) -> Tensor {
        match self.dropout {
            Some(dropout) => stream + branch * self.mask(dropout, site),
            None => stream + branch,
        }
    }

    fn route(
        &mut self,
        router: &Vec<Matrix>,
        x: &Tensor,
        per_token: usize,
    ) -> (Routing, Vec<Tensor>) {
        Routing::new(&router[0].forward(x), x, per_token as i64)
    }

    fn add_experts(
        &mut self,
        stream: Tensor,
        routing: Routing,
        outputs: Vec<Tensor>,
        site: usize,
    ) -> Tensor {
        let branch = routing.mix(&outputs);
        self.routing.push(routing);
        self.add(stream, branch, site)
    }

    fn wanted_rows(&mut self, x: Tensor) -> Tensor {
        self.wanted.as_ref().map(|rows| x.index_select(0, rows)).unwrap_or(x)
    }

    fn hook(&mut self, depth: usize, stream: Tensor) -> Tensor {
        self.context().hook(depth, stream)
    }
}
