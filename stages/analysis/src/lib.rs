//! Waymark stages for summaries, statistics, detectors, claims and reports.

mod claims;
mod detector;
mod filter;
mod format;
pub mod index;
mod inference;
mod join;
mod params;
mod report;
mod source;
mod sql;
mod stats;
mod summary;
mod tables;

pub use report::escape;
pub use report::html::STYLE;

/// Adds the kinds `table.*`, `stats.*`, `detector.*`, `claims` and `report` to `registry`.
#[inline]
pub fn register(registry: &mut waymark_kind::Registry) {
    registry
        .add::<summary::Summary>()
        .add::<join::Join>()
        .add::<sql::Sql>()
        .add::<inference::compare::Compare>()
        .add::<inference::correlate::Correlate>()
        .add::<inference::quadrants::Quadrants>()
        .add::<inference::roc::Roc>()
        .add::<detector::train::Train>()
        .add::<detector::score::Apply>()
        .add::<claims::Claims>()
        .add::<report::Report>();
}
