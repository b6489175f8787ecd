//! Sharing what a kind has paid for, such as an LLM's replies.
//!
//! Only whole JSON files travel, and none replaces another: the reply that a store has is the one
//! that its results came from.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use rayon::prelude::*;
use serde::de::IgnoredAny;

use super::link::Got;
use super::{is_inside, locked};
use crate::content::FileInfo;
use crate::store::{Store, list, make_folder};

const LARGEST: u64 = 16 << 20;

impl Store {
    /// Fetches the kept files of `kind`, unless this command has done so.
    pub(crate) fn fetch_kept_once(&self, kind: &'static str) -> Result<()> {
        if self.sharing.link.is_none() {
            return Ok(());
        }
        // Held meanwhile, so that no other job of the kind starts without them.
        let mut kinds = locked(&self.sharing.kinds);
        if kinds.insert(kind) { self.fetch_kept(kind) } else { Ok(()) }
    }

    /// The kinds of which a job was about to run.
    pub(crate) fn kinds_used(&self) -> Vec<&'static str> {
        locked(&self.sharing.kinds).iter().copied().collect()
    }

    pub(crate) fn fetch_kept(&self, kind: &str) -> Result<()> {
        let Some(link) = self.sharing.link.as_ref() else { return Ok(()) };
        let fetch = |(name, path, info): &(String, String, FileInfo)| {
            let (path, mut bytes) = (self.kept(kind).join(path), Vec::new());
            // A request that failed leaves an empty file.
            let wanted = || !fs::metadata(&path).is_ok_and(|meta| meta.len() > 0);
            if wanted() && link.download(name, info, &mut bytes)? == Got::Whole && wanted() {
                make_folder(path.parent().unwrap_or(&self.root))?;
                self.hold().and_then(|_hold| self.write(&path, &bytes, false))?;
            }
            Ok(())
        };
        let listed = self.kept_there(kind);
        self.widely(|| listed.par_iter().try_for_each(fetch))
    }

    pub(crate) fn send_kept(&self, kind: &str) -> Result<()> {
        let mut own = Vec::new();
        json_below(&self.kept(kind), "", &mut own)?;
        let link = self.sharing.link.as_ref();
        let Some(link) = link.filter(|link| !own.is_empty() && link.is_writable()) else {
            return Ok(());
        };
        let there: HashSet<_> =
            self.kept_there(kind).into_iter().map(|(_, path, _)| path).collect();
        let send = |(name, path): &(String, PathBuf)| {
            let whole = |bytes: &Vec<u8>| serde_json::from_slice::<IgnoredAny>(bytes).is_ok();
            if let Some(bytes) = fs::read(path).ok().filter(whole) {
                let hash = FileInfo::of(&bytes).hash;
                link.upload_bytes(&format!("kept/{kind}/{name}.{hash}"), &bytes);
            }
        };
        self.widely(|| own.par_iter().filter(|(name, _)| !there.contains(name)).for_each(send));
        Ok(())
    }

    /// Each kept file of `kind` in the remote: its name there, its path here, and its content.
    fn kept_there(&self, kind: &str) -> Vec<(String, String, FileInfo)> {
        let folder = format!("kept/{kind}");
        let listed =
            self.sharing.link.as_ref().and_then(|at| at.ask(|remote| remote.list(&folder)));
        let parse = |(name, size): (String, u64)| {
            let (path, hash) = name.strip_prefix(&folder)?.strip_prefix('/')?.rsplit_once('.')?;
            let info = FileInfo { hash: hash.parse().ok()?, size, executable: false };
            (is_inside(path) && path.ends_with(".json") && size <= LARGEST)
                .then(|| (name.clone(), path.to_owned(), info))
        };
        listed.into_iter().flatten().filter_map(parse).collect()
    }
}

/// Adds the JSON files below `folder` whose names any remote can hold.
fn json_below(folder: &Path, prefix: &str, found: &mut Vec<(String, PathBuf)>) -> Result<()> {
    let plain = |name: &str| name.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c));
    for (name, path) in list(folder)?.into_iter().filter(|(name, _)| plain(name)) {
        match fs::symlink_metadata(&path) {
            Ok(meta) if meta.is_dir() => json_below(&path, &format!("{prefix}{name}/"), found)?,
            Ok(meta) if meta.is_file() && name.ends_with(".json") && meta.len() <= LARGEST => {
                found.push((format!("{prefix}{name}"), path));
            }
            _ => {}
        }
    }
    Ok(())
}
