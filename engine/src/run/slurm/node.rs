//! What runs on a cluster's node: one try, as its order says.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use waymark_kind::Event;

use super::fate::STARTED;
use super::submission::{Note, Order, Outcome, Submission};
use crate::content::Digest;
use crate::fingerprint::{Fingerprint, Fingerprinter, mount};
use crate::run::attempt::AFRESH;
use crate::run::process::{Exit, Supervisor, new_token};
use crate::store::{Lock, Record, Store, Workspace, cannot_write, remove};

/// How long a job that is told to stop may take. Slurm's own limit, `KillWait`, is usually less.
const NOTICE: Duration = Duration::from_secs(300);
/// Slurm signals a job's processes one by one, so the job may end on a signal that has yet to
/// reach this one, and even end with status 0. This is how long that signal is waited for.
const SIGNAL_LAG: Duration = Duration::from_millis(500);
const PROGRESS_EVERY: Duration = Duration::from_secs(2);
const LOOK_EVERY: Duration = Duration::from_secs(5);
const RENEW_EVERY: Duration = Duration::from_secs(3600);

/// Carries out the order in `folder`, and gives whether the job succeeded. An executable that runs
/// studies on Slurm must call this when it is started as `PROGRAM node FOLDER`, and set `stop`
/// on SIGTERM.
pub fn serve(folder: &Path, stop: Arc<AtomicBool>) -> Result<bool> {
    eprintln!("{STARTED}");
    let order = Order::read(folder)?;
    let store = Store::open(&order.store)?;
    let workspace = store.visit(order.key);
    let submission = Submission::new(&workspace, &order.token);
    if submission.is_withdrawn() {
        submission.release();
        return Ok(false);
    }
    watch(submission.clone(), stop.clone());
    // A node that Slurm has given up on may still be writing to the resume folder.
    let _alone = loop {
        match Lock::attempt(&workspace.node_lock()) {
            Ok(None) if stop.load(Ordering::Relaxed) => return Ok(false),
            Ok(None) => std::thread::sleep(Duration::from_millis(500)),
            held => break held,
        }
    };
    // Slurm may requeue a job in the moment between its outcome and its end.
    if let Some(outcome) = submission.outcome() {
        submission.tell(&Note::Leaving);
        return Ok(matches!(outcome, Outcome::Done(_)));
    }

    let saw_lock = matches!(Lock::attempt(&submission.probe()), Ok(None));
    submission.tell(&Note::Started { host: mount::host().to_owned(), saw_lock });
    let outcome = match work(&order, &store, &workspace, &submission, &stop) {
        Ok(record) => record.map(|record| Outcome::Done(record.into())),
        Err(why) => Some(Outcome::Failed(format!("{why:#}"))),
    };
    let written = outcome.as_ref().map(|outcome| submission.set_outcome(outcome)).transpose();
    // Outputs keep their lease until a run has taken them in.
    if matches!(outcome, Some(Outcome::Failed(_))) || submission.is_withdrawn() {
        submission.release();
    }
    submission.tell(&Note::Leaving);
    written.map(|_| matches!(outcome, Some(Outcome::Done(_))))
}

/// Keeps the lease, and stops a job that no one wants any more.
fn watch(submission: Submission, stop: Arc<AtomicBool>) {
    std::thread::spawn(move || {
        let mut renewed: Option<Instant> = None;
        while !submission.is_withdrawn() {
            if renewed.is_none_or(|at| at.elapsed() >= RENEW_EVERY) {
                submission.renew();
                renewed = Some(Instant::now());
            }
            std::thread::sleep(LOOK_EVERY);
        }
        stop.store(true, Ordering::Relaxed);
    });
}

/// The record of the sealed outputs, or none if the job was stopped from outside.
fn work(
    order: &Order,
    store: &Store,
    workspace: &Workspace,
    submission: &Submission,
    stop: &Arc<AtomicBool>,
) -> Result<Option<Record>> {
    let (launch, host) = (&order.launch, mount::host());
    // What a start before a requeue left.
    [&launch.spec.out, &launch.spec.scratch].into_iter().try_for_each(|path| remove(path))?;
    // A folder that this host lacks matters only to a job that uses a relative path.
    let _ = order.directory.as_ref().map(std::env::set_current_dir);
    for path in launch.spec.inputs.values() {
        mount::look_again(path).with_context(|| {
            format!("{host} cannot see {}; inputs must be on a shared file system", path.display())
        })?;
    }
    let hasher = Fingerprinter { ignore: order.ignore.clone(), ..store.fingerprinter() };
    let before = users_files(order, &hasher)?;
    let times: Vec<_> =
        before.values().flat_map(|own| &own.signatures).map(|own| own.changed()).collect();
    if workspace.begin((!times.is_empty()).then(|| Digest::of("waymark witness", &times)))? {
        submission.tell(&Note::Said(Event::Warning(AFRESH.to_owned())));
    }

    let log = File::options().append(true).create(true).open(workspace.log());
    let log = log.with_context(|| cannot_write(&workspace.log()))?;
    let mut reported: Option<Instant> = None;
    let mut hear = |event: &Event| match event {
        Event::Progress(_) if reported.is_some_and(|at| at.elapsed() < PROGRESS_EVERY) => {}
        Event::Progress(_) | Event::Warning(_) => {
            reported = Some(Instant::now());
            submission.tell(&Note::Said(event.clone()));
        }
        _ => {}
    };
    // Under the driver's token, the job would be swept away with a driver on this very host.
    let token = new_token();
    let supervisor = Supervisor::start(&token, stop.clone(), NOTICE)?;
    let place = (&*format!("{token}_0"), &*submission.folder);
    let ended = launch.run(&supervisor, place, &gpus(order.gpus), log, &mut hear)?;
    std::thread::sleep(SIGNAL_LAG);
    let stopped = stop.load(Ordering::Relaxed) || matches!(ended.exit, Exit::Cancelled);

    let written = |(path, before): &(&PathBuf, &Fingerprint)| {
        !hasher.take(path).is_ok_and(|now| now.is_unwritten_since(before))
    };
    let changed = before.iter().find(written).map(|(path, _)| path.display());
    workspace.end(changed.is_none())?;
    match changed {
        _ if stopped => Ok(None),
        Some(path) => anyhow::bail!(
            "{path} changed while the job ran, so nothing was cached; unless the job itself touches it, run again"
        ),
        None => launch.seal(store, ended).map(Some),
    }
}

/// The user's files as this host sees them, which must be as the job's key has them.
fn users_files(order: &Order, hasher: &Fingerprinter) -> Result<BTreeMap<PathBuf, Fingerprint>> {
    let take = |(path, digest): (&PathBuf, &Digest)| {
        let found = hasher.take(path)?;
        ensure!(
            found.digest == *digest,
            "{} changed while the job was queued, or is another file on {}; run again",
            path.display(),
            mount::host()
        );
        Ok((path.clone(), found))
    };
    order.files.iter().map(take).collect()
}

/// The GPUs that Slurm gave, for a job that asked for `count`.
fn gpus(count: usize) -> String {
    let numbered = || (0..count).map(|id| id.to_string()).collect::<Vec<_>>().join(",");
    std::env::var("CUDA_VISIBLE_DEVICES").ok().filter(|_| count > 0).unwrap_or_else(numbered)
}
