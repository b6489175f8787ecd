//! Replacing a file so that no reader ever sees a part of it.

use std::fs::{File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Context, Result};

/// Replaces `path` with what `fill` writes. A kill, a full disk or a power cut leaves either the
/// old file or the new one, whole.
pub fn write_atomically(path: &Path, fill: impl FnOnce(&mut File) -> Result<()>) -> Result<()> {
    let path = std::path::absolute(path)?;
    write_via(path.parent().unwrap_or(&path), &path, true, fill)
}

/// Replaces `path` by renaming a temporary file made in `staging`, on the same file system. Only a
/// `durable` write is flushed to disk.
pub fn write_via(
    staging: &Path,
    path: &Path,
    durable: bool,
    fill: impl FnOnce(&mut File) -> Result<()>,
) -> Result<()> {
    let write = || {
        // The umask decides who may read it, as a store or a cache may be shared.
        let mode = Permissions::from_mode(0o666);
        let mut file = tempfile::Builder::new().permissions(mode).tempfile_in(staging)?;
        fill(file.as_file_mut())?;
        if durable {
            file.as_file().sync_all()?;
        }
        file.persist(path)?;
        if let Some(folder) = path.parent().filter(|_| durable) {
            File::open(folder)?.sync_all()?;
        }
        anyhow::Ok(())
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}
