//! Interventions: changes to a model or its activations while it scores or generates.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use waymark_kind::{ParamError, Step, Wiring};

use crate::Generate;
use crate::extended::Addition;
use crate::parameters::parameters;

/// One intervention. Layers and heads count from 0.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Intervention {
    /// Keeps every later token from attending to a part of the prompt.
    KnockOut(KnockOut),
    /// Sets the output of heads, or of a layer, to zero.
    Ablate(Ablation),
    /// Replaces hidden states of the prompt by those of another prompt.
    Patch(Patch),
}

/// An attention knockout.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct KnockOut {
    /// The column that has the part: a text that the prompt has once, or a list of such texts. If
    /// there is no such column, `SPAN_starts` and `SPAN_ends` list UTF-8 byte offsets.
    pub span: String,
    /// The layers. Left out, all of them.
    pub layers: Option<Vec<u32>>,
}

/// A zero ablation.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Ablation {
    /// The layer.
    pub layer: u32,
    /// Only these query heads of its attention.
    pub heads: Option<Vec<u32>>,
    /// Only this half of it. With neither `heads` nor `part`, the layer is skipped.
    pub part: Option<Sublayer>,
}

/// A half of a transformer block.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Sublayer {
    /// Its attention.
    Attention,
    /// Its feed-forward network, or all its experts.
    FeedForward,
}

/// Activation patching.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Patch {
    /// The column that has the other prompt.
    pub from: String,
    /// The residual stream before this layer: 0 is the embeddings, and -1 the last layer's output.
    pub layer: i32,
    /// The tokens, in both prompts: from 0, or from -1 for the last.
    #[serde(default = "last_token")]
    pub positions: Vec<i32>,
}

fn last_token() -> Vec<i32> {
    vec![-1]
}

parameters! {
    /// The parameters that `model.generate` has besides those of [`Generate`].
    #[non_exhaustive]
    pub struct Interventions {
        /// Whether each `prompt` goes through the model's chat template, with the optional columns
        /// `system` and `reply_start`, as in `model.probe`.
        pub chat: bool = false,
        /// Changes to the model or its activations, all made together.
        pub interventions: Vec<Intervention> = Vec::new(),
    }
}

impl Addition<Generate> for Interventions {
    fn check(&self, base: &Generate, inputs: &Wiring) -> Result<(), ParamError> {
        check(&self.interventions, inputs, "prompts")?;
        waymark_kind::Kind::check(base, inputs)
    }
}

/// Checks the parameter `interventions` against the table on `port`.
pub(crate) fn check(all: &[Intervention], inputs: &Wiring, port: &str) -> Result<(), ParamError> {
    for (index, intervention) in all.iter().enumerate() {
        let at = |kind: &str, field: &str| -> [Step; 4] {
            ["interventions".into(), index.into(), kind.into(), field.into()]
        };
        let fault = |kind, field, why: &str| Err(ParamError::at(at(kind, field), why));
        match intervention {
            Intervention::KnockOut(KnockOut { span, .. }) => {
                let has = |name: &str| inputs.require_column(port, name, at("knock_out", "span"));
                let offsets = has(&format!("{span}_starts")).and(has(&format!("{span}_ends")));
                offsets.or_else(|_| has(span))
            }
            Intervention::Ablate(Ablation {
                heads: Some(_),
                part: Some(Sublayer::FeedForward),
                ..
            }) => fault("ablate", "heads", "a feed-forward network has no heads"),
            Intervention::Ablate(_) => Ok(()),
            Intervention::Patch(Patch { from, .. }) => {
                inputs.require_column(port, from, at("patch", "from"))
            }
        }?;
    }
    Ok(())
}
