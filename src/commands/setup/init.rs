//! `waymark init`.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use anyhow::{Context, Result};
use waymark_engine::UsageError;

use super::shipped;
use crate::layout::{counted, say};

const STARTER: &str = include_str!("starter.yaml");

pub fn starter(path: &Path, out: &mut dyn Write) -> Result<()> {
    let file = if is_manifest(path) { path.to_owned() } else { path.join("study.yaml") };
    if !create(&file, STARTER.as_bytes())? {
        return Err(exists(&file).into());
    }
    Ok(writeln!(out, "wrote {}; next: waymark run {}", file.display(), quoted(&file))?)
}

/// Writes the shipped study `name` into `folder`, where others may share its fragments and store.
pub fn copy(name: &str, folder: &Path, out: &mut dyn Write) -> Result<()> {
    let study = shipped::find(name)?;
    if is_manifest(folder) {
        let why = "a shipped study may be several files, so name a folder for it and not";
        return Err(UsageError(format!("{why} {}", folder.display())).into());
    }
    let manifest = folder.join(study.manifest.0);
    // An earlier study may have brought this one with it.
    let present = manifest.symlink_metadata().is_ok();
    if present && !holds(&manifest, study.manifest.1) {
        return Err(exists(&manifest).into());
    }
    let mut written = 0;
    for (path, content) in study.reads {
        let file = folder.join(path);
        if create(&file, content)? {
            written += 1;
        } else if !holds(&file, content) {
            let file = file.display();
            say(&format!("warning: {file} differs from the shipped one, and was left as it is"));
        }
    }
    // Last, so that a copy that was cut short can be made again.
    if !present && !create(&manifest, study.manifest.1)? {
        return Err(exists(&manifest).into());
    }
    let (name, more) = (manifest.display(), counted(written, "file"));
    let done = match (present, written) {
        (false, 0) => format!("wrote {name}"),
        (false, _) => format!("wrote {name} and {more} that it reads"),
        (true, 0) => format!("{name} is there already"),
        (true, _) => format!("wrote {more} that {name} reads"),
    };
    Ok(writeln!(out, "{done}; next: waymark run {} --profile smoke", quoted(&manifest))?)
}

fn holds(file: &Path, content: &[u8]) -> bool {
    fs::read(file).is_ok_and(|found| found == content)
}

fn is_manifest(path: &Path) -> bool {
    path.extension().is_some_and(|ending| ending == "yaml" || ending == "yml")
}

fn exists(file: &Path) -> UsageError {
    UsageError(format!("{} exists already, and was left as it is", file.display()))
}

/// `path` as it is typed in a shell.
fn quoted(path: &Path) -> String {
    let text = path.to_string_lossy();
    match text.chars().all(|c| c.is_alphanumeric() || "._-/".contains(c)) {
        true => text.into_owned(),
        false => format!("'{}'", text.replace('\'', r"'\''")),
    }
}

/// Writes `file` whole or not at all, and says whether it did: one that exists is left alone.
fn create(file: &Path, content: &[u8]) -> Result<bool> {
    let cannot = || format!("cannot write {}", file.display());
    file.parent().map_or(Ok(()), fs::create_dir_all).with_context(cannot)?;
    let mode = if content.starts_with(b"#!") { 0o777 } else { 0o666 };
    let written = match File::options().write(true).create_new(true).mode(mode).open(file) {
        Err(why) if why.kind() == ErrorKind::AlreadyExists => return Ok(false),
        opened => opened.with_context(cannot)?.write_all(content),
    };
    written.inspect_err(|_| drop(fs::remove_file(file))).with_context(cannot).map(|()| true)
}
