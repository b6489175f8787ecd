//! Statistics on plain numbers, independent of tables.

pub mod correlation;
pub mod differences;
pub mod folds;
pub mod logistic;
pub mod ranking;
pub mod sample;
pub mod sequential;

pub use sample::{Estimate, Sample, median};
