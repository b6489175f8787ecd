//! One pass over a plan: look every job up, and run those that the store lacks.

use std::collections::HashMap;
use std::sync::mpsc::Sender;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use super::allocator::{Allocator, rank};
use super::executors;
use super::options::RunOptions;
use super::runner::Runner;
use super::scheduler::{JobResult, Pool, Scheduler};
use super::summary::Tally;
use crate::estimate::{critical_paths, durations};
use crate::execute::{Executor, new_token, remove_unused_copies};
use crate::key::Key;
use crate::lock::{Lock, locked};
use crate::observer::{Ending, Observer};
use crate::plan::{JobId, Plan};
use crate::results;
use crate::status::{CacheStatus, State};
use crate::store::Store;
use crate::store::local::Pins;

/// How often, at most, `results/` is brought up to date while jobs run.
const SHOW_EVERY: Duration = Duration::from_secs(30);

/// What all the passes of a run share.
#[derive(Clone, Copy)]
pub(super) struct Run<'a> {
    pub store: &'a Store,
    pub options: &'a RunOptions,
    pub observer: &'a Arc<dyn Observer>,
    pub uploads: &'a Sender<Key>,
}

pub(super) struct Pass<'a> {
    run: Run<'a>,
    plan: &'a Arc<Plan>,
    executors: Vec<Arc<dyn Executor>>,
    /// Names the pass among all that use the store.
    token: String,
}

/// How a pass left the plan.
pub(super) struct Passed {
    pub states: Vec<State>,
    /// Whether a job that ran elsewhere turned out to lack a file, and so must run in another pass.
    pub lost_outputs: bool,
    /// These keep `gc` from the jobs until the study's list of used keys has them.
    pub pins: Option<Pins>,
    pub no_gc: Lock,
}

impl<'a> Pass<'a> {
    pub fn new(run: Run<'a>, plan: &'a Arc<Plan>) -> Self {
        let token = new_token();
        Self {
            run,
            plan,
            executors: executors::all(&run.store.local, run.options, run.observer, &token),
            token,
        }
    }

    /// Brings the `needed` jobs up to date, running those that `force` names even if they are.
    pub fn run(
        self,
        needed: &[JobId],
        force: &[String],
        no_gc: Lock,
        tally: &mut Tally,
    ) -> Result<Passed> {
        let (plan, store) = (self.plan, self.run.store);
        let mut states = CacheStatus::for_run(plan, store, needed, force)?.states;
        let losses = store.puller.losses();
        let is_pending = |job: &JobId| {
            states[*job].record().is_none() && !tally.failed.contains(&plan.jobs[*job].name)
        };
        let pending: Vec<_> = needed.iter().copied().filter(is_pending).collect();
        let detached = self.preflight(&pending, &states)?;
        self.run.observer.begun(pending.len());
        if pending.is_empty() {
            return Ok(Passed { states, lost_outputs: false, pins: None, no_gc });
        }

        let scheduler = Arc::new(self.scheduler(&states, detached, force)?);
        drop(no_gc);
        for result in scheduler.run(&pending)? {
            let name = plan.jobs[result.job].name.clone();
            match result.ending {
                Ending::Ran { .. } => drop(tally.ran.insert(name)),
                Ending::Failed { .. } => drop(tally.failed.insert(name)),
                Ending::Cached | Ending::Skipped => {}
            }
            states[result.job] = result.state.clone();
        }
        let pins = Arc::into_inner(scheduler).context("a job outlived its run")?.runner.pins;
        let no_gc = store.local.root.block_gc()?;
        remove_unused_copies(&store.local.root);
        look_up_unreached(plan, store, &mut states)?;
        Ok(Passed { states, lost_outputs: store.puller.losses() > losses, pins: Some(pins), no_gc })
    }

    /// Lets each executor check the jobs that it will get. Returns the jobs that an earlier run left
    /// with an executor, each with that executor's position.
    fn preflight(&self, pending: &[JobId], states: &[State]) -> Result<HashMap<JobId, usize>> {
        let (mut detached, mut new) = (HashMap::new(), vec![Vec::new(); self.executors.len()]);
        let first = |test: &dyn Fn(&dyn Executor) -> bool| {
            self.executors.iter().position(|own| test(&**own))
        };
        for &job in pending {
            let workspace = states[job].key().map(|key| self.run.store.local.work.open(key));
            match workspace.and_then(|at| first(&|own| own.has_detached(&at).unwrap_or(false))) {
                Some(executor) => drop(detached.insert(job, executor)),
                None => first(&|own| own.accepts(self.plan, job))
                    .into_iter()
                    .for_each(|at| new[at].push(job)),
            }
        }
        for (executor, jobs) in self.executors.iter().zip(new) {
            executor.preflight(self.plan, &jobs, states)?;
        }
        Ok(detached)
    }

