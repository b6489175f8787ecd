//! A study's past runs. They only explain and compare: no result depends on them.

use std::collections::BTreeMap;
use std::fmt::Write as _;
use std::fs;
use std::io::Write as _;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Lock, Store, cannot_write, make_folder};
use crate::content::Digest;
use crate::key::Key;
use crate::manifest::Manifest;

/// Keys by job name.
pub(crate) type Keys = BTreeMap<String, Key>;

/// One run of a study.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RunEntry {
    /// Its number among the study's runs, from 1.
    #[serde(skip)]
    pub number: usize,
    /// When it started, in seconds since 1970.
    pub started: u64,
    /// How long it took.
    pub seconds: f64,
    /// Its profile.
    pub profile: Option<String>,
    /// The study's parameters.
    pub params: Map<String, Value>,
    /// The names of those that were given with `--set`.
    pub set: Vec<String>,
    /// The stages and jobs that were given with `--force`, whose earlier outputs it replaced.
    #[serde(default)]
    pub forced: Vec<String>,
    /// `done`, `failed`, `unmet`, `interrupted`, or `restarted` to make again what a remote lost.
    pub outcome: String,
    /// How many jobs ran.
    pub ran: usize,
    /// How many were cached.
    pub cached: usize,
    /// How many failed.
    pub failed: usize,
    /// How many were skipped.
    pub skipped: usize,
    /// Names the list of the jobs that were up to date at its end. Runs that agree share it.
    pub(crate) jobs: Digest,
}

impl RunEntry {
    /// Whether the two had the same parameters, and ended with the same jobs up to date.
    pub fn same_as(&self, other: &Self) -> bool {
        self.jobs == other.jobs && self.params == other.params
    }
}

/// One study's folder in the store.
pub(crate) struct Study {
    pub(super) store: Store,
    pub(super) folder: PathBuf,
}

impl Store {
    /// A study is told from a namesake by where its manifest is. Seen from the store's own
    /// project, that place survives a move of the two together.
    pub(crate) fn study(&self, manifest: &Manifest) -> Study {
        self.study_at(&manifest.study, &manifest.path)
    }

    pub(crate) fn study_at(&self, name: &str, manifest: &Path) -> Study {
        let project = self.root.parent().unwrap_or(&self.root);
        let place = manifest.strip_prefix(project).unwrap_or(manifest);
        let id = Digest::of("waymark study", &place.to_string_lossy());
        Study { store: self.clone(), folder: self.root.join(format!("studies/{name}-{id:.8}")) }
    }

    /// The runs of the study, oldest first.
    pub fn runs(&self, manifest: &Manifest) -> Vec<RunEntry> {
        self.study(manifest).runs()
    }
}

impl Study {
    pub fn runs(&self) -> Vec<RunEntry> {
        let text = fs::read(self.folder.join("runs.jsonl")).unwrap_or_default();
        let entries =
            text.split(|byte| *byte == b'\n').filter_map(|line| serde_json::from_slice(line).ok());
        entries.zip(1..).map(|(entry, number)| RunEntry { number, ..entry }).collect()
    }

    pub fn jobs_of(&self, run: &RunEntry) -> Keys {
        read_keys(&self.list_path(run.jobs))
    }

    fn list_path(&self, digest: Digest) -> PathBuf {
        self.folder.join(format!("lists/{digest}"))
    }

    /// Saves a list from [`key_lines`], and gives its name.
    pub fn save_list(&self, lines: &str) -> Result<Digest> {
        let digest = blake3::hash(lines.as_bytes()).into();
        let path = self.list_path(digest);
        if !fs::metadata(&path).is_ok_and(|meta| meta.len() == lines.len() as u64) {
            make_folder(&self.folder.join("lists"))?;
            self.store.write(&path, lines.as_bytes(), false)?;
        }
        Ok(digest)
    }

    pub fn add_run(&self, entry: &RunEntry) -> Result<()> {
        let path = self.folder.join("runs.jsonl");
        let lock = Lock::exclusive(&path)?;
        let (mut file, mut last) = (lock.file(), [b'\n']);
        // A line that a full disk cut short must not spoil the next.
        file.read_at(&mut last, file.metadata()?.len().saturating_sub(1))?;
        let line = format!(
            "{}{}\n",
            if last == [b'\n'] { "" } else { "\n" },
            serde_json::to_string(entry)?
        );
        file.write_all(line.as_bytes()).with_context(|| cannot_write(&path))
    }
}

/// One `KEY NAME` line for each job.
pub(crate) fn key_lines<'a>(jobs: impl IntoIterator<Item = (&'a str, Key)>) -> String {
    let mut lines = String::new();
    for (name, key) in jobs {
        // An axis's value may hold a line break, which YAML's text never shows as a NUL.
        let _ = writeln!(lines, "{key} {}", name.replace('\n', "\0"));
    }
    lines
}

pub(super) fn read_lines(path: &Path) -> std::io::Result<Vec<(String, Key)>> {
    let text = fs::read(path)?;
    let line = |line: &str| {
        let (key, name) = line.split_once(' ')?;
        Some((name.replace('\0', "\n"), key.parse().ok()?))
    };
    Ok(String::from_utf8_lossy(&text).split('\n').filter_map(line).collect())
}

fn read_keys(path: &Path) -> Keys {
    read_lines(path).unwrap_or_default().into_iter().collect()
}
