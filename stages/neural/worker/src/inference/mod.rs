//! The kinds that take a table of prompts through each checkpoint of a model.

pub mod activations;
mod chunk;
mod driver;
pub mod generate;
mod interventions;
pub mod score;
