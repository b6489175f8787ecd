//! Writing into a job's resume folder, which a kill at any instant must leave usable.

use std::fs::{self, File};
use std::path::Path;

use anyhow::{Context, Result};

/// Makes `path`, a file or a flat folder, appear whole and durable or not at all. `tempfile`
/// persists only files, and its random names would leave a checkpoint behind at each kill.
pub fn write_atomically(path: &Path, write: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
    let (partial, folder) = (path.with_added_extension("partial"), path.with_file_name("."));
    let attempt = || -> Result<()> {
        // A kill may have left links to stored files here, through which nothing must be written.
        if partial.is_dir() {
            fs::remove_dir_all(&partial)?;
        }
        write(&partial)?;
        if partial.is_dir() {
            for file in fs::read_dir(&partial)? {
                File::open(file?.path())?.sync_all()?;
            }
            // A run that was killed before it saved its state has left this checkpoint already.
            if path.exists() {
                fs::remove_dir_all(path)?;
            }
        }
        File::open(&partial)?.sync_all()?;
        fs::rename(&partial, path)?;
        Ok(File::open(folder)?.sync_all()?)
    };
    attempt().with_context(|| format!("cannot write {}", path.display()))
}
