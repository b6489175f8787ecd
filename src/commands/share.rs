//! `waymark push`, `pull`, `export` and `import`.

use std::io::Write;
use std::process::ExitCode;

use anyhow::Result;
use bytesize::ByteSize;
use clap::Subcommand;
use waymark_engine::{Summary, Transferred};
use waymark_kind::Registry;

use crate::args::Study;
use crate::layout::{counted, say};

#[derive(Subcommand)]
pub enum Command {
    /// Send the jobs that are up to date to the remote
    Push {
        #[command(flatten)]
        study: Study,
        /// Only these stages or jobs, and what they read
        #[arg(value_name = "STAGE")]
        stages: Vec<String>,
        /// Send every file again, and replace the outputs that the remote has for these jobs
        #[arg(long)]
        force: bool,
    },
    /// Fetch whole jobs from the remote, checkpoints too, and run nothing
    Pull {
        #[command(flatten)]
        study: Study,
        /// Only these stages or jobs; of the others, just what a run would fetch
        #[arg(value_name = "STAGE")]
        stages: Vec<String>,
    },
}

impl Command {
    pub fn run(self, registry: &'static Registry, out: &mut dyn Write) -> Result<ExitCode> {
        match self {
            Self::Push { study, stages, force } => {
                let (plan, store) = (study.plan(registry)?, study.place.store()?);
                let done = waymark_engine::push(&plan, &store, &stages, force)?;
                conclude(&done, "sent", "the remote", out)
            }
            Self::Pull { study, stages } => {
                let (plan, store) = (study.plan(registry)?, study.place.store()?);
                conclude(
                    &waymark_engine::pull(&plan, &store, &stages)?,
                    "fetched",
                    "the store",
                    out,
                )
            }
        }
    }
}

fn conclude(done: &Transferred, verb: &str, side: &str, out: &mut dyn Write) -> Result<ExitCode> {
    done.faults.iter().for_each(|fault| say(&format!("error: {fault}")));
    if !done.differing.is_empty() {
        let jobs = some_of(&done.differing);
        say(&format!("warning: the remote keeps other outputs for {jobs}; --force replaces them"));
    }
    let (files, jobs) = (counted(done.files, "file"), counted(done.jobs, "job"));
    writeln!(out, "{verb} {files}, {}; {side} has {jobs} of the study", ByteSize(done.bytes))?;
    if !done.absent.is_empty() {
        writeln!(out, "not up to date on either side: {}", some_of(&done.absent))?;
    }
    Ok(if done.faults.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// `a, b, c and 4 more`.
fn some_of(names: &[String]) -> String {
    match names.split_at_checked(3) {
        Some((first, rest @ [_, ..])) => format!("{} and {} more", first.join(", "), rest.len()),
        _ => names.join(", "),
    }
}

/// Says what `results/` lacks after a run that took jobs from elsewhere.
pub fn note_left_behind(summary: &Summary) {
    if let (count @ 1.., bytes) = summary.left_behind {
        let (files, size) = (counted(count, "file"), ByteSize(bytes));
        say(&format!("not here: {files}, {size}, of jobs that ran elsewhere; see `waymark pull`"));
    }
}
