//! Giving a job to a remote: its files first, and then its record.

use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom};

use anyhow::{Context, Result};

use super::link::{Link, file_name};
use super::{Entry, secrets};
use crate::content::FileInfo;
use crate::key::Key;
use crate::store::Store;

/// Of a longer log, a remote gets the end.
pub(super) const LONGEST_LOG: u64 = 4 << 20;

/// What came of offering a job to the remote.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Sent {
    /// The remote has it now.
    New,
    /// The remote had it.
    Known,
    /// The remote has other outputs for its key, and keeps them.
    Differs,
    /// Some of its files are neither here nor there.
    Incomplete,
    /// The remote cannot be written.
    Refused,
}

impl Store {
    /// Uploads the job of `key`. The first whole job that a remote gets for a key stays, since
    /// others have built on it, unless this is to `replace` it. An error is a fault of this store.
    pub(crate) fn send(&self, key: Key, replace: bool) -> Result<Sent> {
        let Some(link) = self.sharing.link.as_ref().filter(|link| link.is_writable()) else {
            return Ok(Sent::Refused);
        };
        let there = |info: &FileInfo| self.remote_has(link, info);
        let own = self.entry(key);
        if let Some(theirs) = link.offer(key).filter(|_| !replace || own.is_none())
            && theirs.record.tree.files().all(|(_, info)| there(info))
        {
            let same = own.is_none_or(|own| own.record.digest == theirs.record.digest);
            return Ok(if same { Sent::Known } else { Sent::Differs });
        }
        let Some(mut entry) = own else { return Ok(Sent::Incomplete) };

        let record = &entry.record;
        let absent = self.missing(record, None);
        if !absent.iter().all(|(_, info)| there(info)) {
            return Ok(if link.is_up() { Sent::Incomplete } else { Sent::Refused });
        }
        for (name, info) in record.tree.files() {
            if absent.iter().any(|(own, _)| *own == name) || (!replace && there(info)) {
                continue;
            }
            link.mention("send", &record.provenance.job, name, info);
            let sent = File::open(self.place(record, Some(name)))
                .and_then(|mut file| link.upload(&file_name(info.hash), info, &mut file))
                .with_context(|| format!("cannot send `{name}` of {}", record.provenance.job))?;
            if !sent {
                return Ok(Sent::Refused);
            }
            let _ = fs::remove_file(self.spoilt_note(info.hash));
        }

        let made = &mut entry.record.provenance;
        made.warnings.iter_mut().for_each(|warning| *warning = secrets::mask(warning));
        let entry = Entry { log: self.send_log(link, key).or(entry.log), origin: None, ..entry };
        let sent = link.upload_bytes(&format!("records/{key}.json"), &serde_json::to_vec(&entry)?);
        Ok(if sent { Sent::New } else { Sent::Refused })
    }

    fn send_log(&self, link: &Link, key: Key) -> Option<FileInfo> {
        let mut file = File::open(self.record_path(key).with_extension("log")).ok()?;
        let (start, mut bytes) = (file.metadata().ok()?.len().saturating_sub(LONGEST_LOG), vec![]);
        file.seek(SeekFrom::Start(start)).and_then(|_| file.read_to_end(&mut bytes)).ok()?;
        let text = secrets::mask(&String::from_utf8_lossy(&bytes));
        let info = FileInfo::of(text.as_bytes());
        link.upload_bytes(&file_name(info.hash), text.as_bytes()).then_some(info)
    }
}
