//! One decoder for every architecture, and its form on disk.

mod cache;
mod checkpoints;
mod decoder;
mod experts;
mod forest;
mod layers;
mod lora;
mod memory;
mod weights;

pub use cache::Cache;
pub use checkpoints::{Checkpoint, checkpoints};
pub use decoder::Decoder;
pub use experts::{Routing, balance_loss};
pub use forest::{Forest, Watcher};
pub use waymark_neural::Config;
