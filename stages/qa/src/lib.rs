//! Stages for question answering over knowledge graphs.

use waymark_kind::Registry;

/// Adds this crate's kinds.
pub fn register(_registry: &mut Registry) {}
