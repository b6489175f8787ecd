//! A remote that is a folder, such as one on a network drive.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, ensure};
use object_store::local::LocalFileSystem;

use crate::objects::{Clients, Objects};

pub fn open(path: &Path) -> Result<Objects> {
    // No shell has seen the value in `--remote=~/cache`, or one in a settings file.
    let path = match path.strip_prefix("~").ok().zip(std::env::home_dir()) {
        Some((rest, home)) => home.join(rest),
        None => std::path::absolute(path)?,
    };
    let beside = || Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?));
    let folder: PathBuf = path.canonicalize().ok().or_else(beside).unwrap_or(path);
    let own = folder.clone();
    let connect = move || {
        // Only the last part of the path is ever made: more may be a drive that is not mounted.
        let (above, name) = match (own.parent(), own.file_name().and_then(|name| name.to_str())) {
            (Some(above), Some(name)) if !own.exists() => (above, name),
            _ => (&*own, ""),
        };
        ensure!(above.is_dir(), "{} is not a folder", above.display());
        let files = Arc::new(LocalFileSystem::new_with_prefix(above)?.with_fsync(true));
        let prefix = object_store::path::Path::parse(name)?;
        Ok(Clients { reader: files.clone(), writer: files, prefix })
    };
    Ok(Objects::new(folder.display().to_string(), Some(folder), connect))
}
