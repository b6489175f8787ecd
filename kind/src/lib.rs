//! The interface between Waymark's engine and its stage kinds.
//!
//! A kind is a parameter struct that implements [`Kind`] (what it reads and writes) and [`Run`]
//! (the work). Its doc comments become `waymark kinds`, the JSON Schema and the reference page,
//! and its `#[schemars(range(..))]` attributes are enforced by `waymark check`.

mod columns;
mod files;
mod job;
mod params;
mod ports;
mod program;
mod registry;
mod study;
mod suggest;

use std::path::Path;

pub use columns::Column;
pub use files::{write_atomically, write_via};
pub use job::{EarlierRun, Event, Job, JobSpec, Message, Progress};
pub use params::{ParamError, Step, parse};
pub use ports::{ANY, Output, Port, TABLE, Wire, Wiring};
pub use program::{find_program, serve};
pub use registry::{Configured, Entry, Registry};
use schemars::JsonSchema;
use serde::{Serialize, de::DeserializeOwned};
pub use study::{JobInfo, StageInfo, StudyInfo};
pub use suggest::{nearest, suggestion};

/// What nearly every kind needs. `SmartDefault` derives `Default` from a `#[default(..)]` on each
/// parameter, so that its default stands beside its description and its range.
pub mod prelude {
    pub use anyhow::{Context as _, Result, bail, ensure};
    pub use schemars::JsonSchema;
    pub use serde::{Deserialize, Serialize};
    pub use smart_default::SmartDefault;

    pub use crate::{ANY, Job, Kind, Output, ParamError, Port, Run, TABLE, Wiring, columns};
}

/// Adds facts about the whole study to the copy of a job's outputs in `results/`.
pub type Presenter = fn(folder: &Path, study: &StudyInfo) -> anyhow::Result<()>;

/// What a stage kind reads and writes. The implementing struct holds its `with:` parameters, and
/// should carry `#[serde(deny_unknown_fields)]`.
///
/// The struct as serialised goes into the job's key, less the fields that are null. A parameter
/// added later leaves old keys alone if it is an `Option`, or has `skip_serializing_if` at the
/// value that gives the old behaviour.
pub trait Kind: Serialize + DeserializeOwned + JsonSchema + Send + Sync + 'static {
    /// The name that a manifest gives as `kind:`.
    const NAME: &'static str;
    /// Raise this whenever the same parameters and inputs would give other outputs.
    const VERSION: u32;
    /// The inputs that it reads.
    const INPUTS: &'static [Port] = &[];
    /// The outputs that it writes. A port given a bare stage name gets the first that fits.
    const OUTPUTS: &'static [Output];
    /// Parameters that cannot change the outputs, such as a time-out. They stay out of the key.
    const NOT_IN_KEY: &'static [&'static str] = &[];
    /// Whether it gives the same bytes at any thread count and gains from more. Such a job gets
    /// the cores that no other job wants.
    const PARALLEL: bool = false;
    /// Whether a running job asks [`Job::cores`] how many threads to use. It then also gets the
    /// cores that come free while it runs.
    const ELASTIC: bool = false;
    /// Parameters in which a job may differ from a finished one and still reuse some of its work,
    /// such as a number of epochs. See [`Job::earlier_runs`].
    const INCREMENTAL: &'static [&'static str] = &[];
    /// Set by a kind whose outputs show what no key may hold, such as stage names and durations.
    const PRESENT: Option<Presenter> = None;
    /// Like [`Kind::resolve`], for a value that the typed parameters cannot hold: it edits `with:`
    /// before that is parsed.
    const RESOLVE_WITH: Option<fn(&mut serde_json::Value)> = None;

    /// Reads a stage's `with:`.
    fn parse(with: &serde_json::Value) -> Result<Self, ParamError> {
        parse(with)
    }

    /// Replaces a parameter that names something that moves, such as a branch, by what it names
    /// now, so that the key holds that. It is called when a study is planned, and never in a job.
    /// What cannot be resolved must stay as it is, and make the job fail.
    fn resolve(&mut self) {}

    /// Finds, before any job starts, the faults that types and ranges cannot express.
    fn check(&self, _inputs: &Wiring) -> Result<(), ParamError> {
        Ok(())
    }

    /// The columns of the table `file`, if they can be known before it is written. Override this
    /// where they depend on parameters or inputs, so that readers are checked too.
    fn columns(&self, file: &str, _inputs: &Wiring) -> Option<Vec<String>> {
        Self::OUTPUTS.iter().find(|output| output.path == file)?.fixed_columns()
    }

    /// Why these parameters will not write `file`, though it matches one of [`Kind::OUTPUTS`].
    fn withholds(&self, _file: &str) -> Option<String> {
        None
    }

    /// The GPUs that a job needs unless its stage says otherwise.
    fn gpus(&self) -> usize {
        0
    }

    /// A few words for `waymark plan` on what running would cost, such as a count of paid
    /// requests. It may read `job`'s inputs and kept folder, and must write nothing.
    fn forecast(&self, _job: &Job) -> Option<String> {
        None
    }
}

/// The work of a kind.
pub trait Run: Kind {
    /// Writes the outputs into [`Job::out`]. They must depend on nothing but the parameters and
    /// the inputs' content: no times, paths or hash-map order.
    fn run(&self, job: &Job) -> anyhow::Result<()>;
}
