//! Sharing the cores that no job holds among the running jobs that can use them.
//!
//! The allocator does not count these as taken, so a job that becomes ready starts at once, and the
//! elastic jobs give its cores back at their next step.

use std::sync::Mutex;

use crate::lock::locked;

struct Running {
    token: String,
    cores: usize,
    elastic: bool,
}

/// The jobs that are running on this machine, in the order that they started.
#[derive(Default)]
pub(crate) struct CoreUse(Mutex<Vec<Running>>);

/// One job's entry, which is removed when this is dropped.
pub(super) struct Holding<'a> {
    all: &'a CoreUse,
    token: &'a str,
}

impl CoreUse {
    pub(super) fn hold<'a>(&'a self, token: &'a str, cores: usize, elastic: bool) -> Holding<'a> {
        locked(&self.0).push(Running { token: token.to_owned(), cores, elastic });
        Holding { all: self, token }
    }
}

impl Holding<'_> {
    /// The job's own cores and its share of the idle ones, out of `total`, if it is elastic.
    pub fn cores(&self, total: usize) -> Option<usize> {
        let running = locked(&self.all.0);
        let idle = total.saturating_sub(running.iter().map(|job| job.cores).sum());
        let elastic = Vec::from_iter(running.iter().filter(|job| job.elastic));
        let rank = elastic.iter().position(|job| job.token == self.token)?;
        Some(elastic[rank].cores + idle / elastic.len() + usize::from(rank < idle % elastic.len()))
    }
}

impl Drop for Holding<'_> {
    fn drop(&mut self) {
        locked(&self.all.0).retain(|job| job.token != self.token);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn idle_cores_go_to_the_elastic_jobs_and_back() {
        let all = CoreUse::default();
        let (first, second) = (all.hold("a", 1, true), all.hold("b", 1, true));
        let fixed = all.hold("c", 3, false);
        assert_eq!([&first, &second, &fixed].map(|job| job.cores(8)), [Some(3), Some(2), None]);
        drop((fixed, first));
        assert_eq!(second.cores(8), Some(8));
        let _wide = all.hold("d", 8, false);
        assert_eq!(second.cores(8), Some(1));
    }
}
