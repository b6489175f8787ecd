//! The choices of optimiser, schedule and regularisation.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use waymark_kind::{Kind, ParamError, Wiring};

use crate::Schedule;
use crate::extended::Addition;
use crate::parameters::parameters;

/// How a gradient becomes a change of the weights.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Optimizer {
    /// AdamW.
    AdamW,
    /// Muon for the matrices of the blocks, scaled so that AdamW's `lr` suits it, and AdamW for the
    /// rest.
    Muon,
    /// Stochastic gradient descent with momentum. `weight_decay` is added to the gradient, as in
    /// PyTorch.
    Sgd,
}

parameters! {
    /// The parameters that every kind that trains has, besides those of its own struct.
    #[non_exhaustive]
    pub struct Optimisation {
        /// The optimiser.
        pub optimizer: Optimizer = Optimizer::AdamW,
        /// For `muon` and `sgd`: the momentum. Left out, it is 0.95 and 0.9.
        #[schemars(range(min = 0), extend("exclusiveMaximum" = 1))]
        pub momentum: Option<f64> = None,
        /// The warm-up as a number of steps, in place of `warmup`.
        pub warmup_steps: Option<u32> = None,
        /// Gives a warm-up-stable-decay schedule: the learning rate stays at its peak, and follows
        /// `schedule` only in this last share of the steps.
        #[schemars(range(max = 1), extend("exclusiveMinimum" = 0))]
        pub decay_share: Option<f64> = None,
    }
}

impl<K: Kind> Addition<K> for Optimisation {
    fn check(&self, base: &K, inputs: &Wiring) -> Result<(), ParamError> {
        let has_momentum = self.momentum.is_none() || self.optimizer != Optimizer::AdamW;
        ParamError::ensure(
            has_momentum,
            "momentum",
            "is for `muon` and `sgd`; AdamW's is `beta1`",
        )?;
        let decays =
            self.decay_share.is_none() || json!(base)["schedule"] != json!(Schedule::Constant);
        ParamError::ensure(decays, "decay_share", "needs `schedule: linear` or `cosine`")?;
        base.check(inputs)
    }
}

parameters! {
    /// The parameters against overfitting that `model.pretrain` and `model.sft` have.
    #[non_exhaustive]
    pub struct Regularisation {
        /// The share of each attention and feed-forward output that is set to zero in training.
        #[schemars(range(min = 0), extend("exclusiveMaximum" = 1))]
        pub dropout: f64 = 0.0,
        /// The share of each target's probability that the training loss spreads over the whole
        /// vocabulary.
        #[schemars(range(min = 0), extend("exclusiveMaximum" = 1))]
        pub label_smoothing: f64 = 0.0,
    }
}

impl<K: Kind> Addition<K> for Regularisation {}
