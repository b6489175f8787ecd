//! Starting a job's process and sealing its outputs, here or on a cluster's node.

use std::collections::HashSet;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result, anyhow};
use serde::{Deserialize, Serialize};
use waymark_kind::{Event, JobSpec, Message};

use super::live::{Activity, Curves, Live, METRICS};
use super::process::{Exit, Supervisor};
use super::reaper::own_program;
use super::{copies, depfile, unsaved};
use crate::command::{COMMAND, process};
use crate::files::{bytes, cannot_write, make_folder, unix_time, write_via};
use crate::fingerprint::mount;
use crate::key::Key;
use crate::lock::locked;
use crate::observer::Observer;
use crate::store::local::{LocalStore, Provenance, Record, seal};

/// How often a job's metrics are read and passed on.
const POLL_EVERY: Duration = Duration::from_millis(250);
/// The warning for an attempt that cannot use what the last one saved.
pub(super) const STARTS_AFRESH: &str =
    "starts afresh: an input file was touched while or after its last try was killed";

/// The thread pools that a job's libraries would otherwise size to the whole machine.
const THREAD_VARIABLES: [&str; 5] = [
    "RAYON_NUM_THREADS",
    "OMP_NUM_THREADS",
    "MKL_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "POLARS_MAX_THREADS",
];

/// All that is needed to run a job. A cluster's node has this and no plan.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Launch {
    /// The job's name.
    pub job: String,
    pub spec: JobSpec,
    /// The executable of a kind written in Rust, if it is not this one.
    pub program: Option<PathBuf>,
    pub timeout: Option<Duration>,
    /// The folder for a command's `PYTHONPATH`.
    #[serde(default)]
    pub python: PathBuf,
    #[serde(default)]
    pub manifest: PathBuf,
    /// The folder of its TensorBoard run.
    #[serde(default)]
    pub tensorboard: PathBuf,
    #[serde(default)]
    pub input_bytes: u64,
    /// The bytes that its stage has asked for, or 0.
    #[serde(default)]
    pub memory: u64,
}

/// Where a job runs, and who hears of it.
pub(super) struct Site<'a> {
    pub store: &'a LocalStore,
    /// The key of its workspace.
    pub key: Key,
    pub on_event: &'a mut (dyn FnMut(&Event) + Send),
}

/// A process that has ended.
pub(super) struct Ended {
    pub exit: Exit,
    /// The reason that it gave for a failure.
    failure: Option<String>,
    provenance: Provenance,
    /// The files that were in the attempt's folder before it started.
    before: HashSet<PathBuf>,
}

impl Launch {
    /// The attempt's folder.
    fn folder(&self) -> &Path {
        self.spec.out.parent().unwrap_or(&self.spec.out)
    }

    pub fn activity(&self, host: Option<&str>) -> Activity {
        let (job, manifest) = (self.job.clone(), self.manifest.clone());
        Activity { job, manifest, host: host.map(str::to_owned), ..Activity::default() }
    }

    /// Makes the job's folders, and gives its process. That of a kind written in Rust stays in the
    /// folder that the run was started in, so that a relative path in a variable keeps its meaning.
    pub fn process(&self) -> Result<Command> {
        let spec = &self.spec;
        [&spec.out, &spec.scratch].into_iter().try_for_each(|path| make_folder(path))?;
        if spec.kind == COMMAND {
            let mut shell = process::shell(spec);
            process::set_variables(&mut shell, spec, &self.python);
            return Ok(shell);
        }
        let file = self.folder().join("job.json");
        fs::write(&file, serde_json::to_vec(spec)?).with_context(|| cannot_write(&file))?;
        let mut process = Command::new(self.program.clone().map_or_else(own_program, Ok)?);
        process.arg("job").arg(file);
        Ok(process)
    }

    /// Sets the variables that every kind of job has.
    pub fn set_variables(&self, process: &mut Command) -> Result<()> {
        process.envs(THREAD_VARIABLES.map(|name| (name, self.spec.threads.to_string())));
        process.env("WAYMARK_MEMORY", self.memory.to_string());
        process.env("WAYMARK", own_program()?).env("METRICS", self.folder().join(METRICS));
        Ok(())
    }

