//! Waymark stages that ask a language model for text.

mod api;
mod client;
mod gate;
mod generate;
mod ledger;
mod outputs;
mod remote;
mod reply;
mod template;

pub use generate::Generate;

/// Adds the `llm.*` kinds.
pub fn register(registry: &mut waymark_kind::Registry) {
    registry.add::<Generate>();
}
