//! One command's dealings with a remote. After a failure, it is asked nothing more of that sort.

use std::collections::HashMap;
use std::fmt;
use std::io::{self, Read, Write};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, Once, OnceLock};

use anyhow::{Result, bail};
use rayon::{ThreadPool, ThreadPoolBuilder};

use super::{Entry, Remote, locked, secrets};
use crate::content::{Checked, Digest, FileInfo};
use crate::key::Key;
use crate::run::Observer;

/// The version of a remote's layout.
const FORMAT: u32 = 1;
/// Comes before the version, so that a store is not taken for a remote.
const FORMAT_WORDS: &str = "waymark remote ";
const LARGEST_RECORD: u64 = 256 << 20;
/// A smaller file is copied before anyone wonders what is going on.
const WORTH_A_NOTE: u64 = 16 << 20;
const REQUESTS_AT_ONCE: usize = 16;

/// What can be done with a remote.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Access {
    /// It can be read and written.
    Writable,
    /// It can be read, and was given as read-only.
    ReadOnly,
    /// It can be read, and a write failed for this reason.
    Refused(String),
    /// It cannot be read, for this reason.
    Unreachable(String),
}

/// What [`Store::remote_status`](crate::Store::remote_status) found.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct RemoteStatus {
    /// The remote's name.
    pub name: String,
    /// What can be done with it.
    pub access: Access,
}

impl RemoteStatus {
    /// Whether it does all that it was given for.
    pub fn is_usable(&self) -> bool {
        matches!(self.access, Access::Writable | Access::ReadOnly)
    }
}

impl fmt::Display for RemoteStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: ", self.name)?;
        match &self.access {
            Access::Writable => write!(f, "reachable and writable"),
            Access::ReadOnly => write!(f, "reachable, and used read-only"),
            Access::Refused(why) => write!(f, "reachable, but not writable: {why}"),
            Access::Unreachable(why) => write!(f, "not reachable: {why}"),
        }
    }
}

/// How a download ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Got {
    Whole,
    Absent,
    /// The remote's bytes do not have the hash that names them.
    Wrong,
    Unreachable,
}

pub(super) struct Link {
    pub remote: Arc<dyn Remote>,
    pub read_only: bool,
    pub observer: Arc<dyn Observer>,
    cancel: Arc<AtomicBool>,
    /// Whether the remote has its `format` file, once that has been asked.
    formatted: OnceLock<bool>,
    first_write: Once,
    unreadable: OnceLock<String>,
    unwritable: OnceLock<String>,
    warned: Once,
    /// The records that have been found.
    offers: Mutex<HashMap<Key, Arc<Entry>>>,
    pool: OnceLock<Option<ThreadPool>>,
    files: AtomicUsize,
    bytes: AtomicU64,
}

pub(super) fn file_name(hash: Digest) -> String {
    format!("files/{hash:.2}/{hash}")
}

impl Link {
    pub fn new(
        remote: Arc<dyn Remote>,
        read_only: bool,
        observer: Arc<dyn Observer>,
        cancel: Arc<AtomicBool>,
    ) -> Self {
        Self {
            remote,
            read_only,
            observer,
            cancel,
            formatted: OnceLock::new(),
            first_write: Once::new(),
            unreadable: OnceLock::new(),
            unwritable: OnceLock::new(),
            warned: Once::new(),
            offers: Mutex::default(),
            pool: OnceLock::new(),
            files: 0.into(),
            bytes: 0.into(),
        }
    }

    pub fn pool(&self) -> Option<&ThreadPool> {
        let build = || ThreadPoolBuilder::new().num_threads(REQUESTS_AT_ONCE).build().ok();
        self.pool.get_or_init(build).as_ref()
    }

    pub fn traffic(&self) -> (usize, u64) {
        (self.files.load(Relaxed), self.bytes.load(Relaxed))
    }

    pub fn trouble(&self) -> Option<String> {
        let name = self.remote.name();
        let read = self.unreadable.get().map(|why| format!("cannot use the remote {name}: {why}"));
        read.or_else(|| {
            Some(format!("cannot write to the remote {name}: {}", self.unwritable.get()?))
        })
    }

    pub fn status(&self) -> RemoteStatus {
        let access = match self.read_format() {
            Err(why) => Access::Unreachable(words(&why)),
            Ok(_) if self.read_only => Access::ReadOnly,
            Ok(_) => match self.write_format() {
                Ok(()) => Access::Writable,
                Err(why) => Access::Refused(words(&why)),
            },
        };
        RemoteStatus { name: self.remote.name(), access }
    }

    fn read_format(&self) -> Result<bool> {
        let mut bytes = Vec::new();
        if !self.remote.get("format", &mut bytes)? {
            return Ok(false);
        }
        let text = String::from_utf8_lossy(&bytes);
        match text.trim().strip_prefix(FORMAT_WORDS).map(str::parse::<u32>) {
            Some(Ok(FORMAT)) => Ok(true),
            Some(Ok(newer)) if newer > FORMAT => {
                bail!("it has format {newer}, which is newer than this Waymark's {FORMAT}")
            }
            _ if text.trim().parse::<u32>().is_ok() => bail!("it is a store; name it with --store"),
            _ => bail!("its `format` file is not that of a Waymark remote"),
        }
    }

