//! A study in a temporary folder, and the command run on it.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use serde::Deserialize;
use serde_json::Value;

pub const WAYMARK: &str = env!("CARGO_BIN_EXE_waymark");
pub const REPOSITORY: &str = env!("CARGO_MANIFEST_DIR");
pub const NONE: [&str; 0] = [];

pub struct Project {
    pub root: PathBuf,
    _folder: tempfile::TempDir,
}

#[derive(Debug)]
pub struct Output {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

#[derive(Debug, Deserialize)]
pub struct Jobs {
    pub ran: Vec<String>,
    pub cached: Vec<String>,
    pub failed: Vec<String>,
    pub skipped: Vec<String>,
}

impl Output {
    pub fn of(output: std::process::Output) -> Self {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self {
            code: output.status.code().unwrap_or(-1),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
        }
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "\n{}\n{}", self.stdout, self.stderr);
        self
    }

    /// Asserts that one of the two streams has `words`.
    #[track_caller]
    pub fn says(self, words: &str) -> Self {
        assert!(
            self.stdout.contains(words) || self.stderr.contains(words),
            "no {words:?} in\n{}\n{}",
            self.stdout,
            self.stderr
        );
        self
    }

    #[track_caller]
    pub fn jobs(&self) -> Jobs {
        serde_json::from_str(self.stdout.lines().last().expect(&self.stderr)).unwrap()
    }

    pub fn rows(&self) -> Vec<Value> {
        self.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}

impl Project {
    pub fn empty() -> Self {
        let folder = tempfile::tempdir().unwrap();
        // With a space, so that every test finds a path that is not quoted.
        let root = folder.path().canonicalize().unwrap().join("my project");
        fs::create_dir(&root).unwrap();
        Self { root, _folder: folder }
    }

    /// A project whose `study.yaml` is the study `demo`, with `rest` after its name.
    pub fn new(rest: &str) -> Self {
        let project = Self::empty();
        project.study(rest);
        project
    }

    /// A project with a copy of the shipped studies and of the files that they read.
    pub fn shipped() -> Self {
        let project = Self::empty();
        for folder in ["pipelines", "data", "docs"] {
            copy_in(&project, folder, folder);
        }
        project
    }

    /// The shipped studies, and a study that includes `pipelines/NAME.yaml` and adds `rest`.
    pub fn including(name: &str, rest: &str) -> Self {
        let project = Self::shipped();
        project.study(&format!("include: pipelines/{name}.yaml\n{rest}"));
        project
    }

    pub fn study(&self, rest: &str) {
        self.write("study.yaml", format!("study: demo\n{rest}"));
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.root.join(name)
    }

    /// Writes a file, even one that is read-only.
    pub fn write(&self, name: impl AsRef<Path>, content: impl AsRef<[u8]>) {
        let path = self.root.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        let _ = fs::set_permissions(&path, fs::Permissions::from_mode(0o644));
        fs::write(path, content).unwrap();
    }

    #[track_caller]
    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_else(|why| panic!("{name}: {why}"))
    }

    /// Replaces text in the manifest.
    #[track_caller]
    pub fn edit(&self, old: &str, new: &str) {
        let text = self.read("study.yaml");
        assert!(text.contains(old), "no {old:?} in {text}");
        self.write("study.yaml", text.replace(old, new));
    }

    /// `program`, in the project's folder, which scripts know as `$HERE`.
    pub fn program(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.root).env("HERE", &self.root).env_remove("WAYMARK_STORE");
        command.env_remove("WAYMARK_REMOTE").env_remove("WAYMARK_REMOTE_READ_ONLY");
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    /// `waymark` with `line` split at spaces. The word `@` stands for the manifest.
    pub fn command(&self, line: &str) -> Command {
        let mut command = self.program(WAYMARK);
        command.args(
            line.split_whitespace().map(|word| if word == "@" { "study.yaml" } else { word }),
        );
        command
    }

