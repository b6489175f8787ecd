//! Looking up a job that the store does not have whole, and fetching its files.

use std::fmt;
use std::fs::{self, File};
use std::path::PathBuf;

use anyhow::{Context, Result};
use rayon::prelude::*;

use super::link::{Got, Link, file_name};
use super::{Origin, Purpose, is_bulky, locked};
use crate::content::{Digest, FileInfo};
use crate::key::Key;
use crate::store::{Lock, Presence, Record, Store, cannot_write, list, remove};

/// Below this size, two readers may as well both download a file.
const WORTH_A_LOCK: u64 = 1 << 20;
/// Starts the name of a note, among the remembered hashes, that the remote's copy of a file is
/// damaged. `gc` clears such notes.
const SPOILT: &str = "spoilt-";

/// A file of a job that ran elsewhere is needed, and cannot be had. That job must run again.
#[derive(Debug)]
pub(crate) struct Lost(String);

impl fmt::Display for Lost {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Lost {}

impl Store {
    /// The rest of a look-up, for a key whose outputs are not all here. `own` is its record here.
    pub(in crate::store) fn look_elsewhere(&self, key: Key, own: Option<Record>) -> Presence {
        let own_entry = own.as_ref().and_then(|_| self.entry(key));
        let own_entry = own_entry.filter(|entry| entry.origin.is_some());
        let offered = || {
            let entry = self.sharing.link.as_ref()?.offer(key)?;
            self.can_serve(&entry.record, None).then_some(())?;
            if self.sharing.purpose == Purpose::Run {
                self.hold().and_then(|_hold| self.adopt(&entry, Origin::Remote)).ok()?;
            }
            Some(entry.record.clone())
        };
        let served = own_entry.filter(|entry| self.can_serve(&entry.record, entry.origin));
        match served.map(|entry| entry.record).or_else(offered) {
            Some(record) => {
                locked(&self.sharing.borrowed).insert(record.digest);
                Presence::Intact(record.into())
            }
            None if own.is_some() => Presence::Damaged,
            None => Presence::Absent,
        }
    }

    /// Whether the job of `record` counts as done. It has an `origin` if the record is here.
    fn can_serve(&self, record: &Record, origin: Option<Origin>) -> bool {
        let (purpose, link) = (self.sharing.purpose, self.sharing.link.as_ref());
        if locked(&self.sharing.lost).contains(&record.digest) {
            return self.has_outputs(record);
        }
        let missing = self.missing(record, None);
        let only_bulky = missing.iter().all(|(name, info)| is_bulky(name, info));
        match (purpose, origin) {
            (Purpose::Read, _) => return only_bulky || link.is_some(),
            (_, Some(Origin::Archive)) if only_bulky => return true,
            _ => {}
        }
        let Some(link) = link else { return missing.is_empty() };
        let obtainable = |(name, info): &(&str, &FileInfo)| {
            if purpose == Purpose::Run && !is_bulky(name, info) {
                self.download(link, record, name, info).is_ok_and(|got| got == Got::Whole)
            } else {
                self.remote_has(link, info)
            }
        };
        // A remote that is away for now is no reason to train again.
        self.widely(|| missing.par_iter().all(obtainable))
            || (origin.is_some() && only_bulky && !link.is_up())
    }

    /// Whether the remote has the file, as far as can be known without reading it.
    pub(super) fn remote_has(&self, link: &Link, info: &FileInfo) -> bool {
        !self.spoilt_note(info.hash).exists() && link.has(info) == Some(true)
    }

    pub(super) fn spoilt_note(&self, hash: Digest) -> PathBuf {
        self.root.join(format!("hashes/{SPOILT}{hash}"))
    }

    /// Gives the files that were found damaged in a remote another chance.
    pub(crate) fn forget_spoilt(&self) -> Result<()> {
        let notes = list(&self.root.join("hashes"))?;
        notes.iter().filter(|(name, _)| name.starts_with(SPOILT)).try_for_each(|(_, at)| remove(at))
    }

    /// The files at or below `file` of the outputs in `record` that are not here as they should be.
    pub(crate) fn missing<'a>(
        &self,
        record: &'a Record,
        file: Option<&'a str>,
    ) -> Vec<(&'a str, &'a FileInfo)> {
        let files = record.tree.part(file).filter_map(|(name, info)| Some((name, info.as_ref()?)));
        files.filter(|(name, _)| !self.is_intact(record, Some(name))).collect()
    }

