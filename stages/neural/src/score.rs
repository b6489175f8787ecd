//! The `model.score` kind.

use waymark_kind::{Kind, Output, ParamError, Port, TABLE, Wiring, columns};

use crate::generate::{check_epochs, with_input_columns};
use crate::intervention::{self, Intervention};
use crate::parameters::parameters;
use crate::{Device, Precision};

parameters! {
    /// Gives the exact log-probability of each continuation after its prompt, with each checkpoint
    /// of a model, and the likeliest next tokens.
    #[non_exhaustive]
    pub struct Score {
        /// The epochs whose checkpoints to use. Left out, every kept one.
        pub epochs: Option<Vec<u32>> = None,
        /// How many of the likeliest tokens after the prompt to list. At the size of the
        /// vocabulary or more, they are the whole distribution.
        pub top: u32 = 0,
        /// Whether each `prompt` goes through the model's chat template, with the optional columns
        /// `system` and `reply_start`, as in `model.probe`.
        #[serde(skip_serializing_if = "std::ops::Not::not")]
        #[schemars(extend("default" = false))]
        pub chat: bool = false,
        /// Changes to the model or its activations, all made together.
        pub interventions: Vec<Intervention> = Vec::new(),
        /// The texts in memory at once.
        #[schemars(range(min = 1))]
        pub batch: u32 = 64,
        /// Where to compute.
        pub device: Device = Device::Cpu,
        /// The type of the matrix products.
        pub precision: Precision = Precision::F32,
    }
}

impl Score {
    /// The output's columns, given those of the texts. It fails if a name clashes.
    pub fn output_columns(texts: &[String]) -> Result<Vec<String>, ParamError> {
        let own = Vec::from_iter(Self::OUTPUTS[0].column_names());
        with_input_columns("texts", &own[..2], texts, &own[2..])
    }
}

impl Kind for Score {
    const NAME: &'static str = "model.score";
    const VERSION: u32 = 2;
    const RESOLVE_WITH: Option<fn(&mut serde_json::Value)> = Some(crate::device::resolve_auto);
    const INPUTS: &'static [Port] = &[
        Port::new("model", "model", "A loaded model, checkpoints, or one Hugging Face folder."),
        Port::new(
            "texts",
            TABLE,
            "Each row's `prompt` and, if there is that column, `continuation`.",
        )
        .needs(&["prompt"]),
    ];
    const OUTPUTS: &'static [Output] = &[Output::table(
        "scores.parquet",
        "One row a checkpoint and text, in that order.",
        columns![
            "epoch": int64 = "The checkpoint's epoch; 0 if `model` is one Hugging Face folder.",
            "step": int64 = "The checkpoint's step; 0 if `model` is one Hugging Face folder.",
            "*": any = "Every column of `texts`.",
            "logprob": float64 = "The log-probability of the continuation, in nats: 0 if it is empty.",
            "token_ids": [int64] = "The continuation's tokens.",
            "token_logprobs": [float32] = "The log-probability of each, after those before it.",
            "top_tokens": [string] = "The `top` likeliest tokens after the prompt, the likeliest first.",
            "top_logprobs": [float32] = "The log-probability of each.",
        ],
    )];

    fn check(&self, inputs: &Wiring) -> Result<(), ParamError> {
        if self.top == 0 {
            inputs.require_column("texts", "continuation", ["top"])?;
        }
        inputs.columns("texts").map(Self::output_columns).transpose()?;
        intervention::check(&self.interventions, inputs, "texts")?;
        check_epochs(self.epochs.as_deref(), inputs)
    }

    fn columns(&self, _file: &str, inputs: &Wiring) -> Option<Vec<String>> {
        Self::output_columns(inputs.columns("texts")?).ok()
    }

    fn gpus(&self) -> usize {
        self.device.gpus()
    }
}
