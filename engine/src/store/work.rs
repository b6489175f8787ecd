//! The folder of a job that is running or has not succeeded yet.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};

use super::{Lock, Store, cannot_write, list, make_folder, remove};
use crate::key::Key;

const TRY: &str = "try-";

/// The sole right to compute one key, and the folder to do it in.
pub(crate) struct Workspace {
    folder: PathBuf,
    _lock: Lock,
}

impl Store {
    pub(super) fn work_folder(&self, key: Key) -> PathBuf {
        self.root.join(format!("work/{key}"))
    }

    /// The workspace of `key`, unless another job has it, in this process or another.
    pub(crate) fn claim(&self, key: Key) -> Result<Option<Workspace>> {
        let folder = self.work_folder(key);
        Ok(Lock::attempt(&folder.with_extension("lock"))?
            .map(|lock| Workspace { folder, _lock: lock }))
    }

    /// Whether an earlier try at `key` failed or was stopped, and if so whether it saved anything.
    pub(crate) fn unfinished(&self, key: Key) -> Option<bool> {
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

    /// The tokens of tries whose engine died.
    pub fn abandoned(&self) -> Result<Vec<String>> {
        let entries = list(&self.folder)?;
        Ok(entries
            .iter()
            .filter_map(|(name, _)| Some(name.strip_prefix(TRY)?.to_owned()))
            .collect())
    }

    /// Makes the resume folder, keeping what an earlier try saved only if that try had the same
    /// `witness`: a note that changes whenever a user's input file is written to.
    pub fn prepare_resume(&self, witness: &str) -> Result<()> {
        let note = self.folder.join("witness");
        if fs::read_to_string(&note).unwrap_or_default() != witness {
            remove(&self.resume())?;
            make_folder(&self.folder)?;
            fs::write(&note, witness).with_context(|| cannot_write(&note))?;
        }
        make_folder(&self.resume())
    }

    /// Deletes all that earlier tries left.
    pub fn clear(&self) -> Result<()> {
        remove(&self.folder)
    }
}

impl Drop for Workspace {
    fn drop(&mut self) {
        // Removed while it is still held, as `Lock::attempt` expects.
        let _ = fs::remove_file(self.folder.with_extension("lock"));
    }
}
