//! Running jobs on a Slurm cluster.
//!
//! The run, or driver, does all that needs the plan or changes the store: it claims a key, writes
//! an order into the try's folder, submits it, and at the end publishes the outputs. The node
//! carries out the order, and writes what happens into the same folder. That folder is all that
//! the two share, so any later run can take a dead driver's place. Slurm is asked only whether a
//! job is still there, and needs no accounting.

mod client;
mod collect;
mod fate;
mod follow;
mod node;
mod queue;
mod request;
mod submission;
mod submit;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use client::{Client, Trouble};
pub use node::serve;
use queue::{Queue, Status};
use submission::Outcome;
pub(super) use submission::Submission;

use super::{Observer, RunOptions, locked};
use crate::UsageError;
use crate::key::Key;
use crate::plan::{JobId, Plan};
use crate::store::Store;
use crate::survey::State;

/// The most kinds of request that are tried out on Slurm before a run starts.
const CHECKED: usize = 32;

/// How a run submits its jobs.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Options {
    /// The partition of the stages that name none.
    pub partition: Option<String>,
    /// The most jobs to have queued or running at once.
    pub max_queued: usize,
    /// How long to wait between two questions to Slurm, while no job is known to be ending.
    pub poll: Duration,
    /// More options for `sbatch`, such as `--account=lab`. A stage's resources win over them.
    pub sbatch: Vec<String>,
}

impl Default for Options {
    fn default() -> Self {
        Self { partition: None, max_queued: 64, poll: Duration::from_secs(30), sbatch: Vec::new() }
    }
}

/// Whether `job` is submitted under this executor. It is, if it runs in a program other than
/// Waymark or asks for resources, unless its stage says otherwise.
pub fn takes(plan: &Plan, job: JobId) -> bool {
    let (own, policy) = (&plan.jobs[job], &plan.jobs[job].policy);
    let asks = policy.threads.is_some()
        || policy.memory > 0
        || policy.gpus.unwrap_or_else(|| own.configured.gpus()) > 0
        || policy.time.is_some()
        || policy.partition.is_some();
    policy.local.map_or(asks || plan.stage_of(job).kind.program.is_some(), |local| !local)
}

/// Whether `key` is with Slurm, or has ended there and waits for a run to take it in.
pub fn is_submitted(store: &Store, key: Key) -> bool {
    Submission::left_in(&store.visit(key))
        .is_ok_and(|left| left.is_some_and(|own| !own.is_withdrawn()))
}

/// Those of `jobs` that another run has submitted.
pub(super) fn left(store: &Store, states: &[State], jobs: &[JobId]) -> HashSet<JobId> {
    let submitted = |key| Submission::left_in(&store.visit(key)).is_ok_and(|left| left.is_some());
    jobs.iter().copied().filter(|job| states[*job].key().is_some_and(submitted)).collect()
}

/// One run's dealings with Slurm. A local run has some too, if it finds jobs that were left there.
pub(super) struct Cluster {
    /// None for a run that submits nothing.
    options: Option<Options>,
    client: Client,
    queue: Queue,
    observer: Arc<dyn Observer>,
    cancel: Arc<AtomicBool>,
    /// Held to submit, so that the controller gets one job at a time.
    turn: Mutex<()>,
    /// The tries to cancel at the end of an interrupted run.
    withdrawn: Mutex<Vec<Submission>>,
    /// How often each job has been lost through no fault of its own.
    losses: Mutex<HashMap<JobId, usize>>,
    warned: Mutex<HashSet<String>>,
}

impl Cluster {
    pub fn new(options: &RunOptions, observer: Arc<dyn Observer>) -> Self {
        let client = Client::new(options.cancel.clone());
        let poll = options.slurm.clone().unwrap_or_default().poll;
        Self {
            options: options.slurm.clone(),
            queue: Queue::new(client.clone(), poll, observer.clone()),
            client,
            observer,
            cancel: options.cancel.clone(),
            turn: Mutex::default(),
            withdrawn: Mutex::default(),
            losses: Mutex::default(),
            warned: Mutex::default(),
        }
    }

    pub fn takes(&self, plan: &Plan, job: JobId) -> bool {
        self.options.is_some() && takes(plan, job)
    }

    fn cancelled(&self) -> bool {
        self.cancel.load(Ordering::Relaxed)
    }

