//! A job as its own process sees it. The engine writes a [`JobSpec`], starts the process, and
//! reads one [`Message`] a line from its standard output. Its standard error is the job's log.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// All that a process needs to run one job.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct JobSpec {
    /// The kind's name.
    pub kind: String,
    /// The kind's version in the key, which the program that runs the job must have too.
    pub version: u32,
    /// The parameters.
    pub params: Value,
    /// Where each input is.
    pub inputs: BTreeMap<String, PathBuf>,
    /// See [`Job::out`].
    pub out: PathBuf,
    /// See [`Job::scratch`].
    pub scratch: PathBuf,
    /// See [`Job::resume`].
    pub resume: PathBuf,
    /// See [`Job::kept`].
    pub kept: PathBuf,
    /// See [`Job::threads`].
    pub threads: usize,
}

impl JobSpec {
    /// The folder, in a job's resume folder, that is [`Job::final_state`].
    pub const FINAL_STATE: &str = "final";

    /// The file that holds [`Job::cores`].
    pub fn cores_file(&self) -> PathBuf {
        self.out.with_file_name("cores")
    }

    /// The file that holds [`Job::earlier_runs`], as JSON.
    pub fn earlier_runs_file(&self) -> PathBuf {
        self.out.with_file_name("earlier.json")
    }
}

/// A finished job that differs from this one only in its
/// [incremental parameters](crate::Kind::INCREMENTAL). Its folders must not be written to.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct EarlierRun {
    /// Its parameters.
    pub params: Value,
    /// Its outputs.
    pub out: PathBuf,
    /// What it left in [`Job::final_state`], if anything.
    pub state: Option<PathBuf>,
}

impl EarlierRun {
    /// A run with these fields.
    pub fn new(params: Value, out: PathBuf, state: Option<PathBuf>) -> Self {
        Self { params, out, state }
    }
}

/// How far a job has come.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Progress {
    /// The units of work done.
    pub done: u64,
    /// The units of work in all.
    pub total: u64,
    /// Figures to show beside the bar, such as the loss.
    pub detail: String,
}

/// What a job tells the engine.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Event {
    /// See [`Job::progress`].
    Progress(Progress),
    /// See [`Job::warn`].
    Warning(String),
    /// See [`Job::unmet`].
    Unmet(String),
    /// See [`Job::ran_on`].
    Device(String),
    /// Why the job is about to exit with a failure.
    Failed(String),
}

/// One line of a job's standard output.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Message {
    /// See [`Job::note`].
    Note(String, String),
    /// See [`Job::metrics`]. A value that is not finite is none.
    Metrics(u64, Vec<(String, Option<f64>)>),
    /// An event, which is written with no wrapper around it.
    #[serde(untagged)]
    Event(Event),
}

/// The folders and inputs of a running job, and its channel to the engine.
#[derive(Debug)]
pub struct Job {
    spec: JobSpec,
    /// The events of a detached job.
    buffered: Option<Mutex<Vec<Event>>>,
    last_progress: Mutex<Option<Instant>>,
}

impl Job {
    /// A job that reports to the engine on standard output.
    pub(crate) fn attached(spec: JobSpec) -> Self {
        Self { spec, buffered: None, last_progress: Mutex::default() }
    }

    /// A job with no engine behind it, which keeps its events for [`Job::events`].
    pub fn detached(spec: JobSpec) -> Self {
        Self { spec, buffered: Some(Mutex::default()), last_progress: Mutex::default() }
    }

    /// A detached job with its folders under `folder`, for testing a kind.
    pub fn in_folder(folder: &Path, inputs: &[(&str, &Path)]) -> Result<Self> {
        let make =
            |name: &str| std::fs::create_dir_all(folder.join(name)).map(|()| folder.join(name));
        Ok(Self::detached(JobSpec {
            inputs: inputs.iter().map(|&(port, path)| (port.into(), path.into())).collect(),
            out: make("out")?,
            scratch: make("scratch")?,
            resume: make("resume")?,
            kept: folder.join("kept"),
            threads: 1,
            ..JobSpec::default()
        }))
    }

    /// The file or folder on `port`. It must not be written to.
    pub fn input(&self, port: &str) -> Result<&Path> {
        self.optional_input(port).with_context(|| format!("input `{port}` is not connected"))
    }

    /// The file or folder on `port`, if it is connected.
    pub fn optional_input(&self, port: &str) -> Option<&Path> {
        self.spec.inputs.get(port).map(PathBuf::as_path)
    }

    /// Every input, by port name.
    pub fn inputs(&self) -> &BTreeMap<String, PathBuf> {
        &self.spec.inputs
    }

