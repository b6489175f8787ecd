//! The executors that a run has.

use std::sync::{Arc, OnceLock};

use super::options::RunOptions;
use crate::execute::slurm::Slurm;
use crate::execute::{Executor, Local};
use crate::observer::Observer;
use crate::store::local::LocalStore;

/// Every executor, in the order in which they are offered a job. Slurm is there in a local run too,
/// for the jobs that an earlier run left with it.
pub(super) fn all(
    store: &LocalStore,
    options: &RunOptions,
    observer: &Arc<dyn Observer>,
    token: &str,
) -> Vec<Arc<dyn Executor>> {
    let RunOptions { budget, slurm, cancel, .. } = options.clone();
    let local = Local {
        budget,
        // The idle cores of a cluster's login node are other people's.
        elastic: slurm.is_none(),
        token: token.to_owned(),
        cancel: cancel.clone(),
        observer: observer.clone(),
        core_use: Default::default(),
        supervisor: OnceLock::new(),
    };
    vec![Arc::new(Slurm::new(slurm, store.work.clone(), cancel, observer.clone())), Arc::new(local)]
}
