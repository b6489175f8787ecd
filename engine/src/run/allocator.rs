//! Handing out cores, memory and GPUs, longest chain first.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use tokio::sync::{Notify, oneshot};

use super::locked;
use crate::plan::JobId;

/// What a run may use at once.
#[derive(Debug, Clone)]
pub struct Budget {
    /// The cores, at least one.
    pub cores: usize,
    /// The bytes that the jobs' declared memory may add up to.
    pub memory: u64,
    /// The GPUs, as `CUDA_VISIBLE_DEVICES` names them.
    pub gpus: Vec<String>,
}

impl Budget {
    /// All that this machine gives this process.
    pub fn of_machine() -> Self {
        let read = |path| std::fs::read_to_string(path).ok();
        let installed = read("/proc/meminfo")
            .and_then(|text| Some(text.split_whitespace().nth(1)?.parse::<u64>().ok()? << 10));
        let allowed = read("/sys/fs/cgroup/memory.max").and_then(|text| text.trim().parse().ok());
        let gpus = match std::env::var("CUDA_VISIBLE_DEVICES") {
            Ok(list) => list
                .split(',')
                .map(str::trim)
                .take_while(|id| !["", "-1"].contains(id))
                .map(str::to_owned)
                .collect(),
            Err(_) => {
                let is_gpu = |name: &str| {
                    name.strip_prefix("nvidia").is_some_and(|rest| rest.parse::<u32>().is_ok())
                };
                let devices = std::fs::read_dir("/dev").into_iter().flatten().flatten();
                let count = devices
                    .filter(|device| device.file_name().to_str().is_some_and(is_gpu))
                    .count();
                (0..count).map(|id| id.to_string()).collect()
            }
        };
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        Self { cores, memory: installed.into_iter().chain(allowed).min().unwrap_or(u64::MAX), gpus }
    }
}

/// What one job needs. It must be within the budget.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Demand {
    pub threads: usize,
    /// Whether it takes more cores if no other job wants them.
    pub elastic: bool,
    pub memory: u64,
    pub gpus: usize,
}

/// The length of the chain that starts with a job, in microseconds; then the order written.
type Rank = (u64, Reverse<JobId>);

struct Pool {
    free: Budget,
    /// The cores that were seized beyond the budget.
    owed: usize,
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
    allocator: Arc<Allocator>,
}

impl Allocator {
    pub fn new(budget: Budget) -> Arc<Self> {
        Arc::new(Self {
            pool: Mutex::new(Pool { free: budget, owed: 0, queues: BTreeMap::new() }),
            changed: Notify::new(),
        })
    }

    pub async fn acquire(&self, demand: Demand, chain: f64, job: JobId) -> Option<Grant> {
        let (sender, receiver) = oneshot::channel();
        locked(&self.pool)
            .queues
            .entry(demand)
            .or_default()
            .insert(((chain * 1e6) as u64, Reverse(job)), sender);
        self.changed.notify_one();
        receiver.await.ok()
    }

    /// One core at once, even beyond the budget, for a job that is under way already.
    pub fn seize(self: &Arc<Self>) -> Grant {
        let pool = &mut *locked(&self.pool);
        match pool.free.cores {
            0 => pool.owed += 1,
            _ => pool.free.cores -= 1,
        }
        Grant { held: Budget { cores: 1, memory: 0, gpus: Vec::new() }, allocator: self.clone() }
    }

    /// Grants requests for as long as the run lasts.
    pub async fn serve(self: Arc<Self>) {
        loop {
            self.changed.notified().await;
            // The jobs that a finished one has made ready must queue before its cores are given
            // away, or a short chain would slip ahead of them. So wait until nothing stirs.
            let mut seen = None;
            while seen.replace(self.queued()) != Some(self.queued()) {
                tokio::task::yield_now().await;
                tokio::task::yield_now().await;
            }
            while let Some((sender, held)) = self.next() {
                let _ = sender.send(Grant { held, allocator: self.clone() });
            }
        }
    }

    fn queued(&self) -> usize {
        locked(&self.pool).queues.values().map(BTreeMap::len).sum()
    }

    fn next(&self) -> Option<(oneshot::Sender<Grant>, Budget)> {
        let Pool { free, queues, .. } = &mut *locked(&self.pool);
        // A job that waits for a GPU or for memory lets others by. One that waits for cores does
        // not, or a wide job would never start.
        let fitting = queues
            .iter()
            .filter(|(demand, _)| demand.gpus <= free.gpus.len() && demand.memory <= free.memory);
        let (_, demand) = fitting
            .filter_map(|(demand, queue)| Some((*queue.last_key_value()?.0, *demand)))
            .max()?;
        if demand.threads > free.cores {
            return None;
        }
        let waiting: usize = queues.values().map(BTreeMap::len).sum();
        let (_, sender) = queues.get_mut(&demand)?.pop_last()?;
        let cores = if demand.elastic {
            (free.cores / waiting).max(demand.threads)
        } else {
            demand.threads
        };
        free.cores -= cores;
        free.memory -= demand.memory;
        Some((
            sender,
            Budget { cores, memory: demand.memory, gpus: free.gpus.drain(..demand.gpus).collect() },
        ))
    }
}

impl Drop for Grant {
    fn drop(&mut self) {
        let Pool { free, owed, .. } = &mut *locked(&self.allocator.pool);
        let repaid = self.held.cores.min(*owed);
        *owed -= repaid;
        free.cores += self.held.cores - repaid;
        free.memory += self.held.memory;
        free.gpus.append(&mut self.held.gpus);
        self.allocator.changed.notify_one();
    }
}