    /// Runs the job as the attempt `token`. If it is elastic, `cores` says how many it may use now.
    pub fn run(
        &self,
        site: &mut Site,
        supervisor: &Supervisor,
        token: &str,
        gpus: &str,
        cores: &(dyn Fn() -> Option<usize> + Sync),
        log: File,
    ) -> Result<Ended> {
        let (key, is_command) = (site.key, self.spec.kind == COMMAND);
        let (workspace, mut process) = (site.store.work.open(key), self.process()?);
        self.set_variables(&mut process)?;
        process
            .env("CUDA_VISIBLE_DEVICES", gpus)
            .env("WAYMARK_MODULES", depfile::folder(&workspace));
        let before =
            if is_command { unsaved::files_outside_out(self.folder()) } else { HashSet::new() };

        let provenance = Provenance {
            job: self.job.clone(),
            waymark: env!("CARGO_PKG_VERSION").to_owned(),
            // A kind says so if it uses the GPU that it was given. A command cannot.
            device: if is_command && !gpus.is_empty() { "gpu" } else { "cpu" }.to_owned(),
            threads: self.spec.threads,
            input_bytes: self.input_bytes,
            ..Provenance::default()
        };
        let curves =
            Curves { key, file: site.store.records.metrics_path(key), run: &self.tensorboard };
        let activity = self.activity(Some(mount::host()));
        let live = Mutex::new(Live::start(provenance, activity, &workspace, curves, site.on_event));
        let (metrics, start) = (self.folder().join(METRICS), Instant::now());
        let poll = &|| locked(&live).poll(&metrics).save_activity();
        let exit = std::thread::scope(|scope| {
            let (_alive, ended) = channel::<()>();
            scope.spawn(move || {
                let mut told = self.spec.threads;
                while ended.recv_timeout(POLL_EVERY) == Err(RecvTimeoutError::Timeout) {
                    poll();
                    if let Some(now) = cores().filter(|now| *now != told) {
                        let (file, text) = (self.spec.cores_file(), now.to_string());
                        let written =
                            write_via(self.folder(), &file, false, bytes(text.as_bytes()));
                        told = written.map_or(told, |()| now);
                    }
                }
            });
            let mut listen = |message| locked(&live).hear(message);
            let listener = (!is_command).then_some(&mut listen as &mut dyn FnMut(Message));
            supervisor.run(process, token, log, self.timeout, listener)
        })?;
        let mut live = locked(&live);
        live.poll(&metrics);
        let (seconds, finished) = (start.elapsed().as_secs_f64(), unix_time(SystemTime::now()));
        let provenance = Provenance { seconds, finished, ..std::mem::take(&mut live.provenance) };
        Ok(Ended { exit, failure: live.failure.take(), provenance, before })
    }

    /// Fails if an input that the job shares with others has been written to.
    pub fn check_inputs(&self) -> Result<()> {
        copies::check_unwritten(self.folder())
    }

    /// Seals the outputs and gives their record, or fails with the reason that the job did, or
    /// that its inputs are not `unchanged`. What a job has finished is kept even then.
    pub fn seal(&self, site: &mut Site, ended: Ended, unchanged: Result<()>) -> Result<Record> {
        let (Ended { exit, failure, mut provenance, before }, Site { store, key, on_event }) =
            (ended, site);
        if let Err(why) = exit.check(failure) {
            // On a full disk, the job's own complaint does not reach its log.
            let disk = rustix::fs::statvfs(self.folder());
            let full = disk.is_ok_and(|disk| disk.f_bavail * disk.f_frsize < 64 << 10);
            return unchanged.and(Err(if full {
                why.context("the store's disk is full")
            } else {
                why
            }));
        }
        let mut strays = Vec::new();
        if self.spec.kind == COMMAND {
            provenance.modules =
                depfile::read(&store.work.open(*key), &self.manifest, store.root.path())?;
            provenance.doubt = process::pipe_warning(&self.spec);
            provenance.doubt.iter().for_each(|doubt| on_event(&Event::Warning(doubt.clone())));
            provenance.warnings.extend(provenance.doubt.clone());
            strays =
                unsaved::strays(self.folder(), &before, &Vec::from_iter(self.spec.inputs.values()));
        }
        let keep = |stored| unsaved::keep(store, *key, self.folder(), &strays, &provenance, stored);
        let sealed = seal(&self.spec.out, &store.root.fingerprinter());
        let tree = unchanged.and(sealed).map_err(|why| match keep(None) {
            Ok(place) => anyhow!("{why:#}; its files are {place}"),
            Err(_) => why,
        })?;
        let record = Record { digest: tree.digest(), tree, provenance: provenance.clone() };
        if !strays.is_empty() {
            let name =
                |path: &PathBuf| format!("`{}`", unsaved::name_of(path, self.folder()).display());
            let names = strays.iter().take(3).map(name).collect::<Vec<_>>().join(", ");
            let more = if strays.len() > 3 {
                format!(" and {} more", strays.len() - 3)
            } else {
                String::new()
            };
            let place = keep(Some(&record))?;
            on_event(&Event::Warning(format!(
                "it saved files outside $OUT: {names}{more}; they are {place}"
            )));
        }
        Ok(record)
    }
}

/// Passes on to `observer` the events of `job` that a user watches for.
pub(super) fn relay(observer: &dyn Observer, job: &str, event: &Event) {
    match event {
        Event::Progress(progress) => observer.progress(job, progress),
        Event::Warning(text) => observer.warning(&format!("{job}: {text}")),
        _ => {}
    }
}
