//! The state that a stopped training job resumes from.
//!
//! The schedule and the order of the data follow from the step, so the state is the trained
//! weights, the optimiser's moments and the history. A checkpoint is saved before the state that
//! counts on it.

use std::collections::HashMap;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use tch::Tensor;

use super::Trainer;
use crate::durable::write_atomically;

const STATE: &str = "state.safetensors";

/// All that has been measured so far.
#[derive(Debug, Default)]
pub struct History<const N: usize> {
    /// The figures of each step taken.
    pub steps: Vec<[f64; N]>,
    /// One entry a kept checkpoint, if there is a validation set.
    pub validation: Vec<f64>,
}

/// Saves the state in `folder`.
pub fn save<const N: usize>(folder: &Path, trainer: &Trainer, history: &History<N>) -> Result<()> {
    let steps = Tensor::from_slice(history.steps.as_flattened());
    let validation = Tensor::from_slice(&history.validation);
    let mut tensors = trainer.state();
    tensors.extend([("history.steps", &steps), ("history.validation", &validation)]);
    write_atomically(&folder.join(STATE), |path| Ok(Tensor::write_safetensors(&tensors, path)?))
}

/// Puts `trainer` back as it was last saved. With nothing saved, the history is empty.
pub fn restore<const N: usize>(folder: &Path, trainer: &Trainer) -> Result<History<N>> {
    let path = folder.join(STATE);
    if !path.exists() {
        return Ok(History::default());
    }
    let _no_grad = tch::no_grad_guard();
    let attempt = || -> Result<_> {
        let saved: HashMap<_, _> = Tensor::read_safetensors(&path)?.into_iter().collect();
        let get = |name: &str| saved.get(name).with_context(|| format!("it lacks `{name}`"));
        for (name, tensor) in trainer.state() {
            tensor.shallow_clone().f_copy_(get(name)?)?;
        }
        let steps = Vec::<f64>::try_from(get("history.steps")?)?.as_chunks().0.to_vec();
        Ok(History { steps, validation: get("history.validation")?.try_into()? })
    };
    attempt().with_context(|| format!("cannot resume; delete {} to start again", path.display()))
}

/// Links the files of `from` into `to`. `from` stays, as the job may be killed before it is stored.
pub fn link_files(from: &Path, to: &Path) -> Result<()> {
    let attempt = || -> Result<()> {
        fs::create_dir(to)?;
        for file in fs::read_dir(from)? {
            let file = file?;
            let (source, target) = (file.path(), to.join(file.file_name()));
            fs::hard_link(&source, &target).or_else(|_| fs::copy(&source, &target).map(drop))?;
        }
        Ok(())
    };
    attempt().with_context(|| format!("cannot copy {} to {}", from.display(), to.display()))
}
