//! One try at one job: claim its key, run its process, store its outputs.

use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom};
use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Instant, SystemTime};

use anyhow::{Context, Result};
use waymark_kind::{Event, JobSpec};

use super::inputs::Inputs;
use super::process::{Exit, find_program, own_program};
use super::reaper::{mark, sweep};
use super::{Budget, Scheduler, locked};
use crate::command::{self, COMMAND};
use crate::plan::JobId;
use crate::store::{
    Presence, Provenance, Record, Workspace, cannot_write, make_folder, remove, seconds,
};
use crate::survey::State;

/// The thread pools that a job's libraries would otherwise size to the whole machine.
const THREAD_VARIABLES: [&str; 5] = [
    "RAYON_NUM_THREADS",
    "OMP_NUM_THREADS",
    "MKL_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "POLARS_MAX_THREADS",
];

/// How a try ended.
pub(super) enum Tried {
    Ran(Arc<Record>),
    Found(Arc<Record>),
    /// Another job, perhaps of another run, is computing the same key.
    Busy,
    Cancelled,
    Failed {
        why: String,
        log_tail: String,
    },
}

impl Scheduler {
    /// `first` is false for a retry, which keeps what the last try saved even under `--force`.
    pub(super) fn attempt(&self, job: JobId, held: &Budget, first: bool) -> Tried {
        let mut log_tail = String::new();
        let tried = self.claim_and_run(job, held, first, &mut log_tail);
        tried.unwrap_or_else(|why| Tried::Failed { why: format!("{why:#}"), log_tail })
    }

    fn claim_and_run(
        &self,
        job: JobId,
        held: &Budget,
        first: bool,
        log_tail: &mut String,
    ) -> Result<Tried> {
        let (plan, store) = (&*self.plan, &self.store);
        let records = {
            let states = locked(&self.states);
            plan.jobs[job]
                .parents()
                .filter_map(|parent| Some((parent, states[parent].record()?.clone())))
                .collect()
        };
        let inputs = Inputs::read(plan, store, job, records, &self.verified)?;
        let key = inputs.material.key();
        let pinned =
            std::mem::replace(&mut locked(&self.states)[job], State::Due { key, damaged: false })
                .key();
        if pinned != Some(key) {
            let _hold = store.hold()?;
            self.pins.add([(plan.jobs[job].name.as_str(), key)])?;
        }

        let Some(workspace) = store.claim(key)? else { return Ok(Tried::Busy) };
        let forced = self.forced[job] && !locked(&self.computed).contains(&key);
        if !forced && let Presence::Intact(record) = store.look_up(key) {
            return Ok(Tried::Found(record));
        }
        for token in workspace.abandoned()? {
            sweep(&(mark(&token) + "="));
            remove(&workspace.try_folder(&token))?;
        }
        if forced && first {
            workspace.clear()?;
        }
        if workspace.begin(inputs.witness())? {
            let name = &plan.jobs[job].name;
            self.observer.warning(&format!("{name} starts afresh: an input file was touched while or after its last try was killed"));
        }

        let token = format!("{}_{}", self.token, self.tries.fetch_add(1, Ordering::Relaxed));
        // What cannot be deleted here is only clutter, which the next try or `gc` removes.
        match self.run_in(&workspace, &token, &inputs, job, held) {
            Ok(Some(record)) => {
                locked(&self.computed).insert(key);
                let _ = workspace.clear();
                Ok(Tried::Ran(record.into()))
            }
            unfinished => {
                let _ = remove(&workspace.try_folder(&token));
                *log_tail = tail(&workspace.log()).unwrap_or_default();
                unfinished.map(|_| Tried::Cancelled)
            }
        }
    }

