//! What the kinds that train have in common.

use serde::{Deserialize, Serialize};
use waymark_kind::{Output, ParamError, Wiring, parse};

use crate::Keep;

/// `parameters!` for a kind that trains: its own fields, and then those that all such kinds have.
/// `training` gives the defaults in which the kinds differ.
/// `#[serde(flatten)]` would do it too, but would accept a misspelt parameter.
macro_rules! with_training_fields {
    ($(#[$attribute:meta])* pub struct $name:ident { $($own:tt)* } $(training {
        epochs: $epochs:expr, lr: $lr:expr, schedule: $schedule:expr, warmup: $warmup:expr,
        weight_decay: $weight_decay:expr
    })?) => { $crate::parameters::parameters! {
        $(#[$attribute])*
        pub struct $name {
            $($own)*
            /// The passes over the data.
            #[schemars(range(min = 1, max = 1_000_000))]
            pub epochs: u32 $(= $epochs)?,
            /// Ends training and its schedule after this many steps, if the epochs would take more.
            #[schemars(range(min = 1))]
            pub max_steps: Option<u32> = None,
            /// The checkpoints to keep: a number N for every Nth epoch, or a list of epochs, in
            /// which 0 is the model before training. The last is always kept.
            pub keep: $crate::Keep = $crate::Keep::Every(1),
            /// The peak learning rate.
            #[schemars(range(max = 1e30), extend("exclusiveMinimum" = 0))]
            pub lr: f64 $(= $lr)?,
            /// How the learning rate falls after the warm-up.
            pub schedule: $crate::Schedule $(= $schedule)?,
            /// The share of the steps over which the learning rate rises from zero.
            #[schemars(range(min = 0, max = 1))]
            pub warmup: f64 $(= $warmup)?,
            /// The decay of the matrices. Norms and biases do not decay.
            #[schemars(range(min = 0))]
            pub weight_decay: f64 $(= $weight_decay)?,
            /// AdamW's decay rate for the running mean of the gradient.
            #[schemars(range(min = 0), extend("exclusiveMaximum" = 1))]
            pub beta1: f64 = 0.9,
            /// AdamW's decay rate for the running mean of the squared gradient.
            #[schemars(range(min = 0), extend("exclusiveMaximum" = 1))]
            pub beta2: f64 = 0.999,
            /// The largest norm of the gradient, or 0 for no clipping.
            #[schemars(range(min = 0))]
            pub clip: f64 = 1.0,
            /// Where to compute.
            pub device: $crate::Device = $crate::Device::Cpu,
            /// The type of the matrix products. Weights and optimiser state are always f32.
            pub precision: $crate::Precision = $crate::Precision::F32,
            /// The seed of every random draw, such as new weights and the order of the data.
            pub seed: u64 = 0,
        }
    }};
}
pub(crate) use with_training_fields;

with_training_fields! {
    /// The parameters that every kind that trains has.
    #[derive(Debug, Clone, Deserialize, schemars::JsonSchema)]
    pub struct Training {
        /// Whether epoch 0 is kept, whatever `keep` says.
        #[serde(skip)]
        keeps_start: bool,
        /// The optimiser, the shape of the schedule, and the regularisers.
        #[serde(flatten)]
        pub added: crate::Optimisation,
    }
}

impl Training {
    /// The training parameters among the `params` of a kind.
    pub fn of(params: &impl Serialize) -> Result<Self, ParamError> {
        parse(&serde_json::json!(params))
    }

    /// Always keeps epoch 0, as fine-tuning does.
    pub fn keeping_start(self) -> Self {
        Self { keeps_start: true, ..self }
    }

    /// Whether `epoch` is kept in a run that ends at the epoch `last`.
    pub fn keeps(&self, epoch: u32, last: u32) -> bool {
        self.keep.has(epoch, last) || (self.keeps_start && epoch == 0)
    }

    /// Why `epoch` is not kept, if that is known.
    fn why_not_kept(&self, epoch: u32) -> Option<String> {
        let (keep, last) = (serde_json::json!(self.keep), self.epochs);
        // With `max_steps`, the size of the data decides which epoch is the last.
        let may_be_last = self.max_steps.is_some() && (1..=last).contains(&epoch);
        (!self.keeps(epoch, last) && !may_be_last).then(|| {
            format!("epoch {epoch} is not kept: the model has `epochs: {last}` and `keep: {keep}`")
        })
    }

    /// Why the checkpoint that holds the output `file` is not kept, if that is known.
    pub(crate) fn withholds(&self, file: &str) -> Option<String> {
        self.why_not_kept(file.strip_prefix("epoch-")?.split('/').next()?.parse().ok()?)
    }

    pub(crate) fn check(&self) -> Result<(), ParamError> {
        match &self.keep {
            Keep::Every(0) => Err(ParamError::at(["keep"], "must be at least 1, not 0")),
            Keep::Every(_) => Ok(()),
            Keep::Epochs(epochs) => {
                let late = epochs.iter().position(|epoch| *epoch > self.epochs);
                let message = format!("training ends at epoch {}", self.epochs);
                late.map_or(Ok(()), |index| Err(ParamError::at([index], message).under("keep")))
            }
        }
    }
}

/// Fails if the stage on the `model` port is known not to keep `epoch`.
pub(crate) fn check_kept(inputs: &Wiring, epoch: u32) -> Result<(), ParamError> {
    let Some(wire) = inputs.get("model") else { return Ok(()) };
    let trained = match (wire.kind, parse::<Training>(&wire.params)) {
        (Some("model.pretrain"), Ok(trained)) => trained,
        (Some("model.sft" | "model.ppo"), Ok(trained)) => trained.keeping_start(),
        _ => return Ok(()),
    };
    trained.why_not_kept(epoch).map_or(Ok(()), |why| Err(ParamError::new(why)))
}

/// Checks the training `params` of a fine-tuning kind, and the `epoch` that it starts from.
pub(crate) fn check_tuning(
    params: &impl Serialize,
    epoch: Option<u32>,
    inputs: &Wiring,
) -> Result<(), ParamError> {
    Training::of(params)?.check()?;
    epoch.map_or(Ok(()), |epoch| check_kept(inputs, epoch)).map_err(|fault| fault.under("epoch"))
}

/// The parameters that leave the steps that two runs have in common as they are, unless they move
/// the learning rate.
pub(crate) const LENGTH: &[&str] = &["epochs", "max_steps", "keep", "decay_share", "schedule"];

pub(crate) const CHECKPOINTS: Output = Output::new(".", "model", "Every kept checkpoint.");
pub(crate) const CHECKPOINT: Output =
    Output::new("epoch-*", "model", "One checkpoint, as a Hugging Face folder.");
