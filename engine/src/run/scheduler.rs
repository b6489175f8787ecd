//! When each job runs: after its parents, within its executor's capacity, and again if it fails.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Result, anyhow};

use super::allocator::{Allocator, Grant, Rank};
use super::dag;
use super::options::RunOptions;
use super::runner::{Attempted, Runner, Slot};
use crate::execute::Executor;
use crate::lock::locked;
use crate::observer::{Ending, Observer};
use crate::plan::{JobId, Plan};
use crate::status::{Parents, State};

/// An executor, and the allocator of its capacity.
pub(super) struct Pool {
    pub executor: Arc<dyn Executor>,
    pub allocator: Arc<Allocator>,
}

/// A job that is over.
#[derive(Clone)]
pub(super) struct JobResult {
    pub job: JobId,
    pub ending: Ending,
    pub state: State,
}

pub(super) struct Scheduler {
    pub plan: Arc<Plan>,
    pub options: RunOptions,
    pub runner: Runner,
    pub pools: Vec<Pool>,
    /// The state of each job when the run began.
    pub states: Vec<State>,
    /// For each job, the estimated time from its start to the end of all that reads it.
    pub priorities: Vec<f64>,
    /// For each job, the best rank among the jobs that read it.
    pub best_readers: Vec<Option<Rank>>,
    /// The jobs that an earlier run left with an executor, each with the place that it has there.
    pub detached: Mutex<HashMap<JobId, Grant>>,
    pub observer: Arc<dyn Observer>,
    /// Called, on a thread that may block, as soon as a job's outputs are in the store.
    pub on_stored: Box<dyn Fn(&JobResult) + Send + Sync>,
    pub failed: AtomicBool,
}

impl Scheduler {
    pub fn run(self: &Arc<Self>, jobs: &[JobId]) -> Result<Vec<Arc<JobResult>>> {
        let capacity = self.pools.iter().map(|pool| pool.executor.capacity().cores);
        // For each job that runs, another may be storing its outputs.
        let threads = capacity.fold(0, usize::saturating_add).saturating_mul(2).min(jobs.len());
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_time()
            .max_blocking_threads(threads + locked(&self.detached).len() + 1)
            .build()?;
        for pool in &self.pools {
            runtime.spawn(pool.allocator.clone().serve());
        }
        let scheduler = self.clone();
        let work = Arc::new(move |job, parents| Box::pin(scheduler.clone().job(job, parents)) as _);
        let results = runtime.block_on(dag::run(jobs, |job| self.plan.jobs[job].parents(), work));
        self.pools.iter().for_each(|pool| pool.executor.shut_down());
        results
    }

    /// After a failure, jobs that are running go on to their end, and no other starts.
    fn stopping(&self) -> bool {
        self.options.cancel.load(Ordering::Relaxed)
            || (self.failed.load(Ordering::Relaxed) && !self.options.keep_going)
    }

    /// `finished` has those of the job's parents that were not cached when the run began.
    async fn job(self: Arc<Self>, job: JobId, finished: Vec<Arc<JobResult>>) -> JobResult {
        let finished: HashMap<_, _> = finished.iter().map(|own| (own.job, &own.state)).collect();
        let outputs = |parent| {
            let state = finished.get(&parent).copied().unwrap_or(&self.states[parent]);
            Some((parent, (state.key()?, state.record()?.clone())))
        };
        let mut result =
            JobResult { job, ending: Ending::Skipped, state: self.states[job].clone() };
        // The grant is held until the ending is known, so that no job starts after a failure.
        let mut grant = None;
        if let Some(parents) = self.plan.jobs[job].parents().map(outputs).collect() {
            let ending = self.attempts(job, Arc::new(parents), &mut result.state, &mut grant).await;
            result.ending = ending.unwrap_or_else(|why| Ending::Failed {
                why: why.to_string(),
                log_tail: String::new(),
            });
        }
        self.failed.fetch_or(matches!(result.ending, Ending::Failed { .. }), Ordering::Relaxed);
        self.observer.finished(&self.plan.jobs[job].name, &result.ending);
        result
    }

    /// Makes attempts at `job` until it has an ending.
    async fn attempts(
        self: &Arc<Self>,
        job: JobId,
        parents: Arc<Parents>,
        state: &mut State,
        grant: &mut Option<Grant>,
    ) -> Result<Ending> {
        let (name, retries) = (&self.plan.jobs[job].name, self.plan.jobs[job].policy.retries);
        let pool = self.pools.iter().find(|pool| pool.executor.accepts(&self.plan, job));
        let Pool { executor, allocator } = pool.ok_or_else(|| anyhow!("no executor takes it"))?;
        let (mut failures, mut waits) = (0, 0);
        *grant = locked(&self.detached).remove(&job);
        loop {
            let reattaches = grant.is_some();
            if !reattaches {
                let demand = executor.demand(&self.plan, job)?;
                *grant = allocator.acquire(demand, self.priorities[job], job).await;
                if self.stopping() {
                    return Ok(Ending::Skipped);
                }
            }
            let granted = grant.as_ref().filter(|_| !reattaches).map(|grant| grant.held.clone());
            let (own, executor, parents, mut now) =
                (self.clone(), executor.clone(), parents.clone(), state.clone());
            let allocator = allocator.clone();
            let attempted;
            (attempted, *state) = tokio::task::spawn_blocking(move || {
                let free_cores = &|cores| allocator.free_early(job, cores, own.best_readers[job]);
                let slot = granted.as_ref().map(|granted| Slot {
                    executor: &*executor,
                    granted,
                    free_cores,
                });
                let attempted = own.runner.attempt(job, &parents, slot, &mut now);
                if let (Attempted::Ended(ending), State::Cached { .. }) = (&attempted, &now) {
                    (own.on_stored)(&JobResult { job, ending: ending.clone(), state: now.clone() });
                }
                (attempted, now)
            })
            .await?;

            let still_detached =
                reattaches && matches!(attempted, Attempted::Busy) && !self.stopping();
            let pause = match attempted {
                Attempted::Ended(Ending::Failed { why, .. })
                    if failures < retries && !self.stopping() =>
                {
                    failures += 1;
                    self.observer.warning(&format!("{name}: {why}; retry {failures} of {retries}"));
                    Duration::from_millis(100 << failures.min(4))
                }
                Attempted::Ended(ending) => return Ok(ending),
                Attempted::Lost => Duration::ZERO,
                Attempted::Busy => {
                    waits += 1;
                    if waits == 8 {
                        self.observer.waiting(name);
                    }
                    Duration::from_millis(5 << waits.min(7))
                }
            };
            // The job that it waits for may need these very cores.
            grant.take_if(|_| !still_detached);
            tokio::time::sleep(pause).await;
        }
    }
}
