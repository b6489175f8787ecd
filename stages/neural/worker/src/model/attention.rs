//! Attention and RoPE on libtorch.

use tch::{Kind, Tensor};

use super::Config;
use crate::runtime::Placement;

/// Attention within the rows of a batch that are padded to one length.
pub struct RowAttention {
    rows_and_length: [i64; 2],
    rope: Rope,
    /// What to add to the scores: [rows, 1, length, length]. Plain causal attention needs none, and
    /// has faster kernels.
    mask: Option<Tensor>,
}

impl RowAttention {
    /// See [`Decoder::run`](super::Decoder::run).
    pub fn new(
        config: &Config,
        placement: Placement,
        [rows, length]: [i64; 2],
        segments: Option<&Tensor>,
    ) -> Self {
        let Placement { device, kind } = placement;
        let mask = segments.map(|segments| {
            let later = Tensor::ones([1, length, length], (Kind::Bool, device)).triu(1);
            let segments = segments.narrow(1, 0, length);
            let masked = later.logical_or(&segments.unsqueeze(2).ne_tensor(&segments.unsqueeze(1)));
            let zeros = Tensor::zeros(masked.size(), (kind, device));
            zeros.masked_fill(&masked, f64::NEG_INFINITY).unsqueeze(1)
        });
        let rope = Rope::new(&cos_sin(config, length, placement), config.heads, kind);
        Self { rows_and_length: [rows, length], rope, mask }
    }

    /// From [tokens, heads, head_size] to [tokens, heads x head_size].
    pub fn attend(&self, qkv: [Tensor; 3]) -> Tensor {
        let tokens = qkv[0].size()[0];
        // -> [rows, length, heads, head_size]
        let [q, k, v] = qkv.map(|x| x.unflatten(0, self.rows_and_length));
        // -> [rows, heads, length, head_size]
        let heads = [self.rope.apply(&q), self.rope.apply(&k), v].map(|x| x.transpose(1, 2));
        attention(heads, self.mask.as_ref()).transpose(1, 2).reshape([tokens, -1])
    }
}

/// Grouped-query attention on [rows, heads, length, head_size]. Without a `mask`, it is causal.
pub fn attention([q, k, v]: [Tensor; 3], mask: Option<&Tensor>) -> Tensor {
    let (rows, heads, length, size) = q.size4().expect("queries have four dimensions");
    let (kv_heads, dropout, scale) = (k.size()[1], 0.0, None);
    let fused = |q: &Tensor, [k, v]: [Tensor; 2], mask: Option<&Tensor>| {
        let (causal, grouped) = (mask.is_none() && length > 1, q.size()[1] != k.size()[1]);
        Tensor::scaled_dot_product_attention(q, &k, &v, mask, dropout, causal, scale, grouped)
    };
    // CUDA's only fast kernel for grouped queries takes neither a mask nor f32.
    let group = heads / kv_heads;
    match mask {
        // The heads of a group become more queries of one head, which copies no keys.
        Some(mask) if group > 1 => {
            let (folded, mask) =
                (q.reshape([rows, kv_heads, -1, size]), mask.repeat([1, 1, group, 1]));
            fused(&folded, [k, v], Some(&mask)).reshape([rows, heads, length, size])
        }
        None if group > 1 && q.device().is_cuda() && q.kind() == Kind::Float => {
            fused(&q, [k, v].map(|x| x.repeat_interleave_self_int(group, 1, None)), None)
        }
        _ => fused(&q, [k, v], mask),
    }
}

/// The RoPE table of `length` positions, cosines and then sines: [length, head_size], in f32.
pub fn cos_sin(config: &Config, length: i64, placement: Placement) -> Tensor {
    let (inv_freq, factor) = config.rope();
    let positions = Tensor::arange(length, (Kind::Float, placement.device));
    let angles = positions.unsqueeze(1) * Tensor::from_slice(&inv_freq).to_device(placement.device);
    Tensor::cat(&[angles.cos(), angles.sin()], 1) * f64::from(factor)
}

/// The rotary embedding of a run of positions. Element `i` of a head is paired with element
/// `i + head_size / 2`, as in `transformers`.
pub struct Rope {
    cos: Tensor,
    signed_sin: Tensor,
    half: i64,
}

impl Rope {
    /// From rows of the table that [`cos_sin`] makes.
    pub fn new(cos_sin: &Tensor, heads: i64, kind: Kind) -> Self {
        let half = cos_sin.size()[1] / 2;
        let [cos, sin] = [0, half].map(|first| cos_sin.narrow(1, first, half).unsqueeze(1));
        // [length, heads, head_size]. A copy for each head multiplies faster than a broadcast.
        let table =
            |halves: [&Tensor; 2]| Tensor::cat(&halves, -1).to_kind(kind).repeat([1, heads, 1]);
        Self { cos: table([&cos, &cos]), signed_sin: table([&-&sin, &sin]), half }
    }

    /// Rotates `x`, which is [rows, length, heads, head_size].
    pub fn apply(&self, x: &Tensor) -> Tensor {
        let [cos, sin] = [&self.cos, &self.signed_sin].map(|table| table.narrow(1, 0, x.size()[2]));
        let mut rotated = x * cos;
        rotated += x.roll(self.half, -1) * sin;
        rotated
    }
}
