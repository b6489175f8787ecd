//! `waymark init`.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::Path;

use anyhow::{Context, Result};
use waymark_engine::UsageError;

const STARTER: &str = include_str!("starter.yaml");

pub fn init(path: &Path, out: &mut dyn Write) -> Result<()> {
    let is_file = path.extension().is_some_and(|ending| ending == "yaml" || ending == "yml");
    let file = if is_file { path.to_owned() } else { path.join("study.yaml") };
    let name = file.display();
    file.parent()
        .map_or(Ok(()), fs::create_dir_all)
        .with_context(|| format!("cannot write {name}"))?;
    match File::create_new(&file).and_then(|mut file| file.write_all(STARTER.as_bytes())) {
        Err(why) if why.kind() == ErrorKind::AlreadyExists => {
            Err(UsageError(format!("{name} exists already, and was left as it is")).into())
        }
        written => {
            written.with_context(|| format!("cannot write {name}"))?;
            Ok(writeln!(out, "wrote {name}; next: waymark run {name}")?)
        }
    }
}