    /// The empty folder that takes the outputs.
    pub fn out(&self) -> &Path {
        &self.spec.out
    }

    /// An empty folder that is deleted when the job ends.
    pub fn scratch(&self) -> &Path {
        &self.spec.scratch
    }

    /// A folder that outlives a failure or a kill: the next try at the same key finds it as it
    /// was left, perhaps in mid-write. It is deleted once the outputs are stored.
    pub fn resume(&self) -> &Path {
        &self.spec.resume
    }

    /// A folder, not yet made, for what a later job needs to go on from this one, such as an
    /// optimiser's state. It is no output, stays in this store, and is freed with the outputs.
    pub fn final_state(&self) -> PathBuf {
        self.spec.resume.join(JobSpec::FINAL_STATE)
    }

    /// The finished runs of this job whose work it may reuse, the latest first. Its outputs must be
    /// the same with them as without.
    pub fn earlier_runs(&self) -> Vec<EarlierRun> {
        let list = std::fs::read(self.spec.earlier_runs_file()).unwrap_or_default();
        serde_json::from_slice(&list).unwrap_or_default()
    }

    /// The response cache: a folder for costly results, such as paid replies, that all jobs of this
    /// kind in the store share, even while they run. Plain `gc` leaves it alone. It may not exist
    /// yet.
    pub fn kept(&self) -> &Path {
        &self.spec.kept
    }

    /// The threads that the job may keep busy. Rayon's global pool has this size already.
    pub fn threads(&self) -> usize {
        self.spec.threads
    }

    /// The threads that an [elastic](crate::Kind::ELASTIC) job may keep busy now: its own, and its
    /// share of the cores that are idle.
    pub fn cores(&self) -> usize {
        let written = std::fs::read_to_string(self.spec.cores_file()).ok();
        written.and_then(|text| text.parse().ok()).unwrap_or(self.spec.threads)
    }

    /// The bytes of memory that its stage has asked for under `resources`, if it has.
    pub fn memory(&self) -> Option<u64> {
        std::env::var("WAYMARK_MEMORY").ok()?.parse().ok().filter(|bytes| *bytes > 0)
    }

    /// Reports progress. Call it as often as you like: `detail` is called ten times a second at
    /// most.
    pub fn progress(&self, done: u64, total: u64, detail: impl FnOnce() -> String) {
        let Ok(mut last) = self.last_progress.try_lock() else { return };
        if done >= total || last.is_none_or(|at| at.elapsed() >= Duration::from_millis(100)) {
            *last = Some(Instant::now());
            self.send(Event::Progress(Progress { done, total, detail: detail() }));
        }
    }

    /// Reports the metrics of a training step, for `waymark status` and TensorBoard. They are no
    /// output, and a detached job drops them.
    pub fn metrics<'a>(&self, step: u64, values: impl IntoIterator<Item = (&'a str, f64)>) {
        if self.buffered.is_none() {
            let values = values.into_iter().map(|(name, value)| (name.to_owned(), Some(value)));
            emit(&Message::Metrics(step, values.collect()));
        }
    }

    /// Shows the user a warning, and keeps it in the job's record.
    pub fn warn(&self, message: impl Into<String>) {
        self.send(Event::Warning(message.into()));
    }

    /// Reports an expectation that did not hold. The outputs are stored and read as usual, but
    /// every run that includes this job, cached or not, exits 1.
    pub fn unmet(&self, message: impl Into<String>) {
        self.send(Event::Unmet(message.into()));
    }

    /// Names the device in the job's record, if it is not the CPU.
    pub fn ran_on(&self, device: impl Into<String>) {
        self.send(Event::Device(device.into()));
    }

    /// Keeps a named fact about how the job ran in its record. A detached job drops it.
    pub fn note(&self, name: impl Into<String>, value: impl Into<String>) {
        if self.buffered.is_none() {
            emit(&Message::Note(name.into(), value.into()));
        }
    }

    /// The events of a detached job so far.
    pub fn events(&self) -> Vec<Event> {
        self.buffered.iter().flat_map(Mutex::lock).flat_map(|events| events.clone()).collect()
    }

    fn send(&self, event: Event) {
        match &self.buffered {
            Some(buffered) => buffered.lock().unwrap_or_else(PoisonError::into_inner).push(event),
            None => emit(&Message::Event(event)),
        }
    }
}

pub(crate) fn emit(message: &Message) {
    if let Ok(line) = serde_json::to_string(message) {
        // A closed pipe means that the engine is gone, and this process is about to be killed.
        let _ = writeln!(std::io::stdout(), "{line}");
    }
}
