//! Waymark stages for summaries, claims and reports.

mod claims;
mod filter;
mod params;
mod report;
mod stats;
mod summary;
mod tables;
mod words;

pub use report::{STYLE, escape};

/// Adds `table.summary`, `claims` and `report` to `registry`.
pub fn register(registry: &mut waymark_kind::Registry) {
    registry.add::<summary::Summary>().add::<claims::Claims>().add::<report::Report>();
}
