//! Where a decoder's weights come from: random initialisation, or safetensors files.

use std::collections::BTreeMap;
use std::f64::consts::TAU;
use std::rc::Rc;

use anyhow::{Context, Result, ensure};
use rand::Rng;
use rand_chacha::ChaCha8Rng;
use tch::{Kind, Tensor};
use waymark_decoder::Load;
use waymark_kernels as kernels;
use waymark_neural::{Element, Lora, StoredTensor};

use super::ablation::Zeroed;
use super::libtorch::Matrix;
use super::lora::Adapter;
use crate::floats::{copy_to, to_vec};
use crate::runtime::Placement;

pub const CONFIG: &str = "config.json";

/// Hands each layer its tensors, under their Hugging Face names, and keeps a list of them.
pub struct Weights {
    source: Source,
    pub placement: Placement,
    pub parameters: Vec<(String, Tensor)>,
    pub adapters: BTreeMap<String, Rc<Adapter>>,
}

pub enum Source {
    Random { generator: Box<ChaCha8Rng>, deviation: f64 },
    Stored(BTreeMap<String, StoredTensor>, Purpose),
}

/// What stored weights are read for.
pub enum Purpose {
    /// With the parts of matrices that ablations set to zero.
    Inference(Vec<Zeroed>),
    Training,
    Adapting(Lora, Box<ChaCha8Rng>),
}

impl Weights {
    pub fn new(source: Source, placement: Placement) -> Self {
        Self { source, placement, parameters: Vec::new(), adapters: BTreeMap::new() }
    }

    /// A warning of the stored tensors that no layer has asked for.
    pub fn unused(&self) -> Option<String> {
        let Source::Stored(left, _) = &self.source else { return None };
        // Older checkpoints hold RoPE's frequencies, which follow from the config.
        let names = Vec::from_iter(left.keys().filter(|name| !name.ends_with("inv_freq")));
        let (first, count) = (names.first()?, names.len());
        Some(format!(
            "the model has tensors that its {CONFIG} has no place for, which are left out: {count}, such as `{first}`"
        ))
    }

    /// An adapter for the `matrix` called `name`, if it is to have one.
    fn adapt(&mut self, name: String, matrix: &Tensor) -> Option<Rc<Adapter>> {
        let Source::Stored(_, Purpose::Adapting(lora, generator)) = &mut self.source else {
            return None;
        };
        let adapter = Rc::new(Adapter::new(*lora, &name, matrix, generator)?);
        self.adapters.insert(name, adapter.clone());
        Some(adapter)
    }

    /// The tensor called `name`. A new bias is zero, and a new norm is one.
    fn take(&mut self, name: String, shape: &[i64]) -> Result<Tensor> {
        let Placement { device, kind } = self.placement;
        let tensor = match &mut self.source {
            Source::Random { generator, deviation } => {
                let mut tensor = Tensor::f_zeros(shape, (Kind::Float, device))?;
                if shape.len() > 1 {
                    let values =
                        (0..tensor.numel()).map(|_| (*deviation * normal(generator)) as f32);
                    tensor.copy_(&Tensor::from_slice(&Vec::from_iter(values)).view(shape));
                } else if !name.ends_with("bias") {
                    tensor += 1.0;
                }
                tensor.set_requires_grad(true)
            }
            Source::Stored(tensors, purpose) => {
                let stored = tensors.remove(&name).with_context(|| format!("it lacks `{name}`"))?;
                let found = &stored.shape;
                ensure!(found == shape, "`{name}` is {found:?}, and {CONFIG} implies {shape:?}");
                let original = read(&stored).with_context(|| format!("`{name}`"))?;
                if let Purpose::Inference(zeroed) = purpose {
                    zeroed.iter().for_each(|part| part.apply(&name, &original));
                }
                let tensor = original.to_device(device);
                match purpose {
                    Purpose::Inference(_) if shape.len() > 1 => return Ok(tensor.to_kind(kind)),
                    Purpose::Inference(_) => return Ok(tensor.to_kind(Kind::Float)),
                    Purpose::Training => tensor.to_kind(Kind::Float).set_requires_grad(true),
                    // A frozen matrix is on the device once, in the type of its products.
                    // Checkpoints are written from the original, which that may have rounded.
                    Purpose::Adapting(..) if shape.len() > 1 && kind != Kind::Float => {
                        let frozen = if name.contains("embed_tokens") {
                            tensor
                        } else {
                            tensor.to_kind(kind)
                        };
                        let exact = frozen.kind() == original.kind();
                        self.parameters
                            .push((name, if exact { frozen.shallow_clone() } else { original }));
                        return Ok(frozen);
                    }
                    Purpose::Adapting(..) => tensor.to_kind(Kind::Float),
                }
            }
        };
        self.parameters.push((name, tensor.shallow_clone()));
        Ok(tensor)
    }
}

