//! Putting a job's inputs in place, and making sure that they are what its key says, before it
//! runs and after.

use std::collections::{BTreeMap, HashSet};
use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, ensure};
use rayon::prelude::*;

use super::locked;
use crate::content::Digest;
use crate::fingerprint::Fingerprint;
use crate::key::Material;
use crate::plan::{JobId, Plan, Source, stacks};
use crate::store::{Record, Store, cannot_write, make_folder};
use crate::survey::{material, reads, user_files};

/// The stored outputs whose content a run has checked, by their folder's hash and their path.
pub(super) type Verified = Mutex<HashSet<(Digest, Option<String>)>>;

pub(super) struct Inputs<'a> {
    plan: &'a Plan,
    store: &'a Store,
    job: JobId,
    records: BTreeMap<JobId, Arc<Record>>,
    /// The user's files, as they were when the key was made.
    users: BTreeMap<PathBuf, Fingerprint>,
    verified: &'a Verified,
    pub material: Material,
}

impl<'a> Inputs<'a> {
    /// Hashes the user's files afresh: they may have been edited while earlier jobs ran.
    pub fn read(
        plan: &'a Plan,
        store: &'a Store,
        job: JobId,
        records: BTreeMap<JobId, Arc<Record>>,
        verified: &'a Verified,
    ) -> Result<Self> {
        let mut users = BTreeMap::new();
        let of_path = |path: &Path| {
            let found = user_files(plan, store).take(path)?;
            Ok(users.entry(path.to_owned()).or_insert(found).digest)
        };
        let material = material(plan, job, |parent| records.get(&parent).cloned(), of_path)?;
        Ok(Self { plan, store, job, records, users, verified, material })
    }

    /// A note that changes whenever one of the user's files is written to, even if that is undone.
    pub fn witness(&self) -> Option<Digest> {
        // Device numbers are left out, as they can change when a machine restarts.
        let signatures = self.users.values().flat_map(|found| &found.signatures);
        let times: Vec<_> = signatures.map(|own| own.changed()).collect();
        (!times.is_empty()).then(|| Digest::of("waymark witness", &times))
    }

    /// The path of each input. Gathered ones are built in `folder`.
    ///
    /// # Errors
    /// [`Lost`](crate::store::Lost), if one is of a job that ran elsewhere and cannot be fetched.
    pub fn place(&self, folder: &Path) -> Result<BTreeMap<String, PathBuf>> {
        if self.store.has_borrowed() {
            let reads: Vec<_> = reads(self.plan, self.job).collect();
            let fetch = |(job, file): &(JobId, _)| self.store.fetch(&self.records[job], *file);
            self.store.widely(|| reads.par_iter().try_for_each(fetch))?;
        }
        self.store.fetch_kept_once(self.plan.stage_of(self.job).kind.name)?;
        let place = |port: &str, source: &Source| match source {
            Source::Path(path) => Ok(path.clone()),
            Source::Job { job, file } => self.stored(*job, file),
            Source::Gathered { jobs, over, file } if stacks(file.as_deref()) => {
                let tables =
                    jobs.iter().map(|job| self.stored(*job, file)).collect::<Result<Vec<_>>>()?;
                let parts: Vec<_> = over.cells().into_iter().zip(tables).collect();
                let path = folder.join(format!("{port}.parquet"));
                make_folder(folder)?;
                waymark_table::stack(&over.columns(), &parts, &path).map(|()| path)
            }
            Source::Gathered { jobs, over, file } => {
                for (number, job) in jobs.iter().enumerate() {
                    let point = folder.join(port).join(over.folders(number).collect::<PathBuf>());
                    self.stored(*job, file)?;
                    copy_out(self.store, &self.records[job], file.as_deref(), &point)?;
                }
                Ok(folder.join(port))
            }
        };
        let inputs = self.plan.jobs[self.job].inputs.iter();
        inputs
            .map(|(port, source)| {
                Ok((port.clone(), place(port, source).with_context(|| format!("input `{port}`"))?))
            })
            .collect()
    }

    /// The place of an output of `job`, once it has been checked: by content for its first reader
    /// in this run, and by `stat` after that.
    fn stored(&self, job: JobId, file: &Option<String>) -> Result<PathBuf> {
        let (store, record, name) = (self.store, &self.records[&job], file.as_deref());
        let id = (record.digest, file.clone());
        let read_before = locked(self.verified).contains(&id);
        let sound = match read_before {
            true => store.is_intact(record, name),
            false => store.fault(record, name, &store.fingerprinter()).is_none(),
        };
        if !sound {
            let _hold = store.hold()?;
            store.reject(record, &self.plan.jobs[job].name)?;
        }
        locked(self.verified).insert(id);
        Ok(store.place(record, name))
    }

    /// Fails if an input is no longer what the key says that the job read.
    pub fn check_unchanged(&self) -> Result<()> {
        let users = user_files(self.plan, self.store);
        for (path, before) in &self.users {
            let same = users.take(path).is_ok_and(|now| now.is_unwritten_since(before));
            let path = path.display();
            ensure!(
                same,
                "{path} changed while the job ran, so nothing was cached; unless the job itself touches it, run again"
            );
        }
        for (port, source) in &self.plan.jobs[self.job].inputs {
            if let Source::Job { job, file } = source {
                self.stored(*job, file)
                    .with_context(|| format!("input `{port}` must not be written to"))?;
            }
        }
        Ok(())
    }
}

/// Copies `file` of the outputs in `record`, or all of them, to the same path below `folder`.
pub(crate) fn copy_out(
    store: &Store,
    record: &Record,
    file: Option<&str>,
    folder: &Path,
) -> Result<()> {
    for (name, info) in record.tree.part(file) {
        let path = folder.join(name);
        let copy = || match info {
            None => fs::create_dir_all(&path),
            Some(info) => {
                fs::create_dir_all(path.parent().unwrap_or(folder))?;
                let mut copy = File::create(&path)?;
                std::io::copy(&mut File::open(store.place(record, Some(name)))?, &mut copy)?;
                copy.set_permissions(fs::Permissions::from_mode(if info.executable {
                    0o755
                } else {
                    0o644
                }))
            }
        };
        copy().with_context(|| cannot_write(&path))?;
    }
    Ok(())
}
