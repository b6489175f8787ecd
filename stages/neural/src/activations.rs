//! The `model.activations` kind.

use waymark_kind::{Kind, Output, ParamError, Port, TABLE, Wiring, columns};

use crate::generate::{check_epochs, with_input_columns};
use crate::intervention::{self, Intervention};
use crate::parameters::parameters;
use crate::{Device, Precision};

parameters! {
    /// Gives the hidden states of each prompt at chosen layers and positions, with each checkpoint
    /// of a model. They are the residual stream, before any norm.
    #[non_exhaustive]
    pub struct Activations {
        /// The epochs whose checkpoints to use. Left out, every kept one.
        pub epochs: Option<Vec<u32>> = None,
        /// The streams before these layers: 0 is the embeddings, and -1 the last layer's output.
        /// Left out, all of them.
        pub layers: Option<Vec<i32>> = None,
        /// The tokens of each prompt: from 0, or from -1 for the last. Left out, all of them.
        pub positions: Option<Vec<i32>> = None,
        /// Whether each `prompt` goes through the model's chat template, with the optional columns
        /// `system` and `reply_start`, as in `model.probe`.
        #[serde(skip_serializing_if = "std::ops::Not::not")]
        #[schemars(extend("default" = false))]
        pub chat: bool = false,
        /// Changes to the model or its activations, all made together.
        pub interventions: Vec<Intervention> = Vec::new(),
        /// The prompts in memory at once.
        #[schemars(range(min = 1))]
        pub batch: u32 = 64,
        /// Where to compute.
        pub device: Device = Device::Cpu,
        /// The type of the matrix products.
        pub precision: Precision = Precision::F32,
    }
}

impl Activations {
    /// The output's columns, given those of the prompts. It fails if a name clashes.
    pub fn output_columns(prompts: &[String]) -> Result<Vec<String>, ParamError> {
        let own = Vec::from_iter(Self::OUTPUTS[0].column_names());
        with_input_columns("prompts", &own[..2], prompts, &own[2..])
    }
}

impl Kind for Activations {
    const NAME: &'static str = "model.activations";
    const VERSION: u32 = 1;
    const RESOLVE_WITH: Option<fn(&mut serde_json::Value)> = Some(crate::device::resolve_auto);
    const INPUTS: &'static [Port] = &[
        Port::new("model", "model", "A loaded model, checkpoints, or one Hugging Face folder."),
        Port::new("prompts", TABLE, "The texts to read.").needs(&["prompt"]),
    ];
    const OUTPUTS: &'static [Output] = &[Output::table(
        "activations.parquet",
        "One row a checkpoint, prompt, layer and position, in that order.",
        columns![
            "epoch": int64 = "The checkpoint's epoch; 0 if `model` is one Hugging Face folder.",
            "step": int64 = "The checkpoint's step; 0 if `model` is one Hugging Face folder.",
            "*": any = "Every column of `prompts`.",
            "layer": int64 = "The layers before the state.",
            "position": int64 = "The token's position, as `positions` has it, or else from 0.",
            "token": string = "Its text.",
            "state": [float32] = "The hidden state.",
        ],
    )];

    fn check(&self, inputs: &Wiring) -> Result<(), ParamError> {
        for (name, list) in [("layers", &self.layers), ("positions", &self.positions)] {
            ParamError::ensure(
                list.as_ref().is_none_or(|list| !list.is_empty()),
                name,
                "is empty",
            )?;
        }
        inputs.columns("prompts").map(Self::output_columns).transpose()?;
        intervention::check(&self.interventions, inputs, "prompts")?;
        check_epochs(self.epochs.as_deref(), inputs)
    }

    fn columns(&self, _file: &str, inputs: &Wiring) -> Option<Vec<String>> {
        Self::output_columns(inputs.columns("prompts")?).ok()
    }

    fn gpus(&self) -> usize {
        self.device.gpus()
    }
}
