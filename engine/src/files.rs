//! File operations whose errors name their path.

use std::fs::{self, File};
use std::io::{ErrorKind, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result};
pub use waymark_kind::{write_atomically, write_via};

/// The `fill` that writes `content`.
pub(crate) fn bytes(content: &[u8]) -> impl FnOnce(&mut File) -> Result<()> {
    move |file| Ok(file.write_all(content)?)
}

/// The last `most` bytes of a file, as text.
pub(crate) fn read_end(path: &Path, most: u64) -> std::io::Result<String> {
    let (mut file, mut bytes) = (File::open(path)?, Vec::new());
    file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(most)))?;
    file.take(most).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

/// The last lines of a log, or nothing if it cannot be read.
pub(crate) fn tail(path: &Path) -> String {
    let text = read_end(path, 4096).unwrap_or_default();
    let lines: Vec<_> = text.trim_end().lines().collect();
    lines[lines.len().saturating_sub(15)..].join("\n")
}

pub(crate) fn make_folder(path: &Path) -> Result<()> {
    fs::create_dir_all(path).with_context(|| cannot_write(path))
}

pub(crate) fn cannot_read(path: &Path) -> String {
    format!("cannot read {}", path.display())
}

pub(crate) fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", path.display())
}

/// Deletes a file or folder, if there is one, even where a job took its permissions away.
pub(crate) fn remove(path: &Path) -> Result<()> {
    fn make_writable(folder: &Path) {
        let _ = fs::set_permissions(folder, fs::Permissions::from_mode(0o755));
        let entries = fs::read_dir(folder).into_iter().flatten().flatten();
        entries
            .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()))
            .for_each(|entry| make_writable(&entry.path()));
    }
    let removed = fs::remove_dir_all(path).or_else(|why| match why.kind() {
        ErrorKind::NotFound => Ok(()),
        ErrorKind::NotADirectory => fs::remove_file(path),
        _ => {
            make_writable(path);
            fs::remove_dir_all(path)
        }
    });
    removed.with_context(|| format!("cannot remove {}", path.display()))
}

/// The names and paths of the entries of `folder`, sorted. A missing folder has none.
pub(crate) fn list(folder: &Path) -> Result<Vec<(String, PathBuf)>> {
    let entries = match fs::read_dir(folder) {
        Err(why) if why.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries.and_then(Iterator::collect::<Result<Vec<_>, _>>),
    };
    let entries = entries.with_context(|| cannot_read(folder))?;
    let named =
        |entry: &fs::DirEntry| (entry.file_name().to_string_lossy().into_owned(), entry.path());
    let mut entries: Vec<_> = entries.iter().map(named).collect();
    entries.sort_unstable();
    Ok(entries)
}

/// All that is below `folder` and is no folder, without following any link.
pub(crate) fn files_below(folder: &Path) -> Vec<PathBuf> {
    let of_entry = |entry: fs::DirEntry| match entry.file_type() {
        Ok(kind) if kind.is_dir() => files_below(&entry.path()),
        _ => vec![entry.path()],
    };
    fs::read_dir(folder).into_iter().flatten().flatten().flat_map(of_entry).collect()
}

/// Makes the folder that `path` is to be in, and returns `path`.
pub(crate) fn with_folder(path: PathBuf) -> Result<PathBuf> {
    path.parent().map_or(Ok(()), make_folder).map(|()| path)
}

/// `path` without `.` and `..`, going by its text alone.
pub(crate) fn normalize(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for part in path.components() {
        match part {
            Component::ParentDir => drop(plain.pop()),
            Component::CurDir => {}
            _ => plain.push(part),
        }
    }
    plain
}

/// The way from the folder `base` to `path`. Both are absolute.
pub(crate) fn relative(path: &Path, base: &Path) -> PathBuf {
    let shared = path.iter().zip(base).take_while(|(own, other)| own == other).count();
    base.iter().skip(shared).map(|_| "..".as_ref()).chain(path.iter().skip(shared)).collect()
}

/// Seconds since 1970.
pub(crate) fn unix_time(time: SystemTime) -> u64 {
    time.duration_since(UNIX_EPOCH).map_or(0, |since| since.as_secs())
}
