//! The studies that come with the program. `build.rs` gathers them.

use std::io::Write;
use std::path::Path;

use anyhow::Result;
use include_dir::{Dir, DirEntry, include_dir};
use waymark_engine::UsageError;
use waymark_kind::suggestion;

use crate::layout::columns;

/// A folder for each study, laid out as the repository is.
static SHIPPED: Dir = include_dir!("$OUT_DIR/shipped");

/// A file's path in the repository, and its content.
pub type File = (&'static Path, &'static [u8]);

pub struct Shipped {
    name: &'static str,
    pub manifest: File,
    /// Its fragments, scripts and data.
    pub reads: Vec<File>,
}

fn files(folder: &'static Dir) -> Vec<File> {
    let of_entry = |entry: &'static DirEntry| match entry {
        DirEntry::Dir(folder) => files(folder),
        DirEntry::File(file) => vec![(file.path(), file.contents())],
    };
    folder.entries().iter().flat_map(of_entry).collect()
}

fn all() -> impl Iterator<Item = Shipped> {
    SHIPPED.dirs().filter_map(|folder| {
        let name = folder.path().to_str()?;
        let mut reads = files(folder);
        reads.iter_mut().for_each(|(path, _)| *path = path.strip_prefix(name).unwrap_or(path));
        let named = reads.iter().enumerate().filter(|(_, (path, _))| {
            path.starts_with("pipelines") && path.ends_with(format!("{name}.yaml"))
        });
        // A fragment may have the study's name.
        let (at, _) = named.min_by_key(|(_, (path, _))| path.components().count())?;
        Some(Shipped { name, manifest: reads.remove(at), reads })
    })
}

/// The study `name`, which may be written as its manifest's path.
pub fn find(name: &str) -> Result<Shipped, UsageError> {
    let file = name.rsplit('/').next().unwrap_or(name);
    let stem = file.strip_suffix(".yaml").unwrap_or(file);
    all().find(|study| study.name == stem).ok_or_else(|| {
        let hint = suggestion(stem, all().map(|study| study.name));
        UsageError(format!("`waymark init --list` has no study `{name}`; {hint}"))
    })
}

pub fn list(out: &mut dyn Write) -> Result<()> {
    let row = |study: Shipped| {
        vec![study.name.to_owned(), subject(&String::from_utf8_lossy(study.manifest.1))]
    };
    Ok(columns(out, "", &all().map(row).collect::<Vec<_>>())?)
}

/// The first sentence of the comment that opens a manifest, less what it says in brackets.
fn subject(manifest: &str) -> String {
    let lines = manifest.lines().map_while(|line| line.strip_prefix("# "));
    let mut text = lines.collect::<Vec<_>>().join(" ");
    while let Some((before, after)) =
        text.split_once(" (").and_then(|(before, rest)| Some((before, rest.split_once(')')?.1)))
    {
        text = format!("{before}{after}");
    }
    let sentence = text.split_inclusive(". ").flat_map(|part| part.split_inclusive("? ")).next();
    sentence.unwrap_or_default().trim_end().to_owned()
}
