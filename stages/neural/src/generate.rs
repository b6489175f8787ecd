//! The `model.generate` kind.

use waymark_kind::{Kind, Output, ParamError, Port, TABLE, Wiring, columns};

use crate::parameters::parameters;
use crate::training::check_kept;
use crate::{Device, Precision};

parameters! {
    /// Continues each prompt with each checkpoint of a model, until the end token.
    pub struct Generate {
        /// The epochs whose checkpoints to use. Left out, every kept one.
        pub epochs: Option<Vec<u32>> = None,
        /// The most tokens to add to a prompt.
        #[schemars(range(min = 1, max = 65_536))]
        pub max_new_tokens: u32 = 64,
        /// What the logits are divided by before sampling, or 0 to take the likeliest token.
        #[schemars(range(min = 0))]
        pub temperature: f64 = 0.0,
        /// The outputs for each prompt.
        #[schemars(range(min = 1, max = 1_000_000))]
        pub samples: u32 = 1,
        /// The prompts in memory at once.
        #[schemars(range(min = 1))]
        pub batch: u32 = 256,
        /// Where to compute.
        pub device: Device = Device::Cpu,
        /// The type of the matrix products.
        pub precision: Precision = Precision::F32,
        /// The seed of the sampling.
        pub seed: u64 = 0,
    }
}

impl Generate {
    /// The output's columns, given those of the prompts. It fails if a name clashes.
    pub fn output_columns(&self, prompts: &[String]) -> Result<Vec<String>, ParamError> {
        let before = &["epoch", "step"];
        let after = &["sample", "output", "finished"][usize::from(self.samples == 1)..];
        with_input_columns("prompts", before, prompts, after)
    }
}

/// The names `before`, then those of the input `port`, then `after`. It fails if a name clashes.
pub(crate) fn with_input_columns(
    port: &str,
    before: &[&str],
    given: &[String],
    after: &[&str],
) -> Result<Vec<String>, ParamError> {
    let given = Vec::from_iter(given.iter().map(String::as_str));
    if let Some(name) = given.iter().find(|name| before.contains(name) || after.contains(name)) {
        let why = format!("input `{port}` has a column `{name}`, which this stage writes");
        return Err(ParamError::new(why + "; rename it"));
    }
    Ok([before, &given, after].concat().into_iter().map(String::from).collect())
}

/// Checks the parameter `epochs` against the checkpoints that the input `model` keeps.
pub(crate) fn check_epochs(epochs: Option<&[u32]>, inputs: &Wiring) -> Result<(), ParamError> {
    if epochs.is_some_and(<[_]>::is_empty) {
        return Err(ParamError::at(["epochs"], "is empty; leave it out to use every epoch"));
    }
    epochs.into_iter().flatten().enumerate().try_for_each(|(index, epoch)| {
        check_kept(inputs, *epoch).map_err(|fault| fault.under(index).under("epochs"))
    })
}

impl Kind for Generate {
    const NAME: &'static str = "model.generate";
    const VERSION: u32 = 2;
    const RESOLVE_WITH: Option<fn(&mut serde_json::Value)> = Some(crate::device::resolve_auto);
    const INPUTS: &'static [Port] = &[
        Port::new("model", "model", "A loaded model, checkpoints, or one Hugging Face folder."),
        Port::new("prompts", TABLE, "The texts to continue.").needs(&["prompt"]),
    ];
    const OUTPUTS: &'static [Output] = &[Output::table(
        "generations.parquet",
        "One row a checkpoint, prompt and sample, in that order.",
        columns![
            "epoch": int64 = "The checkpoint's epoch; 0 if `model` is one Hugging Face folder.",
            "step": int64 = "The checkpoint's step; 0 if `model` is one Hugging Face folder.",
            "*": any = "Every column of `prompts`, then `sample` (from 0) if `samples` is above 1.",
            "output": string = "The new text alone, with the end token if it came.",
            "finished": bool = "Whether the end token came within `max_new_tokens`.",
        ],
    )];

    fn check(&self, inputs: &Wiring) -> Result<(), ParamError> {
        if let Some(columns) = inputs.columns("prompts") {
            self.output_columns(columns)?;
        }
        check_epochs(self.epochs.as_deref(), inputs)
    }

    fn columns(&self, _file: &str, inputs: &Wiring) -> Option<Vec<String>> {
        self.output_columns(inputs.columns("prompts")?).ok()
    }

    fn gpus(&self) -> usize {
        self.device.gpus()
    }
}
