//! Clearing the workspaces of stored jobs on a thread of its own, so that the next job need not wait.
//!
//! Making and deleting folders is much of a short job's time. So such a job's folders are emptied
//! and go to a later one, under that one's names. The working folder and `$OUT` are always new, as
//! a process that a job has left behind may still be in them.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{SyncSender, sync_channel};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;

use anyhow::{Result, ensure};

use crate::files::{list, remove};
use crate::lock::locked;
use crate::store::local::{Root, Workspace};

/// The most workspaces that wait to be cleared, each of which holds a lock, and that are kept.
const BACKLOG: usize = 8;
/// The name of the attempt's folder in a workspace that is kept.
const SPARE: &str = "spare";

/// The seconds of a job that is too long for its folders to matter.
const LONG: f64 = 0.25;

/// A workspace, with the token and the seconds of the attempt that succeeded in it.
type Finished = (Workspace, String, f64);

/// Dropping it waits until every workspace is gone.
pub(super) struct Cleaner {
    thread: Option<(SyncSender<Finished>, JoinHandle<()>)>,
    spares: Arc<Mutex<Vec<PathBuf>>>,
}

impl Cleaner {
    pub fn start(root: &Root) -> Self {
        let (sender, finished) = sync_channel::<Finished>(BACKLOG);
        let spares = Arc::<Mutex<Vec<PathBuf>>>::default();
        let (kept, root) = (spares.clone(), root.clone());
        let clean = move || {
            for (workspace, token, seconds) in finished {
                let place = root.join(format!("tmp/{SPARE}-{token}"));
                let is_wanted = seconds < LONG && locked(&kept).len() < BACKLOG;
                match is_wanted && empty_out(&workspace, &token, &place, &root).is_ok() {
                    true => locked(&kept).push(place),
                    // What cannot be deleted is only clutter, which `gc` removes.
                    false => drop(remove(&workspace.folder)),
                }
            }
        };
        Self { thread: Some((sender, std::thread::spawn(clean))), spares }
    }

    /// Clears `workspace`, in which the attempt `token` has succeeded, and then releases its lock.
    pub fn clean(&self, workspace: Workspace, token: String, seconds: f64) {
        let _ = self.thread.as_ref().map(|(sender, _)| sender.send((workspace, token, seconds)));
    }

    /// Gives the attempt `token` spare folders, if there are any and `workspace` has none yet.
    pub fn provide(&self, workspace: &Workspace, token: &str, root: &Root) {
        if !workspace.folder.exists()
            && let Some(spare) = { locked(&self.spares).pop() }
            && let Ok(_no_gc) = root.block_gc()
            && fs::rename(spare, &workspace.folder).is_ok()
        {
            let _ = fs::rename(workspace.folder.join(SPARE), workspace.attempt_folder(token));
        }
    }
}

impl Drop for Cleaner {
    fn drop(&mut self) {
        if let Some((sender, thread)) = self.thread.take() {
            drop(sender);
            let _ = thread.join();
        }
        locked(&self.spares).iter().for_each(|spare| drop(remove(spare)));
    }
}

/// Deletes all in `workspace` but the folders to keep, and moves it to `place`.
fn empty_out(workspace: &Workspace, token: &str, place: &Path, root: &Root) -> Result<()> {
    let (attempt, mode) = (workspace.attempt_folder(token), root.join("work").metadata()?.mode());
    let (inputs, resume) = (attempt.join("in"), workspace.resume());
    // A later job's ports may be others, so only one's folder is kept.
    let port = list(&inputs)?.pop().map(|(_, path)| path).filter(|path| path.is_dir());
    let kept = [
        Some(&workspace.folder),
        Some(&resume),
        Some(&attempt),
        port.as_ref().map(|_| &inputs),
        port.as_ref(),
    ];
    for folder in kept.into_iter().flatten() {
        ensure!(folder.symlink_metadata()?.mode() == mode, "the job has changed it");
        let others = list(folder)?.into_iter().filter(|(_, path)| !kept.contains(&Some(path)));
        others
            .into_iter()
            .try_for_each(|(_, path)| fs::remove_file(&path).or_else(|_| remove(&path)))?;
    }
    fs::rename(attempt, workspace.folder.join(SPARE))?;
    let _no_gc = root.block_gc()?;
    Ok(fs::rename(&workspace.folder, place)?)
}
