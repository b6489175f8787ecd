//! Listening to a running job, and passing on what it says: to the run, to `status` and to
//! TensorBoard.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use waymark_kind::{Event, Message, Progress};

use crate::files::{bytes, unix_time, write_via};
use crate::key::Key;
use crate::store::local::{Provenance, Workspace};
use crate::tensorboard::{self, EventFile};

/// The file, beside `$OUT`, to which a command appends its metrics as JSON Lines.
pub(super) const METRICS: &str = "metrics.jsonl";
const ACTIVITY: &str = "activity.json";
/// How often the activity is saved when the job has said nothing.
const HEARTBEAT: Duration = Duration::from_secs(10);

/// What a job that has not ended is doing.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Activity {
    /// The job's name.
    pub job: String,
    /// The manifest of its study.
    pub manifest: PathBuf,
    /// The machine that runs it, or none while it waits in a cluster's queue.
    pub host: Option<String>,
    /// When it started, in seconds since 1970.
    pub started: u64,
    /// When this was written.
    pub updated: u64,
    /// How far it has come.
    pub progress: Option<Progress>,
    /// How long the rest would take at its pace so far.
    pub seconds_left: Option<f64>,
    /// The latest value of each metric, or none where that is not finite.
    pub metrics: BTreeMap<String, Option<f64>>,
}

impl Activity {
    pub(super) fn read(workspace: &Workspace) -> Option<Self> {
        serde_json::from_slice(&fs::read(workspace.folder.join(ACTIVITY)).ok()?).ok()
    }

    /// No job fails because it cannot be watched.
    pub(super) fn write(&mut self, workspace: &Workspace) {
        self.updated = unix_time(SystemTime::now());
        let (folder, text) = (&workspace.folder, serde_json::to_vec(self).unwrap_or_default());
        let _ = write_via(folder, &folder.join(ACTIVITY), false, bytes(&text));
    }
}

/// Where a job's metrics go.
pub(super) struct Curves<'a> {
    pub key: Key,
    pub file: PathBuf,
    /// See [`tensorboard::run_folder`].
    pub run: &'a Path,
}

pub(super) struct Live<'a> {
    pub provenance: Provenance,
    /// The reason that the job gave for a failure.
    pub failure: Option<String>,
    activity: Activity,
    workspace: &'a Workspace,
    curves: Curves<'a>,
    events: Option<EventFile>,
    on_event: &'a mut (dyn FnMut(&Event) + Send),
    /// A command's file of metrics, the part of a line that has been read, and the lines before it.
    lines: (Option<BufReader<File>>, Vec<u8>, u64),
    /// The time and count of the first report. A resumed job does not start from nothing.
    first: Option<(Instant, u64)>,
    total: Option<u64>,
    saved: Option<Instant>,
    has_complained: bool,
}

impl<'a> Live<'a> {
    pub fn start(
        provenance: Provenance,
        mut activity: Activity,
        workspace: &'a Workspace,
        curves: Curves<'a>,
        on_event: &'a mut (dyn FnMut(&Event) + Send),
    ) -> Self {
        activity.started = unix_time(SystemTime::now());
        let (failure, events, lines, first, total, saved, has_complained) = Default::default();
        Self {
            provenance,
            failure,
            activity,
            workspace,
            curves,
            events,
            on_event,
            lines,
            first,
            total,
            saved,
            has_complained,
        }
    }

    pub fn hear(&mut self, message: Message) {
        match message {
            Message::Note(name, value) => drop(self.provenance.notes.insert(name, value)),
            Message::Metrics(step, values) => self.metrics(step, values),
            Message::Event(event) => {
                (self.on_event)(&event);
                match event {
                    Event::Progress(progress) => self.progress(progress),
                    Event::Warning(text) => self.provenance.warnings.push(text),
                    Event::Unmet(text) => self.provenance.unmet.push(text),
                    Event::Device(device) => self.provenance.device = device,
                    Event::Failed(why) => self.failure = Some(why),
                }
            }
            _ => {}
        }
    }

