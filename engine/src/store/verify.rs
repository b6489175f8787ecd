//! Checking every stored byte against its hash.

use std::collections::HashMap;

use anyhow::Result;

use super::{Store, list, remove};
use crate::fingerprint::Fingerprinter;
use crate::key::Key;

/// What [`Store::verify`] found.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Verified {
    /// The jobs whose record and outputs are sound.
    pub sound: usize,
    /// Those of them that ran elsewhere, and have files that were never fetched.
    pub partial: usize,
    /// Each other job, with what is wrong with it.
    pub damaged: Vec<(String, String)>,
}

impl Store {
    /// Reads every record and output, trusting no remembered hash. What is damaged is taken out,
    /// so that the next run that needs it builds it again.
    pub fn verify(&self) -> Result<Verified> {
        let (mut verified, mut faults) = (Verified::default(), HashMap::new());
        if self.has_format()? {
            self.create()?;
        }
        for (name, path) in list(&self.root.join("records"))? {
            let Some(key) = name.strip_suffix(".json").and_then(|key| key.parse::<Key>().ok())
            else {
                continue;
            };
            let _hold = self.hold()?;
            let record = self
                .record(key)
                .filter(|_| self.material(key).is_some_and(|material| material.key() == key));
            let (job, fault) = match record {
                Some(record) => {
                    let borrowed = self.entry(key).is_some_and(|entry| entry.origin.is_some());
                    let here = |name: &&str| self.place(&record, Some(name)).exists();
                    let partial = borrowed && !record.files().all(|name| here(&name));
                    let check = |file| self.fault(&record, file, &Fingerprinter::default());
                    let fault = match partial {
                        true => record.files().filter(here).find_map(|name| check(Some(name))),
                        false => faults.entry(record.digest).or_insert_with(|| check(None)).clone(),
                    };
                    verified.partial += usize::from(partial && fault.is_none());
                    if fault.is_some() {
                        self.discard(record.digest)?;
                    }
                    (record.provenance.job, fault)
                }
                None if path.exists() => {
                    (format!("job {key:.12}"), Some("its record is damaged".to_owned()))
                }
                None => continue,
            };
            match fault {
                Some(fault) => {
                    remove(&path)?;
                    verified.damaged.push((job, fault));
                }
                None => verified.sound += 1,
            }
        }
        Ok(verified)
    }
}
