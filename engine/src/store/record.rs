//! What a finished job leaves under its key.

use std::fs;
use std::io::Read as _;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::Store;
use crate::content::{Digest, Tree};
use crate::key::{Key, Material};

/// The outputs that a key gave.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Record {
    /// The hash of the outputs, which names their folder.
    pub digest: Digest,
    pub(crate) tree: Tree,
    /// How they came about.
    pub provenance: Provenance,
}

/// How a job ran. None of it is in a key or an output.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Provenance {
    /// The job's name at the time.
    pub job: String,
    /// Waymark's version.
    pub waymark: String,
    /// The device.
    pub device: String,
    /// The threads that it had.
    pub threads: usize,
    /// When it ended, in seconds since 1970.
    pub finished: u64,
    /// How long its last try ran.
    pub seconds: f64,
    /// What it warned of.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    /// The expectations that did not hold.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unmet: Vec<String>,
}

impl Record {
    /// The paths of the output files.
    pub fn files(&self) -> impl Iterator<Item = &str> {
        self.tree.files().map(|(path, _)| path)
    }

    /// Whether `path` is a file or folder among the outputs.
    pub fn has(&self, path: &str) -> bool {
        self.tree.0.contains_key(path)
    }
}

/// Whether the store can serve a key.
pub(crate) enum Presence {
    Intact(Arc<Record>),
    /// There is a record, but its outputs are missing or changed.
    Damaged,
    Absent,
}

/// A record's file also holds the key's material, which only an explanation needs to read.
#[derive(Serialize)]
struct Written<'a> {
    #[serde(flatten)]
    record: &'a Record,
    material: &'a Material,
}

impl Store {
    pub(super) fn record_path(&self, key: Key) -> PathBuf {
        self.root.join(format!("records/{key}.json"))
    }

    /// The record of `key`, whatever the state of its outputs. A torn one counts as none.
    pub(crate) fn record(&self, key: Key) -> Option<Record> {
        // Through `take`, the standard library does not ask for the file's size first.
        let mut text = String::with_capacity(2048);
        fs::File::open(self.record_path(key))
            .ok()?
            .take(u64::MAX)
            .read_to_string(&mut text)
            .ok()?;
        let record: Record = serde_json::from_str(&text).ok()?;
        (record.tree.digest() == record.digest).then_some(record)
    }

    pub(crate) fn material(&self, key: Key) -> Option<Material> {
        #[derive(Deserialize)]
        struct Read {
            material: Material,
        }
        let read: Read = serde_json::from_slice(&fs::read(self.record_path(key)).ok()?).ok()?;
        Some(read.material)
    }

    pub(crate) fn look_up(&self, key: Key) -> Presence {
        match self.record(key) {
            Some(record) if self.has_outputs(&record) => Presence::Intact(record.into()),
            record => self.look_elsewhere(key, record),
        }
    }

    /// The file with what the job of `key` printed in its latest try, running, failed or done.
    pub fn log(&self, key: Key) -> Option<PathBuf> {
        let places =
            [self.work_folder(key).join("log"), self.record_path(key).with_extension("log")];
        places.into_iter().find(|path| path.is_file())
    }

    /// Stores the sealed outputs in `out`, and then their record.
    pub(crate) fn publish(
        &self,
        material: &Material,
        record: &Record,
        out: &Path,
        log: &Path,
    ) -> Result<()> {
        // The outputs' data is durable already. If a power cut takes their names, the job is only
        // run again, which for a short job costs less than flushing them every time.
        let durable = record.provenance.seconds >= 1.0;
        let path = self.record_path(material.key());
        let _hold = self.hold()?;
        self.admit(out, record.digest, durable)?;
        let kept_log = path.with_extension("log");
        // The outputs matter more than the log, and an empty log needs no file.
        let _ = match fs::metadata(log).is_ok_and(|meta| meta.len() > 0) {
            true => fs::rename(log, kept_log),
            false => fs::remove_file(kept_log),
        };
        self.write(&path, &serde_json::to_vec(&Written { record, material })?, durable)?;
        self.announce(material.key());
        Ok(())
    }
}
