//! Bringing a study up to date.

mod allocator;
mod cleaner;
mod dag;
mod executors;
mod options;
mod pass;
mod rounds;
mod runner;
mod scheduler;
mod summary;
mod uploads;

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::SystemTime;

use anyhow::Result;
pub use options::RunOptions;
use pass::{Passed, Run};
pub use summary::Summary;
use summary::Tally;

use crate::files::unix_time;
use crate::fingerprint::mount;
use crate::grow::{Grown, read_requests};
use crate::observer::Observer;
use crate::plan::Plan;
use crate::results;
use crate::status::{State, cached_keys};
use crate::store::Store;
use crate::store::local::{LocalStore, Pins, RunEntry};
use crate::store::remote::Purpose;

/// Runs the jobs of `plan` that `store` and its remote lack, and shows the outputs in `results/`.
/// The remote gets each job that runs, while others go on. A plan that can [grow](crate::grow)
/// is run round by round, until its results ask for nothing more.
///
/// Jobs and the reaper run as this executable, which must answer `job SPEC` with
/// [`waymark_kind::serve`] and `reap TOKEN` with [`reap`](crate::reap). For Slurm it must also
/// answer `node FOLDER` with [`slurm::serve`](crate::slurm::serve).
pub fn run(
    plan: &Arc<Plan>,
    store: &Store,
    options: &RunOptions,
    observer: Arc<dyn Observer>,
) -> Result<Summary> {
    let (started, cancel) = (SystemTime::now(), &options.cancel);
    let store = &store.for_command(Purpose::Run, Some(observer.clone()), cancel.clone());
    store.local.root.create()?;
    if let Some(why) = mount::local_locks(store.root()) {
        store.local.root.restrict_to_host(&why)?.inspect(|warning| observer.warning(warning));
    }

    uploads::alongside(store, cancel, &*observer, |uploads| {
        let (run, mut tally) =
            (Run { store, options, observer: &observer, uploads: &uploads }, Tally::default());
        let (grown, needed, Passed { states, pins, no_gc: _no_gc, .. }) =
            rounds::run(run, plan, &mut tally)?;
        let plan = grown.as_ref().map_or(plan, |grown| &grown.plan);
        let mut summary = Summary::new(plan, &needed, states, &tally);
        let waiting =
            plan.stages.iter().filter(|stage| stage.waits() && options.targets.is_empty());
        summary.skipped.extend(waiting.map(|stage| stage.name.clone()));
        summary.grown = grown.as_ref().map(|grown| grown.plan.clone());
        for &job in &needed {
            summary.findings.extend(read_requests(plan, store, &summary.states, job)?.summary);
        }
        let ran: HashSet<_> = summary.ran.iter().collect();
        for (job, state) in needed.iter().map(|job| (&plan.jobs[*job], &summary.states[*job])) {
            let doubt = state.record().and_then(|record| record.provenance.doubt.as_ref());
            if let Some(doubt) = doubt.filter(|_| !ran.contains(&job.name)) {
                observer.warning(&format!("{}: {doubt}", job.name));
            }
        }
        summary.interrupted = cancel.load(Ordering::Relaxed) && !summary.skipped.is_empty();
        let (shown, recorded) = rayon::join(
            || results::show(plan, store, &summary.states, &*observer),
            || record_run(plan, grown.as_ref(), &store.local, options, &summary, pins, started),
        );
        if let Err(why) = recorded {
            observer.warning(&format!("this run is missing from the study's history: {why:#}"));
        }
        match shown {
            // On a full disk, say, the failed jobs are the more useful error.
            Err(why) if !summary.failed.is_empty() => observer.warning(&format!("{why:#}")),
            shown => shown?,
        }
        if store.puller.has_partial() {
            let records = summary.states.iter().filter_map(State::record);
            let files = records.flat_map(|record| store.puller.unfetched(record, None));
            summary.left_behind =
                files.fold((0, 0), |(n, bytes), (_, info)| (n + 1, bytes + info.size));
        }
        Ok(summary)
    })
}

/// Adds the run to the study's history, and notes what it used for `gc`.
fn record_run(
    plan: &Plan,
    grown: Option<&Grown>,
    store: &LocalStore,
    options: &RunOptions,
    summary: &Summary,
    pins: Option<Pins>,
    started: SystemTime,
) -> Result<()> {
    let (manifest, history) = (&plan.manifest, store.history(&plan.manifest));
    let jobs = plan.jobs.iter().zip(&summary.states);
    let jobs = jobs.map(|(job, state)| (job.name.as_str(), state.key(), state.record().is_some()));
    let earlier = grown.into_iter().flat_map(Grown::superseded_keys);
    let jobs: Vec<_> = jobs.chain(earlier.map(|(name, key)| (name, Some(key), true))).collect();
    let complete = grown.is_none_or(|grown| grown.awaited.is_empty() && options.force.is_empty());
    store.gc_roots(manifest).set_used(&jobs, complete, pins)?;
    history.add_run(&RunEntry {
        number: 0,
        started: unix_time(started),
        seconds: started.elapsed().unwrap_or_default().as_secs_f64(),
        profile: manifest.profile.clone(),
        params: manifest.params.clone(),
        set: manifest.set.clone(),
        forced: options.force.clone(),
        outcome: summary.outcome().to_owned(),
        ran: summary.ran.len(),
        cached: summary.cached.len(),
        failed: summary.failed.len(),
        skipped: summary.skipped.len(),
        jobs: history.save_jobs(cached_keys(plan, &summary.states))?,
    })
}