    /// Like [`missing`](Self::missing), but none for a job that ran here, for which it is damage.
    pub(crate) fn left_behind<'a>(
        &self,
        record: &'a Record,
        file: Option<&'a str>,
    ) -> Vec<(&'a str, &'a FileInfo)> {
        if self.is_borrowed(record) { self.missing(record, file) } else { Vec::new() }
    }

    pub(crate) fn is_borrowed(&self, record: &Record) -> bool {
        locked(&self.sharing.borrowed).contains(&record.digest)
    }

    /// Makes sure that `file` of the outputs in `record`, or all of them, is at its
    /// [`place`](Self::place). The record must come from a survey of this store.
    pub fn fetch(&self, record: &Record, file: Option<&str>) -> Result<()> {
        if !self.is_borrowed(record) || self.is_intact(record, file) {
            return Ok(());
        }
        let missing = self.missing(record, file);
        let fetch = |(name, info): &(&str, &FileInfo)| {
            let why = match self.sharing.link.as_ref() {
                None => "it was left in a remote or out of an archive, and no remote is given",
                Some(link) => match self.download(link, record, name, info)? {
                    Got::Whole => return Ok(()),
                    Got::Absent => "the remote does not have it",
                    Got::Wrong => "the remote's copy is damaged",
                    Got::Unreachable => "the remote cannot be used",
                },
            };
            self.give_up(record);
            Err(Lost(format!("cannot fetch `{name}` of {}: {why}", record.provenance.job)).into())
        };
        self.create()?;
        self.hold().and_then(|_hold| self.lay_out(record))?;
        self.widely(|| missing.par_iter().try_for_each(fetch))
    }

    fn download(&self, link: &Link, record: &Record, name: &str, info: &FileInfo) -> Result<Got> {
        if self.spoilt_note(info.hash).exists() {
            return Ok(Got::Wrong);
        }
        let _hold = self.hold()?;
        let lock = self.root.join(format!("tmp/fetch-{}", info.hash));
        let _alone = (info.size >= WORTH_A_LOCK).then(|| Lock::exclusive(&lock)).transpose()?;
        let mut got = Got::Whole;
        if !self.is_intact(record, Some(name)) {
            link.mention("fetch", &record.provenance.job, name, info);
            self.receive(record, name, |file: &mut File| {
                got = link.download(&file_name(info.hash), info, file)?;
                Ok(got == Got::Whole)
            })?;
        }
        if got == Got::Wrong {
            link.complain(&format!("`{name}` of {} is damaged", record.provenance.job));
            let note = self.spoilt_note(info.hash);
            fs::write(&note, "").with_context(|| cannot_write(&note))?;
        }
        Ok(got)
    }

    /// Fetches the log of a job that ran elsewhere, if it has one that can be had.
    pub fn fetch_log(&self, key: Key) -> Result<()> {
        let path = self.record_path(key).with_extension("log");
        let Some(link) = self.sharing.link.as_ref().filter(|_| !path.exists()) else {
            return Ok(());
        };
        let log = self.entry(key).map_or_else(|| link.offer(key)?.log, |entry| entry.log);
        let mut bytes = Vec::new();
        if let Some(info) = log.filter(|info| info.size <= super::lend::LONGEST_LOG * 2)
            && link.download(&file_name(info.hash), &info, &mut bytes)? == Got::Whole
        {
            self.create()?;
            self.hold().and_then(|_hold| self.write(&path, &bytes, false))?;
        }
        Ok(())
    }

    /// Counts the outputs in `record` as lost, unless a job could read `file` of them.
    pub(crate) fn check_supply(&self, record: &Record, file: Option<&str>) {
        let link = self.sharing.link.as_ref();
        let there =
            |(_, info): &(&str, &FileInfo)| link.is_some_and(|at| self.remote_has(at, info));
        if !self.left_behind(record, file).iter().all(there) {
            self.give_up(record);
        }
    }

    fn give_up(&self, record: &Record) {
        locked(&self.sharing.lost).insert(record.digest);
    }

    /// Whether any job that was looked up may lack files here.
    pub(crate) fn has_borrowed(&self) -> bool {
        !locked(&self.sharing.borrowed).is_empty()
    }

    /// Whether outputs have been lost since [`note_losses`](Self::note_losses).
    pub(crate) fn has_new_losses(&self) -> bool {
        locked(&self.sharing.lost).len() > *locked(&self.sharing.lost_before)
    }

    pub(crate) fn note_losses(&self) {
        let count = locked(&self.sharing.lost).len();
        *locked(&self.sharing.lost_before) = count;
    }
}
