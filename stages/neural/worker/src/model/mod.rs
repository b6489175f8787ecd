//! One decoder for every architecture, and its form on disk.

mod cache;
mod config;
mod decoder;
mod experts;
mod layers;
mod weights;

pub use cache::Cache;
pub use config::Config;
pub use decoder::Decoder;
pub use experts::balance_loss;
