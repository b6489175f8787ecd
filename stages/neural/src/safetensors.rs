//! Where each tensor of a model is, in one safetensors file or in several.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use serde_json::Value;

use crate::read_json;

/// The file of a model that is not sharded.
pub const WEIGHTS: &str = "model.safetensors";
/// The file that names the shards of one that is.
pub(crate) const INDEX: &str = "model.safetensors.index.json";
/// The format's own limit.
const LONGEST_HEADER: u64 = 100_000_000;

/// The type of a stored tensor's elements.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[allow(missing_docs, reason = "they are the format's names")]
pub enum Element {
    F32,
    F16,
    Bf16,
}

/// A tensor in a file, not yet read.
pub struct StoredTensor {
    /// Its size along each dimension.
    pub shape: Vec<i64>,
    dtype: String,
    file: Arc<File>,
    start: u64,
    bytes: u64,
}

impl StoredTensor {
    /// The type of its elements, unless the decoder cannot use it.
    pub fn element(&self) -> Result<Element> {
        let (element, size) = match &*self.dtype {
            "F32" => (Element::F32, 4),
            "F16" => (Element::F16, 2),
            "BF16" => (Element::Bf16, 2),
            other => bail!("the type {other} is not supported: the types are F32, F16 and BF16"),
        };
        let times = |size: u64, length: &i64| size.checked_mul(u64::try_from(*length).ok()?);
        ensure!(self.shape.iter().try_fold(size, times) == Some(self.bytes), "its size is wrong");
        Ok(element)
    }

    /// Fills `buffer` with the first of its bytes, which are little-endian and by rows.
    pub fn read(&self, buffer: &mut [u8]) -> Result<()> {
        Ok(self.file.read_exact_at(buffer, self.start)?)
    }
}

/// Every tensor of the model in `folder`, by name.
pub fn stored_tensors(folder: &Path) -> Result<BTreeMap<String, StoredTensor>> {
    let sharded = !folder.join(WEIGHTS).exists() && folder.join(INDEX).exists();
    let files = if sharded { shards(&folder.join(INDEX))? } else { [WEIGHTS.to_owned()].into() };
    let mut tensors = BTreeMap::new();
    for path in files.iter().map(|name| folder.join(name)) {
        tensors.extend(listed(&path).with_context(|| format!("cannot read {}", path.display()))?);
    }
    Ok(tensors)
}

/// The names of the files that `index` lists.
pub(crate) fn shards(index: &Path) -> Result<BTreeSet<String>> {
    #[derive(Deserialize)]
    struct Index {
        weight_map: BTreeMap<String, String>,
    }
    let names = BTreeSet::from_iter(read_json::<Index>(index)?.weight_map.into_values());
    if let Some(name) = names.iter().find(|name| name.contains('/') || name.starts_with('.')) {
        bail!("{INDEX} lists `{name}`, which is not the name of a file beside it");
    }
    Ok(names)
}

fn listed(path: &Path) -> Result<Vec<(String, StoredTensor)>> {
    #[derive(Deserialize)]
    struct Entry {
        dtype: String,
        shape: Vec<i64>,
        data_offsets: [u64; 2],
    }
    let (file, mut prefix) = (Arc::new(File::open(path)?), [0; 8]);
    let size = file.metadata()?.len();
    file.read_exact_at(&mut prefix, 0).context("it is cut short")?;
    ensure!(&prefix != b"version ", "it is a Git LFS pointer; run `git lfs pull` in its folder");
    let length = u64::from_le_bytes(prefix);
    ensure!(length <= LONGEST_HEADER, "it is not a safetensors file");
    let mut header = vec![0; length as usize];
    file.read_exact_at(&mut header, 8).context("it is cut short")?;
    let mut entries: BTreeMap<String, Value> =
        serde_json::from_slice(&header).context("it is not a safetensors file")?;
    entries.remove("__metadata__");
    let place = |(name, entry): (String, Value)| {
        let Entry { dtype, shape, data_offsets: [from, to] } =
            serde_json::from_value(entry).with_context(|| format!("its entry `{name}`"))?;
        ensure!(from <= to && to <= size - 8 - length, "it is cut short, before `{name}` ends");
        let (file, start, bytes) = (file.clone(), 8 + length + from, to - from);
        Ok((name, StoredTensor { shape, dtype, file, start, bytes }))
    };
    entries.into_iter().map(place).collect()
}