    /// Reads what a command has added to its `metrics`.
    pub fn poll(&mut self, metrics: &Path) -> &mut Self {
        let (reader, mut line, mut count) = std::mem::take(&mut self.lines);
        let (mut reader, mut last) =
            (reader.or_else(|| File::open(metrics).ok().map(BufReader::new)), None);
        while reader.as_mut().is_some_and(|own| own.read_until(b'\n', &mut line).is_ok())
            && line.ends_with(b"\n")
        {
            count += 1;
            last = self.line(&String::from_utf8_lossy(&std::mem::take(&mut line)), count).or(last);
        }
        self.lines = (reader, line, count);
        if let Some((done, total)) = last.zip(self.total) {
            let figure = |(name, value): (&String, &Option<f64>)| {
                format!("{name} {:.4}", value.unwrap_or(f64::NAN))
            };
            let detail =
                self.activity.metrics.iter().take(4).map(figure).collect::<Vec<_>>().join(", ");
            self.hear(Message::Event(Event::Progress(Progress { done, total, detail })));
        }
        let _ = self.events.as_mut().map(EventFile::flush);
        self
    }

    /// Saves what is new for `status`. A job that ends before its first poll saves nothing.
    pub fn save_activity(&mut self) {
        if self.saved.is_none_or(|at| at.elapsed() >= HEARTBEAT) {
            self.activity.write(self.workspace);
            self.saved = Some(Instant::now());
        }
    }

    /// Takes in the line `number` of a command's metrics, and returns its step.
    fn line(&mut self, text: &str, number: u64) -> Option<u64> {
        // Python writes these for numbers that JSON lacks.
        let strict = || {
            ["-Infinity", "Infinity", "NaN"]
                .iter()
                .fold(text.to_owned(), |text, word| text.replace(word, "null"))
        };
        let Ok(mut values) =
            serde_json::from_str::<Map<_, _>>(text).or_else(|_| serde_json::from_str(&strict()))
        else {
            if !text.trim().is_empty() && !std::mem::replace(&mut self.has_complained, true) {
                (self.on_event)(&Event::Warning(format!(
                    "line {number} of $METRICS is not a JSON object, and is passed over"
                )));
            }
            return None;
        };
        let mut count =
            |name| values.shift_remove(name).and_then(|own| own.as_f64()).map(|own| own as u64);
        let step = count("step").unwrap_or(number);
        self.total = count("total").or(self.total);
        let numbers =
            values.into_iter().filter(|(_, value)| matches!(value, Value::Number(_) | Value::Null));
        self.metrics(step, numbers.map(|(name, value)| (name, value.as_f64())).collect());
        Some(step)
    }

    fn metrics(&mut self, step: u64, values: Vec<(String, Option<f64>)>) {
        if values.is_empty() {
            return;
        }
        if self.provenance.metrics.replace(self.curves.key).is_none() {
            self.events = EventFile::open(&self.curves.file, step).ok();
            tensorboard::link(self.curves.run, &self.curves.file);
        }
        let scalars: Vec<_> =
            values.iter().map(|(name, own)| (name.clone(), own.unwrap_or(f64::NAN))).collect();
        let _ = self.events.as_mut().map(|file| file.scalars(step, &scalars));
        self.activity.metrics.extend(values);
        self.saved = None;
    }

    fn progress(&mut self, progress: Progress) {
        let (since, from) = *self.first.get_or_insert((Instant::now(), progress.done));
        let (made, left) =
            (progress.done.saturating_sub(from), progress.total.saturating_sub(progress.done));
        self.activity.seconds_left =
            (made > 0).then(|| since.elapsed().as_secs_f64() * left as f64 / made as f64);
        (self.activity.progress, self.saved) = (Some(progress), None);
    }
}
