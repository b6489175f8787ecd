//! Plans, schedules and caches the jobs of a Waymark study. It knows no graph, model or paper.
//!
//! Data flows one way, and each step is a function of the one before:
//!
//! | step | gives |
//! |---|---|
//! | [`Manifest::load`] | the study as written, with source positions |
//! | [`Plan::expand`] | checked jobs, one for each point of each sweep |
//! | [`Survey::take`] | each job's key, and whether the [`Store`] has it |
//! | [`run()`] | the missing jobs' outputs, in the store and in `results/` |

mod command;
mod content;
mod diff;
mod explain;
mod fingerprint;
mod key;
mod limits;
mod manifest;
mod plan;
mod results;
mod run;
mod schema;
mod share;
mod store;
mod survey;

pub use command::{COMMAND, register};
pub use content::Digest;
pub use diff::{Diff, JobDiff, diff};
pub use explain::{Forecast, Outlook, Reason, explain};
pub use key::{Change, Key};
pub use manifest::{Manifest, ManifestError, Overrides};
pub use plan::{Job, JobId, Plan, Stage};
pub use results::{is_presented, shown_at};
pub use run::{Budget, Ending, Observer, RunOptions, Summary, reap, slurm};
pub use schema::manifest_schema;
pub use share::{Export, Import, Imported, Packed, Transferred, pull, push, run};
pub use store::{
    Access, Collected, GcOptions, Provenance, Record, Remote, RemoteStatus, RunEntry, Store,
    Verified,
};
pub use survey::{State, Survey};

/// A request that cannot be met as it was made, such as a stage that the study lacks.
#[derive(Debug)]
pub struct UsageError(pub String);

impl std::fmt::Display for UsageError {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for UsageError {}
