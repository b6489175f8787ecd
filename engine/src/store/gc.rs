//! Freeing what no study uses.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::Result;

use super::{Lock, Store, Study, list, remove};
use crate::content::Digest;
use crate::fingerprint::note_is_current;
use crate::key::Key;

/// What [`Store::gc`] may remove. With no limit, it is all that no study last used.
#[derive(Debug, Clone, Default)]
pub struct GcOptions {
    /// Remove nothing, and only say what would go.
    pub dry_run: bool,
    /// Spare what was used within this time.
    pub older_than: Option<Duration>,
    /// Stop once the store is this small, having taken the longest unused first.
    pub max_size: Option<u64>,
    /// Give up the results of studies and profiles that have not run for this long.
    pub forget_after: Option<Duration>,
}

/// What [`Store::gc`] removed.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Collected {
    /// The name that each removed job had, with the bytes that it freed.
    pub jobs: Vec<(String, u64)>,
    /// The bytes freed in all.
    pub freed: u64,
    /// The bytes of outputs, records and unfinished work that are left.
    pub left: u64,
}

/// All that the store has of one key.
#[derive(Default)]
struct Holding {
    name: Option<String>,
    paths: Vec<PathBuf>,
    object: Option<Digest>,
    /// In seconds since 1970.
    used: u64,
}

impl Store {
    /// Removes the jobs that no study of this store last used and no live run needs.
    pub fn gc(&self, options: &GcOptions) -> Result<Collected> {
        if !self.has_format()? {
            return Ok(Collected::default());
        }
        self.create()?;
        let _alone = Lock::exclusive(&self.root.join("lock"))?;
        let mut doomed: Vec<_> =
            list(&self.root.join("tmp"))?.into_iter().map(|(_, path)| path).collect();
        let (mut holdings, mut claims) = (self.holdings()?, Vec::new());
        let (mut in_use, mut live) = self.in_use(options, &mut holdings, &mut doomed)?;
        // Jobs on a cluster outlive the run that submitted them.
        let leased = self.leased()?;
        live |= !leased.is_empty();
        in_use.extend(leased);

        // A run that was killed just after it stored a job left that job's saved state behind.
        for key in in_use.iter().filter(|key| self.work_folder(**key).is_dir()) {
            if self.record(*key).is_some_and(|record| self.has_outputs(&record))
                && let Some(workspace) = self.claim(*key)?
            {
                doomed.push(self.work_folder(*key));
                claims.push(workspace);
            }
        }

        let mut readers: HashMap<Digest, usize> = HashMap::new();
        holdings
            .values()
            .filter_map(|held| held.object)
            .for_each(|digest| *readers.entry(digest).or_default() += 1);
        let objects = list(&self.root.join("objects"))?.into_iter();
        // A live run may be reading outputs whose record `--force` has since replaced.
        let unread =
            |name: &str| !live && name.parse().is_ok_and(|digest| !readers.contains_key(&digest));
        doomed.extend(objects.filter(|(name, _)| unread(name)).map(|(_, path)| path));

        let whole: u64 = ["objects", "records", "work", "tmp"]
            .iter()
            .map(|name| size(&self.root.join(name)))
            .sum();
        let mut collected =
            Collected { freed: doomed.iter().map(|path| size(path)).sum(), ..Collected::default() };
        let mut unused: Vec<_> =
            holdings.into_iter().filter(|(key, _)| !in_use.contains(key)).collect();
        unused.sort_unstable_by_key(|(key, held)| (held.used, *key));
        let now = seconds(SystemTime::now());
        for (key, mut held) in unused {
            let recent =
                options.older_than.is_some_and(|age| now.saturating_sub(held.used) < age.as_secs());
            if recent
                || options
                    .max_size
                    .is_some_and(|most| whole.saturating_sub(collected.freed) <= most)
            {
                break;
            }
            if let Some(digest) = held.object
                && let Some(count) = readers.get_mut(&digest)
            {
                *count -= 1;
                held.paths.extend((*count == 0).then(|| self.object(digest)));
            }
            let bytes = held.paths.iter().map(|path| size(path)).sum();
            collected.freed += bytes;
            collected
                .jobs
                .push((held.name.unwrap_or_else(|| format!("unfinished job {key:.12}")), bytes));
            doomed.append(&mut held.paths);
        }
        collected.left = whole.saturating_sub(collected.freed);

        if !options.dry_run {
            let notes = list(&self.root.join("hashes"))?.into_iter().map(|(_, path)| path);
            doomed.iter().try_for_each(|path| remove(path))?;
            notes.filter(|note| !note_is_current(note)).try_for_each(|note| remove(&note))?;
        }
        Ok(collected)
    }

    fn holdings(&self) -> Result<HashMap<Key, Holding>> {
        let mut holdings: HashMap<Key, Holding> = HashMap::new();
        for (name, path) in
            list(&self.root.join("records"))?.into_iter().chain(list(&self.root.join("work"))?)
        {
            let Some(key) = name.split('.').next().and_then(|stem| stem.parse().ok()) else {
                continue;
            };
            let held = holdings.entry(key).or_default();
            if let Some(record) = name.ends_with(".json").then(|| self.record(key)).flatten() {
                held.used = held.used.max(record.provenance.finished);
                (held.name, held.object) = (Some(record.provenance.job), Some(record.digest));
            } else if path.is_dir() {
                held.used = held
                    .used
                    .max(fs::metadata(&path).and_then(|meta| meta.modified()).map_or(0, seconds));
            }
            held.paths.push(path);
        }
        Ok(holdings)
    }

    /// The keys to keep, and whether a run is live. Also notes when each holding was last used,
    /// and dooms forgotten lists.
    fn in_use(
        &self,
        options: &GcOptions,
        holdings: &mut HashMap<Key, Holding>,
        doomed: &mut Vec<PathBuf>,
    ) -> Result<(HashSet<Key>, bool)> {
        let (mut in_use, mut live) = (HashSet::new(), false);
        for (_, folder) in
            list(&self.root.join("studies"))?.into_iter().filter(|(_, path)| path.is_dir())
        {
            let study = Study { store: self.clone(), folder };
            for roots in study.roots()? {
                live |= roots.idle_since.is_none();
                let idle = roots.idle_since.and_then(|since| since.elapsed().ok());
                if idle.zip(options.forget_after).is_some_and(|(idle, limit)| idle >= limit) {
                    doomed.push(roots.path);
                } else {
                    in_use.extend(roots.keys);
                }
            }
            let mut seen = HashSet::new();
            for run in study.runs().iter().rev().filter(|run| seen.insert(run.jobs)) {
                for key in study.jobs_of(run).into_values() {
                    holdings.entry(key).and_modify(|held| {
                        held.used = held.used.max(run.started + run.seconds as u64)
                    });
                }
            }
        }
        Ok((in_use, live))
    }
}

pub(crate) fn seconds(time: SystemTime) -> u64 {
    time.duration_since(UNIX_EPOCH).map_or(0, |since| since.as_secs())
}

fn size(path: &Path) -> u64 {
    match fs::symlink_metadata(path) {
        Ok(meta) if meta.is_dir() => {
            list(path).unwrap_or_default().iter().map(|(_, path)| size(path)).sum()
        }
        Ok(meta) => meta.len(),
        Err(_) => 0,
    }
}
