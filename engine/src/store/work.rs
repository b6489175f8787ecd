//! The folder of a job that is running or has not succeeded yet.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};

use super::{Lock, Store, cannot_write, list, make_folder, remove};
use crate::content::Digest;
use crate::key::Key;

const WITNESS: &str = "witness";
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

    /// The tokens of tries whose engine died.
    pub fn abandoned(&self) -> Result<Vec<String>> {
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
        let _ = fs::remove_file(self.folder.with_extension("lock"));
    }
}
