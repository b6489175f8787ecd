//! The command line.

use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use bytesize::ByteSize;
use clap::{Args, Parser, Subcommand, ValueEnum, ValueHint};
use waymark_engine::{Manifest, Overrides, Plan, RunOptions, Store, UsageError};
use waymark_kind::Registry;

use crate::layout::say;

/// Runs a study from one YAML file, does no work twice, and reports which claims hold.
#[derive(Parser)]
#[command(name = "waymark", version)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Bring a study's results up to date
    Run {
        #[command(flatten)]
        work: Work,
        /// After a failure, still run the jobs that do not depend on it
        #[arg(short, long)]
        keep_going: bool,
        /// End with the names of the jobs that ran, were cached, failed or were skipped
        #[arg(long)]
        json: bool,
    },
    /// Say what a run would do, why, and for how long
    Plan {
        #[command(flatten)]
        work: Work,
        /// List the cached jobs too
        #[arg(short, long)]
        all: bool,
        /// Print one JSON object a job, cached or not
        #[arg(long)]
        json: bool,
    },
    /// Find the faults in a manifest, and run nothing
    Check(Study),
    /// Print where a job's outputs are
    Path(Output),
    /// Print a job's table or file
    Show {
        #[command(flatten)]
        output: Output,
        /// Print one JSON object a row
        #[arg(long)]
        json: bool,
        /// The most rows to print [default: 100, or all with --json]
        #[arg(long, value_name = "ROWS")]
        limit: Option<usize>,
    },
    /// Print what a job printed, whether it is running, failed or done
    Logs {
        #[command(flatten)]
        study: Study,
        /// A job, such as `train[seed=0]`, or a stage
        job: String,
    },
    /// List a study's runs
    Log {
        #[command(flatten)]
        place: Place,
        /// Print one JSON object a run
        #[arg(long)]
        json: bool,
    },
    /// Compare the parameters, metrics and verdicts of two runs
    Diff {
        #[command(flatten)]
        place: Place,
        /// The older run's number [default: the last that differs from the newer]
        old: Option<usize>,
        /// The newer run's number [default: the last]
        new: Option<usize>,
    },
    /// Draw the stages and what they read
    Graph {
        #[command(flatten)]
        study: Study,
        /// The language to draw in
        #[arg(long, value_enum, default_value_t = Drawing::Dot)]
        format: Drawing,
    },
    /// Free what no study of the store last used
    Gc {
        #[command(flatten)]
        place: Place,
        /// Only list what would go
        #[arg(short = 'n', long)]
        dry_run: bool,
        /// Spare what was used within this time, such as 30d
        #[arg(long, value_name = "AGE")]
        older_than: Option<humantime::Duration>,
        /// Stop once the store is this small, such as 50GB, taking the longest unused first
        #[arg(long, value_name = "SIZE")]
        max_size: Option<ByteSize>,
        /// Also give up the studies and profiles that have not run for this long
        #[arg(long, value_name = "AGE")]
        forget_after: Option<humantime::Duration>,
    },
    /// Check every stored byte, and take out what is damaged so that it is made again
    Verify(Place),
    #[command(flatten)]
    Share(crate::commands::share::Command),
    #[command(flatten)]
    Setup(crate::commands::setup::Command),
    /// List the stage kinds, or describe one
    Kinds {
        /// The kind to describe
        kind: Option<String>,
        /// Print the whole reference as Markdown
        #[arg(long, conflicts_with = "kind")]
        markdown: bool,
    },
    /// Print the manifest's JSON Schema, for completion in an editor
    Schema,
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
    /// Run one job. The engine starts itself this way.
    #[command(hide = true)]
    Job { spec: PathBuf },
    /// Clean up after a run. The engine starts itself this way.
    #[command(hide = true)]
    Reap { token: String },
    #[command(flatten)]
    Executor(crate::executor::Command),
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Drawing {
    Dot,
    Mermaid,
}

/// A manifest and its store.
#[derive(Args)]
pub struct Place {
    /// The study's manifest
    #[arg(value_hint = ValueHint::FilePath)]
    pub file: PathBuf,
    #[command(flatten)]
    stores: Stores,
}

