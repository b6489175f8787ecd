//! Where a decoder's weights come from, and the Hugging Face folder that they go to.

use std::collections::HashMap;
use std::f64::consts::TAU;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use rand::Rng;
use rand_chacha::ChaCha8Rng;
use serde_json::json;
use tch::{Kind, Tensor};
use waymark_neural::{Architecture, Tokenizer};

use super::{Config, Decoder};
use crate::runtime::{Draw, Placement, generator};

const CONFIG: &str = "config.json";
const WEIGHTS: &str = "model.safetensors";

/// Hands each layer its tensors, under their Hugging Face names, and keeps a list of them.
pub struct Weights {
    source: Source,
    pub placement: Placement,
    pub taken: Vec<(String, Tensor)>,
}

enum Source {
    Random { generator: Box<ChaCha8Rng>, deviation: f64 },
    Stored(HashMap<String, Tensor>),
}

impl Weights {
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
            Source::Stored(tensors) => {
                let tensor = tensors.remove(&name).with_context(|| format!("it lacks `{name}`"))?;
                let found = tensor.size();
                ensure!(found == shape, "`{name}` is {found:?}, and {CONFIG} implies {shape:?}");
                tensor.to_device(device).to_kind(if shape.len() > 1 { kind } else { Kind::Float })
            }
        };
        self.taken.push((name, tensor.shallow_clone()));
        Ok(tensor)
    }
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
        Self::new(config, Weights { source, placement, taken: Vec::new() })
    }

    /// The decoder in a Hugging Face folder, with its weights frozen.
    pub fn load(folder: &Path, placement: Placement) -> Result<Self> {
        let config = Config::read(&folder.join(CONFIG))?;
        let path = folder.join(WEIGHTS);
        let source = Source::Stored(Tensor::read_safetensors(&path)?.into_iter().collect());
        Self::new(config, Weights { source, placement, taken: Vec::new() })
            .with_context(|| format!("cannot use {}", path.display()))
    }

    /// Writes a Hugging Face folder.
    pub(crate) fn save(&self, folder: &Path, tokenizer: &Tokenizer) -> Result<()> {
        fs::create_dir_all(folder)?;
        let config = serde_json::to_string_pretty(&self.config.to_json(tokenizer.end()))?;
        fs::write(folder.join(CONFIG), config + "\n")?;
        Tensor::write_safetensors(&self.parameters, folder.join(WEIGHTS))?;
        // `AutoTokenizer` gives every Qwen2 model Qwen's own rules for splitting text, whatever
        // tokenizer.json says, unless the tokenizer has an `auto_map`. An empty one names no code.
        let own_rules = [("auto_map", json!({"AutoTokenizer": [null, null]}))];
        let qwen2 = self.config.architecture == Architecture::Qwen2;
        tokenizer.save(folder, if qwen2 { &own_rules } else { &[] })
    }
}
