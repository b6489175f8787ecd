//! The executor that runs each job as a child process on this machine.

use std::fs::File;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result, anyhow};
use bytesize::ByteSize;
use waymark_kind::Event;

use super::executor::{Attempt, Executor, Outcome};
use super::idle_cores::CoreUse;
use super::launch::{STARTS_AFRESH, Site, relay};
use super::process::{Exit, GRACE, Supervisor};
use super::resources::{Budget, Demand};
use super::user_files::UserFiles;
use crate::error::UsageError;
use crate::files::{cannot_write, make_folder, remove};
use crate::observer::Observer;
use crate::plan::{JobId, Plan};

pub(crate) struct Local {
    pub budget: Budget,
    /// Whether a job that can use more cores gets those that are idle.
    pub elastic: bool,
    /// The run's token, which starts those of its attempts.
    pub token: String,
    pub cancel: Arc<AtomicBool>,
    pub observer: Arc<dyn Observer>,
    pub core_use: CoreUse,
    /// Started by the first job, so that a run with nothing to do starts no process.
    pub supervisor: OnceLock<Result<Supervisor>>,
}

impl Executor for Local {
    fn accepts(&self, _: &Plan, _: JobId) -> bool {
        true
    }

    fn capacity(&self) -> Budget {
        self.budget.clone()
    }

    /// Threads are cut to the budget, so that a manifest runs on any machine.
    fn demand(&self, plan: &Plan, id: JobId) -> Result<Demand, UsageError> {
        let (job, budget) = (&plan.jobs[id], &self.budget);
        let (name, gpus, memory) = (&job.name, job.gpus(), job.policy.memory);
        if gpus > budget.gpus.len() {
            let found = budget.gpus.len();
            let why = format!("{name} needs {gpus} CUDA GPU(s), and this machine shows {found}");
            return Err(UsageError(why));
        }
        if memory > budget.memory {
            let [needed, allowed] = [memory, budget.memory].map(ByteSize);
            let why = format!("{name} needs {needed} of memory, and the run has {allowed}");
            return Err(UsageError(why));
        }
        let elastic =
            self.elastic && job.policy.threads.is_none() && plan.stage_of(id).kind.parallel;
        Ok(Demand { threads: job.threads().min(budget.cores), elastic, memory, gpus })
    }

    fn execute(&self, attempt: &Attempt, granted: &Budget) -> Result<Outcome> {
        let outcome = self.run(attempt, granted);
        if !matches!(outcome, Ok(Outcome::Done { .. })) {
            // What cannot be deleted is only clutter, which the next attempt or `gc` removes.
            let _ = remove(&attempt.folder());
        }
        outcome
    }
}

impl Local {
    fn run(&self, attempt: &Attempt, granted: &Budget) -> Result<Outcome> {
        let (name, Attempt { workspace, inputs, .. }) = (&attempt.job().name, attempt);
        let start = || Supervisor::start(&self.token, self.cancel.clone(), GRACE);
        let supervisor =
            self.supervisor.get_or_init(start).as_ref().map_err(|why| anyhow!("{why:#}"))?;
        make_folder(&workspace.folder)?;
        let log = File::create(workspace.log()).with_context(|| cannot_write(&workspace.log()))?;
        let (launch, files) = attempt.prepare(granted.cores, &*self.observer)?;
        let hasher = inputs.user_files.hasher.clone();
        let files = UserFiles::expecting(hasher, &files, "just as the job started")?;
        if workspace.begin(files.stamp())? {
            self.observer.warning(&format!("{name} {STARTS_AFRESH}"));
        }
        self.observer.started(name);
        let on_event = &mut |event: &Event| relay(&*self.observer, name, event);
        let site = &mut Site { store: attempt.store, key: inputs.material.key(), on_event };
        let is_elastic = self.elastic
            && attempt.job().policy.threads.is_none()
            && attempt.plan.stage_of(attempt.id).kind.elastic;
        let holding = self.core_use.hold(&attempt.token, granted.cores, is_elastic);
        let (gpus, cores) = (granted.gpus.join(","), || holding.cores(self.budget.cores));
        let ended = launch.run(site, supervisor, &attempt.token, &gpus, &cores, log)?;

        let unchanged =
            files.check_unchanged().and(inputs.check_stored()).and(launch.check_inputs());
        workspace.end(unchanged.is_ok())?;
        if matches!(ended.exit, Exit::Cancelled) {
            return unchanged.map(|()| Outcome::Cancelled);
        }
        if unchanged.is_ok() && ended.exit.check(None).is_ok() {
            drop(holding);
            (attempt.free_cores)(granted.cores);
        }
        let record = launch.seal(site, ended, unchanged)?.into();
        Ok(Outcome::Done { record, out: launch.spec.out })
    }
}
