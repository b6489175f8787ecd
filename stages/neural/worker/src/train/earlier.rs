//! Taking over the steps that a finished run has in common with this one.
//!
//! The two differ at most in their length, schedule and kept checkpoints. So they are the same run
//! for as long as their learning rates are the same.

use anyhow::Result;
use waymark_kind::{EarlierRun, Job};
use waymark_neural::Training;
use waymark_table::{Cell, Table};

use super::plan::{self, Plan};
use super::resume::{self, History};
use super::trainer::Trainer;
use crate::durable::write_atomically;

/// What an earlier run can give.
struct Offer<'a> {
    run: &'a EarlierRun,
    steps: usize,
    /// The step after which it saved its state, if this run takes that step in the same way.
    branch: Option<usize>,
}

/// Puts `trainer` and the job's resume folder where the most useful earlier run was. `metrics`
/// name the columns of log.parquet that hold a step's figures.
pub fn take_over<const N: usize>(
    job: &Job,
    plan: &Plan,
    trainer: &Trainer,
    metrics: [&str; N],
) -> Result<History<N>> {
    let runs = job.earlier_runs();
    let offers = runs.iter().rev().filter_map(|run| offer(run, plan));
    let Some(Offer { run, steps, branch }) = offers.max_by_key(|offer| offer.steps) else {
        return Ok(History::default());
    };
    eprintln!("taking {steps} of {} steps from an earlier run", plan.steps);
    if let Some(state) = run.state.as_ref().filter(|_| branch.is_some()) {
        if steps < plan.steps {
            resume::restore::<N>(state, trainer)?;
        }
        if branch == plan.branch_step() {
            write_atomically(&job.final_state(), |own| resume::link_files(state, own))?;
        }
    }

    let (log, checkpoints) = (
        Table::read(&run.out.join("log.parquet"))?,
        Table::read(&run.out.join("checkpoints.parquet"))?,
    );
    let columns = metrics.iter().map(|name| log.column(name)).collect::<Result<Vec<_>>>()?;
    let figures =
        |row: &Vec<Cell>| std::array::from_fn(|at| row[columns[at]].as_f64().unwrap_or(0.0));
    let mut history =
        History { steps: log.rows[..steps].iter().map(figures).collect(), validation: Vec::new() };
    let (epochs, losses) =
        (checkpoints.column("epoch")?, checkpoints.column("validation_loss").ok());
    for epoch in plan.kept().filter(|epoch| plan.last_step(*epoch) <= steps) {
        let folder = plan::folder(epoch);
        write_atomically(&job.resume().join(&folder), |own| {
            resume::link_files(&run.out.join(&folder), own)
        })?;
        let row = checkpoints.rows.iter().find(|row| row[epochs] == Cell::from(epoch));
        history.validation.extend(row.zip(losses).and_then(|(row, at)| row[at].as_f64()));
    }
    Ok(history)
}

fn offer<'a>(run: &'a EarlierRun, plan: &Plan) -> Option<Offer<'a>> {
    let theirs = Training::of(&run.params).ok()?;
    let old = plan.with(&theirs);
    let shared =
        (1..=old.steps.min(plan.steps)).take_while(|step| old.lr(*step) == plan.lr(*step)).count();
    let branch = old.branch_step().filter(|step| *step <= shared && run.state.is_some());
    // A run that has no step left needs no state.
    let steps = if shared == plan.steps { shared } else { branch? };
    let has = |epoch: u32| {
        run.out.join(plan::folder(epoch)).is_dir() && old.last_step(epoch) == plan.last_step(epoch)
    };
    let mut needed = plan.kept().filter(|epoch| plan.last_step(*epoch) <= steps);
    needed.all(has).then_some(Offer { run, steps, branch })
}
