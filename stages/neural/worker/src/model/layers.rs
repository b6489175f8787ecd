//! The small parts of the decoder.

use std::rc::Rc;

use anyhow::Result;
use tch::{Kind, Tensor};

use super::Config;
use super::lora::Adapter;
use super::weights::Weights;
use crate::runtime::Placement;

pub struct Linear {
    pub weight: Tensor,
    pub bias: Option<Tensor>,
    pub adapter: Option<Rc<Adapter>>,
}

impl Linear {
    pub fn new(weights: &mut Weights, name: &str, inputs: i64, outputs: i64) -> Result<Self> {
        let name = format!("{name}.weight");
        let weight = weights.take(name.clone(), &[outputs, inputs])?;
        Ok(Self { adapter: weights.adapt(name, &weight), weight, bias: None })
    }

    /// Computes in the type of `x`. Gradients flow back through the cast to f32 master weights.
    pub fn forward(&self, x: &Tensor) -> Tensor {
        let cast = |tensor: &Tensor| tensor.to_kind(x.kind());
        let output = x.linear(&cast(&self.weight), self.bias.as_ref().map(cast));
        match &self.adapter {
            Some(adapter) => output + adapter.forward(x),
            None => output,
        }
    }
}

/// RMSNorm, computed in f32 and given in the type of the matrix products.
pub struct Norm {
    weight: Tensor,
    eps: f64,
    kind: Kind,
}

impl Norm {
    pub fn new(weights: &mut Weights, name: &str, size: i64, config: &Config) -> Result<Self> {
        let weight = weights.take(format!("{name}.weight"), &[size])?;
        Ok(Self { weight, eps: config.norm_eps, kind: weights.placement.kind })
    }

    pub fn forward(&self, x: &Tensor) -> Tensor {
        let x = x.to_kind(Kind::Float);
        x.rms_norm(self.weight.size(), Some(&self.weight), self.eps).to_kind(self.kind)
    }
}

/// The SwiGLU feed-forward network.
pub struct SwiGlu {
    gate: Linear,
    up: Linear,
    down: Linear,
}

impl SwiGlu {
    pub fn new(
        weights: &mut Weights,
        name: &str,
        [gate, up, down]: [&str; 3],
        config: &Config,
    ) -> Result<Self> {
        Ok(Self {
            gate: Linear::new(weights, &format!("{name}.{gate}"), config.width, config.ffn)?,
            up: Linear::new(weights, &format!("{name}.{up}"), config.width, config.ffn)?,
            down: Linear::new(weights, &format!("{name}.{down}"), config.ffn, config.width)?,
        })
    }

    pub fn forward(&self, x: &Tensor) -> Tensor {
        self.down.forward(&(self.gate.forward(x).silu() * self.up.forward(x)))
    }
}

/// The rotary embedding of a run of positions. Element `i` of a head turns with element
/// `i + head_size / 2`, as in `transformers`.
pub struct Rotation {
    cos: Tensor,
    signed_sin: Tensor,
    half: i64,
}

impl Rotation {
    pub fn new(config: &Config, first: i64, length: i64, placement: Placement) -> Self {
        let (half, options) = (config.head_size / 2, (Kind::Float, placement.device));
        let (rates, amplitude) = config.rope();
        let rates = Tensor::from_slice(&rates).to_device(placement.device);
        let angles = Tensor::arange_start(first, first + length, options).view([-1, 1, 1]) * rates;
        let [cos, sin] = [angles.cos(), angles.sin()].map(|wave| wave * f64::from(amplitude));
        // [length, heads, head_size]. A copy for each head multiplies faster than a broadcast.
        let table = |halves: [&Tensor; 2]| {
            Tensor::cat(&halves, -1).to_kind(placement.kind).repeat([1, config.heads, 1])
        };
        Self { cos: table([&cos, &cos]), signed_sin: table([&-&sin, &sin]), half }
    }

    /// Turns `x`, which is [rows, length, heads, head_size].
    pub fn apply(&self, x: &Tensor) -> Tensor {
        let [cos, sin] = [&self.cos, &self.signed_sin].map(|table| table.narrow(1, 0, x.size()[2]));
        let mut turned = x * cos;
        turned += x.roll(self.half, -1) * sin;
        turned
    }
}
