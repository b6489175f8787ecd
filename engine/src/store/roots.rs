//! What each study uses, which is what `gc` must keep.
//!
//! Each profile of a study has its own list, so a smoke run never frees the results of a week of
//! training. A run also pins each key before it looks for it. If the run is killed, its pins stay
//! until the next run of that profile ends.

use std::fs;
use std::io::Write;
use std::path::PathBuf;
use std::time::SystemTime;

use anyhow::{Context, Result};

use super::history::{key_lines, read_lines};
use super::{Keys, Lock, Store, Study, cannot_write, list, make_folder};
use crate::content::Digest;
use crate::key::Key;
use crate::manifest::Manifest;

const USED: &str = "used";
const PINS: &str = "pins-";

/// The keys that a live run needs.
pub(crate) struct Pins {
    lock: Lock,
    path: PathBuf,
}

impl Pins {
    /// The caller must [`hold`](super::Store::hold) the store.
    pub fn add<'a>(&self, jobs: impl IntoIterator<Item = (&'a str, Key)>) -> Result<()> {
        self.lock
            .file()
            .write_all(key_lines(jobs).as_bytes())
            .with_context(|| cannot_write(&self.path))
    }
}

/// One list of keys in use.
pub(super) struct Roots {
    pub path: PathBuf,
    pub keys: Vec<Key>,
    /// When it was last used, or none if a run is using it now.
    pub idle_since: Option<SystemTime>,
}

impl Store {
    /// The log of the last try that the study made at a job called `job`, whatever its key was.
    pub fn last_log(&self, manifest: &Manifest, job: &str) -> Option<PathBuf> {
        let lines = self.study(manifest).lines(manifest.profile.as_deref());
        let (_, key) = lines.into_iter().rfind(|(name, _)| name == job)?;
        self.log(key)
    }
}

impl Study {
    fn profile_folder(&self, profile: Option<&str>) -> PathBuf {
        // No profile's name starts with a hyphen.
        self.folder.join("profiles").join(profile.unwrap_or("-default"))
    }

    pub fn pins(&self, profile: Option<&str>, token: &str) -> Result<Pins> {
        let folder = self.profile_folder(profile);
        make_folder(&folder)?;
        let path = folder.join(format!("{PINS}{token}"));
        loop {
            // Another run may take the new file for a dead run's, and delete it.
            if let Some(lock) = Lock::attempt(&path)? {
                return Ok(Pins { lock, path });
            }
        }
    }

    /// Keeps jobs that came from elsewhere from `gc`, until the next run of `profile` ends.
    pub fn keep<'a>(
        &self,
        profile: Option<&str>,
        why: &str,
        jobs: impl IntoIterator<Item = (&'a str, Key)>,
    ) -> Result<()> {
        let (folder, lines) = (self.profile_folder(profile), key_lines(jobs));
        make_folder(&folder)?;
        let name = format!("{PINS}{why}-{:.16}", Digest::from(blake3::hash(lines.as_bytes())));
        self.store.write(&folder.join(name), lines.as_bytes(), true)
    }

    /// The key with which each job last succeeded, under `profile` if it has run under it.
    pub fn last_keys(&self, profile: Option<&str>) -> Keys {
        let lines = self.lines(profile).into_iter();
        lines.filter(|(_, key)| self.store.record_path(*key).exists()).collect()
    }

    /// The lines of every list, ending with the newest of `profile`.
    fn lines(&self, profile: Option<&str>) -> Vec<(String, Key)> {
        let own = self.profile_folder(profile);
        let mut lists = self.lists().unwrap_or_default();
        lists.sort_by_cached_key(|path| {
            (path.starts_with(&own), fs::metadata(path).and_then(|meta| meta.modified()).ok())
        });
        lists.iter().flat_map(|path| read_lines(path).unwrap_or_default()).collect()
    }

    /// Replaces the list of `profile` at the end of a run. `jobs` has each job of the study, with
    /// its key if that is known and whether it is up to date. One that is not keeps its last good
    /// key too, which explains its next run and makes undoing the edit free.
    pub fn set_used(
        &self,
        profile: Option<&str>,
        jobs: &[(&str, Option<Key>, bool)],
        pins: Option<Pins>,
    ) -> Result<()> {
        let folder = self.profile_folder(profile);
        make_folder(&folder)?;
        let mut finished: Vec<_> = pins.into_iter().collect();
        for (_, path) in list(&folder)?.into_iter().filter(|(name, _)| name.starts_with(PINS)) {
            finished.extend(Lock::attempt(&path)?.map(|lock| Pins { lock, path }));
        }

        let path = folder.join(USED);
        let mut earlier = Keys::new();
        if jobs.iter().any(|(_, _, current)| !current) {
            let lists = std::iter::once(&path).chain(finished.iter().map(|pins| &pins.path));
            let lines = lists.flat_map(|path| read_lines(path).unwrap_or_default());
            earlier.extend(lines.filter(|(_, key)| self.store.record_path(*key).exists()));
        }
        let lines = key_lines(jobs.iter().flat_map(|&(name, key, current)| {
            let old = earlier.get(name).copied().filter(|old| !current && Some(*old) != key);
            old.into_iter().chain(key).map(move |key| (name, key))
        }));
        if fs::read(&path).is_ok_and(|old| old == lines.as_bytes()) {
            fs::File::options().append(true).open(&path)?.set_modified(SystemTime::now()).ok();
        } else {
            self.store.write(&path, lines.as_bytes(), true)?;
        }
        finished.iter().try_for_each(|pins| super::remove(&pins.path))
    }

    fn lists(&self) -> Result<Vec<PathBuf>> {
        let mut lists = Vec::new();
        for (_, folder) in
            list(&self.folder.join("profiles"))?.iter().filter(|(_, path)| path.is_dir())
        {
            lists.extend(list(folder)?.into_iter().map(|(_, path)| path));
        }
        Ok(lists)
    }

    /// Every list of the study. The caller must have the store to itself.
    pub(super) fn roots(&self) -> Result<Vec<Roots>> {
        let read = |path: PathBuf| {
            let lines =
                read_lines(&path).with_context(|| format!("cannot read {}", path.display()))?;
            let idle_since =
                Lock::attempt(&path)?.map(|lock| lock.file().metadata()?.modified()).transpose()?;
            Ok(Roots { path, keys: lines.into_iter().map(|(_, key)| key).collect(), idle_since })
        };
        self.lists()?.into_iter().map(read).collect()
    }
}
