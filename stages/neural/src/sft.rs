//! The `model.sft` kind.

use waymark_kind::{Kind, Output, ParamError, Port, TABLE, Wiring};

use crate::training::{check_tuning, with_training_fields};
use crate::{Lora, Loss, Packing, Pretrain, Schedule, Training, corpus};

with_training_fields! {
    /// Fine-tunes a checkpoint on samples, by next-token prediction. The model that it starts from
    /// is always kept, as epoch 0. A run that is stopped goes on from its last saved state.
    pub struct Sft {
        /// The epoch of the checkpoint to start from. Left out, the last one.
        pub epoch: Option<u32> = None,
        /// Trains low-rank adapters, and merges them into each checkpoint. Left out, every weight
        /// is trained.
        pub lora: Option<Lora> = None,
        /// For a model with experts: the weight of the load-balancing loss.
        #[schemars(range(min = 0))]
        pub router_loss: f64 = 0.01,
        /// How samples are laid out in rows.
        pub packing: Packing = Packing::None,
        /// The tokens that the loss is taken on.
        pub loss: Loss = Loss::Answer,
        /// The most tokens in a row.
        #[schemars(range(min = 2, max = 1_048_576))]
        pub block: u32 = 128,
        /// The rows in an optimiser step: blocks, or samples under `packing: none`.
        #[schemars(range(min = 1, max = 16_777_216))]
        pub batch: u32 = 64,
        /// The rows in memory at once; their gradients add up to the batch's. Left out, it is as
        /// many as hold 4,096 tokens on a CPU, or as fit in a GPU's free memory. It is halved
        /// if memory runs out.
        #[schemars(range(min = 1))]
        pub micro_batch: Option<u32> = None,
    }
    training { epochs: 3, lr: 5e-4, schedule: Schedule::Cosine, warmup: 0.03, weight_decay: 0.0 }
}

impl Kind for Sft {
    const NAME: &'static str = "model.sft";
    const VERSION: u32 = 2;
    const ELASTIC: bool = true;
    const INCREMENTAL: &'static [&'static str] = crate::training::LENGTH;
    const RESOLVE_WITH: Option<fn(&mut serde_json::Value)> = Some(crate::device::resolve_auto);
    const INPUTS: &'static [Port] = &[
        Port::new("model", "model", "A loaded model, checkpoints, or one Hugging Face folder."),
        Port::new("corpus", TABLE, "Samples: `prompt` and `answer`, or `text` under `loss: all`."),
        Port::new("validation", TABLE, "Samples whose loss is measured at each checkpoint.")
            .optional(),
    ];
    const OUTPUTS: &'static [Output] = Pretrain::OUTPUTS;

    fn check(&self, inputs: &Wiring) -> Result<(), ParamError> {
        check_tuning(self, self.epoch, inputs)?;
        corpus::check(inputs, "corpus", self.loss == Loss::Answer)?;
        corpus::check(inputs, "validation", self.loss == Loss::Answer)
    }

    fn withholds(&self, file: &str) -> Option<String> {
        Training::of(self).ok()?.keeping_start().withholds(file)
    }

    fn gpus(&self) -> usize {
        self.device.gpus()
    }
}
