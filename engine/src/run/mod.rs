//! Bringing a study up to date.

mod allocator;
mod attempt;
mod dag;
mod inputs;
mod launch;
mod process;
mod reaper;
mod scheduler;
pub mod slurm;
mod summary;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Instant, SystemTime};

pub use allocator::Budget;
use anyhow::{Context, Result};
pub(crate) use inputs::copy_out;
pub use reaper::reap;
use scheduler::{Scheduler, demand};
use slurm::Cluster;
pub use summary::Summary;
use summary::{remember, summarise, with_unreached};
use waymark_kind::Progress;

use crate::UsageError;
use crate::fingerprint::mount;
use crate::plan::Plan;
use crate::store::Store;
use crate::survey::{State, Survey};

/// What to run, and with what.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct RunOptions {
    /// The stages or jobs to bring up to date, with all that they read. Empty for every job.
    pub targets: Vec<String>,
    /// The stages or jobs to run from the start even if they are cached.
    pub force: Vec<String>,
    /// Whether to start other jobs after one has failed.
    pub keep_going: bool,
    /// What may be used at once on this machine.
    pub budget: Budget,
    /// How to submit jobs to Slurm. With none, they all run on this machine.
    pub slurm: Option<slurm::Options>,
    /// Set this, from any thread or a signal handler, to stop the run and its jobs.
    pub cancel: Arc<AtomicBool>,
}

impl Default for RunOptions {
    fn default() -> Self {
        Self {
            targets: Vec::new(),
            force: Vec::new(),
            keep_going: false,
            budget: Budget::of_machine(),
            slurm: None,
            cancel: Arc::default(),
        }
    }
}

impl RunOptions {
    /// For each job of `plan`, whether the run is to bring it up to date.
    pub(crate) fn needed(&self, plan: &Plan) -> Result<Vec<bool>, UsageError> {
        match self.targets[..] {
            [] => Ok(vec![true; plan.jobs.len()]),
            _ => Ok(plan.with_ancestors(plan.marked(&[&self.targets[..], &self.force].concat())?)),
        }
    }
}

/// What became of a job.
#[derive(Debug, Clone)]
#[allow(missing_docs, reason = "the fields say what they are")]
pub enum Ending {
    /// It ran, and its outputs are stored.
    Ran { seconds: f64 },
    /// The store had its outputs.
    Cached,
    /// It failed, and nothing of it is stored.
    Failed { why: String, log_tail: String },
    /// A job before it failed, or the run stopped first.
    Skipped,
}

/// Hears of a run as it goes, from several threads.
#[allow(unused_variables)]
pub trait Observer: Send + Sync {
    /// `pending` jobs were not found in the store; each will be `finished`.
    fn begun(&self, pending: usize) {}
    /// The job is in a cluster's hands; `how` says under what number.
    fn queued(&self, job: &str, how: &str) {}
    /// A try at the job has started.
    fn started(&self, job: &str) {}
    /// The job has come this far.
    fn progress(&self, job: &str, progress: &Progress) {}
    /// The job waits for another that has the same key.
    fn waiting(&self, job: &str) {}
    /// The job has its ending.
    fn finished(&self, job: &str, ending: &Ending) {}
    /// News that is no fault, such as a long transfer.
    fn note(&self, message: &str) {}
    /// Something that the user should know.
    fn warning(&self, message: &str) {}
}

/// Runs the jobs of `plan` that `store` lacks, and shows the outputs in `results/`.
///
/// Jobs and the reaper run as this executable, which must answer `job SPEC` with
/// [`waymark_kind::serve`] and `reap TOKEN` with [`reap`]. For Slurm it must also answer
/// `node FOLDER` with [`slurm::serve`].
pub fn run(
    plan: &Arc<Plan>,
    store: &Store,
    options: &RunOptions,
    observer: Arc<dyn Observer>,
) -> Result<Summary> {
    let (started, clock) = (SystemTime::now(), Instant::now());
    let needed = options.needed(plan)?;
    store.create()?;
    store.check_host()?;
    if let Some(why) = mount::local_locks(store.root()) {
        store.tie_to_host(&why)?.inspect(|warning| observer.warning(warning));
    }
    let mut hold = store.hold()?;
    let survey = Survey::for_run(plan, store, options)?;
    let pending: Vec<_> = (0..needed.len())
        .filter(|job| needed[*job] && survey.states[*job].record().is_none())
        .collect();
    let cluster = Cluster::new(options, observer.clone());
    let left = slurm::left(store, &survey.states, &pending);
    let new = || pending.iter().copied().filter(|job| !left.contains(job));
    new()
        .filter(|job| !cluster.takes(plan, *job))
        .try_for_each(|job| demand(plan, job, options).map(drop))?;
    cluster.check(plan, new())?;
    cluster.mention_unneeded(plan, store, &survey.states);
    observer.begun(pending.len());

    let (states, endings, pins) = if pending.is_empty() {
        (survey.states, Vec::new(), None)
    } else {
        let scheduler =
            Arc::new(Scheduler::prepare(plan, store, options, observer.clone(), survey, cluster)?);
        drop(hold);
        scheduler.run(&pending, &left)?;
        let scheduler = Arc::into_inner(scheduler).context("a job outlived its run")?;
        hold = store.hold()?;
        let states = with_unreached(plan, store, std::mem::take(&mut locked(&scheduler.states)))?;
        (states, std::mem::take(&mut *locked(&scheduler.endings)), Some(scheduler.pins))
    };

    let mut summary = summarise(plan, &needed, states, &endings);
    summary.interrupted = options.cancel.load(Ordering::Relaxed) && !summary.skipped.is_empty();
    let (shown, remembered) = rayon::join(
        || show_results(plan, store, &summary.states, &*observer),
        || remember(plan, store, options, &summary, pins, started, clock),
    );
    if let Err(why) = remembered {
        observer.warning(&format!("this run is missing from the study's history: {why:#}"));
    }
    match shown {
        // On a full disk, say, the failed jobs are the news.
        Err(why) if !summary.failed.is_empty() => observer.warning(&format!("{why:#}")),
        shown => shown?,
    }
    drop(hold);
    Ok(summary)
}

fn show_results(
    plan: &Plan,
    store: &Store,
    states: &[State],
    observer: &dyn Observer,
) -> Result<()> {
    for moved in crate::results::show(plan, store, states)? {
        observer
            .warning(&format!("a file in results/ was edited, and is now at {}", moved.display()));
    }
    Ok(())
}

/// No lock here guards an invariant that a panic could break.
fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
