//! Bringing a study up to date.

mod allocator;
mod attempt;
mod dag;
mod inputs;
mod process;
mod reaper;
mod scheduler;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Instant, SystemTime};

pub use allocator::Budget;
use anyhow::{Context, Result};
pub(crate) use inputs::copy_out;
use process::Supervisor;
pub use reaper::reap;
use scheduler::{Scheduler, demand};
use waymark_kind::Progress;

use crate::UsageError;
use crate::content::Digest;
use crate::explain::{chain_lengths, estimates};
use crate::plan::{JobId, Plan};
use crate::store::{Pins, RunEntry, Store, key_lines, seconds};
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
    /// What may be used at once.
    pub budget: Budget,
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
    /// A try at the job has started.
    fn started(&self, job: &str) {}
    /// The job has come this far.
    fn progress(&self, job: &str, progress: &Progress) {}
    /// The job waits for another that has the same key.
    fn waiting(&self, job: &str) {}
    /// The job has its ending.
    fn finished(&self, job: &str, ending: &Ending) {}
    /// Something that the user should know.
    fn warning(&self, message: &str) {}
}

/// What a run did. The lists hold the names of jobs, in the plan's order.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Summary {
    /// See [`Ending::Ran`].
    pub ran: Vec<String>,
    /// See [`Ending::Cached`].
    pub cached: Vec<String>,
    /// See [`Ending::Failed`].
    pub failed: Vec<String>,
    /// See [`Ending::Skipped`].
    pub skipped: Vec<String>,
    /// Each expectation that did not hold, after the name of its job.
    pub unmet: Vec<String>,
    /// Whether the run was cancelled.
    pub interrupted: bool,
    /// The state in which it left each job of the plan.
    pub states: Vec<State>,
}

impl Summary {
    /// `done`, `interrupted`, `failed` or `unmet`.
    pub fn outcome(&self) -> &'static str {
        match self {
            Self { interrupted: true, .. } => "interrupted",
            _ if !self.failed.is_empty() || !self.skipped.is_empty() => "failed",
            _ if !self.unmet.is_empty() => "unmet",
            _ => "done",
        }
    }
}

/// Runs the jobs of `plan` that `store` lacks, and shows the outputs in `results/`.
///
/// Jobs and the reaper run as this executable, which must answer `job SPEC` with
/// [`waymark_kind::serve`] and `reap TOKEN` with [`reap`].
pub fn run(
    plan: &Arc<Plan>,
    store: &Store,
    options: &RunOptions,
    observer: Arc<dyn Observer>,
) -> Result<Summary> {
    let (started, clock) = (SystemTime::now(), Instant::now());
    let needed = options.needed(plan)?;
    store.create()?;
    let mut hold = store.hold()?;
    let survey = Survey::take(plan, store, &options.force)?;
    let pending: Vec<_> = (0..needed.len())
        .filter(|job| needed[*job] && survey.states[*job].record().is_none())
        .collect();
    pending.iter().try_for_each(|job| demand(plan, *job, &options.budget).map(drop))?;
    observer.begun(pending.len());

    let (states, endings, pins) = if pending.is_empty() {
        (survey.states, Vec::new(), None)
    } else {
        let scheduler = Arc::new(prepare(plan, store, options, observer.clone(), survey)?);
        drop(hold);
        scheduler.run(&pending)?;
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

/// Pins what the survey found, and takes what is no longer current out of `results/`.
fn prepare(
    plan: &Arc<Plan>,
    store: &Store,
    options: &RunOptions,
    observer: Arc<dyn Observer>,
    survey: Survey,
) -> Result<Scheduler> {
    let token =
        format!("{:.16}", Digest::of("waymark run", &(std::process::id(), SystemTime::now())));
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
    Ok(Scheduler {
        plan: plan.clone(),
        store: store.clone(),
        options: options.clone(),
        observer,
        supervisor: Supervisor::start(&token, options.cancel.clone())?,
        pins,
        token,
        forced: plan.marked(&options.force)?,
        chains,
        states: Mutex::new(survey.states),
        endings: Mutex::new(vec![None; plan.jobs.len()]),
        computed: Mutex::default(),
        verified: Mutex::default(),
        tries: 0.into(),
        failed: false.into(),
        shown: Mutex::new(Instant::now()),
    })
}

/// Looks up the jobs that the run did not get to. One whose inputs came out as before is cached.
fn with_unreached(plan: &Plan, store: &Store, mut states: Vec<State>) -> Result<Vec<State>> {
    let waits = |state: &State| matches!(state, State::Waiting { .. });
    if states.iter().any(waits) {
        let now = Survey::take(plan, store, &[])?.states;
        for (id, job) in plan.jobs.iter().enumerate() {
            let agrees = |parent: JobId| {
                states[parent].record().is_some() && states[parent].key() == now[parent].key()
            };
            if waits(&states[id]) && job.parents().all(agrees) {
                states[id] = now[id].clone();
            }
        }
    }
    Ok(states)
}

fn summarise(
    plan: &Plan,
    needed: &[bool],
    states: Vec<State>,
    endings: &[Option<Ending>],
) -> Summary {
    let mut summary = Summary::default();
    for job in (0..needed.len()).filter(|job: &JobId| needed[*job]) {
        let name = &plan.jobs[job].name;
        let list = match endings.get(job).and_then(Option::as_ref) {
            Some(Ending::Ran { .. }) => &mut summary.ran,
            Some(Ending::Failed { .. }) => &mut summary.failed,
            _ if states[job].record().is_some() => &mut summary.cached,
            _ => &mut summary.skipped,
        };
        list.push(name.clone());
        let unmet = states[job].record().into_iter().flat_map(|record| &record.provenance.unmet);
        summary.unmet.extend(unmet.map(|text| format!("{name}: {text}")));
    }
    Summary { states, ..summary }
}

/// Adds the run to the study's history, and notes what it used for `gc`.
fn remember(
    plan: &Plan,
    store: &Store,
    options: &RunOptions,
    summary: &Summary,
    pins: Option<Pins>,
    started: SystemTime,
    clock: Instant,
) -> Result<()> {
    let (manifest, study) = (&plan.manifest, store.study(&plan.manifest));
    let jobs = plan.jobs.iter().zip(&summary.states);
    let jobs: Vec<_> = jobs
        .map(|(job, state)| (job.name.as_str(), state.key(), state.record().is_some()))
        .collect();
    study.set_used(manifest.profile.as_deref(), &jobs, pins)?;
    let current =
        jobs.iter().filter_map(|&(name, key, current)| Some((name, key.filter(|_| current)?)));
    study.add_run(&RunEntry {
        number: 0,
        started: seconds(started),
        seconds: clock.elapsed().as_secs_f64(),
        profile: manifest.profile.clone(),
        params: manifest.params.clone(),
        set: manifest.set.clone(),
        forced: options.force.clone(),
        outcome: summary.outcome().to_owned(),
        ran: summary.ran.len(),
        cached: summary.cached.len(),
        failed: summary.failed.len(),
        skipped: summary.skipped.len(),
        jobs: study.save_list(&key_lines(current))?,
    })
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
