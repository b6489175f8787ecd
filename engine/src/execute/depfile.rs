//! The modules that a job has imported so far, kept in its workspace like a compiler's depfile.
//!
//! Python leaves a file for each in `modules/`; see `sitecustomize.py`. `modules.json` says how to
//! name them, and lists those of earlier attempts, on which the saved state depends. A first attempt
//! with no `{path: ...}` input needs none.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::content::Digest;
use crate::files::{cannot_read, cannot_write, list, remove};
use crate::key::Modules;
use crate::modules::Anchors;
use crate::store::local::Workspace;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Depfile {
    pub anchors: Anchors,
    /// The attempt's snapshot, whose files stand for the user's.
    pub snapshot: PathBuf,
    /// Modules in the store are a job's inputs, or were made by the job.
    pub store: PathBuf,
    pub known: Modules,
}

pub(super) fn folder(workspace: &Workspace) -> PathBuf {
    workspace.folder.join("modules")
}

impl Depfile {
    /// Starts an attempt. Returns the name of a module that has changed since an earlier attempt
    /// imported it, in which case what that attempt saved is deleted.
    pub fn begin(mut self, workspace: &Workspace, manifest: &Path) -> Result<Option<String>> {
        let mut changed = None;
        if workspace.unfinished() == Some(true) {
            let earlier = read(workspace, manifest, &self.store)?;
            let now = self.anchors.read(earlier.keys());
            changed = earlier
                .iter()
                .find(|(name, hash)| now.get(*name) != Some(hash))
                .map(|(name, _)| name.clone());
            match changed {
                Some(_) => remove(&workspace.resume())?,
                None => self.known.extend(earlier),
            }
        }
        let path = folder(workspace).with_extension("json");
        match self.known.is_empty() && self.anchors == Anchors::of_manifest(manifest) {
            true => remove(&path)?,
            false => {
                fs::write(&path, serde_json::to_vec(&self)?).with_context(|| cannot_write(&path))?
            }
        }
        remove(&folder(workspace)).map(|()| changed)
    }

    /// Adds the module at `path`, which may be in the snapshot.
    pub fn add(&mut self, path: &Path, source: &[u8]) {
        let path = path
            .strip_prefix(&self.snapshot)
            .map_or(path.to_owned(), |own| Path::new("/").join(own));
        if let Some(name) = self.anchors.name(&path).filter(|_| !path.starts_with(&self.store)) {
            let hash = blake3::hash(source).into();
            let known = self.known.entry(name).or_insert(hash);
            // The job has run two versions of it, so that no file can match.
            if *known != hash {
                *known = Digest::of("waymark two versions", &(*known, hash));
            }
        }
    }
}

/// All that the attempts in `workspace` have imported.
pub(super) fn read(workspace: &Workspace, manifest: &Path, store: &Path) -> Result<Modules> {
    let text = fs::read(folder(workspace).with_extension("json")).unwrap_or_default();
    let mut depfile: Depfile = serde_json::from_slice(&text).unwrap_or_else(|_| Depfile {
        anchors: Anchors::of_manifest(manifest),
        store: store.to_owned(),
        ..Depfile::default()
    });
    // A name with a dot is that of a file still being written.
    for (_, path) in list(&folder(workspace))?.iter().filter(|(name, _)| !name.contains('.')) {
        let entry = fs::read(path).with_context(|| cannot_read(path))?;
        let mut parts = entry.splitn(2, |byte| *byte == 0);
        if let Some((module, source)) = parts.next().zip(parts.next()) {
            depfile.add(OsStr::from_bytes(module).as_ref(), source);
        }
    }
    Ok(depfile.known)
}
