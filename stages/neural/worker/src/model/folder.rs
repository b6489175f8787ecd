//! Making a decoder, at random or from a Hugging Face folder, and saving it as such a folder.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde_json::json;
use tch::{Kind, Tensor};
use waymark_kind::Job;
use waymark_neural::{
    Architecture, Config, Intervention, Lora, StoredTensor, Tokenizer, WEIGHTS, stored_tensors,
};

use super::Decoder;
use super::ablation::Zeroed;
use super::weights::{CONFIG, Purpose, Source, Weights, read};
use crate::backend::Backend;
use crate::memory;
use crate::runtime::{Draw, Placement, generator};

/// Weights that are trained are held as tensors, whoever computes with them.
const TRAINING: &str = "training";

impl Decoder {
    /// A decoder to train, with f32 weights drawn from a normal distribution.
    pub(crate) fn random(
        config: Config,
        deviation: f64,
        seed: u64,
        placement: Placement,
    ) -> Result<Self> {
        memory::require(&config, memory::TRAINED, placement)?;
        let generator = Box::new(generator(seed, Draw::Weights));
        let source = Source::Random { generator, deviation };
        Self::new(config, Weights::new(source, placement), Backend::Libtorch(TRAINING))
    }

    /// The decoder in a Hugging Face folder, with its weights frozen.
    pub fn load(folder: &Path, placement: Placement) -> Result<Self> {
        Self::read(folder, placement, &[], |_| Ok(Purpose::Inference(Vec::new())))
    }

    /// [`Self::load`] without the fused kernels.
    pub fn load_plain(folder: &Path, placement: Placement) -> Result<Self> {
        Self::read(folder, placement, &[(true, "its caller")], |_| {
            Ok(Purpose::Inference(Vec::new()))
        })
    }

    /// [`Self::load`] for a job that trains nothing, and that will make `interventions`. If the
    /// kernels do the work, libtorch is left one thread, as its idle ones would spin on their cores.
    pub(crate) fn load_for_inference(
        folder: &Path,
        placement: Placement,
        interventions: &[Intervention],
    ) -> Result<Self> {
        let knocks_out = interventions.iter().any(|own| matches!(own, Intervention::KnockOut(_)));
        let decoder = Self::read(folder, placement, &[(knocks_out, "`knock_out`")], |config| {
            let mut zeroed = Vec::new();
            for intervention in interventions {
                if let Intervention::Ablate(ablation) = intervention {
                    zeroed.extend(Zeroed::of(ablation, config)?);
                }
            }
            Ok(Purpose::Inference(zeroed))
        })?;
        if decoder.backend == Backend::Fused {
            tch::set_num_threads(1);
        }
        Ok(decoder)
    }

    /// The decoder in a Hugging Face folder, to train whole or through new adapters.
    pub(crate) fn load_to_train(
        folder: &Path,
        lora: Option<Lora>,
        seed: u64,
        placement: Placement,
    ) -> Result<Self> {
        let adapting = |lora| Purpose::Adapting(lora, Box::new(generator(seed, Draw::Weights)));
        Self::read(folder, placement, &[(true, TRAINING)], |_| {
            Ok(lora.map_or(Purpose::Training, adapting))
        })
    }

    /// See [`Backend::choose`] for `needs`.
    fn read(
        folder: &Path,
        placement: Placement,
        needs: &[(bool, &'static str)],
        purpose: impl FnOnce(&Config) -> Result<Purpose>,
    ) -> Result<Self> {
        let mut config = Config::read(&folder.join(CONFIG))?;
        let purpose = purpose(&config)?;
        let bytes = match purpose {
            Purpose::Training => memory::TRAINED,
            _ => placement.kind.elt_size_in_bytes() as u64,
        };
        memory::require(&config, bytes, placement)?;
        let mut tensors = stored_tensors(folder)?;
        let load = || {
            let warning = reconcile(&mut config, &mut tensors)?;
            let backend = Backend::choose(&config.spec(), placement, needs);
            let weights = Weights::new(Source::Stored(tensors, purpose), placement);
            let mut decoder = Self::new(config, weights, backend)?;
            decoder.warnings.extend(warning);
            anyhow::Ok(decoder)
        };
        load().with_context(|| format!("cannot use the model in {}", folder.display()))
    }

    /// Tells `job`'s user of what is amiss in the decoder's folder, and checks its tokenizer.
    pub(crate) fn vet(&self, tokenizer: &Tokenizer, job: &Job) -> Result<()> {
        self.warnings.iter().for_each(|warning| job.warn(warning));
        self.config.check_tokenizer(tokenizer)
    }

    /// Writes a Hugging Face folder, with any adapters merged into their matrices.
    pub(crate) fn save(&self, folder: &Path, tokenizer: &Tokenizer) -> Result<()> {
        fs::create_dir_all(folder)?;
        let config = serde_json::to_string_pretty(&self.config.to_json(tokenizer.end()))?;
        fs::write(folder.join(CONFIG), config + "\n")?;
        let merged = self.parameters.iter().map(|(name, weight)| match self.adapters.get(name) {
            Some(adapter) => (name, adapter.merge(weight)),
            None => (name, weight.to_device(tch::Device::Cpu).to_kind(Kind::Float)),
        });
        Tensor::write_safetensors(&Vec::from_iter(merged), folder.join(WEIGHTS))?;
        // `AutoTokenizer` gives every Qwen2 model Qwen's own rules for splitting text, whatever
        // tokenizer.json says, unless the tokenizer has an `auto_map`. An empty one names no code.
        let own_rules = [("auto_map", json!({"AutoTokenizer": [null, null]}))];
        let qwen2 = self.config.architecture == Architecture::Qwen2;
        tokenizer.save(folder, if qwen2 { &own_rules } else { &[] })
    }
}

/// Settles what `config` and `tensors` disagree on as `transformers` does. Returns a warning if that
/// changes the model.
fn reconcile(
    config: &mut Config,
    tensors: &mut BTreeMap<String, StoredTensor>,
) -> Result<Option<String>> {
    const EMBEDDING: &str = "model.embed_tokens.weight";
    const HEAD: &str = "lm_head.weight";
    // A base model, saved without its output layer, has no `model.` before its names.
    if tensors.keys().all(|name| !name.starts_with("model.")) {
        let prefixed = |name: String| if name == HEAD { name } else { format!("model.{name}") };
        *tensors =
            std::mem::take(tensors).into_iter().map(|(name, own)| (prefixed(name), own)).collect();
    }
    if !config.tie_embeddings {
        // `transformers` would make one of random numbers.
        ensure!(
            tensors.contains_key(HEAD),
            "it lacks `{HEAD}`; if that is the embedding, set `tie_word_embeddings: true` in its {CONFIG}"
        );
        return Ok(None);
    }
    let Some(head) = tensors.remove(HEAD) else { return Ok(None) };
    let values = |stored| read(stored).map(|tensor| tensor.to_kind(Kind::Float));
    match tensors.get(EMBEDDING) {
        None => drop(tensors.insert(EMBEDDING.into(), head)),
        Some(embedding) if values(embedding)?.equal(&values(&head)?) => {}
        Some(_) => {
            tensors.insert(HEAD.into(), head);
            config.tie_embeddings = false;
            return Ok(Some(format!(
                "the model's {CONFIG} ties `{HEAD}` to the embedding, but the two differ, so both are used"
            )));
        }
    }
    Ok(None)
}
