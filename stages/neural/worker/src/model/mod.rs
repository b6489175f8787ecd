//! Running the decoder of `waymark-decoder`: its weights, its libtorch back end and its KV cache.

mod ablation;
mod attention;
mod checkpoints;
mod decoder;
mod edits;
mod experts;
mod folder;
mod kv_cache;
mod libtorch;
mod lora;
mod ragged;
mod weights;

pub use checkpoints::{checkpoint_folder, checkpoints};
pub use decoder::{Decoder, Pass};
pub use edits::{Edits, KnockedOut, Patched};
pub use experts::balance_loss;
pub use ragged::{RaggedBatch, Watcher};
pub use waymark_neural::Config;
