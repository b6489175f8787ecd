//! Gathers the shipped studies for `waymark init --from`, each with the files that it reads.

#[path = "stages/neural/worker/link.rs"]
mod link;

use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};
use std::{env, fs, io};

/// A larger file is somebody's data set, left beside the studies.
const LARGEST: u64 = 1 << 20;

fn main() -> io::Result<()> {
    link::libtorch("rustc-link-arg-bin=waymark-worker");
    if env::var("TARGET").is_ok_and(|target| target.ends_with("linux-gnu")) {
        // At a fixed address, the loader has no pointers to patch. There are over 200,000, which
        // would take most of a short command's time.
        println!("cargo::rustc-link-arg-bin=waymark=-no-pie");
    }

    let shipped = PathBuf::from(env::var_os("OUT_DIR").expect("Cargo sets it")).join("shipped");
    if shipped.exists() {
        fs::remove_dir_all(&shipped)?;
    }
    fs::create_dir(&shipped)?;
    // Cargo watches a folder with all that is below it, and so would build again after every run
    // in `pipelines/`. Files are watched one by one instead, and `./x` looks out for new ones.
    watch(Path::new("build.rs"));
    // With its slash, the folder is read even where it is a link, as `./x` may make it.
    for manifest in below(Path::new("pipelines/"))? {
        if !yaml(&manifest).lines().any(|line| line.starts_with("study:")) {
            continue;
        }
        let mut files = BTreeSet::new();
        gather(&manifest, &mut files)?;
        for file in files {
            watch(&file);
            let copy = shipped.join(manifest.file_stem().unwrap_or_default()).join(&file);
            fs::create_dir_all(copy.parent().unwrap_or(&shipped))?;
            fs::write(copy, fs::read(file)?)?;
        }
    }
    Ok(())
}

fn watch(path: &Path) {
    println!("cargo::rerun-if-changed={}", path.display());
}

/// The text of a manifest or a fragment, and none for any other file.
fn yaml(file: &Path) -> String {
    let is_yaml = file.extension().is_some_and(|ending| ending == "yaml");
    is_yaml.then(|| fs::read_to_string(file).ok()).flatten().unwrap_or_default()
}

/// The file `path`, or the files below it, less whatever a run leaves.
fn below(path: &Path) -> io::Result<Vec<PathBuf>> {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    if name.starts_with('.') || name == "results" || name == "__pycache__" {
        return Ok(Vec::new());
    }
    if !path.symlink_metadata().is_ok_and(|meta| meta.is_dir()) {
        let wanted = path.metadata().is_ok_and(|meta| meta.is_file() && meta.len() <= LARGEST);
        return Ok(wanted.then(|| path.to_owned()).into_iter().collect());
    }
    let mut files = Vec::new();
    for entry in fs::read_dir(path)? {
        files.extend(below(&entry?.path())?);
    }
    Ok(files)
}

/// Adds `file` and all that it names. A path may stand in a parameter or a profile, so every word
/// outside the comments is tried as one.
fn gather(file: &Path, files: &mut BTreeSet<PathBuf>) -> io::Result<()> {
    if !files.insert(file.to_owned()) {
        return Ok(());
    }
    let text = yaml(file);
    let lines = text.lines().filter(|line| !line.trim_start().starts_with('#'));
    let words = lines.flat_map(|line| {
        let code = line.split(" #").next().unwrap_or_default();
        // With its colon, a key is never taken for a folder of the same name.
        code.split(|c: char| !c.is_alphanumeric() && !"._-/:".contains(c))
    });
    for path in words.filter_map(|word| resolve(file, word)) {
        if path.is_dir() && !path.starts_with("pipelines") {
            watch(&path);
        }
        below(&path)?.iter().try_for_each(|named| gather(named, files))?;
    }
    Ok(())
}

/// `word` as a path from the folder of `file`, if it could name something that may be shipped.
fn resolve(file: &Path, word: &str) -> Option<PathBuf> {
    let mut path = file.parent()?.to_owned();
    for part in Path::new(word).components() {
        match part {
            Component::Normal(name) if name != "results" && name != ".waymark" => path.push(name),
            Component::ParentDir if path.pop() => {}
            Component::CurDir => {}
            _ => return None,
        }
    }
    let allowed = ["pipelines", "data", "docs"].iter().any(|folder| path.starts_with(folder));
    (allowed && !file.starts_with(&path)).then_some(path)
}
