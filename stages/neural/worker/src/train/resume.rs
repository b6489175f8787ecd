//! What a training job keeps in its resume folder, which a kill at any instant leaves usable.
//!
//! Everything is written under a temporary name, synced and renamed. A checkpoint is in place
//! before the state that counts on it. The schedule and the order of the data follow from the
//! step, so the state is the trained weights, the optimiser's moments and the history.

use std::collections::HashMap;
use std::fs::{self, File};
use std::path::Path;

use anyhow::{Context, Result};
use tch::Tensor;

use super::Trainer;

const STATE: &str = "state.safetensors";

/// All that has been measured so far.
#[derive(Debug, Default)]
pub struct History<const N: usize> {
    /// The figures of each step taken.
    pub steps: Vec<[f64; N]>,
    /// One entry a kept checkpoint, if there is a validation set.
    pub validation: Vec<f64>,
}

/// Saves the state.
pub fn save<const N: usize>(folder: &Path, trainer: &Trainer, history: &History<N>) -> Result<()> {
    let steps = Tensor::from_slice(history.steps.as_flattened());
    let validation = Tensor::from_slice(&history.validation);
    let mut tensors = trainer.state();
    tensors.extend([("history.steps", &steps), ("history.validation", &validation)]);
    put(folder, STATE, |path| Ok(Tensor::write_safetensors(&tensors, path)?))
}

/// Puts `trainer` back as it was last saved. With nothing saved, the history is empty.
pub fn restore<const N: usize>(folder: &Path, trainer: &Trainer) -> Result<History<N>> {
    let path = folder.join(STATE);
    if !path.exists() {
        return Ok(History::default());
    }
    read(&path, trainer)
        .with_context(|| format!("cannot resume; delete {} to start again", path.display()))
}

fn read<const N: usize>(path: &Path, trainer: &Trainer) -> Result<History<N>> {
    let _frozen = tch::no_grad_guard();
    let saved: HashMap<_, _> = Tensor::read_safetensors(path)?.into_iter().collect();
    let get = |name: &str| saved.get(name).with_context(|| format!("it lacks `{name}`"));
    for (name, tensor) in trainer.state() {
        tensor.shallow_clone().f_copy_(get(name)?)?;
    }
    let numbers = |name| anyhow::Ok(Vec::<f64>::try_from(get(name)?)?);
    let steps = numbers("history.steps")?.as_chunks().0.to_vec();
    Ok(History { steps, validation: numbers("history.validation")? })
}

/// Makes `name`, a file or a flat folder, appear whole and durable or not at all.
pub fn put(folder: &Path, name: &str, write: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
    let (partial, path) = (folder.join(format!("{name}.partial")), folder.join(name));
    let attempt = || -> Result<()> {
        write(&partial)?;
        if partial.is_dir() {
            for file in fs::read_dir(&partial)? {
                File::open(file?.path())?.sync_all()?;
            }
            // A run that was killed before it saved its state has left this checkpoint already.
            if path.exists() {
                fs::remove_dir_all(&path)?;
            }
        }
        File::open(&partial)?.sync_all()?;
        fs::rename(&partial, &path)?;
        Ok(File::open(folder)?.sync_all()?)
    };
    attempt().with_context(|| format!("cannot write {}", path.display()))
}

/// Gives `to` the files of `from`, which keeps them in case the job is killed before it is stored.
pub fn publish(from: &Path, to: &Path) -> Result<()> {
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
