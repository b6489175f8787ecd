//! Waymark's tensor stages, on libtorch. Their parameters are in `waymark-neural`.

mod backend;
mod chat;
mod cuda;
mod deprecated;
mod describe;
mod durable;
mod floats;
mod inference;
mod linear_probe;
mod memory;
mod model;
mod ppo;
mod probe;
mod prompts;
mod runtime;
mod sampler;
mod spans;
mod train;

#[allow(deprecated, reason = "they are released")]
pub use deprecated::{Cache, Forest};
#[doc(hidden)]
pub use describe::describe;
pub use model::{Decoder, RaggedBatch, Watcher};
pub use ppo::{Losses, advantages};
pub use runtime::{Draw, Placement, generator};
pub use train::{Batch, Rows, Tokens};
use waymark_kind::Registry;

/// Adds the kinds that run in the worker.
pub fn register(registry: &mut Registry) {
    registry
        .add_with(train::pretrain)
        .add_with(train::sft)
        .add_with(ppo::run)
        .add_with(inference::generate::run)
        .add_with(inference::score::run)
        .add_with(inference::activations::run)
        .add_with(linear_probe::run)
        .add_with(probe::run);
}
