//! The released way to make a [`Network`], from sizes and the names of its tensors.

use waymark_decoder::{Experts, Spec};

use crate::Network;

/// The sizes of a decoder. Its tensors' names tell whether it has biases, more norms or experts.
#[derive(Debug, Clone)]
#[allow(missing_docs, reason = "they are the parameters of `model.pretrain`")]
pub struct Shape {
    pub width: usize,
    pub layers: usize,
    pub heads: usize,
    pub kv_heads: usize,
    pub head_size: usize,
    pub ffn: usize,
    pub experts: usize,
    pub experts_per_token: usize,
    pub norm_eps: f32,
    /// The rotary embedding's angle a position for each pair, and its factor on cos and sin.
    pub rope: (Vec<f32>, f32),
}

impl<'a> Network<'a> {
    /// [`Self::of`] the decoder that has `shape` and `tensors`.
    #[deprecated = "use `Network::of`, which is told the architecture"]
    pub fn new(shape: &'a Shape, tensors: &[(&'a str, &'a [f32])]) -> Self {
        let find = |end: &str| tensors.iter().find(|(name, _)| name.ends_with(end));
        let Shape { width, layers, heads, kv_heads, head_size, ffn, .. } = *shape;
        let experts = Experts { count: shape.experts, per_token: shape.experts_per_token };
        let spec = Spec {
            vocabulary: find("embed_tokens.weight").map_or(0, |(_, table)| table.len() / width),
            width,
            layers,
            heads,
            kv_heads,
            head_size,
            ffn,
            norm_eps: shape.norm_eps.into(),
            rope: shape.rope.clone(),
            qkv_bias: find("q_proj.bias").is_some(),
            qk_norm: find("q_norm.weight").is_some(),
            experts: find("block_sparse_moe.gate.weight").map(|_| experts),
            tie_embeddings: find("lm_head.weight").is_none(),
        };
        Self::of(&spec, tensors)
    }
}
