//! Running the jobs that the store lacks, side by side within the budget.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::Result;

use super::allocator::{Allocator, Demand, Grant};
use super::attempt::{Site, Tried};
use super::inputs::Verified;
use super::process::{GRACE, Supervisor, new_token};
use super::slurm::Cluster;
use super::{Budget, Ending, Observer, RunOptions, dag, locked, show_results};
use crate::UsageError;
use crate::explain::{chain_lengths, estimates};
use crate::key::Key;
use crate::plan::{JobId, Plan};
use crate::store::{Pins, Store};
use crate::survey::{State, Survey};

/// How often, at most, `results/` is brought up to date while jobs run.
const SHOW_EVERY: Duration = Duration::from_secs(30);

/// What the jobs of one run share.
pub(super) struct Scheduler {
    pub plan: Arc<Plan>,
    pub store: Store,
    options: RunOptions,
    pub observer: Arc<dyn Observer>,
    pub supervisor: Supervisor,
    pub cluster: Cluster,
    pub pins: Pins,
    /// Names this run among all runs on the machine and in the store.
    pub token: String,
    pub forced: Vec<bool>,
    /// For each job, the estimated time from its start to the end of all that reads it.
    chains: Vec<f64>,
    pub states: Mutex<Vec<State>>,
    pub endings: Mutex<Vec<Option<Ending>>>,
    /// The keys that this run has computed.
    pub computed: Mutex<HashSet<Key>>,
    /// The forced jobs whose saved state this run has thrown away.
    pub restarted: Mutex<HashSet<JobId>>,
    pub verified: Verified,
    pub tries: AtomicUsize,
    failed: AtomicBool,
    shown: Mutex<Instant>,
}

/// What jobs wait their turn for.
struct Pools {
    here: Arc<Allocator>,
    /// The places in a cluster's queue, counted as cores.
    queue: Arc<Allocator>,
    /// The places of the jobs that an earlier run left in that queue.
    taken: Mutex<HashMap<JobId, Grant>>,
}

/// What `job` needs here, with its threads cut to the budget so that a manifest runs anywhere.
pub(super) fn demand(plan: &Plan, job: JobId, options: &RunOptions) -> Result<Demand, UsageError> {
    let budget = &options.budget;
    let (name, policy) = (&plan.jobs[job].name, &plan.jobs[job].policy);
    let gpus = policy.gpus.unwrap_or_else(|| plan.jobs[job].configured.gpus());
    if gpus > budget.gpus.len() {
        let found = budget.gpus.len();
        return Err(UsageError(format!(
            "{name} needs {gpus} CUDA GPU(s), and this machine shows {found}"
        )));
    }
    if policy.memory > budget.memory {
        let [needed, allowed] = [policy.memory, budget.memory].map(bytesize::ByteSize);
        return Err(UsageError(format!(
            "{name} needs {needed} of memory, and the run has {allowed}"
        )));
    }
    // The idle cores of a cluster's login node are other people's.
    let elastic =
        policy.threads.is_none() && plan.stage_of(job).kind.parallel && options.slurm.is_none();
    Ok(Demand {
        threads: policy.threads.unwrap_or(1).min(budget.cores),
        elastic,
        memory: policy.memory,
        gpus,
    })
}

impl Scheduler {
    /// Pins what the survey found, and takes what is no longer current out of `results/`.
    pub fn prepare(
        plan: &Arc<Plan>,
        store: &Store,
        options: &RunOptions,
        observer: Arc<dyn Observer>,
        survey: Survey,
        cluster: Cluster,
    ) -> Result<Self> {
        let token = new_token();
        let (study, profile) = (store.study(&plan.manifest), plan.manifest.profile.as_deref());
        let seconds = estimates(plan, store, &survey, &study.last_keys(profile));
        // With nothing to go by, each job counts for a second, and the chain with the most jobs leads.
        let weight = |(state, seconds): (&State, Option<f64>)| {
            if state.record().is_some() { 0.0 } else { seconds.unwrap_or(1.0) }
        };
        let chains = chain_lengths(plan, survey.states.iter().zip(seconds).map(weight).collect());

        let pins = study.pins(profile, &token)?;
        pins.add(
            plan.jobs
                .iter()
                .zip(&survey.states)
                .filter_map(|(job, state)| Some((job.name.as_str(), state.key()?))),
        )?;
        show_results(plan, store, &survey.states, &*observer)?;
        Ok(Self {
            plan: plan.clone(),
            store: store.clone(),
            options: options.clone(),
            observer,
            supervisor: Supervisor::start(&token, options.cancel.clone(), GRACE)?,
            cluster,
            pins,
            token,
            forced: plan.marked(&options.force)?,
            chains,
            states: Mutex::new(survey.states),
            endings: Mutex::new(vec![None; plan.jobs.len()]),
            computed: Mutex::default(),
            restarted: Mutex::default(),
            verified: Mutex::default(),
            tries: 0.into(),
            failed: false.into(),
            shown: Mutex::new(Instant::now()),
        })
    }

