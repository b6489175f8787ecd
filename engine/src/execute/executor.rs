//! The seam between the scheduler and the places where jobs run.

use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use waymark_kind::{JobSpec, find_program};

use super::depfile::Depfile;
use super::inputs::Inputs;
use super::launch::Launch;
use super::resources::{Budget, Demand};
use super::snapshot::{CODE, Snapshot};
use super::user_files::Digests;
use super::{incremental, venv};
use crate::command::{COMMAND, python, script};
use crate::error::UsageError;
use crate::estimate::input_bytes;
use crate::manifest::ENVIRONMENT;
use crate::modules::Anchors;
use crate::observer::Observer;
use crate::plan::{Job, JobId, Plan};
use crate::status::State;
use crate::store::local::{LocalStore, Record, Workspace};
use crate::tensorboard;

/// A place where jobs run. The scheduler does all else: order, retries, locks and the store.
///
/// A new executor implements this, and is listed in `run/executors.rs`.
pub(crate) trait Executor: Send + Sync {
    /// Whether it takes `job`. The first executor that does gets it.
    fn accepts(&self, plan: &Plan, job: JobId) -> bool;

    /// What its jobs may use at once.
    fn capacity(&self) -> Budget;

    /// What `job` takes of that.
    fn demand(&self, plan: &Plan, job: JobId) -> Result<Demand, UsageError>;

    /// Refuses, before any job starts, what is sure to fail. `jobs` are those that it will get.
    fn preflight(&self, plan: &Plan, jobs: &[JobId], _states: &[State]) -> Result<(), UsageError> {
        jobs.iter().try_for_each(|job| self.demand(plan, *job).map(drop))
    }

    /// Runs the job with the resources `granted`, and blocks until it ends. An error is the job's
    /// failure, and counts against its retries.
    fn execute(&self, attempt: &Attempt, granted: &Budget) -> Result<Outcome>;

    /// Whether it still has an attempt in `workspace` from a run that has ended. Only an executor
    /// whose jobs outlive their run can.
    fn has_detached(&self, _workspace: &Workspace) -> Result<bool> {
        Ok(false)
    }

    /// Waits for that attempt to end, or stops it if the job is forced.
    fn reattach(&self, _attempt: &Attempt) -> Result<Outcome> {
        bail!("this executor's jobs end with their run")
    }

    /// Called once, after the last job has ended.
    fn shut_down(&self) {}
}

/// One attempt at a job, whose workspace is locked for it.
pub(crate) struct Attempt<'a> {
    pub plan: &'a Plan,
    pub store: &'a LocalStore,
    pub id: JobId,
    pub inputs: &'a Inputs<'a>,
    pub workspace: &'a Workspace,
    /// Names the attempt among all in the store.
    pub token: String,
    pub forced: bool,
    /// An executor may call this once, with the cores that it was granted, when the job's process
    /// has succeeded. Another job can then run while the outputs are stored.
    pub free_cores: &'a (dyn Fn(usize) + Sync),
}

/// How an attempt ended, if the job did not fail.
pub(crate) enum Outcome {
    /// The outputs in `out` are sealed, and ready to be stored.
    Done { record: Box<Record>, out: PathBuf },
    /// It came to nothing through no fault of the job, as when a node is lost. It is made again,
    /// and does not count against the retries.
    Lost,
    /// The run was interrupted.
    Cancelled,
}

impl Attempt<'_> {
    pub fn job(&self) -> &Job {
        &self.plan.jobs[self.id]
    }

    pub fn folder(&self) -> PathBuf {
        self.workspace.attempt_folder(&self.token)
    }

    /// Puts the inputs in place, and describes the process to start. It reads the user's files where
    /// they are.
    pub(super) fn launch(&self, threads: usize) -> Result<Launch> {
        let (job, kind, folder) = (self.job(), self.plan.stage_of(self.id).kind, self.folder());
        let mut spec = JobSpec {
            kind: kind.name.to_owned(),
            version: kind.version,
            params: job.configured.params(),
            inputs: self.inputs.place(&folder)?,
            out: folder.join("out"),
            scratch: folder.join("scratch"),
            resume: self.workspace.resume(),
            kept: self.store.root.response_cache(kind.name),
            threads,
        };
        if let Some(path) = spec.inputs.get_mut(ENVIRONMENT) {
            *path = venv::build(&self.store.root, path)?;
        }
        let record = |parent| Some(&*self.inputs.parents.get(&parent)?.1);
        let is_command = kind.name == COMMAND;
        Ok(Launch {
            job: job.name.clone(),
            spec,
            program: kind.program.filter(|_| !is_command).map(find_program).transpose()?,
            timeout: job.policy.timeout,
            python: python::install(&self.store.root.join("python"))?,
            manifest: self.plan.manifest.path.clone(),
            tensorboard: tensorboard::run_folder(self.plan, self.id),
            memory: self.plan.jobs[self.id].policy.memory,
            input_bytes: input_bytes(self.plan, self.id, record).unwrap_or(0),
        })
    }

    /// Like [`launch`](Self::launch), but a command gets a snapshot of the user's code. Also returns
    /// the user's files that the job still reads where they are, with their hashes.
    pub(super) fn prepare(
        &self,
        threads: usize,
        observer: &dyn Observer,
    ) -> Result<(Launch, Digests)> {
        let (mut launch, files) = (self.launch(threads)?, &self.inputs.user_files);
        if launch.spec.kind != COMMAND {
            if !self.forced {
                let Self { plan, store, id, inputs, .. } = *self;
                incremental::offer_earlier_runs(plan, store, id, inputs, &launch.spec)?;
            }
            return Ok((launch, files.digests()));
        }
        let (job, root) = (self.job(), self.folder().join(CODE));
        let text = job.params["run"].as_str().unwrap_or_default();
        let has_python = text.contains("python") || files.hold_python();
        let skipped = files.hasher.ignore.as_deref().unwrap_or_default();
        let mut snapshot =
            Snapshot::new(root.clone(), self.plan.manifest.project(), skipped, has_python);
        for (port, path) in job.user_paths() {
            let copy = snapshot.add(path, files.found(path));
            launch
                .spec
                .inputs
                .insert(port.clone(), copy.with_context(|| format!("input `{port}`"))?);
        }

        let (anchors, store) = (Anchors::of(self.plan, self.id), self.store.root.path().to_owned());
        let mut depfile = Depfile { anchors, snapshot: root, store, ..Depfile::default() };
        // If Python will not say what it imports, every module within its reach counts.
        for path in snapshot.modules.iter().flatten().filter(|_| script::hides_imports(text)) {
            depfile.add(path, &std::fs::read(path)?);
        }
        if let Some(module) = depfile.begin(self.workspace, &launch.manifest)? {
            observer.warning(&format!("{} starts afresh: {module} has changed", job.name));
        }
        Ok((launch, snapshot.in_place))
    }
}
