//! Letting a job reuse the work of its last run, as a compiler's incremental cache does.
//!
//! What a job leaves for later ones is kept in `records/KEY.state/`, in a folder whose name is a
//! hash of its content and of the job's outputs. So a state that was damaged, or that belongs to
//! outputs that have been replaced, is never offered.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use indexmap::IndexSet;
use waymark_kind::{EarlierRun, JobSpec};

use super::inputs::Inputs;
use crate::content::Digest;
use crate::files::{cannot_write, list, remove, with_folder};
use crate::fingerprint::Fingerprinter;
use crate::key::{Key, Material, canonical};
use crate::plan::{JobId, Plan};
use crate::store::local::{Entry, LocalStore, Record, Workspace};

/// Tells the job `id` of its finished runs that differ only in incremental parameters. The
/// study's lists of used keys, in which they are found, also keep `gc` from them.
pub(super) fn offer_earlier_runs(
    plan: &Plan,
    store: &LocalStore,
    id: JobId,
    inputs: &Inputs,
    spec: &JobSpec,
) -> Result<()> {
    let (name, incremental) = (&plan.jobs[id].name, plan.stage_of(id).kind.incremental);
    if incremental.is_empty() {
        return Ok(());
    }
    let without_those = |material: &Material| Material {
        params: canonical((*material.params).clone(), incremental).into(),
        ..material.clone()
    };
    let own = without_those(&inputs.material);
    let earlier_run = |key: Key| {
        let Entry { record, material, .. } = store.records.entry(key)?;
        let is_sound =
            || store.objects.damage(&record, None, &store.root.fingerprinter()).is_none();
        (without_those(&material) == own && is_sound()).then(|| {
            let (params, out) = ((*material.params).clone(), store.objects.path(&record, None));
            EarlierRun::new(params, out, saved_state(store, key, &record))
        })
    };
    let history = store.gc_roots(&plan.manifest).history();
    let keys = history.into_iter().rev().filter(|(job, _)| job == name).map(|(_, key)| key);
    let runs = Vec::from_iter(IndexSet::<Key>::from_iter(keys).into_iter().filter_map(earlier_run));
    let file = with_folder(spec.earlier_runs_file())?;
    fs::write(&file, serde_json::to_vec(&runs)?).with_context(|| cannot_write(&file))
}

/// Keeps the final state that the job of `key` left in its `workspace`. The caller must block `gc`.
pub(crate) fn save_state(
    store: &LocalStore,
    key: Key,
    record: &Record,
    workspace: &Workspace,
) -> Result<()> {
    let (state, folder) = (workspace.resume().join(JobSpec::FINAL_STATE), folder(store, key));
    remove(&folder)?;
    if state.is_dir() {
        let place = with_folder(folder.join(checksum(&state, record)?))?;
        fs::rename(state, &place).with_context(|| cannot_write(&place))?;
    }
    Ok(())
}

fn saved_state(store: &LocalStore, key: Key, record: &Record) -> Option<PathBuf> {
    let (name, state) = list(&folder(store, key)).ok()?.pop()?;
    (checksum(&state, record).ok()? == name).then_some(state)
}

fn folder(store: &LocalStore, key: Key) -> PathBuf {
    store.records.path(key).with_extension("state")
}

fn checksum(state: &Path, record: &Record) -> Result<String> {
    let content = Fingerprinter::default().take(state)?.digest;
    Ok(Digest::of("waymark state", &(record.digest, content)).to_string())
}
