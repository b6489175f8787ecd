//! The `model.pretrain` kind.

use waymark_kind::{Kind, Output, ParamError, Port, TABLE, Wiring, columns};

use crate::training::{CHECKPOINT, CHECKPOINTS, with_training_fields};
use crate::{Architecture, Loss, Packing, Schedule, Training, corpus};

with_training_fields! {
    /// Trains a decoder-only transformer from random weights, and keeps checkpoints as
    /// Hugging Face folders. A run that is stopped goes on from its last saved state.
    pub struct Pretrain {
        /// The family of the model.
        pub architecture: Architecture = Architecture::Llama,
        /// The size of the residual stream.
        #[schemars(range(min = 2, max = 65_536))]
        pub width: u32 = 96,
        /// The number of transformer blocks.
        #[schemars(range(min = 1, max = 1024))]
        pub layers: u32 = 4,
        /// The number of query heads.
        #[schemars(range(min = 1, max = 1024))]
        pub heads: u32 = 3,
        /// The number of key and value heads, which must divide `heads`. Left out, it is `heads`.
        #[schemars(range(min = 1, max = 1024))]
        pub kv_heads: Option<u32> = None,
        /// The size of a head, an even number. Left out, it is `width / heads`.
        #[schemars(range(min = 2, max = 4096))]
        pub head_size: Option<u32> = None,
        /// The inner size of a feed-forward network. Left out, it is 2.8 x `width`, rounded up to
        /// a multiple of 16, at which matrix products are faster.
        #[schemars(range(min = 1, max = 1_048_576))]
        pub ffn: Option<u32> = None,
        /// Whether the output layer shares the embedding's weights.
        pub tie_embeddings: bool = false,
        /// The base of the rotary position embedding.
        #[schemars(range(min = 1))]
        pub rope_theta: f64 = 10_000.0,
        /// What RMSNorm adds to the mean square.
        #[schemars(extend("exclusiveMinimum" = 0))]
        pub norm_eps: f64 = 1e-5,
        /// The standard deviation of the normal distribution that weights start from.
        #[schemars(extend("exclusiveMinimum" = 0))]
        pub init_std: f64 = 0.02,
        /// For `mixtral`: the experts in a layer.
        #[schemars(range(min = 1, max = 1024))]
        pub experts: u32 = 8,
        /// For `mixtral`: the experts that each token goes to.
        #[schemars(range(min = 1, max = 1024))]
        pub experts_per_token: u32 = 2,
        /// For `mixtral`: the weight of the load-balancing loss.
        #[schemars(range(min = 0))]
        pub router_loss: f64 = 0.01,
        /// How samples are laid out in rows.
        pub packing: Packing = Packing::Fixed,
        /// The tokens that the loss is taken on.
        pub loss: Loss = Loss::All,
        /// The most tokens in a row.
        #[schemars(range(min = 2, max = 1_048_576))]
        pub block: u32 = 128,
        /// The rows in an optimiser step: blocks, or samples under `packing: none`.
        #[schemars(range(min = 1, max = 16_777_216))]
        pub batch: u32 = 8,
        /// The rows in memory at once; their gradients add up to the batch's. Left out, it is as
        /// many as hold 4,096 tokens on a CPU, or as fit in a GPU's free memory. It is halved
        /// if memory runs out.
        #[schemars(range(min = 1))]
        pub micro_batch: Option<u32> = None,
        /// Whether f32 training on a CPU goes through Waymark's fused kernels. If not, it goes
        /// through libtorch's operations, as on a GPU, which is slower and rounds differently.
        pub fused: bool = true,
    }
    training { epochs: 40, lr: 2e-3, schedule: Schedule::Cosine, warmup: 0.03, weight_decay: 0.1 }
}

impl Pretrain {
    /// The size of a head, given or implied.
    pub fn head_size(&self) -> u32 {
        self.head_size.unwrap_or(self.width / self.heads)
    }

    fn check_shape(&self) -> Result<(), ParamError> {
        let Self { width, heads, experts, .. } = *self;
        let fault = |at, message: String| Err(ParamError::at([at], message));
        // `transformers` refuses such a LLaMA even when the head size is given.
        let must_divide = self.head_size.is_none() || self.architecture == Architecture::Llama;
        if must_divide && !width.is_multiple_of(heads) {
            return fault("heads", format!("{heads} heads do not divide the width, {width}"));
        }
        if let Some(shared) = self.kv_heads.filter(|shared| !heads.is_multiple_of(*shared)) {
            return fault("kv_heads", format!("{shared} does not divide the {heads} heads"));
        }
        if !self.head_size().is_multiple_of(2) {
            let (at, size) = (self.head_size.map_or("heads", |_| "head_size"), self.head_size());
            return fault(at, format!("the head size is {size}, and RoPE needs an even one"));
        }
        if self.architecture == Architecture::Mixtral && self.experts_per_token > experts {
            return fault("experts_per_token", format!("is more than the {experts} experts"));
        }
        Ok(())
    }
}

impl Kind for Pretrain {
    const NAME: &'static str = "model.pretrain";
    const VERSION: u32 = 1;
    const ELASTIC: bool = true;
    const INCREMENTAL: &'static [&'static str] = crate::training::LENGTH;
    const RESOLVE_WITH: Option<fn(&mut serde_json::Value)> = Some(crate::device::resolve_auto);
    const INPUTS: &'static [Port] = &[
        Port::new("corpus", TABLE, "Samples: a `text` column, or `prompt` and `answer`."),
        Port::new("tokenizer", "tokenizer", "A Hugging Face tokenizer's folder."),
        Port::new("validation", TABLE, "Samples whose loss is measured at each checkpoint.")
            .optional(),
    ];
    const OUTPUTS: &'static [Output] = &[
        CHECKPOINTS,
        CHECKPOINT,
        Output::table(
            "checkpoints.parquet",
            "One row a kept checkpoint.",
            columns![
                "epoch": int64 = "The epoch that it ends, or in which `max_steps` ended training.",
                "step": int64 = "The optimiser steps before it.",
                "folder": string = "Its folder.",
                "loss": float64 =
                    "The mean training loss a token over that epoch; null at epoch 0.",
                "validation_loss": float64 =
                    "The mean loss a token on `validation`; null without it.",
            ],
        ),
        Output::table(
            "log.parquet",
            "One row an optimiser step.",
            columns![
                "epoch": int64 = "The epoch, from 1.",
                "step": int64 = "The step, from 1.",
                "loss": float64 = "The batch's mean cross-entropy in nats, before the step, with any dropout and smoothing.",
                "lr": float64 = "The learning rate.",
                "grad_norm": float64 = "The norm of the gradient, before clipping.",
                "tokens": int64 = "The tokens that the loss was taken on.",
                "router_loss": float64 =
                    "The load-balancing loss, unweighted; null without experts.",
            ],
        ),
    ];

    fn check(&self, inputs: &Wiring) -> Result<(), ParamError> {
        self.check_shape()?;
        Training::of(self)?.check()?;
        corpus::check(inputs, "corpus", self.loss == Loss::Answer)?;
        corpus::check(inputs, "validation", self.loss == Loss::Answer)
    }

    fn withholds(&self, file: &str) -> Option<String> {
        Training::of(self).ok()?.withholds(file)
    }

    fn gpus(&self) -> usize {
        self.device.gpus()
    }
}
