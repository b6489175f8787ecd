//! The commands that start a study and look after an installation.

mod init;

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::Subcommand;
use waymark_kind::Registry;

#[derive(Subcommand)]
pub enum Command {
    /// Write a starter study
    Init {
        /// The manifest to write, or a folder to write `study.yaml` in
        #[arg(default_value = "study.yaml")]
        path: PathBuf,
    },
}

impl Command {
    pub fn run(self, _registry: &'static Registry, out: &mut dyn Write) -> Result<ExitCode> {
        match self {
            Self::Init { path } => init::init(&path, out)?,
        }
        Ok(ExitCode::SUCCESS)
    }
}
