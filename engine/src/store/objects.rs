//! Folders of outputs, named by their content.
//!
//! Every stored file and folder gets one fixed modification time. A write or a new file moves it,
//! so a `stat` shows that an object is as it was stored. Where it has moved, as after copying the
//! store, the content decides.

use std::fs::{self, File};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use anyhow::{Context, Result, bail, ensure};

use super::{Record, Store, cannot_write, list, make_folder, remove};
use crate::content::{Digest, FileInfo, Tree};
use crate::fingerprint::Fingerprinter;

/// 2000-01-01, late enough for every archive format.
const STAMP: u64 = 946_684_800;

impl Store {
    pub(super) fn object(&self, digest: Digest) -> PathBuf {
        self.root.join(format!("objects/{digest}"))
    }

    /// Where the store has `file` of the outputs in `record`, or the folder of them all.
    pub fn place(&self, record: &Record, file: Option<&str>) -> PathBuf {
        let mut path = self.object(record.digest);
        path.extend(file);
        path
    }

    /// Whether `file` of the outputs in `record`, or their whole folder, is as it was stored.
    pub(crate) fn is_intact(&self, record: &Record, file: Option<&str>) -> bool {
        self.are_stamped(record, record.tree.part(file))
            || self.fault(record, file, &self.fingerprinter()).is_none()
    }

    /// Whether the outputs in `record` are there. What lies beside them can wait for a reader.
    pub(crate) fn has_outputs(&self, record: &Record) -> bool {
        let own = record.tree.part(None).skip(1);
        (!record.tree.0.is_empty() && self.are_stamped(record, own)) || self.is_intact(record, None)
    }

    fn are_stamped<'a>(
        &self,
        record: &Record,
        mut entries: impl Iterator<Item = (&'a str, &'a Option<FileInfo>)>,
    ) -> bool {
        let folder = self.object(record.digest);
        entries.all(|(path, info)| {
            fs::symlink_metadata(folder.join(path)).is_ok_and(|meta| {
                (meta.mtime(), meta.mtime_nsec()) == (STAMP as i64, 0)
                    && info.is_none_or(|info| info.size == meta.len())
            })
        })
    }

    /// What is wrong with the content of `file` among the outputs in `record`, or of them all.
    ///
    /// What only lies beside the outputs, such as an index or a file manager's notes, is swept
    /// out: it is no reason to lose them.
    pub(crate) fn fault(
        &self,
        record: &Record,
        file: Option<&str>,
        hasher: &Fingerprinter,
    ) -> Option<String> {
        let folder = self.object(record.digest);
        record.tree.part(file).find_map(|(name, info)| {
            let path = folder.join(name);
            let Ok(meta) = fs::symlink_metadata(&path) else {
                return Some(if name.is_empty() {
                    "its outputs are missing".to_owned()
                } else {
                    format!("`{name}` is missing")
                });
            };
            let sound = match info {
                Some(info) => {
                    meta.is_file() && hasher.file(&path, &meta).is_ok_and(|found| found == *info)
                }
                None => meta.is_dir() && sweep(&path, name, &record.tree).is_ok(),
            };
            if sound && (meta.mtime(), meta.mtime_nsec()) != (STAMP as i64, 0) {
                // In a store that this user cannot write, it is hashed again next time.
                let _ = File::open(&path).and_then(|file| stamp(&file));
            }
            (!sound).then(|| format!("`{name}` has changed"))
        })
    }

    /// Makes the outputs in `out` read-only and durable, and lists them.
    pub(crate) fn seal(&self, out: &Path) -> Result<Tree> {
        ensure!(
            fs::symlink_metadata(out).is_ok_and(|meta| meta.is_dir()),
            "the job removed or replaced $OUT"
        );
        let top = out.canonicalize()?;
        seal_folder(&top, &top)?;
        Ok(self.fingerprinter().take(&top)?.tree)
    }

    /// Moves sealed outputs into the store. The caller must [`hold`](Self::hold) it.
    pub(super) fn admit(&self, out: &Path, digest: Digest, durable: bool) -> Result<()> {
        let folder = self.object(digest);
        if fs::rename(out, &folder).is_err() {
            // Another key gave the same outputs. Of two good copies, the one in use stays.
            let good =
                || self.fingerprinter().take(&folder).is_ok_and(|found| found.digest == digest);
            if !good() {
                self.discard(digest)?;
                if let Err(why) = fs::rename(out, &folder) {
                    ensure!(good(), "{}: {why}", cannot_write(&folder));
                }
            }
        }
        if durable {
            File::open(self.root.join("objects"))?.sync_all()?;
        }
        Ok(())
    }

    /// Makes the folders of outputs that come from elsewhere, a file at a time.
    pub(super) fn lay_out(&self, record: &Record) -> Result<()> {
        let mut folders = record.tree.part(None).filter(|(_, info)| info.is_none());
        folders.try_for_each(|(name, _)| make_folder(&self.place(record, Some(name))))
    }

    /// Stores what `fill` writes as the file `name` of the outputs in `record`, if `fill` vouches
    /// for it. The caller must [`hold`](Self::hold) the store.
    pub(crate) fn receive(
        &self,
        record: &Record,
        name: &str,
        fill: impl FnOnce(&mut File) -> std::io::Result<bool>,
    ) -> Result<()> {
        let path = self.place(record, Some(name));
        let executable = matches!(record.tree.0.get(name), Some(Some(info)) if info.executable);
        let receive = || -> std::io::Result<()> {
            let mut file = tempfile::NamedTempFile::new_in(self.root.join("tmp"))?;
            if fill(file.as_file_mut())? {
                let mode = if executable { 0o555 } else { 0o444 };
                file.as_file().set_permissions(fs::Permissions::from_mode(mode))?;
                stamp(file.as_file()).and_then(|()| file.as_file().sync_all())?;
                fs::create_dir_all(path.parent().unwrap_or(&self.root))?;
                file.persist(&path)?;
            }
            Ok(())
        };
        receive().with_context(|| cannot_write(&path))
    }

    /// Takes out the outputs of `job`, which were found damaged, and fails with that news. The
    /// caller must [`hold`](Self::hold) the store.
    pub(crate) fn reject(&self, record: &Record, job: &str) -> Result<()> {
        self.discard(record.digest)?;
        bail!("the stored outputs of {job} were changed; the next run makes them again")
    }

    /// Takes a damaged object out, at one stroke. The caller must [`hold`](Self::hold) the store.
    pub(super) fn discard(&self, digest: Digest) -> Result<()> {
        let (folder, bin) = (self.object(digest), self.temporary_folder()?);
        match fs::rename(&folder, bin.path().join("damaged")) {
            Err(why) if why.kind() != std::io::ErrorKind::NotFound => {
                Err(why).context(cannot_write(&folder))
            }
            _ => Ok(()),
        }
    }
}

