//! What runs on a cluster's node: one attempt, as its order says.

use std::fs::File;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use waymark_kind::Event;

use super::end_reason::STARTED;
use super::submission::{NodeResult, Note, Order, Submission};
use crate::execute::launch::{STARTS_AFRESH, Site};
use crate::execute::process::{Exit, Supervisor, new_token};
use crate::execute::user_files::UserFiles;
use crate::files::{cannot_write, remove};
use crate::fingerprint::{Fingerprinter, mount};
use crate::lock::Lock;
use crate::store::local::{LocalStore, Record, Workspace};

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
    let store = LocalStore::open(&order.store)?;
    let workspace = store.work.open(order.key);
    let submission = Submission::new(&workspace, &order.token);
    if submission.is_withdrawn() {
        submission.release();
        return Ok(false);
    }
    watch(submission.clone(), stop.clone());
    // A node that Slurm has given up on may still be writing to the resume folder.
    let _alone = loop {
        match Lock::try_exclusive(&workspace.node_lock()) {
            Ok(None) if stop.load(Ordering::Relaxed) => return Ok(false),
            Ok(None) => std::thread::sleep(Duration::from_millis(500)),
            held => break held,
        }
    };
    // Slurm may requeue a job in the moment between its outcome and its end.
    if let Some(outcome) = submission.result() {
        submission.add_note(&Note::Leaving);
        return Ok(matches!(outcome, NodeResult::Done(_)));
    }

    let saw_lock = matches!(Lock::try_exclusive(&submission.probe()), Ok(None));
    submission.add_note(&Note::Started { host: mount::host().to_owned(), saw_lock });
    let outcome = match work(&order, &store, &workspace, &submission, &stop) {
        Ok(record) => record.map(|record| NodeResult::Done(record.into())),
        Err(why) => Some(NodeResult::Failed(format!("{why:#}"))),
    };
    let written = outcome.as_ref().map(|outcome| submission.set_result(outcome)).transpose();
    // Outputs keep their lease until a run has taken them in.
    if matches!(outcome, Some(NodeResult::Failed(_))) || submission.is_withdrawn() {
        submission.release();
    }
    submission.add_note(&Note::Leaving);
    written.map(|_| matches!(outcome, Some(NodeResult::Done(_))))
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
    store: &LocalStore,
    workspace: &Workspace,
    submission: &Submission,
    stop: &Arc<AtomicBool>,
) -> Result<Option<Record>> {
    let (launch, host) = (&order.launch, mount::host());
    // A requeued job finds what its last start wrote.
    [&launch.spec.out, &launch.spec.scratch].into_iter().try_for_each(|path| remove(path))?;
    // A folder that this host lacks matters only to a job that uses a relative path.
    let _ = order.directory.as_ref().map(std::env::set_current_dir);
    for path in launch.spec.inputs.values() {
        mount::revalidate(path).with_context(|| {
            format!("{host} cannot see {}; inputs must be on a shared file system", path.display())
        })?;
    }
    let hasher = Fingerprinter { ignore: order.ignore.clone(), ..store.root.fingerprinter() };
    let when = format!("while the job was queued, or is another file on {host}");
    let files = UserFiles::expecting(hasher, &order.files, &when)?;
    if workspace.begin(files.stamp())? {
        submission.add_note(&Note::Said(Event::Warning(STARTS_AFRESH.to_owned())));
    }

    let log = File::options().append(true).create(true).open(workspace.log());
    let log = log.with_context(|| cannot_write(&workspace.log()))?;
    let mut reported: Option<Instant> = None;
    let mut on_event = |event: &Event| match event {
        Event::Progress(_) if reported.is_some_and(|at| at.elapsed() < PROGRESS_EVERY) => {}
        Event::Progress(_) | Event::Warning(_) => {
            reported = Some(Instant::now());
            submission.add_note(&Note::Said(event.clone()));
        }
        _ => {}
    };
    // Under the driver's token, the job would be killed by the reaper of a driver on this very host.
    let token = new_token();
    let supervisor = Supervisor::start(&token, stop.clone(), NOTICE)?;
    let site = &mut Site { store, key: order.key, on_event: &mut on_event };
    let ended =
        launch.run(site, &supervisor, &format!("{token}_0"), &gpus(order.gpus), &|| None, log)?;
    std::thread::sleep(SIGNAL_LAG);
    let stopped = stop.load(Ordering::Relaxed) || matches!(ended.exit, Exit::Cancelled);

    let unchanged = files.check_unchanged().and(launch.check_inputs());
    workspace.end(unchanged.is_ok())?;
    if stopped { Ok(None) } else { launch.seal(site, ended, unchanged).map(Some) }
}

/// The GPUs that Slurm gave, for a job that asked for `count`.
fn gpus(count: usize) -> String {
    let numbered = || (0..count).map(|id| id.to_string()).collect::<Vec<_>>().join(",");
    std::env::var("CUDA_VISIBLE_DEVICES").ok().filter(|_| count > 0).unwrap_or_else(numbered)
}
