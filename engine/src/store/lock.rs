//! File locks. The kernel releases one when its process dies, so none can go stale.

use std::fs::{self, File, TryLockError};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Context, Result};

/// A lock, held until it is dropped.
#[derive(Debug)]
pub(crate) struct Lock(File);

impl Lock {
    pub fn shared(path: &Path) -> Result<Self> {
        open(path)
            .and_then(|file| file.lock_shared().map(|()| Self(file)))
            .with_context(|| cannot_lock(path))
    }

    pub fn exclusive(path: &Path) -> Result<Self> {
        open(path)
            .and_then(|file| file.lock().map(|()| Self(file)))
            .with_context(|| cannot_lock(path))
    }

    /// The lock, unless another holds it. Its holder may delete the file before letting go.
    pub fn attempt(path: &Path) -> Result<Option<Self>> {
        loop {
            let file = open(path).with_context(|| cannot_lock(path))?;
            match file.try_lock() {
                Ok(()) => {}
                Err(TryLockError::WouldBlock) => return Ok(None),
                Err(TryLockError::Error(why)) => return Err(why).context(cannot_lock(path)),
            }
            let inode = file.metadata()?.ino();
            if fs::metadata(path).is_ok_and(|now| now.ino() == inode) {
                return Ok(Some(Self(file)));
            }
        }
    }

    /// The locked file, open for reading and appending.
    pub fn file(&self) -> &File {
        &self.0
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // Closing is not enough while a child that is being started shares the descriptor.
        let _ = self.0.unlock();
    }
}

fn open(path: &Path) -> std::io::Result<File> {
    File::options().read(true).append(true).create(true).open(path)
}

fn cannot_lock(path: &Path) -> String {
    format!("cannot lock {}", path.display())
}