impl Place {
    pub fn store(&self) -> Result<Store> {
        if let Err(why) = self.file.metadata() {
            return Err(UsageError(format!("cannot read {}: {why}", self.file.display())).into());
        }
        self.stores.open(&self.file)
    }
}

/// A store and its remote.
#[derive(Args)]
pub struct Stores {
    /// The store [default: $WAYMARK_STORE, or .waymark beside the manifest]
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    store: Option<PathBuf>,
    /// A shared cache: s3://BUCKET/PREFIX, a folder, or '' for none [default: $WAYMARK_REMOTE]
    #[arg(long, value_name = "URL|DIR")]
    remote: Option<OsString>,
    /// Take from the remote, and write nothing to it [default: $WAYMARK_REMOTE_READ_ONLY]
    #[arg(long)]
    remote_read_only: bool,
}

impl Stores {
    /// Opens the store of the study whose manifest is, or will be, at `manifest`.
    pub fn open(&self, manifest: &Path) -> Result<Store> {
        let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty());
        let root = self.store.clone().or_else(|| variable("WAYMARK_STORE").map(PathBuf::from));
        let store = Store::open(&root.unwrap_or_else(|| manifest.with_file_name(".waymark")))?;
        let remote = self.remote.clone().or_else(|| variable("WAYMARK_REMOTE"));
        let Some(remote) = remote.filter(|remote| !remote.is_empty()) else { return Ok(store) };
        let remote = waymark_remote::open(&remote)?;
        if remote.folder() == Some(store.root()) {
            return Err(UsageError("the remote and the store must be two folders".into()).into());
        }
        let read_only = self.remote_read_only || waymark_remote::is_on("WAYMARK_REMOTE_READ_ONLY")?;
        Ok(store.with_remote(remote, read_only, Arc::new(crate::commands::share::Plain)))
    }
}

/// A manifest with its parameters.
#[derive(Args)]
pub struct Study {
    #[command(flatten)]
    pub place: Place,
    /// Give a parameter another value; this wins over the profile
    #[arg(long, value_name = "NAME=VALUE", value_parser = setting)]
    set: Vec<(String, String)>,
    /// Use one of the study's profiles
    #[arg(short, long, value_name = "NAME")]
    profile: Option<String>,
}

impl Study {
    pub fn plan(&self, registry: &'static Registry) -> Result<Plan> {
        let overrides = Overrides { profile: self.profile.clone(), set: self.set.clone() };
        let plan = Plan::expand(Manifest::load(&self.place.file, &overrides)?, registry)?;
        plan.warnings.iter().for_each(|warning| say(&format!("warning: {warning}")));
        Ok(plan)
    }
}

fn setting(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("expected NAME=VALUE")?;
    Ok((name.to_owned(), value.to_owned()))
}

/// What `run` does and `plan` foresees.
#[derive(Args)]
pub struct Work {
    #[command(flatten)]
    pub study: Study,
    /// Only these stages or jobs, and what they read
    #[arg(value_name = "STAGE")]
    stages: Vec<String>,
    /// Run this stage or job from the start, even if it is cached
    #[arg(long, value_name = "STAGE")]
    force: Vec<String>,
    /// The cores to use [default: all]
    #[arg(short, long, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    /// What the jobs' declared memory may add up to [default: all]
    #[arg(long, value_name = "SIZE")]
    memory: Option<ByteSize>,
    #[command(flatten)]
    pub executor: crate::executor::Flags,
}

impl Work {
    pub fn options(&self) -> RunOptions {
        let mut options = RunOptions::default();
        options.targets.clone_from(&self.stages);
        options.force.clone_from(&self.force);
        options.budget.cores = self.jobs.map_or(options.budget.cores, usize::from);
        options.budget.memory = self.memory.map_or(options.budget.memory, |size| size.as_u64());
        self.executor.apply(&mut options);
        options
    }
}

/// A job's outputs, or one of them.
#[derive(Args)]
pub struct Output {
    #[command(flatten)]
    pub study: Study,
    /// A job and perhaps one of its files, such as `groups[seed=0]/summary.parquet`
    #[arg(value_name = "JOB[/FILE]")]
    pub target: String,
}
