//! The decoder. LLaMA, Qwen2, Qwen3 and Mixtral are settings of it.

use std::collections::BTreeMap;
use std::rc::Rc;

use anyhow::Result;
use tch::{Kind, Tensor};
use waymark_neural::Architecture;

use super::experts::{Experts, Routing};
use super::layers::{Linear, Norm, Rotation, SwiGlu};
use super::lora::Adapter;
use super::weights::Weights;
use super::{Cache, Config};
use crate::runtime::Placement;

/// A decoder-only transformer.
pub struct Decoder {
    pub(crate) config: Config,
    pub(crate) placement: Placement,
    /// Every weight, under its Hugging Face name.
    pub(crate) parameters: Vec<(String, Tensor)>,
    /// The adapters, under the names of the weights that they change.
    pub(super) adapters: BTreeMap<String, Rc<Adapter>>,
    embedding: Tensor,
    blocks: Vec<Block>,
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
        let blocks = (0..layers as usize).map(|layer| Block::new(&mut weights, layer, &config));
        let blocks = blocks.collect::<Result<_>>()?;
        let norm = Norm::new(&mut weights, "model.norm", width, &config)?;
        let head = match config.tie_embeddings {
            true => Linear { weight: embedding.shallow_clone(), bias: None, adapter: None },
            false => Linear::new(&mut weights, "lm_head", width, vocabulary)?,
        };
        let Weights { placement, taken: parameters, adapters, .. } = weights;
        Ok(Self { config, placement, parameters, adapters, embedding, blocks, norm, head })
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
        let positions = Positions {
            rows,
            length,
            rotation: Rotation::new(&self.config, first, length, self.placement),
            mask: self.mask(segments, first, length),
            cache: cache.as_deref(),
        };
        // The residual stream stays in f32, whatever the type of the matrix products.
        let mut hidden = self.embedding.index_select(0, &tokens.reshape(-1)).to_kind(Kind::Float);
        let mut routing = Vec::new();
        for block in &self.blocks {
            hidden = block.forward(hidden, &positions, &mut routing);
        }
        if let Some(cache) = cache {
            cache.length += length;
        }
        Pass { hidden, routing }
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

struct Block {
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

    fn forward(&self, x: Tensor, positions: &Positions, routing: &mut Vec<Routing>) -> Tensor {
        let x = &x + self.attention.forward(&self.attention_norm.forward(&x), positions);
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
    layer: usize,
    head_size: i64,
    grouped: bool,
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
            layer,
            head_size,
            grouped: kv_heads != heads,
        })
    }

    fn forward(&self, x: &Tensor, positions: &Positions) -> Tensor {
        let Positions { rows, length, ref rotation, ref mask, cache } = *positions;
        // [rows x length, width] -> [rows, length, heads, head_size]
        let [mut query, mut key, value] = [&self.query, &self.key, &self.value]
            .map(|linear| linear.forward(x).view([rows, length, -1, self.head_size]));
        if let Some([query_norm, key_norm]) = &self.query_key_norms {
            (query, key) = (query_norm.forward(&query), key_norm.forward(&key));
        }
        // -> [rows, heads, length, head_size]
        let [query, mut key, mut value] =
            [rotation.apply(&query), rotation.apply(&key), value].map(|x| x.transpose(1, 2));
        if let Some(cache) = cache {
            [key, value] = cache.extend(self.layer, [key, value]);
        }
        let causal = mask.is_none() && length > 1;
        let (mask, dropout, scale) = (mask.as_ref(), 0.0, None);
        let mixed = Tensor::scaled_dot_product_attention(
            &query,
            &key,
            &value,
            mask,
            dropout,
            causal,
            scale,
            self.grouped,
        );
        // -> [rows x length, heads x head_size]
        self.output.forward(&mixed.transpose(1, 2).reshape([rows * length, -1]))
    }
}
