//! The store's side of an attempt: lock the key, look it up, have it executed, publish the outputs.

use std::collections::HashSet;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use anyhow::Result;

use super::cleaner::Cleaner;
use crate::execute::{
    Attempt, Budget, Executor, Inputs, Outcome, VerifiedOutputs, kill_attempt, save_state,
};
use crate::files::{remove, tail};
use crate::key::Key;
use crate::lock::{Lock, locked};
use crate::modules;
use crate::observer::Ending;
use crate::plan::{JobId, Plan};
use crate::status::{Parents, State};
use crate::store::local::{Pins, Workspace};
use crate::store::remote::Unavailable;
use crate::store::{Lookup, Store};

/// How an attempt ended.
pub(super) enum Attempted {
    Ended(Ending),
    /// Another job, perhaps of another run, is computing the same key.
    Busy,
    /// See [`Outcome::Lost`].
    Lost,
}

/// An executor, with the resources that it is to use.
#[derive(Clone, Copy)]
pub(super) struct Slot<'a> {
    pub executor: &'a dyn Executor,
    pub granted: &'a Budget,
    /// See [`Attempt::free_cores`].
    pub free_cores: &'a (dyn Fn(usize) + Sync),
}

pub(super) struct Runner {
    plan: Arc<Plan>,
    store: Store,
    executors: Vec<Arc<dyn Executor>>,
    pub pins: Pins,
    /// Names this run among all runs in the store.
    token: String,
    attempts: AtomicUsize,
    forced: Vec<bool>,
    /// The keys that this run has computed, which `--force` does not compute again.
    computed: Mutex<HashSet<Key>>,
    /// The forced jobs whose saved state this run has thrown away.
    restarted: Mutex<HashSet<JobId>>,
    verified: VerifiedOutputs,
    cleaner: Cleaner,
}

impl Runner {
    pub fn new(
        plan: Arc<Plan>,
        store: Store,
        executors: Vec<Arc<dyn Executor>>,
        token: String,
        forced: Vec<bool>,
    ) -> Result<Self> {
        let pins = store.local.gc_roots(&plan.manifest).pins(&token)?;
        let cleaner = Cleaner::start(&store.local.root);
        let (attempts, computed, restarted, verified) = Default::default();
        Ok(Self {
            plan,
            store,
            executors,
            pins,
            token,
            attempts,
            forced,
            computed,
            restarted,
            verified,
            cleaner,
        })
    }

    /// Makes one attempt at `job`, and brings its `state` up to date. With no `slot`, it can only
    /// reattach to an attempt that an earlier run left.
    pub fn attempt(
        &self,
        job: JobId,
        parents: &Parents,
        slot: Option<Slot>,
        state: &mut State,
    ) -> Attempted {
        let mut log_tail = String::new();
        self.try_attempt(job, parents, slot, state, &mut log_tail).unwrap_or_else(|why| {
            Attempted::Ended(match why.is::<Unavailable>() {
                // The run's next pass makes the input anew, and then this job.
                true => Ending::Skipped,
                false => Ending::Failed { why: format!("{why:#}"), log_tail },
            })
        })
    }

    fn try_attempt(
        &self,
        id: JobId,
        parents: &Parents,
        slot: Option<Slot>,
        state: &mut State,
        log_tail: &mut String,
    ) -> Result<Attempted> {
        let (plan, store) = (&*self.plan, &self.store.local);
        let inputs = &Inputs::read(plan, &self.store, id, parents, &self.verified)?;
        let key = inputs.material.key();
        self.move_to(id, State::Due { key, damaged: false }, state)?;

        let Some(held) = store.work.try_lock(key)? else { return Ok(Attempted::Busy) };
        let workspace = &held;
        let forced = self.forced[id] && !locked(&self.computed).contains(&key);
        let look_up = || modules::look_up(plan, &self.store, id, &inputs.material);
        if !forced && let (whole, Lookup::Hit(record)) = look_up() {
            self.move_to(id, State::Cached { key: whole, record }, state)?;
            return Ok(Attempted::Ended(Ending::Cached));
        }
        let token = format!("{}_{}", self.token, self.attempts.fetch_add(1, Ordering::Relaxed));
        let free_cores = slot.map_or(&drop as _, |slot| slot.free_cores);
        let attempt = Attempt { plan, store, id, inputs, workspace, token, forced, free_cores };
        let outcome = match (self.detached_on(workspace)?, slot) {
            (Some(executor), _) => executor.reattach(&attempt),
            (None, None) => return Ok(Attempted::Lost),
            (None, _) if !self.clear_earlier(&attempt)? => return Ok(Attempted::Busy),
            (None, Some(Slot { executor, granted, .. })) => {
                self.cleaner.provide(workspace, &attempt.token, &store.root);
                executor.execute(&attempt, granted)
            }
        };
        let seconds = match outcome.inspect_err(|_| *log_tail = tail(&workspace.log()))? {
            Outcome::Lost => return Ok(Attempted::Lost),
            Outcome::Cancelled => return Ok(Attempted::Ended(Ending::Skipped)),
            Outcome::Done { record, out } => {
                // Held until the key is pinned, as the job's modules may have made it another.
                let _no_gc = store.root.block_gc()?;
                let key = store.publish(&inputs.material, &record, &out, &workspace.log())?;
                if !plan.stage_of(id).kind.incremental.is_empty() {
                    // Without it, a later job only takes longer.
                    let _ = save_state(store, key, &record, workspace);
                }
                let seconds = record.provenance.seconds;
                self.move_to(id, State::Cached { key, record: record.into() }, state)?;
                seconds
            }
        };
        locked(&self.computed).insert(key);
        let token = attempt.token;
        self.cleaner.clean(held, token, seconds);
        Ok(Attempted::Ended(Ending::Ran { seconds }))
    }

    /// Sets the `state` of `job`, and pins its key if that is new.
    fn move_to(&self, job: JobId, new: State, state: &mut State) -> Result<()> {
        let old = std::mem::replace(state, new).key();
        let Some(key) = state.key().filter(|key| old != Some(*key)) else { return Ok(()) };
        let _no_gc = self.store.local.root.block_gc()?;
        self.pins.add([(self.plan.jobs[job].name.as_str(), key)])
    }

    fn detached_on(&self, workspace: &Workspace) -> Result<Option<&dyn Executor>> {
        for executor in &self.executors {
            if executor.has_detached(workspace)? {
                return Ok(Some(&**executor));
            }
        }
        Ok(None)
    }

    /// Clears away earlier attempts. Returns false if one has yet to stop on another host.
    fn clear_earlier(&self, &Attempt { workspace, id, forced, .. }: &Attempt) -> Result<bool> {
        let node_lock = workspace.node_lock();
        if node_lock.exists() && Lock::try_exclusive(&node_lock)?.is_none() {
            return Ok(false);
        }
        for token in workspace.attempts()? {
            kill_attempt(&token);
            remove(&workspace.attempt_folder(&token))?;
        }
        // A retry keeps what the last attempt saved, even under `--force`.
        if forced && locked(&self.restarted).insert(id) {
            remove(&workspace.folder)?;
        }
        Ok(true)
    }
}
