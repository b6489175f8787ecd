//! The files of one commit, from the cache or else the hub.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::server::Description;
use super::{Repo, Unreachable, is_hex};
use crate::fetch::Pin;

const RETRIES: u32 = 3;

/// The files of a repository at one commit.
pub struct Snapshot<'a> {
    repo: &'a Repo,
    commit: &'a str,
    /// Once the hub has been silent it is not asked again, so that a model is never part what the
    /// cache happens to have and part what the hub has.
    silence: Option<Unreachable>,
}

impl Repo {
    /// The files at `commit`.
    pub fn snapshot<'a>(&'a self, commit: &'a str) -> Snapshot<'a> {
        Snapshot { repo: self, commit, silence: None }
    }
}

impl Snapshot<'_> {
    /// Where the cache has the top-level file `name`, once it has been downloaded if need be, or
    /// none if the commit has no such file. The error is [`Unreachable`] if that cannot be known.
    pub fn file(&mut self, name: &str, progress: &dyn Fn(u64, u64)) -> Result<Option<PathBuf>> {
        let (repo, commit) = (self.repo, self.commit);
        let [link, absent] =
            ["snapshots", ".no_exist"].map(|part| repo.folder.join(part).join(commit).join(name));
        if link.is_file() && is_sound(&fs::read_link(&link).unwrap_or_default(), &link)? {
            return Ok(Some(link));
        }
        if absent.exists() {
            return Ok(None);
        }
        let described = match &self.silence {
            Some(silence) => Err(silence.clone().into()),
            None => repo.server.describe(&repo.name, commit, name, RETRIES),
        };
        let described = described.map_err(|why| {
            self.silence = why.downcast_ref().cloned();
            match self.silence {
                Some(_) => why.context(format!("the cache lacks {name} of {}", repo.name)),
                None => why,
            }
        })?;
        let Some(described) = described else {
            // Where the commit itself is unknown, a 404 says nothing that will stay true.
            if link.parent().is_some_and(Path::is_dir) {
                let _ = make_parent(&absent).and_then(|()| fs::write(&absent, ""));
            }
            return Ok(None);
        };

        // Python's client takes the same lock.
        let lock = repo.locks.join(format!("{}.lock", described.etag));
        let blob = repo.folder.join("blobs").join(&described.etag);
        let cannot_write = || format!("cannot write in {}; see HF_HOME", repo.folder.display());
        let _held = [&lock, &blob, &link]
            .into_iter()
            .try_for_each(|path| make_parent(path))
            .and_then(|()| File::create(&lock))
            .and_then(|file| file.lock().map(|()| file))
            .with_context(cannot_write)?;
        if !(blob.is_file() && is_sound(&blob, &blob)?) {
            self.download(name, &described, &blob, progress)?;
        }
        let target = Path::new("../../blobs").join(&described.etag);
        if !fs::read_link(&link).is_ok_and(|old| old == target) {
            let _ = fs::remove_file(&link);
            std::os::unix::fs::symlink(target, &link)
                .or_else(|_| fs::copy(&blob, &link).map(drop))
                .with_context(cannot_write)?;
        }
        Ok(Some(link))
    }

    fn download(
        &self,
        name: &str,
        described: &Description,
        blob: &Path,
        progress: &dyn Fn(u64, u64),
    ) -> Result<()> {
        let (repo, part) = (self.repo, blob.with_added_extension("incomplete"));
        // Only a checksum can vouch for what an earlier try left.
        if !is_hex(&described.etag, 64) {
            let _ = fs::remove_file(&part);
        }
        loop {
            let resumed = part.exists();
            repo.server.download([&repo.name, self.commit, name], &part, RETRIES, progress)?;
            let file = File::open(&part)?;
            let size = file.metadata()?.len();
            if described.size.is_none_or(|own| own == size) && is_sound(blob, &part)? {
                file.sync_all()?;
                return Ok(fs::rename(&part, blob)?);
            }
            fs::remove_file(&part)?;
            ensure!(resumed, "{name} of {} came with the wrong size or checksum", repo.name);
        }
    }
}

/// Whether `content` has the SHA-256 that `blob` is named after, if it is named after one.
fn is_sound(blob: &Path, content: &Path) -> Result<bool> {
    match blob.file_name().and_then(|name| Pin::parse(name.to_str()?).ok()) {
        Some(pin) => Ok(Pin::of(content)? == pin),
        None => Ok(true),
    }
}

fn make_parent(path: &Path) -> std::io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)
}
