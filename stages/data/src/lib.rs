//! Waymark stages that fetch and read public data.

mod apps;
mod corpus;
mod docred;
mod fetch;
mod files;
mod gsm8k;
pub mod hub;
mod records;

pub use apps::Apps;
pub use corpus::Corpus;
pub use docred::Docred;
pub use fetch::Fetch;
pub use gsm8k::Gsm8k;

/// Adds the `data.*` kinds.
#[inline]
pub fn register(registry: &mut waymark_kind::Registry) {
    registry.add::<Fetch>().add::<Corpus>().add::<Docred>().add::<Gsm8k>().add::<Apps>();
}
