//! A study and other people: runs with a remote, `push` and `pull`, `export` and `import`.

mod export;
mod import;
mod index;
mod sources;
mod transfer;

use std::collections::HashSet;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{Receiver, channel};
use std::sync::{Arc, Mutex};

use anyhow::Result;
pub use export::Export;
pub use import::{Import, Imported, Packed};
pub use transfer::{Transferred, pull, push};

use crate::key::Key;
use crate::plan::Plan;
use crate::run::{Observer, RunOptions, Summary};
use crate::store::{Purpose, Sent, Store};
use crate::survey::State;

const UPLOADS_AT_ONCE: usize = 4;

/// Runs the jobs of `plan` that `store` and its remote lack, and shows the outputs in `results/`.
/// The remote gets each job that runs, while others go on.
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
    let store = &store.used_to(Purpose::Run, Some(observer.clone()), options.cancel.clone());
    if !store.can_upload() {
        return passes(plan, store, options, &observer);
    }

    let (queue, keys) = channel();
    let (keys, unsent) = (Mutex::new(keys), AtomicUsize::new(0));
    let summary = std::thread::scope(|scope| {
        store.announce_to(Some(queue));
        let _closing = Closing(store);
        for _ in 0..UPLOADS_AT_ONCE {
            scope.spawn(|| unsent.fetch_add(upload(store, &keys, &*observer), Ordering::Relaxed));
        }
        passes(plan, store, options, &observer)
    });
    // What was paid for counts even if its job failed.
    if let Err(why) = store.kinds_used().into_iter().try_for_each(|kind| store.send_kept(kind)) {
        observer.warning(&format!("{why:#}"));
    }
    if unsent.into_inner() > 0 && options.cancel.load(Ordering::Relaxed) {
        observer.warning(
            "not every job that ran has reached the remote; `waymark push` sends the rest",
        );
    }
    summary
}

/// Ends the queue of uploads, even after a panic, so that its readers stop.
struct Closing<'a>(&'a Store);

impl Drop for Closing<'_> {
    fn drop(&mut self) {
        self.0.announce_to(None);
    }
}

/// Sends jobs until the queue ends, and gives how many the remote did not take.
fn upload(store: &Store, keys: &Mutex<Receiver<Key>>, observer: &dyn Observer) -> usize {
    let next = || keys.lock().ok()?.recv().ok();
    let refused = |key: &Key| match store.send(*key, false) {
        Ok(sent) => sent == Sent::Refused,
        Err(why) => {
            observer.warning(&format!("{why:#}"));
            true
        }
    };
    std::iter::from_fn(next).filter(refused).count()
}

/// Runs the study, and again whenever a job that was taken for done turned out to lack a file that
/// another needs. The next pass makes that job anew.
fn passes(
    plan: &Arc<Plan>,
    store: &Store,
    options: &RunOptions,
    observer: &Arc<dyn Observer>,
) -> Result<Summary> {
    let mut summary = crate::run::run(plan, store, options, observer.clone())?;
    while store.has_new_losses()
        && !options.cancel.load(Ordering::Relaxed)
        && (summary.failed.is_empty() || options.keep_going)
    {
        store.note_losses();
        let ran: HashSet<_> = summary.ran.into_iter().collect();
        let mut rest = options.clone();
        if !rest.targets.is_empty() {
            rest.targets.extend_from_slice(&options.force);
        }
        let forced = plan.jobs.iter().zip(plan.marked(&options.force)?);
        let forced = forced.filter(|(job, forced)| *forced && !ran.contains(&job.name));
        rest.force = forced.map(|(job, _)| job.name.clone()).collect();

        summary = crate::run::run(plan, store, &rest, observer.clone())?;
        let (earlier, cached): (Vec<_>, _) =
            std::mem::take(&mut summary.cached).into_iter().partition(|name| ran.contains(name));
        let ran: HashSet<_> = summary.ran.iter().chain(&earlier).collect();
        let names = plan.jobs.iter().map(|job| &job.name);
        summary.ran = names.filter(|name| ran.contains(name)).cloned().collect();
        summary.cached = cached;
    }
    if store.has_borrowed() {
        let records = summary.states.iter().filter_map(State::record);
        let files = records.flat_map(|record| store.left_behind(record, None));
        summary.left_behind =
            files.fold((0, 0), |(n, bytes), (_, info)| (n + 1, bytes + info.size));
    }
    Ok(summary)
}