    /// The job's record, or none if the run was cancelled.
    fn run_in(
        &self,
        workspace: &Workspace,
        token: &str,
        inputs: &Inputs,
        job: JobId,
        held: &Budget,
    ) -> Result<Option<Record>> {
        let (own, kind, folder) =
            (&self.plan.jobs[job], self.plan.stage_of(job).kind, workspace.try_folder(token));
        let log = File::create(workspace.log()).with_context(|| cannot_write(&workspace.log()))?;
        let spec = JobSpec {
            kind: kind.name.to_owned(),
            version: kind.version,
            params: own.configured.params(),
            inputs: inputs.place(&folder.join("in"))?,
            out: folder.join("out"),
            scratch: folder.join("scratch"),
            resume: workspace.resume(),
            kept: self.store.kept(kind.name),
            threads: held.cores,
        };
        [&folder, &spec.out, &spec.scratch].into_iter().try_for_each(|path| make_folder(path))?;
        let mut process = match kind.name {
            COMMAND => command::process(&spec),
            _ => native(kind.program, &spec, &folder.join("job.json"))?,
        };
        process.envs(THREAD_VARIABLES.map(|name| (name, held.cores.to_string())));
        process.env("CUDA_VISIBLE_DEVICES", held.gpus.join(","));

        let device = if held.gpus.is_empty() { "cpu" } else { "gpu" }.to_owned();
        let (job_name, waymark) = (own.name.clone(), env!("CARGO_PKG_VERSION").to_owned());
        let mut provenance = Provenance {
            job: job_name,
            waymark,
            device,
            threads: held.cores,
            ..Provenance::default()
        };
        let mut said = None;
        let mut listen = |event| match event {
            Event::Progress(progress) => self.observer.progress(&own.name, &progress),
            Event::Warning(text) => {
                self.observer.warning(&format!("{}: {text}", own.name));
                provenance.warnings.push(text);
            }
            Event::Unmet(text) => provenance.unmet.push(text),
            Event::Device(device) => provenance.device = device,
            Event::Failed(why) => said = Some(why),
        };
        self.observer.started(&own.name);
        let start = Instant::now();
        let listener = (kind.name != COMMAND).then_some(&mut listen as &mut dyn FnMut(Event));
        let exit = self.supervisor.run(process, token, log, own.policy.timeout, listener)?;
        (provenance.seconds, provenance.finished) =
            (start.elapsed().as_secs_f64(), seconds(SystemTime::now()));

        let unchanged = inputs.check_unchanged();
        workspace.end(unchanged.is_ok())?;
        unchanged?;
        if matches!(exit, Exit::Cancelled) {
            return Ok(None);
        }
        // On a full disk, the job's own complaint does not reach its log.
        let full = || {
            rustix::fs::statvfs(&spec.resume)
                .is_ok_and(|disk| disk.f_bavail * disk.f_frsize < 64 << 10)
        };
        exit.check(said)
            .map_err(|why| if full() { why.context("the store's disk is full") } else { why })?;
        let tree = self.store.seal(&spec.out)?;
        let record = Record { digest: tree.digest(), tree, provenance };
        self.store.publish(&inputs.material, &record, &spec.out, &workspace.log())?;
        Ok(Some(record))
    }
}

/// The process of a kind written in Rust. It stays in the folder that the run was started in, so
/// that a relative path in a variable means what its user meant.
fn native(program: Option<&str>, spec: &JobSpec, file: &Path) -> Result<Command> {
    fs::write(file, serde_json::to_vec(spec)?).with_context(|| cannot_write(file))?;
    let mut process = Command::new(program.map_or_else(own_program, find_program)?);
    process.arg("job").arg(file);
    Ok(process)
}

/// The last lines of a log.
fn tail(path: &Path) -> std::io::Result<String> {
    let (mut file, mut bytes) = (File::open(path)?, Vec::new());
    file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(4096)))?;
    file.take(4096).read_to_end(&mut bytes)?;
    let text = String::from_utf8_lossy(&bytes);
    let lines: Vec<_> = text.trim_end().lines().collect();
    Ok(lines[lines.len().saturating_sub(15)..].join("\n"))
}
