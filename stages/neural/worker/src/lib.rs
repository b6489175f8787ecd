//! Waymark's tensor stages, on libtorch. Their parameters are in `waymark-neural`.

mod generate;
mod model;
mod runtime;
mod train;

pub use model::{Cache, Decoder};
pub use runtime::Placement;
pub use train::{Batch, Rows, Tokens};
use waymark_kind::Registry;

/// Adds the kinds that run in the worker.
pub fn register(registry: &mut Registry) {
    registry.add_with(train::run).add_with(generate::run);
}
