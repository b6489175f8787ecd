//! The loop of every kind that trains: restore, step, save, and write the tables.

use std::fs;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use waymark_kind::{Job, Kind};
use waymark_neural::{Lora, Tokenizer, Training};
use waymark_table::{Cell, write_rows};

use super::earlier;
use super::plan::{self, Plan};
use super::resume::{self, History};
use super::trainer::Trainer;
use crate::durable::write_atomically;
use crate::model::{Decoder, checkpoint_folder};
use crate::runtime::{self, NotFinite};

/// The most work that a kill can lose within an epoch.
const SAVE_EVERY: Duration = Duration::from_secs(120);
/// The least time between saves at the ends of epochs, so that short epochs are not slowed by them.
const SAVE_AT_MOST_EVERY: Duration = Duration::from_secs(1);

/// A training objective, whose steps each measure `N` metrics. A step may depend only on its
/// number and the trainer's state, as that is all that a resumed run has.
pub trait Method<const N: usize> {
    /// The kind whose tables are written.
    type Stage: Kind;
    /// The column of log.parquet that each metric is written to.
    const METRICS: [&str; N];
    /// The index of the metric that sums a step up.
    const MEAN: usize;
    /// That of the count that it is a mean over.
    const COUNT: usize;

    fn trainer(&self) -> &Trainer;

    /// Takes the step numbered `step`. It fails if the loss is not finite.
    fn step(&mut self, plan: &Plan, step: usize) -> Result<[f64; N]>;

    /// The loss on the validation set, if there is one.
    fn validate(&self) -> Result<Option<f64>> {
        Ok(None)
    }

    /// A step's row of log.parquet, after its epoch and its number.
    fn log(&self, metrics: [f64; N], lr: f64) -> Vec<Cell>;
}

/// Takes the steps of `plan` that are left, and writes the kept checkpoints and the tables.
pub fn fit<const N: usize, M: Method<N>>(
    method: &mut M,
    plan: &Plan,
    tokenizer: &Tokenizer,
    job: &Job,
) -> Result<()> {
    let mut history = resume::restore(job.resume(), method.trainer())?;
    let report = |method: &M, step: usize, measured| {
        // The columns of log.parquet, after the epoch and the step.
        let names = M::Stage::OUTPUTS.last().into_iter().flat_map(|log| log.column_names()).skip(2);
        let row = names.zip(method.log(measured, plan.lr(step)));
        job.metrics(step as u64, row.filter_map(|(name, cell)| Some((name, cell.as_f64()?))));
    };
    if history.steps.is_empty() {
        history = earlier::take_over(job, plan, method.trainer(), M::METRICS)?;
        history.steps.iter().zip(1..).for_each(|(measured, step)| report(method, step, *measured));
    } else {
        eprintln!("resuming after step {} of {}", history.steps.len(), plan.steps);
    }
    let keep = |epoch, method: &M, history: &mut History<N>| {
        let loss = method.validate()?;
        job.metrics(plan.last_step(epoch) as u64, loss.map(|loss| ("validation_loss", loss)));
        history.validation.extend(loss);
        let save = |folder: &_| method.trainer().decoder.save(folder, tokenizer);
        write_atomically(&job.resume().join(plan::folder(epoch)), save)
    };
    let done = history.steps.len();
    if done == 0 && plan.keeps(0) {
        keep(0, method, &mut history)?;
    }

    let (started, mut saved) = (Instant::now(), Instant::now());
    for step in done + 1..=plan.steps {
        let measured = method.step(plan, step).map_err(|cause| match cause.is::<NotFinite>() {
            true => diverged(cause, plan, step, job),
            false => cause,
        })?;
        history.steps.push(measured);
        report(method, step, measured);
        if plan.branch_step() == Some(step) {
            fs::create_dir_all(job.final_state())?;
            resume::save(&job.final_state(), method.trainer(), &history)?;
        }

        let epoch = plan.epoch(step);
        let ends_epoch = step == plan.last_step(epoch);
        let kept = ends_epoch && plan.keeps(epoch);
        if kept {
            keep(epoch, method, &mut history)?;
        }
        if kept || saved.elapsed() > if ends_epoch { SAVE_AT_MOST_EVERY } else { SAVE_EVERY } {
            resume::save(job.resume(), method.trainer(), &history)?;
            saved = Instant::now();
        }
        job.progress(step as u64, plan.steps as u64, || {
            let count: f64 = history.steps[done..].iter().map(|step| step[M::COUNT]).sum();
            let speed = format!(
                "{:.0} {}/s",
                count / started.elapsed().as_secs_f64(),
                M::METRICS[M::COUNT]
            );
            let (name, last) = (M::METRICS[M::MEAN], plan.last_epoch());
            format!("epoch {epoch}/{last}, {name} {:.3}, {speed}", measured[M::MEAN])
        });
    }

    for folder in plan.kept().map(plan::folder) {
        resume::link_files(&job.resume().join(&folder), &job.out().join(&folder))?;
    }
    write_tables(method, plan, &history, job)
}

