//! Taking jobs from a remote, and giving it ours.
//!
//! ```text
//! format                 the layout's version
//! files/HH/HASH          one output file or log, named by its content
//! records/KEY.json       as in a store, and written only after all its files
//! kept/KIND/PATH.HASH    what a kind must never pay for twice
//! ```
//!
//! A job that came from elsewhere may lack its [bulky](is_bulky) files here. Its record says so,
//! which tells that from damage, and they are fetched when something reads them.

mod borrow;
mod entry;
mod kept;
mod lend;
mod link;
pub(crate) mod secrets;

use std::collections::HashSet;
use std::fmt;
use std::io::{Read, Write};
use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::sync::mpsc::Sender;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::Result;
pub(crate) use borrow::Lost;
pub(crate) use entry::{Entry, Origin, is_bulky, is_inside};
pub(crate) use lend::Sent;
use link::Link;
pub use link::{Access, RemoteStatus};

use super::Store;
use crate::content::Digest;
use crate::key::Key;
use crate::run::Observer;

/// A place that keeps files by name, such as a bucket. Nothing that it gives is trusted.
///
/// Names have `/` between their parts. Every method may be called from many threads at once, and
/// no error may hold a credential.
pub trait Remote: Send + Sync {
    /// What to call it in a message.
    fn name(&self) -> String;

    /// Its folder, if it is one on this machine.
    fn folder(&self) -> Option<&Path> {
        None
    }

    /// The size of the file, if there is one.
    fn size(&self, name: &str) -> Result<Option<u64>>;

    /// Copies the file to `to`, and gives whether there is one.
    fn get(&self, name: &str, to: &mut dyn Write) -> Result<bool>;

    /// Stores all of `from`, which has `size` bytes. After any error, of `from` too, the name must
    /// hold what it did before.
    fn put(&self, name: &str, from: &mut dyn Read, size: u64) -> Result<()>;

    /// The name and size of each file below `folder`.
    fn list(&self, folder: &str) -> Result<Vec<(String, u64)>>;
}

/// Why a store is being asked, which decides how much a look-up does for a job that lacks files.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// To read outputs: a record is taken at its word.
    #[default]
    Read,
    /// To foresee a run: the files must still be in the remote.
    Plan,
    /// To run: besides, the record and all but the bulky files are fetched.
    Run,
}

/// What one command knows of jobs from elsewhere.
#[derive(Default)]
pub(super) struct Sharing {
    purpose: Purpose,
    link: Option<Link>,
    /// The outputs that were looked up and may lack files here.
    borrowed: Mutex<HashSet<Digest>>,
    /// Those of them of which a file was needed and could not be had.
    lost: Mutex<HashSet<Digest>>,
    /// How many were lost when the last survey ended.
    lost_before: Mutex<usize>,
    /// The kinds whose kept files have been fetched.
    kinds: Mutex<HashSet<&'static str>>,
    /// Takes the key of each job that has run, to be uploaded.
    queue: Mutex<Option<Sender<Key>>>,
}

impl fmt::Debug for Sharing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.link.as_ref().map(|link| link.remote.name()).fmt(f)
    }
}

impl Store {
    /// The store, backed by `remote`. Nothing is asked of that until the store lacks something.
    /// Outside a run, `observer` hears its warnings and notes.
    pub fn with_remote(
        self,
        remote: Arc<dyn Remote>,
        read_only: bool,
        observer: Arc<dyn Observer>,
    ) -> Self {
        let link = Some(Link::new(remote, read_only, observer, Arc::default()));
        Self { sharing: Arc::new(Sharing { link, ..Sharing::default() }), ..self }
    }

    /// Whether the remote can be read and written, or none if there is no remote.
    pub fn remote_status(&self) -> Option<RemoteStatus> {
        self.sharing.link.as_ref().map(Link::status)
    }

    /// The store as one command sees it, knowing nothing yet of the remote.
    pub(crate) fn used_to(
        &self,
        purpose: Purpose,
        observer: Option<Arc<dyn Observer>>,
        cancel: Arc<AtomicBool>,
    ) -> Self {
        let link = self.sharing.link.as_ref().map(|link| {
            let observer = observer.unwrap_or_else(|| link.observer.clone());
            Link::new(link.remote.clone(), link.read_only, observer, cancel)
        });
        let sharing = Arc::new(Sharing { purpose, link, ..Sharing::default() });
        Self { root: self.root.clone(), sharing }
    }

    pub(crate) fn remote(&self) -> Option<&dyn Remote> {
        self.sharing.link.as_ref().map(|link| &*link.remote)
    }

    pub(crate) fn can_upload(&self) -> bool {
        self.sharing.link.as_ref().is_some_and(|link| !link.read_only)
    }

    /// From now on, the caller reports [`remote_trouble`](Self::remote_trouble) itself.
    pub(crate) fn hush(&self) {
        self.sharing.link.iter().for_each(Link::hush);
    }

    /// Why the remote was given up, for reading or for writing.
    pub(crate) fn remote_trouble(&self) -> Option<String> {
        self.sharing.link.as_ref()?.trouble()
    }

    /// The files and bytes that have gone to or come from the remote.
    pub(crate) fn traffic(&self) -> (usize, u64) {
        self.sharing.link.as_ref().map_or((0, 0), Link::traffic)
    }

    /// Does `work`, whose parallel parts wait on the remote, with more threads than cores.
    pub(crate) fn widely<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        match self.sharing.link.as_ref().and_then(Link::pool) {
            Some(pool) => pool.install(work),
            None => work(),
        }
    }

    /// From now on, the key of each job that is published goes to `queue`.
    pub(crate) fn announce_to(&self, queue: Option<Sender<Key>>) {
        *locked(&self.sharing.queue) = queue;
    }

    pub(super) fn announce(&self, key: Key) {
        let _ = locked(&self.sharing.queue).as_ref().map(|queue| queue.send(key));
    }
}

/// No lock here guards an invariant that a panic could break.
fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
