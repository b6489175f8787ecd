//! Zero ablation. A head or a layer adds nothing to the residual stream once the weights that
//! project its output are zero, so ablating costs nothing and works on either back end.

use std::ops::Range;

use anyhow::{Result, ensure};
use tch::Tensor;
use waymark_neural::{Ablation, Config, Sublayer};

/// Some of the matrices that write to the residual stream.
pub struct Zeroed {
    layer: u32,
    /// How their names end.
    matrix: &'static str,
    /// Their columns, if not all.
    inputs: Option<Range<i64>>,
}

impl Zeroed {
    /// What `ablation` sets to zero in a decoder of `config`.
    pub fn of(ablation: &Ablation, config: &Config) -> Result<Vec<Self>> {
        const ATTENTION: &str = ".o_proj.weight";
        let (layer, Config { layers, heads, head_size, .. }) = (ablation.layer, config);
        ensure!(
            i64::from(layer) < *layers,
            "`ablate` names layer {layer}, and the model has {layers}, from 0"
        );
        let head = |head: &u32| {
            let head = i64::from(*head);
            ensure!(head < *heads, "`ablate` names head {head}, and the model has {heads}, from 0");
            Ok(Self {
                layer,
                matrix: ATTENTION,
                inputs: Some(head * head_size..(head + 1) * head_size),
            })
        };
        let all = [ATTENTION, ".down_proj.weight", ".w2.weight"];
        let matrices = match (&ablation.heads, ablation.part) {
            (Some(heads), _) => return heads.iter().map(head).collect(),
            (None, Some(Sublayer::Attention)) => &all[..1],
            (None, Some(Sublayer::FeedForward)) => &all[1..],
            (None, None) => &all[..],
        };
        Ok(matrices.iter().map(|matrix| Self { layer, matrix, inputs: None }).collect())
    }

    /// Changes `weight`, if the tensor called `name` is one of them.
    pub fn apply(&self, name: &str, weight: &Tensor) {
        if name.starts_with(&format!("model.layers.{}.", self.layer)) && name.ends_with(self.matrix)
        {
            let inputs = self.inputs.clone().unwrap_or(0..weight.size()[1]);
            let _ = weight.slice(1, inputs.start, inputs.end, 1).zero_();
        }
    }
}
