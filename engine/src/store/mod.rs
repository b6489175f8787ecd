//! The content-addressed store.
//!
//! ```text
//! format                 the layout's version
//! objects/DIGEST/        one job's outputs, read-only, named by their content
//! records/KEY.json       which outputs a key gave, and how; KEY.log is what the job printed
//! work/KEY/              a job that is running or has not succeeded yet
//! studies/NAME-ID/       a study's runs, and what it last used
//! kept/KIND/             what a kind must never pay for twice
//! hashes/                remembered hashes of large files
//! tmp/                   files on their way in or out
//! lock                   shared by runs for moments; `gc` holds it alone
//! only-host              where locks are not shared between hosts, the one that may write
//! ```
//!
//! Everything arrives by rename, objects before their record, and every lock is an `flock` that
//! dies with its process. So a kill at any moment leaves a store that needs no repair.

mod gc;
mod history;
mod lock;
mod objects;
mod record;
mod roots;
mod sharing;
mod verify;
mod work;

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
pub(crate) use gc::seconds;
pub use gc::{Collected, GcOptions};
pub use history::RunEntry;
pub(crate) use history::{Keys, Study, key_lines};
pub(crate) use lock::Lock;
pub(crate) use record::Presence;
pub use record::{Provenance, Record};
pub(crate) use roots::Pins;
pub use sharing::{Access, Remote, RemoteStatus};
pub(crate) use sharing::{Entry, Lost, Origin, Purpose, Sent, is_bulky, is_inside, secrets};
pub use verify::Verified;
pub(crate) use work::Workspace;

use crate::UsageError;
use crate::fingerprint::Fingerprinter;

/// The version of the layout and of the files in it.
const FORMAT: u32 = 1;
const FOLDERS: [&str; 6] = ["objects", "records", "work", "studies", "hashes", "tmp"];
const TEMPORARY: &str = ".tmp";

/// A folder of cached outputs, which any number of studies and processes may share.
#[derive(Debug, Clone)]
pub struct Store {
    root: PathBuf,
    sharing: Arc<sharing::Sharing>,
}

impl Store {
    /// Opens the store at `root` without writing to it. One that does not exist yet is empty.
    ///
    /// # Errors
    /// A [`UsageError`] if `root` holds something else, or a store of a newer format.
    pub fn open(root: &Path) -> Result<Self> {
        let root = root.canonicalize().or_else(|_| std::path::absolute(root))?;
        let store = Self { root, sharing: Arc::default() };
        store.has_format()?;
        Ok(store)
    }

    /// The store's folder.
    pub fn root(&self) -> &Path {
        &self.root
    }

    fn has_format(&self) -> Result<bool, UsageError> {
        let root = self.root.display();
        let unreadable = |why| UsageError(format!("cannot read the store {root}: {why}"));
        // Listed first: a run that is creating the store writes `format` before anything else.
        let in_use = match fs::read_dir(&self.root) {
            Ok(entries) => entries.flatten().any(|entry| {
                let name = entry.file_name();
                !name.as_encoded_bytes().starts_with(b".") && name != "lost+found"
            }),
            Err(why) if why.kind() == ErrorKind::NotFound => return Ok(false),
            Err(why) => return Err(unreadable(why)),
        };
        match fs::read_to_string(self.root.join("format")).map(|text| text.trim().parse::<u32>()) {
            Ok(Ok(FORMAT)) => Ok(true),
            Ok(Ok(newer)) if newer > FORMAT => Err(UsageError(format!(
                "the store {root} has format {newer}, which is newer than this Waymark's {FORMAT}; \
                 upgrade Waymark, or name another store with --store"
            ))),
            Ok(_) => Err(UsageError(format!("{root}/format does not hold a format version"))),
            Err(why) if why.kind() != ErrorKind::NotFound => Err(unreadable(why)),
            Err(_) if in_use => {
                Err(UsageError(format!("{root} is not empty, and is not a Waymark store")))
            }
            Err(_) => Ok(false),
        }
    }

