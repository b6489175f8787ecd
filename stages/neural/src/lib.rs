//! Tokenizers, and the parameters, ports and checks of Waymark's tensor stages.
//!
//! This crate does not link libtorch, so `waymark check` and `plan` work without it. The tensor
//! stages run in `waymark-worker`, one process a job.

mod activations;
mod chat;
mod config;
mod corpus;
mod device;
mod extended;
mod generate;
mod intervention;
mod linear_probe;
mod load;
mod optimisation;
mod parameters;
mod ppo;
mod pretrain;
mod probe;
mod reward;
mod rope;
mod score;
mod settings;
mod sft;
#[cfg(test)]
mod tests;
mod tokenizer;
mod train_tokenizer;
mod training;
mod weights;

pub use activations::Activations;
pub use chat::ChatTemplate;
pub use config::Config;
pub use corpus::{Sample, samples, texts};
pub use device::Device;
use device::WORKER;
pub use extended::{Addition, Extended};
pub use generate::Generate;
pub use intervention::{Ablation, Intervention, Interventions, KnockOut, Patch, Sublayer};
pub use linear_probe::LinearProbe;
pub use load::Load;
pub use optimisation::{Optimisation, Optimizer, Regularisation};
pub use ppo::{Ppo, Rewards};
pub use pretrain::Pretrain;
pub use probe::Probe;
pub use reward::{Outcome, Reward, judge};
pub use rope::RopeScaling;
pub use score::Score;
pub use settings::{Architecture, Keep, Lora, LoraTargets, Loss, Packing, Precision, Schedule};
pub use sft::Sft;
pub use tokenizer::{Tokenizer, read_json};
pub use train_tokenizer::TrainTokenizer;
pub use training::Training;
use waymark_kind::Registry;
pub use weights::{Element, StoredTensor, WEIGHTS, stored_tensors};

/// `model.pretrain` or `model.sft`, with all its parameters.
pub type Supervised<K> = Extended<Extended<K, Regularisation>, Optimisation>;
/// `model.ppo`, with all its parameters.
pub type FullPpo = Extended<Extended<Ppo, Rewards>, Optimisation>;
/// `model.generate`, with all its parameters.
pub type FullGenerate = Extended<Generate, Interventions>;

/// Adds this crate's kinds.
// Not `#[inline]`: a large sweep spends much of its planning on these kinds' many parameters.
pub fn register(registry: &mut Registry) {
    registry
        .add::<TrainTokenizer>()
        .add::<Load>()
        .delegate::<Supervised<Pretrain>>(WORKER)
        .delegate::<Supervised<Sft>>(WORKER)
        .delegate::<FullPpo>(WORKER)
        .delegate::<FullGenerate>(WORKER)
        .delegate::<Activations>(WORKER)
        .delegate::<LinearProbe>(WORKER)
        .delegate::<Score>(WORKER)
        .delegate::<Probe>(WORKER);
}
