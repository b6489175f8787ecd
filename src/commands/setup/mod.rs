//! The commands that start a study, look after an installation, and sum several studies up.

mod doctor;
mod index;
mod init;
mod shipped;

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::Subcommand;
use waymark_kind::Registry;

#[derive(Subcommand)]
pub enum Command {
    /// Write a starter study, or one of those that come with Waymark
    Init {
        /// The manifest to write, or a folder to write it in [default: here]
        path: Option<PathBuf>,
        /// Write this shipped study, with the files that it reads
        #[arg(long, value_name = "STUDY")]
        from: Option<String>,
        /// List the shipped studies
        #[arg(long, conflicts_with_all = ["path", "from"])]
        list: bool,
    },
    /// Check the worker, libtorch, the devices, the store and the remote
    Doctor(doctor::Doctor),
    /// Write one page of several studies' verdicts, with links to their reports
    Index(index::Index),
}

impl Command {
    pub fn run(self, registry: &'static Registry, out: &mut dyn Write) -> Result<ExitCode> {
        match self {
            Self::Init { list: true, .. } => shipped::list(out)?,
            Self::Init { path, from: Some(name), .. } => {
                init::copy(&name, &path.unwrap_or_default(), out)?
            }
            Self::Init { path, .. } => init::starter(&path.unwrap_or_default(), out)?,
            Self::Doctor(doctor) => return doctor.run(registry, out),
            Self::Index(index) => return index.run(registry, out),
        }
        Ok(ExitCode::SUCCESS)
    }
}
