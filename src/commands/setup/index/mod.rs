//! `waymark index`. It reads what the store has, and runs nothing.

mod claims;
mod document;
mod pages;
mod standing;

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::{Args, ValueHint};
use waymark_engine::UsageError;
use waymark_kind::Registry;

use self::document::Document;
use self::standing::Standing;
use crate::layout::{columns, say};

#[derive(Args)]
pub struct Index {
    /// The studies' manifests
    #[arg(required = true, value_name = "FILE", value_hint = ValueHint::FilePath)]
    files: Vec<PathBuf>,
    /// Where to write index.html and index.md [default: results/ beside the first manifest]
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    out: Option<PathBuf>,
    /// In this Markdown file, rewrite the tables from `<!-- claims: STUDY -->` to `<!-- end -->`
    #[arg(long, value_name = "DOC", value_hint = ValueHint::FilePath)]
    update: Option<PathBuf>,
    /// The flags that `waymark run` was given, such as --store, --profile and --set
    #[arg(last = true, value_name = "RUN FLAGS")]
    flags: Vec<String>,
}

impl Index {
    pub fn run(self, registry: &'static Registry, out: &mut dyn Write) -> Result<ExitCode> {
        let document = self.update.as_deref().map(Document::read).transpose()?;
        let mut studies = Vec::<Standing>::new();
        for file in &self.files {
            let study = Standing::of(file, &self.flags, registry)?;
            if studies.iter().any(|other| other.name == study.name) {
                let (file, name) = (file.display(), study.name);
                return Err(UsageError(format!("{file} is a second study named `{name}`")).into());
            }
            studies.push(study);
        }

        let folder = self.out.unwrap_or_else(|| self.files[0].with_file_name("results"));
        let real = fs::create_dir_all(&folder).and_then(|()| folder.canonicalize());
        let real = real.with_context(|| format!("cannot write in {}", folder.display()))?;
        replace(&folder.join("index.html"), &pages::html(&studies, &real))?;
        replace(&folder.join("index.md"), &pages::markdown(&studies))?;
        if let Some(document) = document {
            document.update(&studies)?;
        }

        let row = |study: &Standing| vec![study.name.clone(), study.state(), study.tally()];
        let rows: Vec<_> = studies.iter().map(row).collect();
        let written = columns(out, "", &rows).and_then(|()| out.flush());
        for study in &studies {
            study.faults.iter().for_each(|fault| say(&format!("error: {}: {fault}", study.name)));
        }
        say(&format!("index: {}", folder.join("index.html").display()));
        // A closed pipe must not turn a changed verdict into a success.
        if studies.iter().any(|study| !study.faults.is_empty()) {
            return Ok(ExitCode::FAILURE);
        }
        Ok(written.map(|()| ExitCode::SUCCESS)?)
    }
}

/// Writes `file` by a rename, so that a kill or a full disk leaves the old one whole.
fn replace(file: &Path, text: &str) -> Result<()> {
    let real = file.canonicalize().unwrap_or_else(|_| file.to_owned());
    let draft = real.with_file_name(format!(".index-{}", std::process::id()));
    let write = || {
        let mut new = fs::File::create(&draft)?;
        new.write_all(text.as_bytes())?;
        if let Ok(old) = real.metadata() {
            new.set_permissions(old.permissions())?;
        }
        new.sync_all()?;
        fs::rename(&draft, &real)
    };
    write()
        .inspect_err(|_| drop(fs::remove_file(&draft)))
        .with_context(|| format!("cannot write {}", file.display()))
}
