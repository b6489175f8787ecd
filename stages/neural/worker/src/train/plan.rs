//! The steps and epochs of a run, and its learning-rate schedule.

use std::f64::consts::PI;
use std::ops::Range;

use waymark_neural::{Schedule, Training};

/// The steps of a run, known once the size of the data is. Steps and epochs count from 1.
pub struct Plan<'a> {
    params: &'a Training,
    rows: usize,
    batch: usize,
    steps_an_epoch: usize,
    pub steps: usize,
}

/// The folder of the checkpoint that ends `epoch`.
pub fn folder(epoch: u32) -> String {
    format!("epoch-{epoch}")
}

impl<'a> Plan<'a> {
    pub fn new(params: &'a Training, rows: usize, batch: u32) -> Self {
        let batch = batch as usize;
        let steps_an_epoch = rows.div_ceil(batch);
        let most = params.max_steps.map_or(usize::MAX, |steps| steps as usize);
        let steps = most.min(steps_an_epoch * params.epochs as usize);
        Self { params, rows, batch, steps_an_epoch, steps }
    }

    /// The plan of a run on the same data, with other `params`.
    pub fn with<'b>(&self, params: &'b Training) -> Plan<'b> {
        Plan::new(params, self.rows, self.batch as u32)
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
        let first = (step - 1) % self.steps_an_epoch * self.batch;
        first..self.rows.min(first + self.batch)
    }

    /// The learning rate of `step`, as in `transformers`.
    pub fn lr(&self, step: usize) -> f64 {
        let (done, total) = ((step - 1) as f64, self.steps as f64);
        let [warmup, stable] = [self.warmup(), self.decay_start()].map(|steps| steps as f64);
        let progress = (done - stable) / (total - stable);
        let share = match self.params.schedule {
            _ if done < warmup => done / warmup,
            _ if done < stable => 1.0,
            Schedule::Cosine => 0.5 * (1.0 + (PI * progress).cos()),
            Schedule::Linear => 1.0 - progress,
            Schedule::Constant => 1.0,
        };
        self.params.lr * share
    }

    fn warmup(&self) -> usize {
        let share = (self.params.warmup * self.steps as f64).ceil() as usize;
        self.params.added.warmup_steps.map_or(share, |steps| steps as usize)
    }

    /// The steps before the learning rate starts to fall.
    fn decay_start(&self) -> usize {
        let decaying = (self.params.added.decay_share.unwrap_or(1.0) * self.steps as f64).ceil();
        self.warmup().max(self.steps - decaying as usize)
    }

    /// The last step that a longer run would take in the same way, unless the rate is never steady
    /// or the warm-up depends on the length.
    pub fn branch_step(&self) -> Option<usize> {
        let Training { warmup, schedule, added, .. } = self.params;
        let step = match schedule {
            Schedule::Constant => Some(self.steps),
            _ => added.decay_share.map(|_| self.decay_start().min(self.steps)),
        };
        step.filter(|step| *step > 0 && (*warmup == 0.0 || added.warmup_steps.is_some()))
    }

    pub fn keeps(&self, epoch: u32) -> bool {
        self.params.keeps(epoch, self.last_epoch())
    }

    pub fn kept(&self) -> impl Iterator<Item = u32> {
        (0..=self.last_epoch()).filter(|epoch| self.keeps(*epoch))
    }
}
