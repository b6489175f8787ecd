//! `push` and `pull`: moving a study's jobs between a store and its remote, with nothing run.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Result, bail};
use rayon::prelude::*;

use crate::UsageError;
use crate::key::Key;
use crate::plan::{JobId, Plan};
use crate::run::RunOptions;
use crate::store::{Lost, Purpose, Sent, Store};
use crate::survey::Survey;

/// What [`push`] or [`pull`] did.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Transferred {
    /// The jobs that the receiving side has whole now.
    pub jobs: usize,
    /// The files that were copied.
    pub files: usize,
    /// Their bytes.
    pub bytes: u64,
    /// The jobs that neither side has up to date.
    pub absent: Vec<String>,
    /// The jobs for which the remote has other outputs, and keeps them.
    pub differing: Vec<String>,
    /// What could not be copied, and why.
    pub faults: Vec<String>,
}

/// Sends the jobs that `targets` names, with all that they read, or else every job that is up to
/// date. If `replace`, each is sent anew, over what the remote has.
pub fn push(plan: &Plan, store: &Store, targets: &[String], replace: bool) -> Result<Transferred> {
    let store = &quietly(store, Purpose::Read)?;
    if !store.can_upload() {
        return Err(UsageError("cannot push to a remote that is given as read-only".into()).into());
    }
    let needed = RunOptions { targets: targets.to_vec(), ..RunOptions::default() }.needed(plan)?;
    let _hold = store.root().join("lock").exists().then(|| store.hold()).transpose()?;
    let states = Survey::take(plan, store, &[])?.states;
    let jobs: Vec<JobId> = (0..needed.len()).filter(|job| needed[*job]).collect();
    let key = |job: &JobId| states[*job].record().and(states[*job].key());
    let send = |job: &JobId| key(job).map(|key: Key| store.send(key, replace));
    let sent: Vec<_> = store.widely(|| jobs.par_iter().map(send).collect());
    kinds(plan, &jobs).into_iter().try_for_each(|kind| store.send_kept(kind))?;

    let mut done = Transferred::default();
    for (job, sent) in jobs.iter().zip(sent) {
        let name = plan.jobs[*job].name.clone();
        match sent {
            None => done.absent.push(name),
            Some(Ok(Sent::New | Sent::Known)) => done.jobs += 1,
            Some(Ok(Sent::Differs)) => done.differing.push(name),
            Some(Ok(Sent::Incomplete)) => {
                done.faults.push(format!("{name} lacks files, here and in the remote"));
            }
            Some(Ok(Sent::Refused)) => {}
            Some(Err(why)) => done.faults.push(format!("{why:#}")),
        }
    }
    finish(store, done)
}

/// Fetches every file of the jobs that `targets` names, or else of all, and shows them in
/// `results/`. Of the other jobs, it takes what a run would.
pub fn pull(plan: &Plan, store: &Store, targets: &[String]) -> Result<Transferred> {
    let store = &quietly(store, Purpose::Run)?;
    let marked = plan.marked(targets)?;
    let jobs: Vec<JobId> =
        (0..marked.len()).filter(|job| targets.is_empty() || marked[*job]).collect();
    store.create()?;
    let _hold = store.hold()?;
    store.forget_spoilt()?;
    let states = Survey::take(plan, store, &[])?.states;
    let fetch = |job: &JobId| {
        let (key, record) = (states[*job].key()?, states[*job].record()?);
        Some(store.fetch(record, None).and_then(|()| store.fetch_log(key)))
    };
    let fetched: Vec<_> = store.widely(|| jobs.par_iter().map(fetch).collect());
    kinds(plan, &jobs).into_iter().try_for_each(|kind| store.fetch_kept(kind))?;

    let mut done = Transferred::default();
    for (job, fetched) in jobs.iter().zip(fetched) {
        match fetched {
            None => done.absent.push(plan.jobs[*job].name.clone()),
            Some(Ok(())) => done.jobs += 1,
            Some(Err(why)) if why.is::<Lost>() => done.faults.push(format!("{why:#}")),
            Some(Err(why)) => return Err(why),
        }
    }
    let current = plan.jobs.iter().zip(&states).filter(|(_, state)| state.record().is_some());
    let keys = current.filter_map(|(job, state)| Some((job.name.as_str(), state.key()?)));
    store.study(&plan.manifest).keep(plan.manifest.profile.as_deref(), "pull", keys)?;
    crate::results::show(plan, store, &states)?;
    finish(store, done)
}

/// Here a remote that cannot be used is an error at the end, and not a warning.
fn quietly(store: &Store, purpose: Purpose) -> Result<Store, UsageError> {
    if store.remote().is_none() {
        return Err(UsageError("name a remote with --remote or WAYMARK_REMOTE".to_owned()));
    }
    let store = store.used_to(purpose, None, Arc::default());
    store.hush();
    Ok(store)
}

fn kinds(plan: &Plan, jobs: &[JobId]) -> BTreeSet<&'static str> {
    jobs.iter().map(|job| plan.stage_of(*job).kind.name).collect()
}

fn finish(store: &Store, done: Transferred) -> Result<Transferred> {
    if let Some(trouble) = store.remote_trouble() {
        bail!("{trouble}");
    }
    let (files, bytes) = store.traffic();
    Ok(Transferred { files, bytes, ..done })
}
