//! The `model.probe` kind.

use waymark_kind::{Kind, Output, ParamError, Port, TABLE, Wiring, columns};

use crate::generate::with_input_columns;
use crate::parameters::parameters;
use crate::training::check_kept;
use crate::{Device, Precision};

parameters! {
    /// Answers each prompt greedily, and measures where the model attends and what it represents.
    ///
    /// Attention is summed over the prompt's spans, for each layer and head, and the hidden state
    /// of each answer token is compared with the prompt's passages. A run that is stopped goes on
    /// from its last batch.
    pub struct Probe {
        /// The epoch of the checkpoint to use. Left out, the last one.
        pub epoch: Option<u32> = None,
        /// Whether prompts go through the model's chat template. Left out, they do if it has one.
        /// Without it, `system`, `prompt` and `reply_start` are joined by line breaks.
        pub chat: Option<bool> = None,
        /// The chat template's `enable_thinking`, which lets Qwen3 reason before it answers.
        pub thinking: bool = false,
        /// The most tokens to generate.
        #[schemars(range(min = 1, max = 65_536))]
        pub max_new_tokens: u32 = 50,
        /// A prompt with more tokens than this, or than the model's context, is not answered.
        #[schemars(range(min = 1))]
        pub max_prompt_tokens: Option<u32> = None,
        /// The hidden state to compare: the residual stream after this many blocks, or from the
        /// end, with -1 after the last block and -2 after the one before it.
        pub hidden_layer: i32 = -2,
        /// The prompts in memory at once.
        #[schemars(range(min = 1))]
        pub batch: u32 = 16,
        /// Where to compute.
        pub device: Device = Device::Cpu,
        /// The type of the matrix products.
        pub precision: Precision = Precision::F32,
    }
}

const COLUMNS: &[(&str, &str)] = columns![
    "*": any = "Every column of `prompts`.",
    "status": string = "`ok`, or `too_long`, which leaves `output`, `finished` and the lists null.",
    "output": string = "The answer, without the end token.",
    "finished": bool = "Whether an end token came within `max_new_tokens`.",
    "prompt_tokens": int64 = "The tokens of the prompt, with those of its template.",
    "tokens": [int64] = "The answer's token ids, without the end token.",
    "log_probs": [float32] = "The log-probability of each.",
    "max_probs": [float32] = "The highest probability of any token in its place.",
    "layers": int64 = "The model's layers.",
    "heads": int64 = "The heads in a layer.",
    "span_tokens": [int64] = "The number of tokens that overlap each span.",
    "attention": [float32] =
        "[layers, heads, spans], flattened: the attention on each span, as a mean over the \
         positions that predicted the answer's tokens, or at the last of the prompt if it has none.",
    "uniform": [float32] = "[spans]: the same if attention were uniform.",
    "similarity": [float32] =
        "[answer tokens, passages], flattened: the cosine between the hidden state at the token \
         and the mean hidden state of the passage, read alone, without the sequence's first token.",
    "double_softmax": [float32] =
        "[layers, spans], flattened: each span's share after a second softmax over the attention \
         weights of the prompt's last token, as a mean over heads. Li et al.'s code computes this.",
    "lookback_ratios": [float32] =
        "[layers, heads], flattened: Chuang et al.'s lookback ratio, as a mean over the positions \
         of `attention`. It is c / (c + n), where n is the mean attention on a token from \
         `reply_start` on, or else from the prompt's last, and c that on an earlier one.",
    "mean_hidden_state": [float32] =
        "The mean hidden state of the answer's tokens, at `hidden_layer`. Empty if it has none.",
];

impl Probe {
    /// The output's columns, given those of the prompts. It fails if a name clashes.
    pub fn output_columns(prompts: &[String]) -> Result<Vec<String>, ParamError> {
        let has = |name: &str| prompts.iter().any(|column| column == name);
        if has("span_starts") != has("span_ends") {
            let message = "input `prompts` needs both `span_starts` and `span_ends`, or neither";
            return Err(ParamError::new(message));
        }
        with_input_columns(
            "prompts",
            &[],
            prompts,
            &Vec::from_iter(Self::OUTPUTS[0].column_names()),
        )
    }
}

impl Kind for Probe {
    const NAME: &'static str = "model.probe";
    const VERSION: u32 = 5;
    const RESOLVE_WITH: Option<fn(&mut serde_json::Value)> = Some(crate::device::resolve_auto);
    const INPUTS: &'static [Port] = &[
        Port::new("model", "model", "A loaded model, checkpoints, or one Hugging Face folder."),
        Port::new(
            "prompts",
            TABLE,
            "The user's messages. Optional columns: `system`; `reply_start`, words that the \
             answer is made to follow; `span_starts` and `span_ends`, lists of byte \
             offsets in `prompt`; `passages`, a list of texts.",
        )
        .needs(&["prompt"]),
    ];
    const OUTPUTS: &'static [Output] =
        &[Output::table("probes.parquet", "One row a prompt, in their order.", COLUMNS)];

    fn check(&self, inputs: &Wiring) -> Result<(), ParamError> {
        if let Some(columns) = inputs.columns("prompts") {
            Self::output_columns(columns)?;
        }
        let kept = |epoch| check_kept(inputs, epoch).map_err(|fault| fault.under("epoch"));
        self.epoch.map_or(Ok(()), kept)
    }

    fn columns(&self, _file: &str, inputs: &Wiring) -> Option<Vec<String>> {
        Self::output_columns(inputs.columns("prompts")?).ok()
    }

    fn gpus(&self) -> usize {
        self.device.gpus()
    }
}
