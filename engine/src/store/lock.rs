//! File locks. The kernel releases one when its process dies, so none can go stale.
//!
//! Some network file systems keep each host's locks to itself. A store there is tied to one host.

use std::fs::{self, File, TryLockError};
use std::io::{Error, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::Result;
use rustix::io::Errno;

use super::Store;
use crate::UsageError;
use crate::fingerprint::mount;

const ONLY_HOST: &str = "only-host";

impl Store {
    /// Refuses a store that is tied to another host.
    pub(crate) fn check_host(&self) -> Result<(), UsageError> {
        let path = self.root.join(ONLY_HOST);
        match fs::read_to_string(&path).as_deref().map(str::trim) {
            Ok(owner) if owner != mount::host() => Err(UsageError(format!(
                "hosts do not see each other's locks in this store, so only {owner} may write to \
                 it; work there, or, once no waymark is running there, delete {}",
                path.display()
            ))),
            _ => Ok(()),
        }
    }

    /// Ties the store to this host, as locks are not shared for the reason `why`. Gives a warning
    /// for the user, unless it was tied already.
    pub(crate) fn tie_to_host(&self, why: &str) -> Result<Option<String>> {
        let (path, host) = (self.root.join(ONLY_HOST), mount::host());
        if mount::look_again(&path).is_ok() {
            return Ok(self.check_host().map(|()| None)?);
        }
        self.write(&path, format!("{host}\n").as_bytes(), true)?;
        Ok(Some(format!(
            "hosts do not see each other's locks in the store {} ({why}), so from now on only \
             {host} may start runs and `gc` in it",
            self.root.display()
        )))
    }
}

/// A lock, held until it is dropped.
#[derive(Debug)]
pub(crate) struct Lock(File);

impl Lock {
    pub fn shared(path: &Path) -> Result<Self> {
        open(path)
            .and_then(|file| file.lock_shared().map(|()| Self(file)))
            .map_err(|why| cannot_lock(path, why))
    }

    pub fn exclusive(path: &Path) -> Result<Self> {
        open(path)
            .and_then(|file| file.lock().map(|()| Self(file)))
            .map_err(|why| cannot_lock(path, why))
    }

    /// The lock, unless another holds it. Its holder may delete the file before letting go.
    pub fn attempt(path: &Path) -> Result<Option<Self>> {
        loop {
            let file = open(path).map_err(|why| cannot_lock(path, why))?;
            match file.try_lock() {
                Ok(()) => {}
                Err(TryLockError::WouldBlock) => return Ok(None),
                Err(TryLockError::Error(why)) if is_deleted(&why) => continue,
                Err(TryLockError::Error(why)) => return Err(cannot_lock(path, why)),
            }
            let inode = match file.metadata() {
                Err(why) if is_deleted(&why) => continue,
                meta => meta?.ino(),
            };
            if mount::look_again(path).is_ok_and(|now| now.ino() == inode) {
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

/// Whether another host has deleted a file that is open here.
fn is_deleted(why: &Error) -> bool {
    why.kind() == ErrorKind::StaleNetworkFileHandle
}

fn cannot_lock(path: &Path, why: Error) -> anyhow::Error {
    let hint = match Errno::from_io_error(&why) {
        Some(Errno::NOLCK | Errno::NOSYS | Errno::OPNOTSUPP) => {
            ", as its file system has no working `flock`; use a folder on another"
        }
        _ => "",
    };
    anyhow::Error::new(why).context(format!("cannot lock {}{hint}", path.display()))
}
