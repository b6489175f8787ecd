//! The steps and epochs of a run, and the tables that record them.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use arrow_array::{ArrayRef, Float64Array, Int64Array, StringArray};
use waymark_neural::{Architecture, Pretrain};
use waymark_table::{Writer, batch};

use super::optimizer::rate;
use super::resume::History;
use super::trainer::Measured;

/// What follows from the parameters once the size of the corpus is known. Steps and epochs are
/// numbered from 1.
pub struct Plan<'a> {
    params: &'a Pretrain,
    rows: usize,
    steps_an_epoch: usize,
    pub steps: usize,
}

/// The folder of the checkpoint that ends `epoch`.
pub fn folder(epoch: u32) -> String {
    format!("epoch-{epoch}")
}

impl<'a> Plan<'a> {
    pub fn new(params: &'a Pretrain, rows: usize) -> Self {
        let steps_an_epoch = rows.div_ceil(params.batch as usize);
        let most = params.max_steps.map_or(usize::MAX, |steps| steps as usize);
        Self {
            params,
            rows,
            steps_an_epoch,
            steps: most.min(steps_an_epoch * params.epochs as usize),
        }
    }

    pub fn epoch(&self, step: usize) -> u32 {
        step.div_ceil(self.steps_an_epoch) as u32
    }

    pub fn last_epoch(&self) -> u32 {
        self.epoch(self.steps)
    }

    pub fn last_step(&self, epoch: u32) -> usize {
        self.steps.min(epoch as usize * self.steps_an_epoch)
    }

    /// The rows of its epoch that `step` takes.
    pub fn rows(&self, step: usize) -> Range<usize> {
        let batch = self.params.batch as usize;
        let first = (step - 1) % self.steps_an_epoch * batch;
        first..self.rows.min(first + batch)
    }

    pub fn lr(&self, step: usize) -> f64 {
        self.params.lr * rate(self.params.schedule, self.params.warmup, step - 1, self.steps)
    }

    pub fn keeps(&self, epoch: u32) -> bool {
        self.params.keep.has(epoch, self.last_epoch())
    }

    pub fn kept(&self) -> impl Iterator<Item = u32> + Clone {
        (0..=self.last_epoch()).filter(|epoch| self.keeps(*epoch))
    }

    /// Writes checkpoints.parquet and log.parquet into `out`.
    pub fn write_tables(&self, history: &History, out: &Path) -> Result<()> {
        let epoch_loss = |epoch: u32| {
            let steps =
                &history.steps[self.last_step(epoch.checked_sub(1)?)..self.last_step(epoch)];
            let tokens: usize = steps.iter().map(|step| step.tokens).sum();
            let sum: f64 = steps.iter().map(|step| step.loss * step.tokens as f64).sum();
            (tokens > 0).then(|| sum / tokens as f64)
        };
        let validation =
            self.kept().zip(0..).map(|(_, index)| history.validation.get(index).copied());
        let checkpoints = batch([
            ("epoch", integers(self.kept().map(|epoch| epoch as usize))),
            ("step", integers(self.kept().map(|epoch| self.last_step(epoch)))),
            (
                "folder",
                Arc::new(StringArray::from_iter_values(Vec::from_iter(self.kept().map(folder)))),
            ),
            ("loss", numbers(self.kept().map(epoch_loss))),
            ("validation_loss", numbers(validation)),
        ])?;
        Writer::write_all(out.join("checkpoints.parquet"), &checkpoints)?;

        let routed = self.params.architecture == Architecture::Mixtral;
        let measured = |field: &dyn Fn(&Measured) -> Option<f64>| {
            numbers(history.steps.iter().map(|step| field(step).filter(|_| step.tokens > 0)))
        };
        let log = batch([
            ("epoch", integers((1..=self.steps).map(|step| self.epoch(step) as usize))),
            ("step", integers(1..=self.steps)),
            ("loss", measured(&|step| Some(step.loss))),
            ("lr", numbers((1..=self.steps).map(|step| Some(self.lr(step))))),
            ("grad_norm", measured(&|step| Some(step.grad_norm))),
            ("tokens", integers(history.steps.iter().map(|step| step.tokens))),
            ("router_loss", measured(&|step| routed.then_some(step.router_loss))),
        ])?;
        Writer::write_all(out.join("log.parquet"), &log)
    }
}

fn integers(values: impl Iterator<Item = usize>) -> ArrayRef {
    Arc::new(Int64Array::from_iter_values(values.map(|value| value as i64)))
}

fn numbers(values: impl Iterator<Item = Option<f64>>) -> ArrayRef {
    Arc::new(Float64Array::from_iter(values))
}
