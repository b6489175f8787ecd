//! Decides when the next request may leave: the rate limit, the server's delays and the budget.

use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Error, Result, bail};

/// Shared by all the threads of a job.
pub struct Gate {
    state: Mutex<State>,
    closed: Condvar,
    interval: Duration,
    budget: Option<u64>,
}

struct State {
    opens: Instant,
    sent: u64,
    /// The first reason to stop.
    fault: Option<Error>,
}

impl Gate {
    pub fn new(requests_per_minute: Option<f64>, budget: Option<u64>) -> Self {
        Self {
            state: Mutex::new(State { opens: Instant::now(), sent: 0, fault: None }),
            closed: Condvar::new(),
            interval: Duration::from_secs_f64(requests_per_minute.map_or(0.0, |rate| 60.0 / rate)),
            budget,
        }
    }

    /// Waits for `pause` and then for a turn, and counts one request against the budget.
    pub fn pass(&self, pause: Duration) -> Result<()> {
        let earliest = Instant::now() + pause;
        let mut state = self.state();
        loop {
            if state.fault.is_some() {
                bail!("another request has failed");
            }
            if self.budget.is_some_and(|budget| state.sent >= budget) {
                bail!("the budget of {} requests (`max_requests`) is spent", state.sent);
            }
            let wait = state.opens.max(earliest).saturating_duration_since(Instant::now());
            if wait.is_zero() {
                state.opens = Instant::now() + self.interval;
                state.sent += 1;
                return Ok(());
            }
            state = self.closed.wait_timeout(state, wait).unwrap_or_else(PoisonError::into_inner).0;
        }
    }

    /// Holds back every thread, since a server that limits one request would refuse the others.
    pub fn hold(&self, delay: Duration) {
        let mut state = self.state();
        state.opens = state.opens.max(Instant::now() + delay);
    }

    /// Lets no more requests out. Those in flight are paid for, so they finish and are stored.
    pub fn close(&self, fault: Error) {
        self.state().fault.get_or_insert(fault);
        self.closed.notify_all();
    }

    pub fn sent(&self) -> u64 {
        self.state().sent
    }

    /// The first fault, if the gate was closed.
    pub fn finish(self) -> Result<()> {
        self.state().fault.take().map_or(Ok(()), Err)
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
