//! Where a decoder's weights come from, and the Hugging Face folder that they go to.

use std::collections::BTreeMap;
use std::f64::consts::TAU;
use std::fs;
use std::path::Path;
use std::rc::Rc;

use anyhow::{Context, Result, ensure};
use rand::Rng;
use rand_chacha::ChaCha8Rng;
use serde_json::json;
use tch::{Kind, Tensor};
use waymark_neural::{
    Architecture, Element, Lora, StoredTensor, Tokenizer, WEIGHTS, stored_tensors,
};

use super::lora::Adapter;
use super::{Config, Decoder};
use crate::runtime::{Draw, Placement, generator};

const CONFIG: &str = "config.json";

/// Hands each layer its tensors, under their Hugging Face names, and keeps a list of them.
pub struct Weights {
    source: Source,
    pub placement: Placement,
    /// Whether the layers are frozen and compute with `waymark-kernels`.
    pub kernels: bool,
    pub taken: Vec<(String, Tensor)>,
    pub adapters: BTreeMap<String, Rc<Adapter>>,
}

enum Source {
    Random { generator: Box<ChaCha8Rng>, deviation: f64 },
    Stored(BTreeMap<String, StoredTensor>, Purpose),
}

/// What stored weights are read for.
enum Purpose {
    Inference { kernels: bool },
    Training,
    Adapting(Lora, Box<ChaCha8Rng>),
}

impl Weights {
    fn new(source: Source, placement: Placement) -> Self {
        let kernels = matches!(source, Source::Stored(_, Purpose::Inference { kernels: true }));
        Self { source, placement, kernels, taken: Vec::new(), adapters: BTreeMap::new() }
    }

    /// An adapter for the `matrix` called `name`, if it is to have one.
    pub fn adapt(&mut self, name: String, matrix: &Tensor) -> Option<Rc<Adapter>> {
        let Source::Stored(_, Purpose::Adapting(lora, generator)) = &mut self.source else {
            return None;
        };
        let adapter = Rc::new(Adapter::new(*lora, &name, matrix, generator)?);
        self.adapters.insert(name, adapter.clone());
        Some(adapter)
    }

    /// The tensor called `name`. A new bias is zero, and a new norm is one.
    pub fn take(&mut self, name: String, shape: &[i64]) -> Result<Tensor> {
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
                let tensor = read(&stored).with_context(|| format!("`{name}`"))?.to_device(device);
                match purpose {
                    // A matrix is widened as it is packed, and the embedding as it is looked up.
                    Purpose::Inference { kernels: true } if shape.len() > 1 => return Ok(tensor),
                    Purpose::Inference { .. } if shape.len() > 1 => return Ok(tensor.to_kind(kind)),
                    Purpose::Inference { .. } => return Ok(tensor.to_kind(Kind::Float)),
                    Purpose::Training => tensor.to_kind(Kind::Float).set_requires_grad(true),
                    Purpose::Adapting(..) => tensor.to_kind(Kind::Float),
                }
            }
        };
        self.taken.push((name, tensor.shallow_clone()));
        Ok(tensor)
    }
}

fn read(stored: &StoredTensor) -> Result<Tensor> {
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

impl Decoder {
    /// A decoder to train, with f32 weights drawn from a normal distribution.
    pub(crate) fn random(
        config: Config,
        deviation: f64,
        seed: u64,
        placement: Placement,
    ) -> Result<Self> {
        let generator = Box::new(generator(seed, Draw::Weights));
        let source = Source::Random { generator, deviation };
        Self::new(config, Weights::new(source, placement))
    }

    /// The decoder in a Hugging Face folder, with its weights frozen.
    pub fn load(folder: &Path, placement: Placement) -> Result<Self> {
        let plain_floats = placement.device == tch::Device::Cpu && placement.kind == Kind::Float;
        let kernels = plain_floats && waymark_kernels::available();
        Self::read(folder, Purpose::Inference { kernels }, placement)
    }

    /// The same, for a job that trains nothing. If the kernels do the work, libtorch is left one
    /// thread, as its idle ones would spin on their cores.
    pub(crate) fn load_alone(folder: &Path, placement: Placement) -> Result<Self> {
        let decoder = Self::load(folder, placement)?;
        if decoder.kernels {
            tch::set_num_threads(1);
        }
        Ok(decoder)
    }

    /// The same, computing with libtorch alone.
    pub fn load_plain(folder: &Path, placement: Placement) -> Result<Self> {
        Self::read(folder, Purpose::Inference { kernels: false }, placement)
    }

    /// The decoder in a Hugging Face folder, to train whole or through new adapters.
    pub(crate) fn load_to_train(
        folder: &Path,
        lora: Option<Lora>,
        seed: u64,
        placement: Placement,
    ) -> Result<Self> {
        let adapting = |lora| Purpose::Adapting(lora, Box::new(generator(seed, Draw::Weights)));
        Self::read(folder, lora.map_or(Purpose::Training, adapting), placement)
    }

    fn read(folder: &Path, purpose: Purpose, placement: Placement) -> Result<Self> {
        let config = Config::read(&folder.join(CONFIG))?;
        let source = Source::Stored(stored_tensors(folder)?, purpose);
        Self::new(config, Weights::new(source, placement))
            .with_context(|| format!("cannot use the model in {}", folder.display()))
    }

    /// Fails if `tokenizer` can give a token that the decoder has no embedding for.
    pub(crate) fn check_tokenizer(&self, tokenizer: &Tokenizer) -> Result<()> {
        self.config.check_tokenizer(tokenizer)
    }

    /// Writes a Hugging Face folder, with any adapters merged into their matrices.
    pub(crate) fn save(&self, folder: &Path, tokenizer: &Tokenizer) -> Result<()> {
        fs::create_dir_all(folder)?;
        let config = serde_json::to_string_pretty(&self.config.to_json(tokenizer.end()))?;
        fs::write(folder.join(CONFIG), config + "\n")?;
        let merged = self.parameters.iter().map(|(name, weight)| match self.adapters.get(name) {
            Some(adapter) => (name, adapter.merge(weight)),
            None => (name, weight.shallow_clone()),
        });
        Tensor::write_safetensors(&Vec::from_iter(merged), folder.join(WEIGHTS))?;
        // `AutoTokenizer` gives every Qwen2 model Qwen's own rules for splitting text, whatever
        // tokenizer.json says, unless the tokenizer has an `auto_map`. An empty one names no code.
        let own_rules = [("auto_map", json!({"AutoTokenizer": [null, null]}))];
        let qwen2 = self.config.architecture == Architecture::Qwen2;
        tokenizer.save(folder, if qwen2 { &own_rules } else { &[] })
    }
}
