//! The folder of a job that is running or has not succeeded yet.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};

use super::{Lock, Store, cannot_write, list, make_folder, remove};
use crate::content::Digest;
use crate::fingerprint::mount;
use crate::key::Key;

const WITNESS: &str = "witness";
const TRY: &str = "try-";
const LEASE: &str = "lease";
/// How long a lease outlasts its job's last sign of life. A queued job gives none.
const LEASE_LASTS: Duration = Duration::from_secs(30 * 24 * 3600);

/// The sole right to compute one key, and the folder to do it in.
pub(crate) struct Workspace {
    folder: PathBuf,
    /// None on a cluster's node, whose right comes from the run that submitted the job.
    lock: Option<Lock>,
}

impl Store {
    pub(super) fn work_folder(&self, key: Key) -> PathBuf {
        self.root.join(format!("work/{key}"))
    }

    /// The workspace of `key`, unless another job has it, in this process, in another, or on a
    /// cluster.
    pub(crate) fn claim(&self, key: Key) -> Result<Option<Workspace>> {
        Ok(self.take_over(key)?.filter(|_| self.leases(key).is_empty()))
    }

    /// As [`claim`](Self::claim), for a caller that sees to any job that is left on a cluster.
    pub(crate) fn take_over(&self, key: Key) -> Result<Option<Workspace>> {
        let folder = self.work_folder(key);
        let Some(lock) = Lock::attempt(&folder.with_extension("lock"))? else { return Ok(None) };
        // The last holder may have been on another host, and what it stored must show here.
        for name in ["records", "objects"] {
            let _ = mount::stat(&self.root.join(name));
        }
        Ok(Some(Workspace { folder, lock: Some(lock) }))
    }

    /// The workspace of `key`, whoever has it.
    pub(crate) fn visit(&self, key: Key) -> Workspace {
        Workspace { folder: self.work_folder(key), lock: None }
    }

    /// The keys that have a workspace.
    pub(crate) fn begun(&self) -> Result<Vec<Key>> {
        let entries = list(&self.root.join("work"))?;
        Ok(entries.iter().filter_map(|(name, _)| name.parse().ok()).collect())
    }

    /// The keys of the jobs that are on a cluster, or whose outputs from there wait for a run to
    /// take them in, and of all that they read.
    pub(crate) fn leased(&self) -> Result<Vec<Key>> {
        let mut keys = Vec::new();
        for lease in self.begun()?.into_iter().flat_map(|key| self.leases(key)) {
            let text = fs::read_to_string(lease).unwrap_or_default();
            keys.extend(text.lines().filter_map(|line| line.parse::<Key>().ok()));
        }
        Ok(keys)
    }

    fn leases(&self, key: Key) -> Vec<PathBuf> {
        let workspace = self.visit(key);
        let age = |path: &Path| Some(mount::look_again(path).ok()?.modified().ok()?.elapsed());
        let lasts =
            |path: &PathBuf| age(path).is_some_and(|age| age.unwrap_or_default() < LEASE_LASTS);
        let tokens = workspace.abandoned().unwrap_or_default();
        tokens.iter().map(|token| workspace.lease(token)).filter(lasts).collect()
    }

    /// Whether an earlier try at `key` failed or was stopped, and if so whether it saved anything.
    pub fn unfinished(&self, key: Key) -> Option<bool> {
        let folder = self.work_folder(key);
        let saved = || {
            fs::read_dir(folder.join("resume")).is_ok_and(|mut entries| entries.next().is_some())
        };
        folder.is_dir().then(saved)
    }
}

impl Workspace {
    pub fn log(&self) -> PathBuf {
        self.folder.join("log")
    }

    pub fn resume(&self) -> PathBuf {
        self.folder.join("resume")
    }

    /// The folder of the try named `token`. No two tries share one, so that a process left from
    /// an earlier try cannot write into the outputs of a later.
    pub fn try_folder(&self, token: &str) -> PathBuf {
        self.folder.join(format!("{TRY}{token}"))
    }

    /// The file in which a try on a cluster lists the keys that `gc` must keep, one a line. No
    /// lock can do that, as the try has no process while it is queued.
    pub fn lease(&self, token: &str) -> PathBuf {
        self.try_folder(token).join(LEASE)
    }

    /// The file that a cluster's node locks while it runs a try.
    pub fn node_lock(&self) -> PathBuf {
        self.folder.join("node.lock")
    }

    /// The claim, for a child process that must keep it if this one is killed.
    pub fn share_claim(&self) -> Result<File> {
        Ok(self.lock.as_ref().context("the workspace is not claimed")?.file().try_clone()?)
    }

    /// The tokens of tries whose engine died.
    pub fn abandoned(&self) -> Result<Vec<String>> {
        let _ = mount::look_again(&self.folder);
        let entries = list(&self.folder)?;
        Ok(entries
            .iter()
            .filter_map(|(name, _)| Some(name.strip_prefix(TRY)?.to_owned()))
            .collect())
    }

    /// Makes the resume folder for a try. `witness` changes whenever one of the user's input files
    /// is written to. A try that was killed could not check those files at its end, so what it
    /// saved is kept only if its witness was the same. Gives whether that was thrown away.
    pub fn begin(&self, witness: Option<Digest>) -> Result<bool> {
        let (note, witness) = (self.folder.join(WITNESS), witness.map(|digest| digest.to_string()));
        let earlier = fs::read_to_string(&note).ok();
        let suspect = earlier.is_some() && earlier != witness && !list(&self.resume())?.is_empty();
        if suspect {
            remove(&self.resume())?;
        }
        make_folder(&self.resume())?;
        if let Some(witness) = witness.filter(|witness| Some(witness) != earlier.as_ref()) {
            fs::write(&note, witness).with_context(|| cannot_write(&note))?;
        }
        Ok(suspect)
    }

    /// Ends a try. What it saved is kept only if its inputs are known to have stayed the same.
    pub fn end(&self, inputs_unchanged: bool) -> Result<()> {
        if !inputs_unchanged {
            remove(&self.resume())?;
        }
        remove(&self.folder.join(WITNESS))
    }

    /// Deletes all that earlier tries left.
    pub fn clear(&self) -> Result<()> {
        remove(&self.folder)
    }
}

impl Drop for Workspace {
    fn drop(&mut self) {
        // Removed while it is still held, as `Lock::attempt` expects.
        if self.lock.is_some() {
            let _ = fs::remove_file(self.folder.with_extension("lock"));
        }
    }
}
