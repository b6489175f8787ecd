//! Waymark stages for text: token graphs, and stories about the people on a graph.

mod cooccurrence;
mod split;
mod story;

pub use cooccurrence::Cooccurrence;
pub use split::Split;
pub use story::{Cast, Faithfulness, Outline, Score};

/// Adds the `text.*` and `story.*` kinds.
#[inline]
pub fn register(registry: &mut waymark_kind::Registry) {
    registry.add::<Cooccurrence>().add::<Split>();
    registry.add::<Cast>().add::<Outline>().add::<Faithfulness>().add::<Score>();
}