fn write_tables<const N: usize, M: Method<N>>(
    method: &M,
    plan: &Plan,
    History { steps, validation }: &History<N>,
    job: &Job,
) -> Result<()> {
    let [.., checkpoints, log] = M::Stage::OUTPUTS else { unreachable!("it has both tables") };
    let mean = |epoch: u32| {
        let steps = &steps[plan.last_step(epoch.checked_sub(1)?)..plan.last_step(epoch)];
        let total: f64 = steps.iter().map(|step| step[M::COUNT]).sum();
        let sum: f64 = steps.iter().map(|step| step[M::MEAN] * step[M::COUNT]).sum();
        (total > 0.0).then_some(sum / total)
    };
    let rows = plan.kept().enumerate().map(|(index, epoch)| {
        let (step, folder) = (plan.last_step(epoch), plan::folder(epoch));
        let mut row = vec![epoch.into(), step.into(), folder.into(), mean(epoch).into()];
        if checkpoints.column_names().any(|name| name == "validation_loss") {
            row.push(validation.get(index).copied().into());
        }
        row
    });
    write_rows(job.out(), checkpoints, rows.collect())?;
    let rows = steps.iter().zip(1..).map(|(metrics, step)| {
        let place = vec![plan.epoch(step).into(), step.into()];
        [place, method.log(*metrics, plan.lr(step))].concat()
    });
    write_rows(job.out(), log, rows.collect())
}

/// Sets libtorch up, and loads the checkpoint that fine-tuning starts from: `epoch` of the job's
/// `model`, or else its last one. The path is its folder.
pub fn load_start(
    job: &Job,
    epoch: Option<u32>,
    lora: Option<Lora>,
    training: &Training,
) -> Result<(Decoder, Tokenizer, PathBuf)> {
    let placement = runtime::start(job, training.device, training.precision)?;
    let folder = checkpoint_folder(job.input("model")?, epoch)?;
    let tokenizer = Tokenizer::load(&folder)?;
    let decoder = Decoder::load_to_train(&folder, lora, training.seed, placement)?;
    decoder.vet(&tokenizer, job)?;
    Ok((decoder, tokenizer, folder))
}

fn diverged(cause: anyhow::Error, plan: &Plan, step: usize, job: &Job) -> anyhow::Error {
    let epoch = plan.epoch(step);
    // A trained checkpoint from just before this step may hold the very weights that failed.
    let good = |kept: &u32| *kept == 0 || plan.last_step(*kept) + 1 < step;
    let left = match plan.kept().take_while(good).last() {
        Some(kept) => {
            let folder = job.resume().join(plan::folder(kept));
            format!("The last good checkpoint is {}", folder.display())
        }
        None => "No good checkpoint had been kept".into(),
    };
    anyhow!("training diverged at step {step}, in epoch {epoch}: {cause}; try a lower `lr`. {left}")
}
