//! The folder that Waymark puts on every command's `PYTHONPATH`: the hook that records imports, and
//! the `waymark` package, so that no environment has to list it.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::Result;

use crate::content::Digest;
use crate::files::{bytes, make_folder, write_atomically};

/// Each file's path in the folder, and its text.
const FILES: &[(&str, &str)] = &[
    ("sitecustomize.py", include_str!("sitecustomize.py")),
    ("waymark/__init__.py", include_str!("../../../python/waymark/__init__.py")),
    ("waymark/stage.py", include_str!("../../../python/waymark/stage.py")),
    ("waymark/study.py", include_str!("../../../python/waymark/study.py")),
];

/// Writes the folder below `parent` unless it is there, and returns it. It is named by its content,
/// so that two versions of Waymark can share a store.
pub(crate) fn install(parent: &Path) -> Result<PathBuf> {
    static CONTENT: LazyLock<Digest> = LazyLock::new(|| Digest::of("waymark python", &FILES));
    let folder = parent.join(format!("{:.16}", *CONTENT));
    for (path, text) in FILES.iter().map(|(name, text)| (folder.join(name), text)) {
        if !path.exists() {
            make_folder(path.parent().unwrap_or(&folder))?;
            write_atomically(&path, bytes(text.as_bytes()))?;
        }
    }
    Ok(folder)
}