    fn write_format(&self) -> Result<()> {
        let text = format!("{FORMAT_WORDS}{FORMAT}\n");
        self.remote.put("format", &mut text.as_bytes(), text.len() as u64)
    }

    /// Whether the remote can still be read. The first call asks it.
    pub fn is_up(&self) -> bool {
        self.formatted
            .get_or_init(|| self.note(self.read_format(), &self.unreadable) == Some(true));
        self.unreadable.get().is_none() && !self.cancel.load(Relaxed)
    }

    pub fn is_writable(&self) -> bool {
        !self.read_only && self.is_up() && self.unwritable.get().is_none()
    }

    /// Keeps the cause of a failure in `slot`, and warns of the first.
    fn note<T>(&self, result: Result<T>, slot: &OnceLock<String>) -> Option<T> {
        let why = match result {
            Ok(value) => return Some(value),
            Err(_) if self.cancel.load(Relaxed) => return None,
            Err(why) => why,
        };
        slot.get_or_init(|| words(&why));
        self.warned.call_once(|| {
            let later = if self.read_only { "" } else { ", and `waymark push` sends it later" };
            let trouble = self.trouble().unwrap_or_default();
            self.observer.warning(&format!("{trouble}; the work goes on locally{later}"));
        });
        None
    }

    /// What `request` gives, unless the remote cannot be read.
    pub fn ask<T>(&self, request: impl FnOnce(&dyn Remote) -> Result<T>) -> Option<T> {
        self.is_up().then(|| self.note(request(&*self.remote), &self.unreadable))?
    }

    /// Whether the remote has the file, unless it cannot be asked.
    pub fn has(&self, info: &FileInfo) -> Option<bool> {
        Some(self.ask(|remote| remote.size(&file_name(info.hash)))? == Some(info.size))
    }

    /// The remote's record of `key`, if it has a sound one.
    pub fn offer(&self, key: Key) -> Option<Arc<Entry>> {
        if let Some(known) = locked(&self.offers).get(&key) {
            return Some(known.clone());
        }
        let mut bytes = Vec::new();
        let mut sink = Checked::new(&mut bytes, LARGEST_RECORD, Some(&self.cancel));
        self.ask(|remote| remote.get(&format!("records/{key}.json"), &mut sink))?.then_some(())?;
        let entry = match Entry::check(&bytes, key) {
            Ok(entry) => Arc::new(Entry { origin: None, ..entry }),
            Err(why) => {
                self.complain(&format!("record {key:.12} is passed over: {why:#}"));
                return None;
            }
        };
        locked(&self.offers).insert(key, entry.clone());
        Some(entry)
    }

    pub fn hush(&self) {
        self.warned.call_once(|| {});
    }

    /// Says that the file `name` of `job` is about to be copied, if that may take a while.
    pub fn mention(&self, verb: &str, job: &str, name: &str, info: &FileInfo) {
        if info.size >= WORTH_A_NOTE && self.is_up() {
            self.observer
                .note(&format!("{verb:5} {job}/{name}, {}", bytesize::ByteSize(info.size)));
        }
    }

    /// Says that something in the remote is damaged, unless there has been a warning already.
    pub fn complain(&self, what: &str) {
        let name = self.remote.name();
        self.warned.call_once(|| self.observer.warning(&format!("in the remote {name}, {what}")));
    }

    /// Copies the file `name`, which should be as `info` says. An error is one of `to`.
    pub fn download(&self, name: &str, info: &FileInfo, to: &mut dyn Write) -> io::Result<Got> {
        let mut sink = Checked::new(to, info.size, Some(&self.cancel));
        let found = self.ask(|remote| match remote.get(name, &mut sink) {
            Err(_) if sink.failure.is_some() || sink.is_too_long() => Ok(true),
            found => found,
        });
        Ok(match (sink.failure.take(), found) {
            (Some(why), _) => return Err(why),
            (_, None) => Got::Unreachable,
            (_, Some(false)) => Got::Absent,
            _ if !sink.matches(info) => Got::Wrong,
            _ => {
                self.count(info.size);
                Got::Whole
            }
        })
    }

    /// Stores `from` as `name`, and gives whether the remote took it. An error is one of `from`,
    /// which may not be as `info` says.
    pub fn upload(&self, name: &str, info: &FileInfo, from: &mut dyn Read) -> io::Result<bool> {
        if self.is_writable() && self.formatted.get() == Some(&false) {
            self.first_write.call_once(|| {
                self.note(self.write_format(), &self.unwritable);
            });
        }
        if !self.is_writable() {
            return Ok(false);
        }
        let mut source = Checked::new(from, info.size, Some(&self.cancel)).expecting(info.hash);
        let put = self.remote.put(name, &mut source, info.size);
        if let Some(why) = source.failure {
            return Err(why);
        }
        Ok(self.note(put, &self.unwritable).inspect(|()| self.count(info.size)).is_some())
    }

    pub fn upload_bytes(&self, name: &str, mut bytes: &[u8]) -> bool {
        self.upload(name, &FileInfo::of(bytes), &mut bytes).unwrap_or(false)
    }

    fn count(&self, bytes: u64) {
        self.files.fetch_add(1, Relaxed);
        self.bytes.fetch_add(bytes, Relaxed);
    }
}

fn words(why: &anyhow::Error) -> String {
    secrets::mask(&format!("{why:#}"))
}