    /// Makes the store's folders, where they are missing.
    pub(crate) fn create(&self) -> Result<()> {
        if !self.has_format()? {
            make_folder(&self.root)?;
            write_whole(
                &self.root,
                &self.root.join("format"),
                format!("{FORMAT}\n").as_bytes(),
                true,
            )?;
            // A convenience only, and one that a user's own file overrides.
            let _ = File::create_new(self.root.join(".gitignore"))
                .and_then(|mut file| file.write_all(b"*\n"));
        }
        FOLDERS.iter().try_for_each(|name| make_folder(&self.root.join(name)))?;
        Ok(self.check_host()?)
    }

    /// Keeps `gc` out, so that what is found can be pinned before it is lost.
    pub(crate) fn hold(&self) -> Result<Lock> {
        Lock::shared(&self.root.join("lock"))
    }

    pub(crate) fn kept(&self, kind: &str) -> PathBuf {
        self.root.join("kept").join(kind)
    }

    /// Hashes what is in the store.
    pub(crate) fn fingerprinter(&self) -> Fingerprinter {
        Fingerprinter { memory: Some(self.root.join("hashes")), ignore: None }
    }

    /// A folder that is deleted when dropped. The caller must [`hold`](Self::hold) the store.
    pub(crate) fn temporary_folder(&self) -> Result<tempfile::TempDir> {
        let folder = self.root.join("tmp");
        tempfile::tempdir_in(&folder).with_context(|| cannot_write(&folder))
    }

    fn write(&self, path: &Path, bytes: &[u8], durable: bool) -> Result<()> {
        write_whole(&self.root.join("tmp"), path, bytes, durable)
    }
}

/// Replaces `path` at one stroke, by way of a file in `staging`. If `durable`, it also survives a
/// power cut from then on.
pub(crate) fn write_whole(staging: &Path, path: &Path, bytes: &[u8], durable: bool) -> Result<()> {
    let write = || -> std::io::Result<()> {
        let mut builder = tempfile::Builder::new();
        let mut file = builder
            .prefix(TEMPORARY)
            .permissions(fs::Permissions::from_mode(0o666))
            .tempfile_in(staging)?;
        file.as_file_mut().write_all(bytes)?;
        if durable {
            file.as_file().sync_all()?;
        }
        file.persist(path)?;
        path.parent().filter(|_| durable).map_or(Ok(()), |folder| File::open(folder)?.sync_all())
    };
    write().with_context(|| cannot_write(path))
}

pub(crate) fn make_folder(path: &Path) -> Result<()> {
    fs::create_dir_all(path).with_context(|| cannot_write(path))
}

pub(crate) fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", path.display())
}

/// Deletes a file or folder, if there is one, even where a job took its permissions away.
pub(crate) fn remove(path: &Path) -> Result<()> {
    fn unlock(folder: &Path) {
        let _ = fs::set_permissions(folder, fs::Permissions::from_mode(0o755));
        let entries = fs::read_dir(folder).into_iter().flatten().flatten();
        entries
            .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()))
            .for_each(|entry| unlock(&entry.path()));
    }
    let removed = fs::remove_dir_all(path).or_else(|why| match why.kind() {
        ErrorKind::NotFound => Ok(()),
        ErrorKind::NotADirectory => fs::remove_file(path),
        _ => {
            unlock(path);
            fs::remove_dir_all(path)
        }
    });
    removed.with_context(|| format!("cannot remove {}", path.display()))
}

/// The entries of `folder` with their names, in order. A folder that is missing has none.
fn list(folder: &Path) -> Result<Vec<(String, PathBuf)>> {
    let entries = match fs::read_dir(folder) {
        Err(why) if why.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries.and_then(Iterator::collect::<Result<Vec<_>, _>>),
    };
    let entries = entries.with_context(|| format!("cannot read {}", folder.display()))?;
    let named =
        |entry: &fs::DirEntry| (entry.file_name().to_string_lossy().into_owned(), entry.path());
    let mut entries: Vec<_> = entries.iter().map(named).collect();
    entries.sort_unstable();
    Ok(entries)
}
