//! Training: the loop that every objective shares, and next-token prediction.

mod batch;
mod earlier;
mod fit;
mod fused;
mod muon;
mod packing;
mod plan;
mod resume;
mod supervised;
mod tokens;
mod trainer;

pub use batch::Batch;
pub use fit::{Method, fit, load_start};
pub use packing::Rows;
pub use plan::Plan;
pub use supervised::{pretrain, sft};
pub use tokens::Tokens;
pub use trainer::{Gradient, Trainer};
