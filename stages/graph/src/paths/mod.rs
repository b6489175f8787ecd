//! Shortest paths: listing them, splitting them into samples, and scoring a model's attempts.

mod ranked;
mod rows;
mod score;
mod selection;
mod shortest;
mod split;
mod walk;

pub use rows::for_each_path;
pub use score::Score;
pub use shortest::Shortest;
pub use split::Split;
pub use walk::Walk;

/// The word that ends an answer.
const END: &str = "END";