impl Load for Weights {
    type Linear = Vec<Matrix>;
    type Norm = Tensor;
    type Error = anyhow::Error;

    fn linear(
        &mut self,
        inputs: usize,
        parts: &[(String, usize)],
        bias: bool,
    ) -> Result<Vec<Matrix>> {
        let matrix = |(layer, outputs): &(String, usize)| {
            let (name, outputs) = (format!("{layer}.weight"), *outputs as i64);
            let weight = self.take(name.clone(), &[outputs, inputs as i64])?;
            let adapter = self.adapt(name, &weight);
            let bias = bias.then(|| self.take(format!("{layer}.bias"), &[outputs])).transpose()?;
            Ok(Matrix { weight, bias, adapter })
        };
        parts.iter().map(matrix).collect()
    }

    fn norm(&mut self, name: String, size: usize) -> Result<Tensor> {
        self.take(name + ".weight", &[size as i64])
    }
}

/// Packs frozen weights for the fused kernels, one layer at a time.
pub struct ForKernels<'a> {
    pub weights: &'a mut Weights,
    pub eps: f32,
}

impl Load for ForKernels<'_> {
    type Linear = kernels::Linear;
    type Norm = kernels::Norm;
    type Error = anyhow::Error;

    fn linear(
        &mut self,
        inputs: usize,
        parts: &[(String, usize)],
        bias: bool,
    ) -> Result<Self::Linear> {
        let matrices = self.weights.linear(inputs, parts, bias)?;
        let biases = matrices.iter().flat_map(|matrix| &matrix.bias).flat_map(to_vec).collect();
        let mut joined = Vec::new();
        for Matrix { weight, .. } in matrices {
            let start = joined.len();
            joined.resize(start + weight.numel(), 0.0);
            copy_to(&weight, &mut joined[start..]);
        }
        Ok(kernels::Linear::frozen(&joined, inputs, biases))
    }

    fn norm(&mut self, name: String, size: usize) -> Result<Self::Norm> {
        Ok(kernels::Norm::frozen(to_vec(&self.weights.norm(name, size)?), self.eps))
    }
}

pub fn read(stored: &StoredTensor) -> Result<Tensor> {
    let kind = match stored.element()? {
        Element::F32 => Kind::Float,
        Element::F16 => Kind::Half,
        Element::Bf16 => Kind::BFloat16,
    };
    let tensor = Tensor::f_zeros(&stored.shape, (kind, tch::Device::Cpu))?;
    let bytes = tensor.numel() * kind.elt_size_in_bytes();
    ensure!(bytes > 0, "it is empty");
    // SAFETY: the tensor is new and contiguous, and has this many bytes.
    stored.read(unsafe { std::slice::from_raw_parts_mut(tensor.data_ptr().cast(), bytes) })?;
    Ok(tensor)
}

/// A standard normal number, by the Box-Muller transform. libtorch's generator is global to the
/// process and differs between devices.
fn normal(generator: &mut ChaCha8Rng) -> f64 {
    let (radius, turn): (f64, f64) = generator.random();
    (-2.0 * (1.0 - radius).ln()).sqrt() * (TAU * turn).cos()
}
