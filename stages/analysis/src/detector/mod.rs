//! The `detector.*` kinds: trees or regressions that predict a flag from columns of a table.

mod columns;
mod cross_validation;
mod model;
pub mod score;
mod split;
pub mod train;
mod trees;
mod vectors;
