//! Tokenizers, and the parameters, ports and checks of Waymark's tensor stages.
//!
//! This crate does not link libtorch, so `waymark check` and `plan` work without it. The tensor
//! stages run in `waymark-worker`, one process a job.

mod corpus;
mod generate;
mod pretrain;
mod settings;
#[cfg(test)]
mod tests;
mod tokenizer;
mod train_tokenizer;

pub use corpus::{Sample, samples, texts};
pub use generate::Generate;
pub use pretrain::Pretrain;
pub use settings::{Architecture, Device, Keep, Loss, Packing, Precision, Schedule};
pub use tokenizer::{Tokenizer, read_json};
pub use train_tokenizer::TrainTokenizer;
use waymark_kind::Registry;

const WORKER: &str = "waymark-worker";

/// Adds this crate's kinds.
pub fn register(registry: &mut Registry) {
    registry.add::<TrainTokenizer>().delegate::<Pretrain>(WORKER).delegate::<Generate>(WORKER);
}