    pub fn waymark(&self, line: &str) -> Output {
        Output::of(self.command(line).output().unwrap())
    }

    /// Starts `waymark` in a process group of its own, as a shell would.
    pub fn start(&self, line: &str) -> Child {
        self.command(line).process_group(0).spawn().unwrap()
    }

    /// Runs the study, which must succeed, and gives the jobs that ran.
    #[track_caller]
    pub fn ran(&self, arguments: &str) -> Vec<String> {
        self.waymark(&format!("run @ --json {arguments}")).exits(0).jobs().ran
    }

    /// Where the store has an output.
    #[track_caller]
    pub fn stored(&self, target: &str) -> PathBuf {
        self.waymark(&format!("path @ {target}")).exits(0).stdout.trim_end().into()
    }

    /// The rows of the output `JOB/NAME.parquet`, which is given without its ending.
    #[track_caller]
    pub fn table(&self, target: &str) -> Vec<Value> {
        self.waymark(&format!("show @ {target}.parquet --json")).exits(0).rows()
    }

    /// The files that `results/` shows.
    pub fn results(&self) -> BTreeMap<String, Vec<u8>> {
        let mut all = files(&self.path("results/demo"));
        all.retain(|name, _| !name.starts_with('.'));
        all
    }

    /// Waits until a job has made the file `name`.
    #[track_caller]
    pub fn wait_for(&self, name: &str) {
        eventually(name, || self.path(name).exists());
    }

    /// The live processes that this project's commands started.
    pub fn processes(&self) -> Vec<String> {
        let mark = format!("HERE={}", self.root.display());
        let own = |entry: fs::DirEntry| {
            let variables = fs::read(entry.path().join("environ")).ok()?;
            variables.split(|byte| *byte == 0).find(|pair| *pair == mark.as_bytes())?;
            Some(format!(
                "{} {}",
                entry.file_name().display(),
                fs::read_to_string(entry.path().join("comm")).ok()?.trim()
            ))
        };
        fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(own).collect()
    }
}

pub fn finish(child: Child) -> Output {
    Output::of(child.wait_with_output().unwrap())
}

/// Waits until `holds` is true. The time limit only keeps a broken test from hanging.
#[track_caller]
pub fn eventually(what: &str, holds: impl Fn() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < Duration::from_secs(120), "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// Every file below `folder`, by its path from there.
pub fn files(folder: &Path) -> BTreeMap<String, Vec<u8>> {
    let mut found = BTreeMap::new();
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let name = entry.file_name().to_string_lossy().into_owned();
        match entry.path() {
            path if path.is_dir() => found.extend(
                files(&path).into_iter().map(|(below, bytes)| (format!("{name}/{below}"), bytes)),
            ),
            path => drop(found.insert(name, fs::read(path).unwrap_or_default())),
        }
    }
    found
}

/// Copies a folder of the repository into the project, less what runs have left in it.
pub fn copy_in(project: &Project, folder: &str, to: &str) {
    for entry in fs::read_dir(Path::new(REPOSITORY).join(folder)).unwrap().flatten() {
        let name = entry.file_name().to_string_lossy().into_owned();
        let target = Path::new(to).join(&name);
        if entry.path().is_file() {
            project.write(target, fs::read(entry.path()).unwrap());
        } else if name != "results" && name != ".waymark" {
            copy_in(project, &format!("{folder}/{name}"), target.to_str().unwrap());
        }
    }
}

/// Runs a script of `tests/python/` in the project's folder.
pub fn python(project: &Project, script: &str, arguments: &[&str]) -> Output {
    let mut command =
        project.program(&std::env::var("WAYMARK_PYTHON").expect("WAYMARK_PYTHON is not set"));
    Output::of(
        command
            .arg(format!("{REPOSITORY}/tests/python/{script}"))
            .args(arguments)
            .output()
            .unwrap(),
    )
}