    /// Warns, unless this run has warned of `topic` before.
    fn warn_once(&self, topic: &str, message: &str) {
        if locked(&self.warned).insert(topic.to_owned()) {
            self.observer.warning(message);
        }
    }

    /// Waits, unless the run is cancelled first. Gives whether it goes on.
    fn pause(&self, time: Duration) -> bool {
        let start = Instant::now();
        while !self.cancelled() && start.elapsed() < time {
            std::thread::sleep(time.min(Duration::from_millis(100)));
        }
        !self.cancelled()
    }

    /// Finds, before any job starts, what Slurm is sure to refuse.
    pub fn check(&self, plan: &Plan, jobs: impl Iterator<Item = JobId>) -> Result<(), UsageError> {
        let Some(options) = &self.options else { return Ok(()) };
        options.sbatch.iter().try_for_each(|option| request::check_option(option))?;
        let mut requests = BTreeMap::new();
        for job in jobs.filter(|job| takes(plan, *job)) {
            requests.entry(request::of(plan, job, options)).or_insert(job);
        }
        if requests.is_empty() {
            return Ok(());
        }
        allow_open_files(options.max_queued);
        match self.queue.name() {
            Ok(_) => {}
            Err(Trouble::Unreachable(_)) => return Ok(()),
            Err(why) => return Err(UsageError(format!("cannot use Slurm: {why}"))),
        }
        for (request, job) in requests.into_iter().take(CHECKED) {
            if let Some(why) = self.client.objection(&request) {
                let (name, request) = (&plan.jobs[job].name, request.join(" "));
                return Err(UsageError(format!("Slurm refuses {name} ({request}): {why}")));
            }
        }
        Ok(())
    }

    /// Warns of the jobs that an earlier run left on Slurm, and that the study no longer has.
    pub fn mention_unneeded(&self, plan: &Plan, store: &Store, states: &[State]) {
        if self.options.is_none() {
            return;
        }
        let due = states.iter().filter(|state| state.record().is_none());
        let (due, since) = (due.filter_map(State::key).collect::<HashSet<_>>(), Instant::now());
        let unneeded = |key| {
            let workspace = store.take_over(key).ok()??;
            let left = Submission::left_in(&workspace).ok()?.filter(|left| !left.is_withdrawn())?;
            let order = left.order().ok().filter(|order| order.manifest == plan.manifest.path)?;
            match self.queue.status(&left.token, &order, since, true) {
                Status::Listed(row) if !row.is_over() => Some((order.launch.job, row.id)),
                _ if matches!(left.outcome(), Some(Outcome::Done(_))) => None,
                Status::Listed(_) | Status::Absent => {
                    left.release();
                    None
                }
                _ => None,
            }
        };
        let keys = store.begun().unwrap_or_default().into_iter().filter(|key| !due.contains(key));
        for (job, id) in keys.filter_map(unneeded) {
            self.observer.warning(&format!(
                "an earlier run left {job} on Slurm, and this one has no use for it; \
                 `scancel {id}` ends it"
            ));
        }
    }

    /// Cancels, with one request, the jobs that the run gave up when it was interrupted.
    pub fn cancel_withdrawn(&self) {
        let withdrawn = std::mem::take(&mut *locked(&self.withdrawn));
        if withdrawn.is_empty() {
            return;
        }
        let cancel = |rows: HashMap<String, queue::Row>| {
            let rows = withdrawn.iter().filter_map(|own| rows.get(&own.token));
            self.client.cancel(rows.filter(|row| !row.is_over()).map(|row| &*row.id).collect())
        };
        match self.queue.rows().and_then(cancel) {
            Ok(()) => withdrawn.iter().for_each(Submission::release),
            Err(why) => self.observer.warning(&format!(
                "cannot cancel the jobs on Slurm ({why}); they will stop by themselves"
            )),
        }
    }
}

/// Each submitted job keeps two files open here, and the usual limit is 1024.
fn allow_open_files(jobs: usize) {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    let (limit, wanted) =
        (getrlimit(Resource::Nofile), (jobs as u64).saturating_mul(4).saturating_add(512));
    if limit.current.is_some_and(|current| current < wanted) {
        let current = Some(wanted.min(limit.maximum.unwrap_or(wanted)));
        let _ = setrlimit(Resource::Nofile, Rlimit { current, ..limit });
    }
}