    /// Pins the keys that are known, and takes what is no longer current out of `results/`.
    fn scheduler(
        self,
        states: &[State],
        detached: HashMap<JobId, usize>,
        force: &[String],
    ) -> Result<Scheduler> {
        let (plan, local) = (self.plan, &self.run.store.local);
        let last = local.gc_roots(&plan.manifest).last_keys();
        // A job that was never timed counts for a second, so the path with the most jobs leads.
        let weights = states.iter().zip(durations(plan, &local.records, states, &last));
        let weights =
            weights.map(|(state, seconds)| state.record().map_or(seconds.unwrap_or(1.0), |_| 0.0));
        let pool = |executor: &Arc<dyn Executor>| Pool {
            allocator: Allocator::new(executor.capacity()),
            executor: executor.clone(),
        };
        let pools: Vec<_> = self.executors.iter().map(pool).collect();
        let places =
            detached.into_iter().map(|(job, at)| (job, pools[at].allocator.overcommit(job)));
        let on_stored = Box::new(self.on_stored(states));

        let runner = Runner::new(
            plan.clone(),
            self.run.store.clone(),
            self.executors,
            self.token,
            plan.marked(force)?,
        )?;
        let keys = plan.jobs.iter().zip(states);
        runner.pins.add(keys.filter_map(|(job, state)| Some((job.name.as_str(), state.key()?))))?;
        results::show(plan, self.run.store, states, &**self.run.observer)?;
        let priorities = critical_paths(plan, weights.collect());
        let mut best_readers = vec![None; plan.jobs.len()];
        for (id, job) in plan.jobs.iter().enumerate() {
            for parent in job.parents() {
                best_readers[parent] = best_readers[parent].max(Some(rank(priorities[id], id)));
            }
        }
        Ok(Scheduler {
            plan: plan.clone(),
            options: self.run.options.clone(),
            runner,
            detached: Mutex::new(places.collect()),
            pools,
            states: states.to_vec(),
            priorities,
            best_readers,
            observer: self.run.observer.clone(),
            on_stored,
            failed: false.into(),
        })
    }

    /// Queues each new job for the remote, and lets a long study show its results as they come.
    fn on_stored(&self, states: &[State]) -> impl Fn(&JobResult) + Send + Sync + use<> {
        let (plan, store, observer) =
            (self.plan.clone(), self.run.store.clone(), self.run.observer.clone());
        let (states, shown) = (Mutex::new(states.to_vec()), Mutex::new(Instant::now()));
        let uploads = self.run.uploads.clone();
        move |result| {
            locked(&states)[result.job] = result.state.clone();
            let Ending::Ran { seconds } = result.ending else { return };
            let _ = result.state.key().map(|key| uploads.send(key));
            // Short jobs wait for a long one, or for the end of the run, which reports any error.
            if let Ok(mut shown) = shown.try_lock()
                && seconds >= 1.0
                && shown.elapsed() >= SHOW_EVERY
                && let Ok(_no_gc) = store.local.root.block_gc()
            {
                let states = locked(&states).clone();
                let _ = results::show(&plan, &store, &states, &*observer);
                *shown = Instant::now();
            }
        }
    }
}

/// Looks up the jobs that the pass did not get to. One whose inputs came out as before is cached.
fn look_up_unreached(plan: &Plan, store: &Store, states: &mut [State]) -> Result<()> {
    let waits = |state: &State| matches!(state, State::Waiting { .. });
    if states.iter().any(waits) {
        let now = CacheStatus::take(plan, store, &[])?.states;
        for (id, job) in plan.jobs.iter().enumerate() {
            let agrees = |parent: JobId| {
                states[parent].record().is_some() && states[parent].key() == now[parent].key()
            };
            if waits(&states[id]) && job.parents().all(agrees) {
                states[id] = now[id].clone();
            }
        }
    }
    Ok(())
}
