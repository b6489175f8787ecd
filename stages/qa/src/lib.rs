//! Stages for question answering over knowledge graphs and tables.

mod answer;
mod context;
mod dataset;
mod features;
mod knowledge;
mod read;
mod rows;
mod score;
mod words;

pub use context::Context;
pub use features::Features;
pub use read::{Cwq, Load, MetaQa, Wtq};
pub use score::Score;

/// Adds the `qa.*` kinds.
#[inline]
pub fn register(registry: &mut waymark_kind::Registry) {
    registry.add::<MetaQa>().add::<Cwq>().add::<Wtq>().add::<Load>();
    registry.add::<Context>().add::<Score>().add::<Features>();
}
