//! Handing out cores, memory and GPUs, longest critical path first.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use tokio::sync::{Notify, oneshot};

use crate::execute::{Budget, Demand};
use crate::lock::locked;
use crate::plan::JobId;

/// A job's critical path in microseconds, and then its place in the plan.
pub(super) type Rank = (u64, Reverse<JobId>);

pub(super) fn rank(priority: f64, job: JobId) -> Rank {
    ((priority * 1e6) as u64, Reverse(job))
}

struct Pool {
    free: Budget,
    /// The cores that were granted beyond the budget.
    owed: usize,
    /// The jobs that have freed their cores early: how many, and the best rank among their readers.
    storing: BTreeMap<JobId, (usize, Option<Rank>)>,
    /// Jobs are queued by demand, so that one look tells whether any of a queue can start.
    queues: BTreeMap<Demand, BTreeMap<Rank, oneshot::Sender<Grant>>>,
}

pub(super) struct Allocator {
    pool: Mutex<Pool>,
    changed: Notify,
}

/// Resources, which go back when this is dropped.
pub(super) struct Grant {
    pub held: Budget,
    job: JobId,
    allocator: Arc<Allocator>,
}

impl Allocator {
    pub fn new(budget: Budget) -> Arc<Self> {
        Arc::new(Self {
            pool: Mutex::new(Pool {
                free: budget,
                owed: 0,
                storing: BTreeMap::new(),
                queues: BTreeMap::new(),
            }),
            changed: Notify::new(),
        })
    }

    pub async fn acquire(&self, demand: Demand, priority: f64, job: JobId) -> Option<Grant> {
        let (sender, receiver) = oneshot::channel();
        locked(&self.pool).queues.entry(demand).or_default().insert(rank(priority, job), sender);
        self.changed.notify_one();
        receiver.await.ok()
    }

    /// Frees the `cores` of a job whose process has ended, while its outputs wait for the disk. Only
    /// a job that outranks its `best_reader` gets them, so the order of jobs stays the same.
    pub fn free_early(&self, job: JobId, cores: usize, best_reader: Option<Rank>) {
        let pool = &mut *locked(&self.pool);
        pool.free.cores += cores;
        pool.storing.insert(job, (cores, best_reader));
        self.changed.notify_one();
    }

    /// One core at once, even beyond the budget, for a job that is under way already.
    pub fn overcommit(self: &Arc<Self>, job: JobId) -> Grant {
        let pool = &mut *locked(&self.pool);
        match pool.free.cores {
            0 => pool.owed += 1,
            _ => pool.free.cores -= 1,
        }
        Grant {
            held: Budget { cores: 1, memory: 0, gpus: Vec::new() },
            job,
            allocator: self.clone(),
        }
    }

    /// Grants requests for as long as the run lasts.
    pub async fn serve(self: Arc<Self>) {
        loop {
            self.changed.notified().await;
            // The jobs that a finished one has made ready must queue before its cores are given
            // away, or a less urgent job would get them. So yield until the queues stop growing.
            let mut seen = None;
            while seen.replace(self.queued()) != Some(self.queued()) {
                tokio::task::yield_now().await;
                tokio::task::yield_now().await;
            }
            while let Some((job, sender, held)) = self.next() {
                let _ = sender.send(Grant { held, job, allocator: self.clone() });
            }
        }
    }

    fn queued(&self) -> usize {
        locked(&self.pool).queues.values().map(BTreeMap::len).sum()
    }

    fn next(&self) -> Option<(JobId, oneshot::Sender<Grant>, Budget)> {
        let Pool { free, queues, storing, .. } = &mut *locked(&self.pool);
        // A job that waits for a GPU or for memory lets others by. One that waits for cores does
        // not, or a wide job would never start.
        let fitting = queues
            .iter()
            .filter(|(demand, _)| demand.gpus <= free.gpus.len() && demand.memory <= free.memory);
        let (first @ (_, Reverse(job)), demand) = fitting
            .filter_map(|(demand, queue)| Some((*queue.last_key_value()?.0, *demand)))
            .max()?;
        let reserved = storing.values().filter(|(_, reader)| *reader > Some(first));
        let available = free.cores.saturating_sub(reserved.map(|(cores, _)| cores).sum());
        if demand.threads > available {
            return None;
        }
        let waiting: usize = queues.values().map(BTreeMap::len).sum();
        let (_, sender) = queues.get_mut(&demand)?.pop_last()?;
        let cores =
            if demand.elastic { (available / waiting).max(demand.threads) } else { demand.threads };
        free.cores -= cores;
        free.memory -= demand.memory;
        Some((
            job,
            sender,
            Budget { cores, memory: demand.memory, gpus: free.gpus.drain(..demand.gpus).collect() },
        ))
    }
}

impl Drop for Grant {
    fn drop(&mut self) {
        let Pool { free, owed, storing, .. } = &mut *locked(&self.allocator.pool);
        self.held.cores -= storing.remove(&self.job).map_or(0, |(cores, _)| cores);
        let repaid = self.held.cores.min(*owed);
        *owed -= repaid;
        free.cores += self.held.cores - repaid;
        free.memory += self.held.memory;
        free.gpus.append(&mut self.held.gpus);
        self.allocator.changed.notify_one();
    }
}
