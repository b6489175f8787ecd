//! Tests of the tensor stages, on models small enough to train in a moment.

mod earlier;
mod fused;
mod generation;
mod interventions;
mod loading;
mod packing;
mod parity;
mod ppo;
mod probing;
mod ragged;
mod resume;
mod rewards;
mod scoring;
mod support;
mod training;
mod tuning;
