//! Taking in a job that Slurm is done with: its outputs, or why it has none.

use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, bail, ensure};

use super::fate::{Fate, last_words};
use super::follow::Followed;
use super::request;
use super::submission::{Order, Outcome, Submission};
use crate::fingerprint::mount;
use crate::plan::JobId;
use crate::run::attempt::{Tried, tail};
use crate::run::{Scheduler, locked};
use crate::store::{Record, Workspace};

/// How long a node's writes may take to show here. NFS caches a folder for up to a minute.
const PATIENCE: Duration = Duration::from_secs(90);
/// How often one run submits a job again that the cluster lost.
const LOSSES: usize = 100;

impl Scheduler {
    pub(super) fn collect(
        &self,
        workspace: &Workspace,
        submission: &Submission,
        order: &Order,
        job: JobId,
        followed: &Followed,
    ) -> Result<Tried> {
        let state = followed.row.as_ref().map(|row| &*row.state);
        let _ = mount::look_again(&submission.slurm_output());
        let output = tail(&submission.slurm_output()).unwrap_or_default();
        let fate = Fate::of(state, &output);
        // Only the queue's word that the job succeeded promises an outcome.
        let outcome = match state {
            Some("COMPLETED") => self.patiently(|| submission.outcome()),
            _ => submission.outcome(),
        };
        let why = match outcome {
            // A script may outlive the kill of one of its programs.
            Some(Outcome::Done(record)) if fate != Fate::OutOfMemory => {
                return self.publish(workspace, submission, order, job, *record);
            }
            _ if self.cluster.cancelled() => return Ok(Tried::Cancelled),
            _ if submission.is_withdrawn() || !followed.seen => {
                return submission.retire().map(|()| Tried::Again);
            }
            Some(Outcome::Failed(why)) if fate != Fate::OutOfMemory => Ok(why),
            _ => explain(fate, followed, order, last_words(&output)),
        };
        submission.retire()?;
        let same = self.cluster.options.as_ref().is_some_and(|options| {
            order.request == request::of(&self.plan, job, options)
                && order.launch.timeout == self.plan.jobs[job].policy.timeout
        });
        match why {
            Err(loss) => self.again(job, &loss),
            // The user may have seen to the cause, or cancelled the job, since the last run.
            Ok(why) if followed.old && (!same || fate == Fate::Cancelled) => {
                self.again(job, &format!("ended on Slurm after the last run did ({why})"))
            }
            Ok(why) => bail!(why),
        }
    }

    /// Has the job tried again, as it came to nothing in the way that `what` says.
    pub(super) fn again(&self, job: JobId, what: &str) -> Result<Tried> {
        let count = *locked(&self.cluster.losses).entry(job).and_modify(|n| *n += 1).or_insert(1);
        ensure!(count <= LOSSES, "it {what}, after {LOSSES} tries that the cluster lost");
        let name = &self.plan.jobs[job].name;
        self.observer.warning(&format!("{name} {what}, and goes on from what it saved"));
        Ok(Tried::Again)
    }

    fn publish(
        &self,
        workspace: &Workspace,
        submission: &Submission,
        order: &Order,
        job: JobId,
        record: Record,
    ) -> Result<Tried> {
        let (store, out) = (&self.store, &order.launch.spec.out);
        // A run that was killed while it published may have moved the outputs already.
        let arrived = || {
            let places = [out.clone(), store.place(&record, None)];
            let mut found = places.iter().filter_map(|path| store.fingerprinter().take(path).ok());
            found.find(|found| found.digest == record.digest)
        };
        let checked = match self.patiently(arrived) {
            None if self.cluster.cancelled() => return Ok(Tried::Cancelled),
            None => {
                Err(anyhow!("the outputs in {} are not as the node sealed them", out.display()))
            }
            // The node has watched the user's files for as long as it mattered.
            Some(_) => self.inputs(job).and_then(|inputs| {
                ensure!(
                    inputs.material.key() == order.key,
                    "an input file has changed since the job ran; run again"
                );
                inputs.check_unchanged().map(|()| inputs)
            }),
        };
        let inputs = checked.inspect_err(|_| drop(submission.retire()))?;
        // If this fails, on a full disk say, the next run finds the outputs where they are.
        store.publish(&inputs.material, &record, out, &workspace.log())?;
        Ok(Tried::Ran(record.into()))
    }

    /// What `look` finds, given the time that a network file system may need to show it.
    fn patiently<T>(&self, look: impl Fn() -> Option<T>) -> Option<T> {
        let root = self.store.root();
        let shared = root.metadata().is_ok_and(|meta| mount::is_network(root, &meta));
        let start = Instant::now();
        loop {
            let found = look();
            let waits = found.is_none() && shared && start.elapsed() < PATIENCE;
            if !waits || !self.cluster.pause(Duration::from_secs(1)) {
                return found;
            }
        }
    }
}

/// Why a job with no outcome of its own failed, or else how the cluster lost it.
fn explain(fate: Fate, followed: &Followed, order: &Order, words: &str) -> Result<String, String> {
    let asked = |option: &str| {
        let own = order.request.iter().rfind(|own| own.starts_with(option));
        own.map_or("the partition's default", String::as_str)
    };
    let words = if words.is_empty() { String::new() } else { format!(": {words}") };
    match (fate, &followed.row) {
        (Fate::OutOfMemory, _) => Ok(format!(
            "out of memory: Slurm killed it at its limit ({}); raise `memory` under `resources`",
            asked("--mem")
        )),
        (Fate::TimedOut, _) => Ok(format!(
            "timed out: Slurm stopped it at its time limit ({}); raise `time` under `resources`, \
             or let `retries` go on from what it saved",
            asked("--time=")
        )),
        (Fate::Cancelled, _) => Ok("it was cancelled in Slurm".to_owned()),
        (Fate::Preempted, _) => Err("was pre-empted".to_owned()),
        (Fate::NodeFailed, _) => Err("lost its node".to_owned()),
        (Fate::Own, None) if words.is_empty() => {
            Err("has gone from Slurm without a trace".to_owned())
        }
        (Fate::Own, row) => {
            let state =
                row.as_ref().map(|row| format!(" (job {}: {}, {})", row.id, row.state, row.reason));
            let state = state.unwrap_or_default();
            Ok(match followed.started {
                true => format!("it ended on its node without a result{state}{words}"),
                false => format!(
                    "it did not start on its node{state}, which must see the store and waymark \
                     at the same paths as this host{words}"
                ),
            })
        }
    }
}
