//! Handing a job to Slurm, or taking over one that another run handed to it.

use std::fs::File;
use std::path::PathBuf;

use anyhow::{Context, Result, bail};

use super::client::Trouble;
use super::follow::{Followed, Origin};
use super::request::{self, output_pattern, quoted};
use super::submission::{Order, Submission};
use crate::plan::{JobId, Source};
use crate::run::attempt::Tried;
use crate::run::inputs::Inputs;
use crate::run::{Scheduler, locked};
use crate::store::{Lock, Workspace, cannot_write, make_folder};
use crate::survey::user_files;

impl Scheduler {
    /// Submits the job as the try `token`, and sees it to its end.
    pub(in crate::run) fn submit(
        &self,
        workspace: &Workspace,
        token: &str,
        inputs: &Inputs,
        job: JobId,
    ) -> Result<Tried> {
        let (cluster, submission) = (&self.cluster, Submission::new(workspace, token));
        while !cluster.queue.refresh(false) {
            if !cluster.pause(cluster.tick()) {
                return Ok(Tried::Cancelled);
            }
        }
        make_folder(&submission.folder)?;
        File::create(workspace.log()).with_context(|| cannot_write(&workspace.log()))?;
        let order = self.order(workspace, token, inputs, job)?;
        let keys: Vec<_> = {
            let states = locked(&self.states);
            self.plan.jobs[job].parents().chain([job]).filter_map(|own| states[own].key()).collect()
        };
        let (program, folder) = (quoted(&lasting_program()?), quoted(&submission.folder));
        let probe = Lock::attempt(&submission.probe())?;
        submission.place(&order, &format!("#!/bin/sh\nexec {program} node {folder}\n"), &keys)?;

        let (name, request) = (&order.launch.job, order.request.join(" "));
        let trouble = match self.sbatch(workspace, &submission, &order)? {
            None => return submission.retire().map(|()| Tried::Cancelled),
            Some(Ok(id)) => {
                self.observer.queued(name, &format!("Slurm job {id}"));
                None
            }
            Some(Err(trouble)) => Some(trouble),
        };
        // Slurm may have taken a job although `sbatch` failed, so only its queue can tell.
        let origin = if trouble.is_none() { Origin::Submitted } else { Origin::Doubtful };
        let followed = self.follow(&submission, &order, origin);
        drop(probe);
        match (followed, trouble) {
            (None, _) => Ok(Tried::Cancelled),
            (Some(Followed { seen: false, .. }), Some(Trouble::Unreachable(why))) => {
                submission.retire()?;
                self.again(job, &format!("was not submitted ({why})"))
            }
            // Slurm lists some of the jobs that it refuses, as failed.
            (Some(Followed { started: false, .. }), Some(Trouble::Refused(why))) => {
                submission.retire()?;
                bail!("Slurm refused it ({request}): {why}")
            }
            (Some(followed), _) => self.collect(workspace, &submission, &order, job, &followed),
        }
    }

    /// Sees to its end a try that another run submitted, or was about to.
    pub(in crate::run) fn attach(
        &self,
        workspace: &Workspace,
        submission: &Submission,
        job: JobId,
        forced: bool,
    ) -> Result<Tried> {
        let order = match submission.order() {
            Err(_) if forced => return submission.retire().map(|()| Tried::Again),
            order => order.context("`--force` would give up what an earlier run left on Slurm")?,
        };
        if forced {
            submission.withdraw();
        }
        match self.follow(submission, &order, Origin::Left) {
            None => Ok(Tried::Cancelled),
            Some(_) if forced => submission.retire().map(|()| Tried::Again),
            Some(followed) => self.collect(workspace, submission, &order, job, &followed),
        }
    }

    fn order(
        &self,
        workspace: &Workspace,
        token: &str,
        inputs: &Inputs,
        job: JobId,
    ) -> Result<Order> {
        let (plan, own) = (&*self.plan, &self.plan.jobs[job]);
        let options = self.cluster.options.as_ref().context("this run submits nothing")?;
        let files = own.inputs.iter().filter_map(|(port, source)| match source {
            Source::Path(path) => Some((path.clone(), *inputs.material.inputs.get(port)?)),
            _ => None,
        });
        Ok(Order {
            launch: self.launch(workspace, token, inputs, job, own.policy.threads.unwrap_or(1))?,
            store: self.store.root().to_owned(),
            key: inputs.material.key(),
            token: token.to_owned(),
            directory: std::env::current_dir().ok(),
            files: files.collect(),
            ignore: user_files(plan, &self.store).ignore,
            gpus: own.policy.gpus.unwrap_or_else(|| own.configured.gpus()),
            request: request::of(plan, job, options),
            manifest: plan.manifest.path.clone(),
            cluster: self.cluster.queue.name().unwrap_or_default().to_owned(),
            user: rustix::process::getuid().as_raw(),
        })
    }

    /// The job's number or what went wrong, unless the run was cancelled before its turn.
    fn sbatch(
        &self,
        workspace: &Workspace,
        submission: &Submission,
        order: &Order,
    ) -> Result<Option<Result<String, Trouble>>> {
        let name: String = order.launch.job.chars().filter(|c| !c.is_control()).take(200).collect();
        // The user's options may replace these, and must not replace those that follow them.
        let mut arguments = vec![
            format!("--job-name={name}"),
            format!("--comment=waymark try-{}", submission.token),
            "--export=ALL".to_owned(),
            "--requeue".to_owned(),
        ];
        arguments.extend(order.request.iter().cloned());
        arguments.extend(
            ["--nodes=1", "--ntasks=1", "--parsable", "--open-mode=append"].map(String::from),
        );
        arguments.push(format!("--chdir={}", order.store.display()));
        arguments.push(format!("--output={}", output_pattern(&submission.slurm_output())));
        arguments.push(submission.script().display().to_string());

        let (cluster, _turn) = (&self.cluster, locked(&self.cluster.turn));
        while !cluster.cancelled() {
            // Should this run be killed, `sbatch` keeps the claim until Slurm has answered. The
            // next run thus cannot look into the queue too early.
            match cluster.client.call("sbatch", &arguments, workspace.share_claim()?.into()) {
                Err(Trouble::Full(why)) => {
                    let message = format!(
                        "Slurm takes no more jobs for now ({why}); a lower --max-queued avoids this wait"
                    );
                    cluster.warn_once("full", &message);
                    cluster.pause(cluster.queue.poll);
                }
                answer => {
                    let id =
                        |said: String| said.trim().lines().last().unwrap_or_default().to_owned();
                    return Ok(Some(answer.map(id)));
                }
            }
        }
        Ok(None)
    }
}

/// The path of this executable, which stays good when a build replaces the file.
fn lasting_program() -> Result<PathBuf> {
    let path = std::env::current_exe()?;
    Ok(path
        .to_str()
        .and_then(|text| text.strip_suffix(" (deleted)"))
        .map_or(path.clone(), PathBuf::from))
}
