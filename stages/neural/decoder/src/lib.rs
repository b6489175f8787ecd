//! The decoder-only transformer. LLaMA, Mistral, Qwen2, Qwen3 and Mixtral are settings of it.
//!
//! [`Model`] says which layers there are and in what order they run, and does no arithmetic. That
//! is left to a [`Backend`]: libtorch, or the fused CPU kernels.

mod backend;
mod dropout;
mod model;

pub use backend::{Backend, Load};
pub use dropout::Dropout;
pub use model::{Experts, Model, Spec};
