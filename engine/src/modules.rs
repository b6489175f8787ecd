//! The Python modules that a command imports, as inputs that are known only once it has run.
//!
//! A job is stored under a key that includes them. To find it again, the store lists their names
//! under the key of what the manifest declares, and a look-up hashes those files as they are now.
//! The list is only a hint: any key that is found holds every module that its job imported.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::command::COMMAND;
use crate::files::{normalize, relative};
use crate::fingerprint::hash;
use crate::key::{BESIDE, Key, Material, Modules};
use crate::plan::{JobId, Plan};
use crate::store::{Lookup, Store};

const MANIFEST: &str = "the manifest";

/// The files from which a job's modules are named: its `{path: ...}` inputs, and the manifest. So a
/// name holds in a copy of the project, and two equal scripts each have their own neighbours.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Anchors(BTreeMap<String, PathBuf>);

impl Anchors {
    pub fn of(plan: &Plan, job: JobId) -> Self {
        let real = |path: &PathBuf| path.canonicalize().unwrap_or_else(|_| path.clone());
        let inputs = plan.jobs[job].user_paths().map(|(port, path)| (port.clone(), real(path)));
        Self(inputs.chain(Self::of_manifest(&plan.manifest.path).0).collect())
    }

    /// Those of a job that has no `{path: ...}` input.
    pub fn of_manifest(path: &Path) -> Self {
        Self([(MANIFEST.to_owned(), path.to_owned())].into())
    }

    /// The name of the module at `path`, unless an input covers it.
    pub fn name(&self, path: &Path) -> Option<String> {
        let path = normalize(path);
        let real = path.canonicalize().unwrap_or_else(|_| path.clone());
        if self.0.values().any(|input| path.starts_with(input) || real.starts_with(input)) {
            return None;
        }
        // Python looks beside its script, so that is the likeliest way that the module was found.
        let rank = |(port, input): &(&String, &PathBuf)| {
            let shared = input.iter().zip(&path).take_while(|(own, other)| own == other).count();
            (input.extension().is_some_and(|end| end == "py"), shared, *port != MANIFEST)
        };
        let (port, input) = self.0.iter().max_by_key(rank)?;
        Some(format!("{}{BESIDE}{port}", relative(&path, input.parent()?).display()))
    }

    pub fn path(&self, name: &str) -> Option<PathBuf> {
        let (path, port) = name.rsplit_once(BESIDE)?;
        Some(normalize(&self.0.get(port)?.parent()?.join(path)))
    }

    /// Those of the modules `names` that exist, as they are now.
    pub fn read<'a>(&self, names: impl IntoIterator<Item = &'a String>) -> Modules {
        let read = |name: &String| {
            let path = self.path(name).filter(|path| path.is_file())?;
            Some((name.clone(), hash(&path).ok()?))
        };
        names.into_iter().filter_map(read).collect()
    }
}

/// Looks up `job`, whose `declared` material has no modules. Only a hit's key includes them.
pub(crate) fn look_up(
    plan: &Plan,
    store: &Store,
    job: JobId,
    declared: &Material,
) -> (Key, Lookup) {
    let (key, records) = (declared.key(), &store.local.records);
    // A remote may have a record from before modules were listed, which this store has replaced.
    let replaced = store.client().is_some()
        && !records.module_lists(key).is_empty()
        && !records.path(key).exists();
    let mut found = if replaced { Lookup::Miss } else { store.look_up(key) };
    if matches!(found, Lookup::Hit(_)) || declared.kind != COMMAND {
        return (key, found);
    }
    let in_remote = std::iter::once_with(|| {
        let list = store.client()?.record(declared.of_module_list().key())?;
        Some(list.record.provenance.modules.keys().cloned().collect())
    });
    for names in records.module_lists(key).into_iter().chain(in_remote.flatten()) {
        let modules = Anchors::of(plan, job).read(&names);
        if modules.len() == names.len() {
            let whole = declared.with_modules(modules).key();
            match store.look_up(whole) {
                Lookup::Miss => {}
                Lookup::Damaged => found = Lookup::Damaged,
                hit => return (whole, hit),
            }
        }
    }
    (key, found)
}