fn stamp(file: &File) -> std::io::Result<()> {
    file.set_modified(UNIX_EPOCH + Duration::from_secs(STAMP))
}

/// Removes from `folder`, which is `name` in `tree`, whatever `tree` does not list.
fn sweep(folder: &Path, name: &str, tree: &Tree) -> Result<()> {
    let listed = |own: &str| tree.0.contains_key(format!("{name}/{own}").trim_start_matches('/'));
    list(folder)?.iter().filter(|(own, _)| !listed(own)).try_for_each(|(_, path)| remove(path))
}

fn seal_folder(folder: &Path, top: &Path) -> Result<()> {
    // Folders stay writable, so that `rm -r` can delete a store.
    let mode = fs::metadata(folder)?.mode();
    if mode & 0o700 != 0o700 {
        fs::set_permissions(folder, fs::Permissions::from_mode(mode | 0o755))?;
    }
    for (_, path) in list(folder)? {
        let name = path.strip_prefix(top)?.display();
        let mut meta = fs::symlink_metadata(&path)?;
        if meta.is_dir() {
            seal_folder(&path, top)?;
            continue;
        }
        if meta.is_symlink() {
            match path.canonicalize() {
                Ok(target) if target.starts_with(top) && target.is_file() => {}
                Ok(target) if target.starts_with(top) => {
                    bail!("the output `{name}` links to a folder; copy it instead")
                }
                _ => {
                    bail!("the output `{name}` is a link that escapes $OUT; copy the file instead")
                }
            }
        } else if !meta.is_file() {
            bail!("the output `{name}` is not a regular file");
        }
        // A link's other name could change it later, or be made read-only with it now.
        if meta.is_symlink() || meta.nlink() > 1 {
            let copy = tempfile::NamedTempFile::new_in(folder)?;
            fs::copy(&path, copy.path()).with_context(|| cannot_write(&path))?;
            meta = copy.persist(&path)?.metadata()?;
        }
        let mode = if meta.mode() & 0o100 != 0 { 0o555 } else { 0o444 };
        let seal = || {
            fs::set_permissions(&path, fs::Permissions::from_mode(mode))?;
            let file = File::open(&path)?;
            stamp(&file).and_then(|()| file.sync_all())
        };
        seal().with_context(|| cannot_write(&path))?;
    }
    Ok(stamp(&File::open(folder)?)?)
}
