//! Fused f32 CPU kernels for the decoder: matrix products, a whole training pass, and AdamW.
//!
//! At the sizes that a CPU can train, a tensor library spends much of a step between operations
//! and on memory that no cache holds. Here a few rows at a time go forward and back through the
//! whole network, while their activations are still near.
//!
//! Every sum has one fixed order, whatever the width of the vectors or the number of threads. So
//! the results are the same bits on every processor.

mod adamw;
pub mod cached;
mod lanes;
mod matrix;
mod network;
mod packed;
mod product;

pub use adamw::{AdamW, norm};
pub use lanes::available;
pub use network::{Losses, Network, Part, Shape};
pub use packed::Packed;
