//! The flags and commands that say where jobs run.

use std::process::ExitCode;

use anyhow::Result;
use clap::{Args, Subcommand};
use waymark_engine::RunOptions;
use waymark_kind::Registry;

#[derive(Args)]
#[group(id = "where")]
pub struct Flags {}

impl Flags {
    pub fn apply(&self, _options: &mut RunOptions) {}
}

#[derive(Subcommand)]
pub enum Command {}

impl Command {
    pub fn run(self, _registry: &'static Registry) -> Result<ExitCode> {
        match self {}
    }
}
