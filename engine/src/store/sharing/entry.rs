//! A record as it travels, and what is checked of one that comes from elsewhere.

use std::fs;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use crate::content::FileInfo;
use crate::key::{Key, Material};
use crate::store::{Record, Store};

const WEIGHTS: [&str; 8] = ["safetensors", "pt", "pth", "ckpt", "bin", "gguf", "onnx", "npz"];
const TABLES_AND_PAGES: [&str; 9] =
    ["parquet", "csv", "tsv", "jsonl", "html", "md", "svg", "png", "pdf"];

/// Whether an output stays where it is until something reads it.
pub(crate) fn is_bulky(name: &str, info: &FileInfo) -> bool {
    let extension = name.rsplit_once('.').map_or("", |(_, end)| end).to_ascii_lowercase();
    let most = if TABLES_AND_PAGES.contains(&&*extension) { 16 << 20 } else { 256 << 10 };
    WEIGHTS.contains(&&*extension) || info.size > most
}

/// Whether `path`, put after a folder, names something in that folder, in the one way to spell it.
pub(crate) fn is_inside(path: &str) -> bool {
    path.split('/').all(|part| !["", ".", ".."].contains(&part) && !part.contains('\0'))
}

/// Where a job that did not run here came from.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Origin {
    Remote,
    Archive,
}

/// All that a record's file holds.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Entry {
    #[serde(flatten)]
    pub record: Record,
    pub material: Material,
    /// The job's log, among a remote's files.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub log: Option<FileInfo>,
    /// Only in a store.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub origin: Option<Origin>,
}

impl Entry {
    /// Reads what is said to be the record of `key`.
    pub fn check(bytes: &[u8], key: Key) -> Result<Self> {
        let entry: Self = serde_json::from_slice(bytes).context("it is not a record")?;
        let Record { digest, tree, provenance } = &entry.record;
        ensure!(entry.material.key() == key, "it is the record of another key");
        ensure!(tree.digest() == *digest, "its list of files does not have its hash");
        ensure!((0.0..1e12).contains(&provenance.seconds), "its duration is impossible");
        for path in tree.0.keys() {
            ensure!(is_inside(path), "the path {path:?} leaves its folder");
            let listed = |(folder, _): (&str, &str)| tree.0.get(folder) == Some(&None);
            ensure!(path.rsplit_once('/').is_none_or(listed), "{path:?} is in no folder");
        }
        Ok(entry)
    }
}

impl Store {
    /// The store's own record of `key` in full, if it is sound.
    pub(crate) fn entry(&self, key: Key) -> Option<Entry> {
        Entry::check(&fs::read(self.record_path(key)).ok()?, key).ok()
    }

    /// In full, the `record` that a look-up of `key` gave, here or in the remote.
    pub(crate) fn entry_behind(&self, key: Key, record: &Record) -> Option<Entry> {
        let same = |entry: &Entry| entry.record.digest == record.digest;
        let offered = || Some(Entry::clone(&*self.sharing.link.as_ref()?.offer(key)?));
        self.entry(key).filter(same).or_else(offered).filter(same)
    }

    /// Stores the record of a job that ran elsewhere. The caller must [`hold`](Self::hold) the
    /// store.
    pub(crate) fn adopt(&self, entry: &Entry, origin: Origin) -> Result<()> {
        let path = self.record_path(entry.material.key());
        self.lay_out(&entry.record)?;
        if self.record(entry.material.key()).is_none_or(|old| old.digest != entry.record.digest) {
            let _ = fs::remove_file(path.with_extension("log"));
        }
        let entry = Entry { origin: Some(origin), ..entry.clone() };
        self.write(&path, &serde_json::to_vec(&entry)?, false)
    }
}

#[cfg(test)]
mod tests {
    use std::path::{Component, Path};

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::content::Tree;

    fn entry(paths: &[&str]) -> Entry {
        let file = FileInfo { hash: blake3::hash(b"").into(), size: 0, executable: false };
        let listed = |path: &&str| match path.strip_suffix('/') {
            Some(folder) => (folder.to_owned(), None),
            None => (path.to_string(), Some(file)),
        };
        let tree = Tree(paths.iter().map(listed).collect());
        let params = serde_json::json!({"rate": 0.1, "seed": u64::MAX}).into();
        Entry {
            record: Record { digest: tree.digest(), tree, provenance: Default::default() },
            material: Material { kind: "k".into(), version: 1, params, inputs: [].into() },
            log: None,
            origin: None,
        }
    }

    fn fault(entry: &Entry, key: Key) -> Option<String> {
        Entry::check(&serde_json::to_vec(entry).unwrap(), key).err().map(|why| why.to_string())
    }

    #[test]
    fn a_record_must_match_its_key_and_its_hash_and_stay_in_its_folder() {
        let good = entry(&["a/", "a/b", "c"]);
        let key = good.material.key();
        assert_eq!(fault(&good, key), None);

        let mut other = good.clone();
        other.material.version = 2;
        assert!(fault(&other, key).unwrap().contains("another key"));
        let mut shorter = good.clone();
        shorter.record.tree.0.remove("c");
        assert!(fault(&shorter, key).unwrap().contains("hash"));
        for paths in [&["../", "../x"][..], &["/x"], &["a/", "a/../x"], &[""]] {
            assert!(fault(&entry(paths), key).unwrap().contains("leaves"), "{paths:?}");
        }
        assert!(fault(&entry(&["a", "a/b"]), key).unwrap().contains("in no folder"));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 2000, ..Default::default() })]
        #[test]
        fn a_path_is_inside_exactly_when_the_system_reads_it_as_plain_names(path in "[a./]{0,7}") {
            let plain = |part| if let Component::Normal(name) = part { name.to_str() } else { None };
            let parts: Option<Vec<_>> = Path::new(&path).components().map(plain).collect();
            let expected = !path.is_empty() && parts.is_some_and(|parts| parts.join("/") == path);
            prop_assert_eq!(is_inside(&path), expected);
        }
    }
}
