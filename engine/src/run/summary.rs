//! The end of a run: what it did, and its entry in the study's history.

use std::time::{Instant, SystemTime};

use anyhow::Result;

use super::{Ending, RunOptions};
use crate::plan::{JobId, Plan};
use crate::store::{Pins, RunEntry, Store, key_lines, seconds};
use crate::survey::{State, Survey};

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
    /// How many files of jobs that ran elsewhere are not in the store, and their bytes.
    pub left_behind: (usize, u64),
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

/// Looks up the jobs that the run did not get to. One whose inputs came out as before is cached.
pub(super) fn with_unreached(
    plan: &Plan,
    store: &Store,
    mut states: Vec<State>,
) -> Result<Vec<State>> {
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

pub(super) fn summarise(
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
pub(super) fn remember(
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
        outcome: match summary.outcome() {
            _ if store.has_new_losses() && summary.failed.is_empty() && !summary.interrupted => {
                "restarted"
            }
            outcome => outcome,
        }
        .to_owned(),
        ran: summary.ran.len(),
        cached: summary.cached.len(),
        failed: summary.failed.len(),
        skipped: summary.skipped.len(),
        jobs: study.save_list(&key_lines(current))?,
    })
}
