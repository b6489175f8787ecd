//! What interventions do to the activations of one sequence.

use std::ops::Range;

/// The sequences of a batch have the same knockouts, but for their spans.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Edits {
    pub knocked_out: Vec<KnockedOut>,
    pub patched: Vec<Patched>,
}

/// Positions that no token after their span may attend to.
#[derive(Debug, Clone, PartialEq)]
pub struct KnockedOut {
    pub layers: Vec<usize>,
    pub spans: Vec<Range<usize>>,
}

/// A state that replaces the residual stream at one position, after `depth` blocks.
#[derive(Debug, Clone, PartialEq)]
pub struct Patched {
    pub depth: usize,
    pub position: usize,
    pub state: Vec<f32>,
}
