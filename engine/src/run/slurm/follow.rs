//! Watching a submitted job until Slurm is done with it.

use std::time::{Duration, Instant};

use waymark_kind::Event;

use super::Cluster;
use super::queue::{Row, Status};
use super::submission::{Note, Order, Submission};
use crate::run::{Scheduler, locked};

/// For how long after a sign that a job is ending Slurm is asked more often.
const HURRY_FOR: Duration = Duration::from_secs(20);
/// Parts of the reasons for which a job may stay in the queue until someone acts, in lower case.
const STUCK: [&str; 8] =
    ["partition", "held", "badconstraints", "perjob", "invalid", "notavail", "notallowed", "never"];

/// How a run came by a try.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Origin {
    Submitted,
    /// Its `sbatch` failed.
    Doubtful,
    /// An earlier run left it.
    Left,
}

/// What was learnt of a try by its end.
pub(super) struct Followed {
    /// Its last line in the queue, unless Slurm had forgotten it or could not be asked.
    pub row: Option<Row>,
    /// Whether there was any sign that Slurm ever had it.
    pub seen: bool,
    pub started: bool,
    /// Whether it had ended before this run came to it.
    pub old: bool,
}

/// One job being watched.
struct Watch<'a> {
    scheduler: &'a Scheduler,
    submission: &'a Submission,
    order: &'a Order,
    origin: Origin,
    /// How much of the notes has been read.
    offset: u64,
    /// What Slurm said before this is out of date.
    since: Instant,
    stirred: Option<Instant>,
    /// Whether the user has been told that the job is with Slurm.
    announced: bool,
    started: bool,
    running: bool,
    cancelled: bool,
}

impl Cluster {
    /// How often a job's files are looked at, which costs Slurm nothing.
    pub(super) fn tick(&self) -> Duration {
        (self.queue.poll / 4).clamp(Duration::from_millis(50), Duration::from_millis(500))
    }
}

impl Scheduler {
    /// Gives none if the run is cancelled first.
    pub(super) fn follow(
        &self,
        submission: &Submission,
        order: &Order,
        origin: Origin,
    ) -> Option<Followed> {
        let (cluster, announced) = (&self.cluster, origin == Origin::Submitted);
        let mut watch = Watch {
            scheduler: self,
            submission,
            order,
            origin,
            offset: 0,
            since: Instant::now(),
            stirred: (!announced).then(Instant::now),
            announced,
            started: false,
            running: false,
            cancelled: false,
        };
        let mut old = origin == Origin::Left;
        let row = loop {
            if cluster.cancelled() {
                // A local run only looks on, and the job is not its own to cancel.
                if cluster.options.is_some() && order.user == rustix::process::getuid().as_raw() {
                    submission.withdraw();
                    locked(&cluster.withdrawn).push(submission.clone());
                }
                return None;
            }
            if watch.announced {
                watch.read_notes();
            }
            let hurry = watch.stirred.is_some_and(|at| at.elapsed() < HURRY_FOR);
            match cluster.queue.status(&submission.token, order, watch.since, hurry) {
                Status::Listed(row) if row.is_over() => break Some(row),
                Status::Absent => break None,
                Status::Listed(row) => {
                    watch.see(&row);
                    old = false;
                }
                Status::Unasked => {}
                // The node's lock keeps the next try from starting before this one has stopped.
                _ if submission.outcome().is_some() || submission.is_withdrawn() => break None,
                _ if origin == Origin::Left => watch.go_by_files(),
                _ => {}
            }
            cluster.pause(cluster.tick());
        };
        watch.read_notes();
        let seen = row.is_some() || watch.announced || watch.started;
        Some(Followed { row, seen, started: watch.started, old })
    }
}

impl Watch<'_> {
    fn name(&self) -> &str {
        &self.order.launch.job
    }

    fn announce(&mut self, how: &str) {
        if !std::mem::replace(&mut self.announced, true) {
            let from = if self.origin == Origin::Left { ", left by an earlier run" } else { "" };
            self.scheduler.observer.queued(self.name(), &format!("{how}{from}"));
            self.stirred = None;
        }
    }

    fn go_by_files(&mut self) {
        if !self.announced {
            let (name, Order { cluster, user, .. }) = (self.name(), self.order);
            self.scheduler.observer.warning(&format!(
                "{name} was submitted to the cluster {cluster} by user {user}, and its state \
                 cannot be asked for here; this run waits for its outputs, and `--force` gives it up"
            ));
        }
        self.announce("a Slurm job");
    }

    fn see(&mut self, Row { id, state, reason }: &Row) {
        let cluster = &self.scheduler.cluster;
        if !self.announced && self.submission.is_withdrawn() {
            self.cancelled = self.cancelled || cluster.client.cancel(vec![id]).is_ok();
            return;
        }
        self.announce(&format!("Slurm job {id}"));
        if state != "PENDING" {
            return;
        }
        if self.running {
            self.requeued();
            self.scheduler.observer.queued(self.name(), &format!("Slurm job {id}"));
        }
        // On a busy cluster, ordinary jobs wait for nodes "reserved for jobs in higher priority
        // partitions".
        if STUCK.iter().any(|part| reason.to_lowercase().contains(part))
            && !reason.contains("higher priority")
        {
            let name = self.name();
            let message = format!("{name} is held up in Slurm's queue as job {id}: {reason}");
            cluster.warn_once(reason, &message);
        }
    }

    fn requeued(&mut self) {
        self.running = false;
        let message =
            format!("{} was requeued by Slurm, and goes on from what it saved", self.name());
        self.scheduler.observer.warning(&message);
    }

    fn read_notes(&mut self) {
        let (scheduler, mut progress) = (self.scheduler, None);
        for note in self.submission.notes(&mut self.offset) {
            match note {
                Note::Started { host, saw_lock } => {
                    if self.running {
                        self.requeued();
                    }
                    (self.started, self.running, self.since) = (true, true, Instant::now());
                    (progress, self.stirred) = (None, None);
                    if self.announced {
                        scheduler.observer.started(self.name());
                    }
                    if !saw_lock && self.origin != Origin::Left {
                        let _turn = locked(&scheduler.cluster.warned);
                        let tied = scheduler.store.tie_to_host(&format!("{host} did not see one"));
                        let warning = tied.unwrap_or_else(|why| Some(format!("{why:#}")));
                        warning.inspect(|warning| scheduler.observer.warning(warning));
                    }
                }
                // Of the reports that came while no one looked, only the last is news.
                Note::Said(event @ Event::Progress(_)) => progress = Some(event),
                Note::Said(event) => scheduler.relay(self.name(), &event),
                Note::Leaving => self.stirred = Some(Instant::now()),
            }
        }
        progress.inspect(|event| scheduler.relay(self.name(), event));
    }
}
