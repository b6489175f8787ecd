//! Running one job, on this machine or on a cluster.

mod copies;
mod depfile;
mod executor;
mod idle_cores;
mod incremental;
mod inputs;
mod launch;
mod live;
mod local;
mod process;
mod reaper;
mod resources;
mod shell;
pub mod slurm;
mod snapshot;
mod unsaved;
mod user_files;
mod venv;
mod watch;

pub(crate) use copies::remove_unused_copies;
pub(crate) use executor::{Attempt, Executor, Outcome};
pub(crate) use incremental::save_state;
pub(crate) use inputs::{Inputs, VerifiedOutputs};
pub use live::Activity;
pub(crate) use local::Local;
pub(crate) use process::new_token;
pub(crate) use reaper::kill_attempt;
pub use reaper::reap;
pub use resources::Budget;
pub(crate) use resources::Demand;
pub use shell::shell;
pub use unsaved::adopt;
pub use watch::{Watched, watch};
