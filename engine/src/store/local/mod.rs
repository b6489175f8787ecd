//! The content-addressed store on disk. It knows of no remote.
//!
//! ```text
//! format                 the layout's version
//! objects/DIGEST/        one job's outputs, read-only, named by their content
//! records/KEY.json       which outputs a key gave, and how; KEY.log is what the job printed
//! records/KEY.state/     what it left for a later job to go on from
//! work/KEY/              a job that is running or has not succeeded yet
//! unsaved/KEY/           what a job made that could not be stored, until it is adopted
//! environments/, python/ Python environments, and the folder on a command's PYTHONPATH
//! studies/NAME-ID/       a study's runs, and the keys that it last used
//! kept/KIND/             a kind's cache of paid responses
//! hashes/                cached hashes of large files
//! tmp/                   files on their way in or out
//! lock                   shared by runs for moments; `gc` holds it alone
//! only-host              where locks are not shared between hosts, the one that may write
//! ```
//!
//! Everything arrives by rename, objects before their record, and every lock is an `flock` that
//! dies with its process. So a kill at any moment leaves a store that needs no repair.

mod entry;
mod gc_roots;
mod history;
mod key_list;
mod objects;
mod records;
mod root;
mod seal;
mod workspace;

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
pub(crate) use entry::{Entry, Origin, is_bulky, is_inside};
pub use entry::{Provenance, Record};
pub(crate) use gc_roots::{GcRoots, Pins};
pub(crate) use history::History;
pub use history::RunEntry;
pub(crate) use key_list::Keys;
pub(crate) use objects::Objects;
pub(crate) use records::Records;
pub(crate) use root::Root;
pub(crate) use seal::{FIXED_TIME, has_fixed_time, seal, seal_file};
pub(crate) use workspace::{Workspace, Workspaces};

use crate::content::Digest;
use crate::files::remove;
use crate::key::{Key, Material};
use crate::manifest::Manifest;

#[derive(Debug, Clone)]
pub(crate) struct LocalStore {
    pub root: Root,
    pub objects: Objects,
    pub records: Records,
    pub work: Workspaces,
}

impl LocalStore {
    pub fn open(path: &Path) -> Result<Self> {
        let root = Root::open(path)?;
        let (objects, records) = (Objects(root.clone()), Records(root.clone()));
        Ok(Self { objects, records, work: Workspaces(root.clone()), root })
    }

    /// Stores the sealed outputs in `out`, then the log, and last their record. Returns its key,
    /// which is that of the `declared` material and the modules that the job imported.
    pub fn publish(
        &self,
        declared: &Material,
        record: &Record,
        out: &Path,
        log: &Path,
    ) -> Result<Key> {
        let material = declared.with_modules(record.provenance.modules.clone());
        let key = material.key();
        // The outputs' data is flushed already. If a power cut takes their names, the job is only
        // run again, which for a short job costs less than flushing the names every time.
        let durable = record.provenance.seconds >= 1.0;
        let _no_gc = self.root.block_gc()?;
        self.objects.insert(out, record.digest, durable)?;
        let stored_log = self.records.log_path(key);
        // The outputs matter more than the log, and an empty log needs no file.
        let _ = match fs::metadata(log).is_ok_and(|meta| meta.len() > 0) {
            true => fs::rename(log, stored_log),
            false => fs::remove_file(stored_log),
        };
        let entry = Entry { record: record.clone(), material, log: None, origin: None };
        self.records.write(&entry, durable)?;
        if !record.provenance.modules.is_empty() {
            // A forced job replaces a record that lists no modules, which would be found first.
            remove(&self.records.path(declared.key()))?;
        }
        Ok(key)
    }

    /// The folder of the files that the job of the declared `key` made, and that were not stored.
    pub fn unsaved(&self, key: Key) -> PathBuf {
        self.root.join(format!("unsaved/{key}"))
    }

    /// Stores the record of a job that ran elsewhere. The caller must block `gc`.
    pub fn import(&self, entry: &Entry, origin: Origin) -> Result<()> {
        let key = entry.material.key();
        self.objects.make_folders(&entry.record)?;
        if self.records.read(key).is_none_or(|old| old.digest != entry.record.digest) {
            let _ = fs::remove_file(self.records.log_path(key));
        }
        self.records.write(&Entry { origin: Some(origin), ..entry.clone() }, false)
    }

    /// The folder of the study `name`. Studies of one name are told apart by the path of their
    /// manifest, taken from the store's parent so that the two can be moved together.
    pub fn study_folder(&self, name: &str, manifest: &Path) -> PathBuf {
        let project = self.root.path().parent().unwrap_or(self.root.path());
        let place = manifest.strip_prefix(project).unwrap_or(manifest);
        let id = Digest::of("waymark study", &place.to_string_lossy());
        self.root.join(format!("studies/{name}-{id:.8}"))
    }

    pub fn history(&self, manifest: &Manifest) -> History<'_> {
        self.history_in(self.study_folder(&manifest.study, &manifest.path))
    }

    pub fn history_in(&self, folder: PathBuf) -> History<'_> {
        History { root: &self.root, folder }
    }

    pub fn gc_roots(&self, manifest: &Manifest) -> GcRoots<'_> {
        let folder = self.study_folder(&manifest.study, &manifest.path);
        let set = BTreeSet::from_iter(&manifest.set);
        let variant = (!set.is_empty()).then(|| {
            let profile = manifest.profile.as_deref().unwrap_or_default();
            format!("{profile}+{:.16}", Digest::of("waymark set", &set))
        });
        self.gc_roots_in(folder, variant.as_deref().or(manifest.profile.as_deref()))
    }

    pub fn gc_roots_in(&self, folder: PathBuf, profile: Option<&str>) -> GcRoots<'_> {
        GcRoots::new(&self.records, folder, profile)
    }
}
