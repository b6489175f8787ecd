//! One try at one job: claim its key, run its process, store its outputs.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use anyhow::{Context, Result};
use waymark_kind::{Event, JobSpec};

use super::inputs::Inputs;
use super::launch::Launch;
use super::process::{Exit, find_program};
use super::reaper::{mark, sweep};
use super::slurm::Submission;
use super::{Budget, Scheduler, locked};
use crate::command::COMMAND;
use crate::plan::JobId;
use crate::store::{Lock, Lost, Presence, Record, Workspace, cannot_write, remove};
use crate::survey::State;

/// Why a try does not go on from what the last one saved.
pub(super) const AFRESH: &str =
    "starts afresh: an input file was touched while or after its last try was killed";

/// Where a try is to run.
pub(super) enum Site {
    /// On this machine, with these resources.
    Here(Budget),
    Cluster,
    /// Nowhere anew: an earlier run has left it on the cluster.
    Left,
}

/// How a try ended.
pub(super) enum Tried {
    Ran(Arc<Record>),
    Found(Arc<Record>),
    /// Another job, perhaps of another run, is computing the same key.
    Busy,
    /// It came to nothing through no fault of the job, and does not count as a try.
    Again,
    Cancelled,
    Failed {
        why: String,
        log_tail: String,
    },
}

impl Scheduler {
    pub(super) fn attempt(&self, job: JobId, site: &Site) -> Tried {
        let mut log_tail = String::new();
        let tried = self.claim_and_run(job, site, &mut log_tail);
        tried.unwrap_or_else(|why| match why.is::<Lost>() {
            // The run's next pass makes the input anew, and then this job.
            true => Tried::Cancelled,
            false => Tried::Failed { why: format!("{why:#}"), log_tail },
        })
    }

    /// The inputs of `job` as they are now.
    pub(super) fn inputs(&self, job: JobId) -> Result<Inputs<'_>> {
        let records = {
            let states = locked(&self.states);
            self.plan.jobs[job]
                .parents()
                .filter_map(|parent| Some((parent, states[parent].record()?.clone())))
                .collect()
        };
        Inputs::read(&self.plan, &self.store, job, records, &self.verified)
    }

    fn claim_and_run(&self, job: JobId, site: &Site, log_tail: &mut String) -> Result<Tried> {
        let (plan, store) = (&*self.plan, &self.store);
        let inputs = self.inputs(job)?;
        let key = inputs.material.key();
        let pinned =
            std::mem::replace(&mut locked(&self.states)[job], State::Due { key, damaged: false })
                .key();
        if pinned != Some(key) {
            let _hold = store.hold()?;
            self.pins.add([(plan.jobs[job].name.as_str(), key)])?;
        }

        let Some(workspace) = store.take_over(key)? else { return Ok(Tried::Busy) };
        let forced = self.forced[job] && !locked(&self.computed).contains(&key);
        if !forced && let Presence::Intact(record) = store.look_up(key) {
            return Ok(Tried::Found(record));
        }
        let tried = match (Submission::left_in(&workspace)?, site) {
            (Some(left), _) => self.attach(&workspace, &left, job, forced),
            (None, Site::Left) => return Ok(Tried::Again),
            (None, _) if !self.make_room(&workspace, job, forced)? => return Ok(Tried::Busy),
            (None, Site::Cluster) => self.submit(&workspace, &self.try_token(), &inputs, job),
            (None, Site::Here(held)) => {
                let token = self.try_token();
                let tried = self.run_here(&workspace, &token, &inputs, job, held);
                // What cannot be deleted is only clutter, which the next try or `gc` removes.
                let _ = remove(&workspace.try_folder(&token));
                tried
            }
        };
        match tried {
            Ok(Tried::Ran(_)) => {
                locked(&self.computed).insert(key);
                let _ = workspace.clear();
            }
            Ok(_) => {}
            Err(_) => *log_tail = tail(&workspace.log()).unwrap_or_default(),
        }
        tried
    }

    fn try_token(&self) -> String {
        format!("{}_{}", self.token, self.tries.fetch_add(1, Ordering::Relaxed))
    }

    /// Clears away earlier tries. Gives false if one has yet to stop on a cluster's node.
    fn make_room(&self, workspace: &Workspace, job: JobId, forced: bool) -> Result<bool> {
        if workspace.node_lock().exists() && Lock::attempt(&workspace.node_lock())?.is_none() {
            return Ok(false);
        }
        for token in workspace.abandoned()? {
            sweep(&(mark(&token) + "="));
            remove(&workspace.try_folder(&token))?;
        }
        // A retry keeps what the last try saved, even under `--force`.
        if forced && locked(&self.restarted).insert(job) {
            workspace.clear()?;
        }
        Ok(true)
    }

    /// Puts the inputs in place for the try `token`.
    pub(super) fn launch(
        &self,
        workspace: &Workspace,
        token: &str,
        inputs: &Inputs,
        job: JobId,
        threads: usize,
    ) -> Result<Launch> {
        let (own, kind, folder) =
            (&self.plan.jobs[job], self.plan.stage_of(job).kind, workspace.try_folder(token));
        let spec = JobSpec {
            kind: kind.name.to_owned(),
            version: kind.version,
            params: own.configured.params(),
            inputs: inputs.place(&folder.join("in"))?,
            out: folder.join("out"),
            scratch: folder.join("scratch"),
            resume: workspace.resume(),
            kept: self.store.kept(kind.name),
            threads,
        };
        let program =
            kind.program.filter(|_| kind.name != COMMAND).map(find_program).transpose()?;
        Ok(Launch { job: own.name.clone(), spec, program, timeout: own.policy.timeout })
    }

    /// Passes on what a running job says.
    pub(super) fn relay(&self, job: &str, event: &Event) {
        match event {
            Event::Progress(progress) => self.observer.progress(job, progress),
            Event::Warning(text) => self.observer.warning(&format!("{job}: {text}")),
            _ => {}
        }
    }

    fn run_here(
        &self,
        workspace: &Workspace,
        token: &str,
        inputs: &Inputs,
        job: JobId,
        held: &Budget,
    ) -> Result<Tried> {
        let name = &self.plan.jobs[job].name;
        if workspace.begin(inputs.witness())? {
            self.observer.warning(&format!("{name} {AFRESH}"));
        }
        let log = File::create(workspace.log()).with_context(|| cannot_write(&workspace.log()))?;
        let launch = self.launch(workspace, token, inputs, job, held.cores)?;
        self.observer.started(name);
        let (folder, gpus) = (workspace.try_folder(token), held.gpus.join(","));
        let mut hear = |event: &Event| self.relay(name, event);
        let ended = launch.run(&self.supervisor, (token, &folder), &gpus, log, &mut hear)?;

        let unchanged = inputs.check_unchanged();
        workspace.end(unchanged.is_ok())?;
        unchanged?;
        if matches!(ended.exit, Exit::Cancelled) {
            return Ok(Tried::Cancelled);
        }
        let record = launch.seal(&self.store, ended)?;
        self.store.publish(&inputs.material, &record, &launch.spec.out, &workspace.log())?;
        Ok(Tried::Ran(record.into()))
    }
}

/// The last lines of a log.
pub(super) fn tail(path: &Path) -> std::io::Result<String> {
    let (mut file, mut bytes) = (File::open(path)?, Vec::new());
    file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(4096)))?;
    file.take(4096).read_to_end(&mut bytes)?;
    let text = String::from_utf8_lossy(&bytes);
    let lines: Vec<_> = text.trim_end().lines().collect();
    Ok(lines[lines.len().saturating_sub(15)..].join("\n"))
}
