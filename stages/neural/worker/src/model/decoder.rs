//! The decoder. LLaMA, Qwen2, Qwen3 and Mixtral are settings of it.

use std::collections::BTreeMap;
use std::rc::Rc;

use anyhow::Result;
use tch::{Kind, Tensor};
use waymark_neural::Architecture;

use super::experts::{Experts, Routing};
use super::layers::{Linear, Norm, Rotation, SwiGlu, waves};
use super::lora::Adapter;
use super::weights::Weights;
use super::{Cache, Config};
use crate::runtime::Placement;

/// A decoder-only transformer.
pub struct Decoder {
    pub(crate) config: Config,
    pub(crate) placement: Placement,
    /// Whether it is frozen and computes with `waymark-kernels`.
    pub(crate) kernels: bool,
    /// Every weight, under its Hugging Face name. A frozen decoder lists none.
    pub(crate) parameters: Vec<(String, Tensor)>,
    /// The adapters, under the names of the weights that they change.
    pub(super) adapters: BTreeMap<String, Rc<Adapter>>,
    embedding: Tensor,
    pub(super) blocks: Vec<Block>,
    norm: Norm,
    head: Linear,
}

/// What one pass through the blocks gives.
pub struct Pass {
    /// The residual stream after the last block: [rows x length, width].
    pub hidden: Tensor,
    /// The decisions of each layer that has experts.
    pub routing: Vec<Routing>,
}

/// What every block's attention needs to know about the positions of a pass.
struct Positions<'a> {
    rows: i64,
    length: i64,
    rotation: Rotation,
    /// Left out where plain causal attention is meant, which has faster kernels.
    mask: Option<Tensor>,
    cache: Option<&'a Cache>,
}

impl Decoder {
    pub(super) fn new(config: Config, mut weights: Weights) -> Result<Self> {
        let Config { vocabulary, width, layers, .. } = config;
        let embedding = weights.take("model.embed_tokens.weight".into(), &[vocabulary, width])?;
        let tied = config.tie_embeddings.then(|| Linear::of(&embedding, weights.kernels));
        let blocks = (0..layers as usize).map(|layer| Block::new(&mut weights, layer, &config));
        let blocks = blocks.collect::<Result<_>>()?;
        let norm = Norm::new(&mut weights, "model.norm", width, &config)?;
        let head = match tied {
            Some(head) => head,
            None => Linear::new(&mut weights, "lm_head", width, vocabulary)?,
        };
        let Weights { placement, kernels, taken: parameters, adapters, .. } = weights;
        Ok(Self { config, placement, kernels, parameters, adapters, embedding, blocks, norm, head })
    }

    /// Reads `tokens`, which is [rows, length] and follows what `cache` holds.
    ///
    /// `segments` numbers every position, cached ones included, and a position attends only to
    /// earlier ones with its number. That keeps packed samples apart, and hides left padding.
    pub fn forward(
        &self,
        tokens: &Tensor,
        segments: Option<&Tensor>,
        cache: Option<&mut Cache>,
    ) -> Pass {
        let (rows, length) = tokens.size2().expect("tokens are [rows, length]");
        let first = cache.as_ref().map_or(0, |cache| cache.length);
        let waves = waves(&self.config, first, length, self.placement);
        let positions = Positions {
            rows,
            length,
            rotation: Rotation::new(&waves, self.config.heads, self.placement.kind),
            mask: self.mask(segments, first, length),
            cache: cache.as_deref(),
        };
        let mut hidden = self.embed(&tokens.reshape(-1));
        let mut routing = Vec::new();
        for (layer, block) in self.blocks.iter().enumerate() {
            let mixed = positions.attend(layer, block.project(&hidden));
            hidden = block.finish(hidden, &mixed, &mut routing);
        }
        if let Some(cache) = cache {
            cache.length += length;
        }
        Pass { hidden, routing }
    }

    /// The start of the residual stream, which stays in f32 whatever the type of the products.
    pub(super) fn embed(&self, tokens: &Tensor) -> Tensor {
        self.embedding.index_select(0, tokens).to_kind(Kind::Float)
    }

    /// `values` as a tensor on the decoder's device.
    pub(crate) fn indices(&self, values: &[i64]) -> Tensor {
        Tensor::from_slice(values).to_device(self.placement.device)
    }

    /// The logits of the next token, for any selection of a pass's `hidden`.
    pub fn logits(&self, hidden: &Tensor) -> Tensor {
        self.head.forward(&self.norm.forward(hidden)).to_kind(Kind::Float)
    }

    /// What the output layer reads of `hidden`, in f32, for another head to read too.
    pub(crate) fn features(&self, hidden: &Tensor) -> Tensor {
        self.norm.forward(hidden).to_kind(Kind::Float)
    }

    /// The tensors that training changes, by name.
    pub(crate) fn trained(&self) -> Vec<(String, Tensor)> {
        let own = self.parameters.iter().filter(|(_, tensor)| tensor.requires_grad());
        let factors = self.adapters.iter().flat_map(|(name, adapter)| adapter.factors(name));
        own.map(|(name, tensor)| (name.clone(), tensor.shallow_clone())).chain(factors).collect()
    }