    /// Runs `jobs`, of which an earlier run has `left` some on a cluster.
    pub fn run(self: &Arc<Self>, jobs: &[JobId], left: &HashSet<JobId>) -> Result<()> {
        let places = self.options.slurm.as_ref().map_or(0, |slurm| slurm.max_queued.max(1));
        let threads = self.options.budget.cores.saturating_add(places).min(jobs.len()) + left.len();
        let mut builder = tokio::runtime::Builder::new_current_thread();
        let runtime = builder.enable_time().max_blocking_threads(threads + 1).build()?;
        let pools = Arc::new(Pools {
            here: Allocator::new(self.options.budget.clone()),
            queue: Allocator::new(Budget { cores: places, memory: 0, gpus: Vec::new() }),
            taken: Mutex::default(),
        });
        locked(&pools.taken).extend(left.iter().map(|job| (*job, pools.queue.seize())));
        runtime.spawn(pools.here.clone().serve());
        runtime.spawn(pools.queue.clone().serve());
        let scheduler = self.clone();
        let work = move |job, ready| scheduler.clone().job(pools.clone(), job, ready);
        let walked = runtime.block_on(dag::walk(jobs, |job| self.plan.jobs[job].parents(), work));
        self.cluster.cancel_withdrawn();
        walked
    }

    /// After a failure, jobs that are running go on to their end, and no other starts.
    fn stopping(&self) -> bool {
        self.options.cancel.load(Ordering::Relaxed)
            || (self.failed.load(Ordering::Relaxed) && !self.options.keep_going)
    }

    async fn job(self: Arc<Self>, pools: Arc<Pools>, job: JobId, ready: bool) -> bool {
        let (ending, _grant) =
            if ready { self.settle(&pools, job).await } else { (Ending::Skipped, None) };
        if matches!(ending, Ending::Failed { .. }) {
            self.failed.store(true, Ordering::Relaxed);
        }
        self.observer.finished(&self.plan.jobs[job].name, &ending);
        let succeeded = matches!(ending, Ending::Ran { .. } | Ending::Cached);
        locked(&self.endings)[job] = Some(ending);
        succeeded
    }

    /// Waits for the job's turn. There is none once the run is stopping.
    async fn seat(&self, pools: &Pools, job: JobId) -> Result<Option<(Site, Grant)>, UsageError> {
        if let Some(grant) = locked(&pools.taken).remove(&job) {
            return Ok(Some((Site::Left, grant)));
        }
        let seat = if self.cluster.takes(&self.plan, job) {
            let place = Demand { threads: 1, elastic: false, memory: 0, gpus: 0 };
            let grant = pools.queue.acquire(place, self.chains[job], job).await;
            grant.map(|grant| (Site::Cluster, grant))
        } else {
            let demand = demand(&self.plan, job, &self.options)?;
            let grant = pools.here.acquire(demand, self.chains[job], job).await;
            grant.map(|grant| (Site::Here(grant.held.clone()), grant))
        };
        Ok(seat.filter(|_| !self.stopping()))
    }

    /// Tries until the job has an ending. Its last grant is held until that is known to all.
    async fn settle(self: &Arc<Self>, pools: &Pools, job: JobId) -> (Ending, Option<Grant>) {
        let own = &self.plan.jobs[job];
        let (mut failures, mut waits) = (0, 0);
        loop {
            let (site, grant) = match self.seat(pools, job).await {
                Ok(Some((site, grant))) => (site, Some(grant)),
                Ok(None) => return (Ending::Skipped, None),
                Err(UsageError(why)) => {
                    return (Ending::Failed { why, log_tail: String::new() }, None);
                }
            };
            let (scheduler, left) = (self.clone(), matches!(site, Site::Left));
            let tried =
                tokio::task::spawn_blocking(move || scheduler.attempt_and_note(job, &site)).await;
            let keeps_place = left && matches!(tried, Ok(Tried::Busy)) && !self.stopping();
            let pause = match tried.unwrap_or_else(|panic| Tried::Failed {
                why: panic.to_string(),
                log_tail: String::new(),
            }) {
                Tried::Ran(record) => {
                    return (Ending::Ran { seconds: record.provenance.seconds }, grant);
                }
                Tried::Found(_) => return (Ending::Cached, grant),
                Tried::Cancelled => return (Ending::Skipped, grant),
                Tried::Failed { why, log_tail }
                    if failures == own.policy.retries || self.stopping() =>
                {
                    return (Ending::Failed { why, log_tail }, grant);
                }
                Tried::Failed { why, .. } => {
                    failures += 1;
                    self.observer.warning(&format!(
                        "{}: {why}; retry {failures} of {}",
                        own.name, own.policy.retries
                    ));
                    Duration::from_millis(100 << failures.min(4))
                }
                Tried::Again => Duration::ZERO,
                Tried::Busy => {
                    waits += 1;
                    if waits == 8 {
                        self.observer.waiting(&own.name);
                    }
                    Duration::from_millis(5 << waits.min(7))
                }
            };
            // The job that it waits for may need these very cores.
            locked(&pools.taken).extend(grant.filter(|_| keeps_place).map(|grant| (job, grant)));
            tokio::time::sleep(pause).await;
        }
    }

    fn attempt_and_note(&self, job: JobId, site: &Site) -> Tried {
        let tried = self.attempt(job, site);
        if let Tried::Ran(record) | Tried::Found(record) = &tried {
            let state = &mut locked(&self.states)[job];
            if let Some(key) = state.key() {
                *state = State::Cached { key, record: record.clone() };
            }
        }
        // A long study shows its results as they come. Short jobs wait for a long one, or the end.
        if matches!(&tried, Tried::Ran(record) if record.provenance.seconds >= 1.0)
            && let Ok(mut shown) = self.shown.try_lock()
            && shown.elapsed() >= SHOW_EVERY
        {
            let states = locked(&self.states).clone();
            // The end of the run does the same, and reports any error.
            let _ = self
                .store
                .hold()
                .and_then(|_hold| show_results(&self.plan, &self.store, &states, &*self.observer));
            *shown = Instant::now();
        }
        tried
    }
}
