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
                    let fault = faults
                        .entry(record.digest)
                        .or_insert_with(|| self.fault(&record, None, &Fingerprinter::default()))
                        .clone();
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