    /// What to add to the attention scores: [rows or 1, 1, length, first + length].
    fn mask(&self, segments: Option<&Tensor>, first: i64, length: i64) -> Option<Tensor> {
        if segments.is_none() && (first == 0 || length == 1) {
            return None;
        }
        let Placement { device, kind } = self.placement;
        let all = first + length;
        let mut hidden = Tensor::ones([1, length, all], (Kind::Bool, device)).triu(first + 1);
        if let Some(segments) = segments {
            let queries = segments.narrow(1, first, length).unsqueeze(2);
            hidden =
                hidden.logical_or(&queries.ne_tensor(&segments.narrow(1, 0, all).unsqueeze(1)));
        }
        let zeros = Tensor::zeros(hidden.size(), (kind, device));
        Some(zeros.masked_fill(&hidden, f64::NEG_INFINITY).unsqueeze(1))
    }
}

pub(super) struct Block {
    attention_norm: Norm,
    attention: Attention,
    feed_forward_norm: Norm,
    feed_forward: FeedForward,
}

enum FeedForward {
    Dense(SwiGlu),
    Sparse(Experts),
}

impl Block {
    fn new(weights: &mut Weights, layer: usize, config: &Config) -> Result<Self> {
        let name = |part: &str| format!("model.layers.{layer}.{part}");
        let norm = |weights: &mut _, part| Norm::new(weights, &name(part), config.width, config);
        Ok(Self {
            attention_norm: norm(weights, "input_layernorm")?,
            attention: Attention::new(weights, layer, config)?,
            feed_forward_norm: norm(weights, "post_attention_layernorm")?,
            feed_forward: if config.architecture == Architecture::Mixtral {
                FeedForward::Sparse(Experts::new(weights, &name("block_sparse_moe"), config)?)
            } else {
                let parts = ["gate_proj", "up_proj", "down_proj"];
                FeedForward::Dense(SwiGlu::new(weights, &name("mlp"), parts, config)?)
            },
        })
    }

    /// The queries, keys and values of `x`, not yet turned: [tokens, heads, head_size].
    pub fn project(&self, x: &Tensor) -> [Tensor; 3] {
        let Attention { query, key, value, query_key_norms, head_size, .. } = &self.attention;
        let (x, tokens) = (self.attention_norm.forward(x), x.size()[0]);
        let [query, key, value] =
            [query, key, value].map(|linear| linear.forward(&x).view([tokens, -1, *head_size]));
        match query_key_norms {
            Some([of_query, of_key]) => [of_query.forward(&query), of_key.forward(&key), value],
            None => [query, key, value],
        }
    }

    /// The rest of the block, once attention has `mixed` the values.
    pub fn finish(&self, x: Tensor, mixed: &Tensor, routing: &mut Vec<Routing>) -> Tensor {
        let x = &x + self.attention.output.forward(mixed);
        let normed = self.feed_forward_norm.forward(&x);
        match &self.feed_forward {
            FeedForward::Dense(network) => x + network.forward(&normed),
            FeedForward::Sparse(experts) => {
                let (mixed, decisions) = experts.forward(&normed);
                routing.push(decisions);
                x + mixed
            }
        }
    }
}

struct Attention {
    query: Linear,
    key: Linear,
    value: Linear,
    output: Linear,
    query_key_norms: Option<[Norm; 2]>,
    head_size: i64,
}

impl Attention {
    fn new(weights: &mut Weights, layer: usize, config: &Config) -> Result<Self> {
        let Config { architecture, width, heads, kv_heads, head_size, .. } = *config;
        let name = |part: &str| format!("model.layers.{layer}.self_attn.{part}");
        let mut project = |part, heads: i64| -> Result<Linear> {
            let mut linear = Linear::new(weights, &name(part), width, heads * head_size)?;
            if architecture == Architecture::Qwen2 {
                linear.bias = Some(weights.take(name(part) + ".bias", &[heads * head_size])?);
            }
            Ok(linear)
        };
        let norm = |weights: &mut _, part| Norm::new(weights, &name(part), head_size, config);
        Ok(Self {
            query: project("q_proj", heads)?,
            key: project("k_proj", kv_heads)?,
            value: project("v_proj", kv_heads)?,
            output: Linear::new(weights, &name("o_proj"), heads * head_size, width)?,
            query_key_norms: match architecture {
                Architecture::Qwen3 => Some([norm(weights, "q_norm")?, norm(weights, "k_norm")?]),
                _ => None,
            },
            head_size,
        })
    }
}

impl Positions<'_> {
    fn attend(&self, layer: usize, projected: [Tensor; 3]) -> Tensor {
        let Self { rows, length, ref rotation, ref mask, cache } = *self;
        // [rows x length, heads, head_size] -> [rows, length, heads, head_size]
        let [query, key, value] = projected.map(|x| x.unflatten(0, [rows, length]));
        // -> [rows, heads, length, head_size]
        let [query, mut key, mut value] =
            [rotation.apply(&query), rotation.apply(&key), value].map(|x| x.transpose(1, 2));
        if let Some(cache) = cache {
            [key, value] = cache.extend(layer, [key, value]);
        }
        let causal = mask.is_none() && length > 1;
        let (mask, dropout, scale) = (mask.as_ref(), 0.0, None);
        let grouped = query.size()[1] != key.size()[1];
        let mixed = Tensor::scaled_dot_product_attention(
            &query, &key, &value, mask, dropout, causal, scale, grouped,
        );
        // -> [rows x length, heads x head_size]
        mixed.transpose(1, 2).reshape([rows * length, -1])
    }
}
