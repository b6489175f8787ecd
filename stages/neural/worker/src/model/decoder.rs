//! A decoder's weights, in the form that its back end computes with.

use std::collections::BTreeMap;
use std::rc::Rc;

use anyhow::Result;
use tch::{Kind, Tensor};
use waymark_decoder::{Dropout, Model, Spec};
use waymark_kernels::{self as kernels, Activations};
use waymark_neural::Config;

use super::attention::RowAttention;
use super::experts::Routing;
use super::libtorch;
use super::lora::Adapter;
use super::weights::{ForKernels, Weights};
use crate::backend::Backend;
use crate::floats::{copy_to, to_tensor, to_vec};
use crate::runtime::Placement;

/// A decoder-only transformer.
pub struct Decoder {
    pub(crate) config: Config,
    pub(crate) spec: Spec,
    pub(crate) placement: Placement,
    /// Who does its passes. Training with the kernels goes round it, through `parameters`.
    pub(crate) backend: Backend,
    /// Every weight, under its Hugging Face name. A frozen decoder lists none.
    pub(crate) parameters: Vec<(String, Tensor)>,
    /// The adapters, under the names of the weights that they change.
    pub(super) adapters: BTreeMap<String, Rc<Adapter>>,
    /// Where its folder's weights and config disagree.
    pub(crate) warnings: Vec<String>,
    layers: Layers,
}

enum Layers {
    Libtorch(Model<Vec<libtorch::Matrix>, Tensor>),
    Fused(Box<Model<kernels::Linear, kernels::Norm>>),
}

/// What one pass through the blocks gives.
pub struct Pass {
    /// The residual stream after the last block: [rows x length, width].
    pub hidden: Tensor,
    /// The decisions of each layer that has experts, if libtorch did the pass.
    pub routing: Vec<Routing>,
}

impl Decoder {
    pub(super) fn new(config: Config, mut weights: Weights, backend: Backend) -> Result<Self> {
        let spec = config.spec();
        let layers = match backend {
            Backend::Fused => {
                let from = &mut ForKernels { weights: &mut weights, eps: spec.norm_eps as f32 };
                Layers::Fused(Model::load(&spec, from)?.into())
            }
            Backend::Libtorch(_) => Layers::Libtorch(Model::load(&spec, &mut weights)?),
        };
        let warnings = Vec::from_iter(weights.unused());
        let Weights { placement, parameters, adapters, .. } = weights;
        Ok(Self { config, spec, placement, backend, parameters, adapters, warnings, layers })
    }

    /// The forward pass over `tokens`, which is [rows, length], through the last block.
    ///
    /// `segments` numbers every position, and a position attends only to earlier ones with its
    /// number. That keeps packed samples apart, and hides left padding.
    pub fn run(&self, tokens: &Tensor, segments: Option<&Tensor>) -> Pass {
        self.run_with(tokens, segments, None)
    }

    /// [`Self::run`], with `dropout` if the decoder is being trained.
    pub(crate) fn run_with(
        &self,
        tokens: &Tensor,
        segments: Option<&Tensor>,
        dropout: Option<&Dropout>,
    ) -> Pass {
        let size = tokens.size2().expect("tokens are [rows, length]").into();
        let attention = RowAttention::new(&self.config, self.placement, size, segments);
        let mut rows = Rows { attention, spec: &self.spec };
        self.pass(&tokens.reshape(-1), self.spec.layers, None, dropout, &mut rows)
    }

    /// Takes `tokens` through `depth` blocks, and ends with the `wanted` ones or else all.
    pub(super) fn pass(
        &self,
        tokens: &Tensor,
        depth: usize,
        wanted: Option<&[usize]>,
        dropout: Option<&Dropout>,
        context: &mut (impl libtorch::Context + kernels::Context),
    ) -> Pass {
        match &self.layers {
            Layers::Libtorch(model) => {
                let mut pass = libtorch::Pass {
                    tokens: Some(tokens),
                    wanted: wanted.map(|rows| self.positions(rows)),
                    dropout,
                    context: Some(context),
                    ..libtorch::Pass::head(&self.spec, self.placement)
                };
                Pass { hidden: model.forward(&mut pass, depth), routing: pass.routing }
            }
            Layers::Fused(model) => {
                let tokens = Vec::<i64>::try_from(tokens).expect("tokens are a vector of integers");
                let tokens = Vec::from_iter(tokens.into_iter().map(|token| token as usize));
                let mut pass = kernels::Pass::inference(&self.spec, &tokens, wanted, context);
                let stream = model.forward(&mut pass, depth);
                Pass { hidden: to_tensor(stream.values(), self.spec.width), routing: Vec::new() }
            }
        }
    }

    /// The logits of the next token, for any selection of a pass's `hidden`.
    pub fn logits(&self, hidden: &Tensor) -> Tensor {
        match &self.layers {
            Layers::Libtorch(model) => {
                let mut pass = libtorch::Pass::head(&self.spec, self.placement);
                model.logits(&mut pass, hidden).to_kind(Kind::Float)
            }
            Layers::Fused(model) => {
                let stream = Activations::new(&to_vec(hidden), self.spec.width);
                let logits = model.logits(&mut kernels::Pass::head(&self.spec), &stream);
                let mut size = hidden.size();
                size.splice(size.len() - 1.., [self.config.vocabulary]);
                Tensor::from_slice(logits.values()).view(&size[..])
            }
        }
    }

    /// `hidden` after the final norm, in f32: the input of a value head.
    pub(crate) fn features(&self, hidden: &Tensor) -> Tensor {
        let Layers::Libtorch(model) = &self.layers else { unreachable!("a policy is not frozen") };
        let mut pass = libtorch::Pass::head(&self.spec, self.placement);
        model.features(&mut pass, hidden).to_kind(Kind::Float)
    }

    /// `values` as a tensor on the decoder's device.
    pub(crate) fn indices(&self, values: &[i64]) -> Tensor {
        Tensor::from_slice(values).to_device(self.placement.device)
    }

    /// The same for places in a list.
    pub(crate) fn positions(&self, places: &[usize]) -> Tensor {
        self.indices(&Vec::from_iter(places.iter().map(|place| *place as i64)))
    }

    /// The tensors that training changes, by name.
    pub(crate) fn trained(&self) -> Vec<(String, Tensor)> {
        let own = self.parameters.iter().filter(|(_, tensor)| tensor.requires_grad());
        let factors = self.adapters.iter().flat_map(|(name, adapter)| adapter.factors(name));
        own.map(|(name, tensor)| (name.clone(), tensor.shallow_clone())).chain(factors).collect()
    }
}

/// The context of a pass over padded rows. Its masks need libtorch's attention on either back end.
struct Rows<'a> {
    attention: RowAttention,
    spec: &'a Spec,
}

impl libtorch::Context for Rows<'_> {
    fn attend(&mut self, _layer: usize, qkv: [Tensor; 3]) -> Tensor {
        self.attention.attend(qkv)
    }
}

impl kernels::Context for Rows<'_> {
    fn attend(&mut self, _layer: usize, qkv: [&mut [f32]; 3], attended: &mut [f32]) {
        let Spec { heads, head_size, .. } = *self.spec;
        let size = [(attended.len() / (heads * head_size)) as i64, -1, head_size as i64];
        copy_to(&self.attention.attend(qkv.map(|x| Tensor::from_slice(x).view(size))), attended);
    }

    fn hook(&mut self, _depth: usize, _stream: &mut [f32]) {}
}
