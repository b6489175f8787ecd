//! The decoder's fused f32 back end for CPUs, and AdamW.
//!
//! At the sizes that a CPU can train, a tensor library spends much of a step on dispatch and cache
//! misses. Here a few rows at a time take the forward and the backward pass through the whole
//! network, while their activations are still in the processor's cache.
//!
//! Every sum has one fixed order, whatever the width of the vectors or the number of threads. So
//! the results are the same bits on every processor.

mod adamw;
mod attention;
pub mod decode;
mod deprecated;
mod experts;
mod layers;
mod matrix;
mod network;
mod packed;
mod pass;
mod product;
mod simd;
mod tape;

pub use adamw::{AdamW, norm};
pub use deprecated::Shape;
pub use layers::{Linear, Norm};
pub use network::{Losses, Network, Part, Regularisation};
pub use packed::Packed;
pub use pass::{Context, Pass, unsupported};
pub use simd::{available, instruction_set};
pub use tape::Activations;

/// The former name of [`decode`].
#[deprecated = "renamed to `decode`"]
pub mod cached {
    pub use crate::decode::*;
}
