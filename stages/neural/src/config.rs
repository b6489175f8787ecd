//! The shape of a decoder, and its Hugging Face `config.json`.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use serde_json::{Value, json};
use waymark_decoder::{Experts, Spec};

use crate::{Architecture, Pretrain, RopeScaling, Tokenizer, read_json};

/// The shape of a decoder, with nothing left implied.
#[derive(Debug, Clone)]
#[allow(missing_docs, reason = "the fields are the parameters of `model.pretrain`")]
pub struct Config {
    pub architecture: Architecture,
    pub vocabulary: i64,
    pub width: i64,
    pub layers: i64,
    pub heads: i64,
    pub kv_heads: i64,
    pub head_size: i64,
    pub ffn: i64,
    pub experts: i64,
    pub experts_per_token: i64,
    pub tie_embeddings: bool,
    pub rope_theta: f64,
    pub rope_scaling: Option<RopeScaling>,
    pub norm_eps: f64,
    /// The longest row that it was trained on.
    pub context: i64,
}

/// `config.json` as `transformers` writes it.
#[derive(Deserialize)]
struct Stored {
    model_type: Architecture,
    vocab_size: u32,
    hidden_size: u32,
    num_hidden_layers: u32,
    num_attention_heads: u32,
    num_key_value_heads: Option<u32>,
    head_dim: Option<u32>,
    intermediate_size: u32,
    num_local_experts: Option<u32>,
    num_experts_per_tok: Option<u32>,
    #[serde(default)]
    tie_word_embeddings: bool,
    rope_theta: Option<f64>,
    rms_norm_eps: Option<f64>,
    max_position_embeddings: Option<u32>,
}

impl Config {
    /// The decoder that a training stage asks for.
    pub fn new(params: &Pretrain, tokenizer: &Tokenizer) -> Self {
        Self {
            architecture: params.architecture,
            vocabulary: tokenizer.size() as i64,
            width: params.width.into(),
            layers: params.layers.into(),
            heads: params.heads.into(),
            kv_heads: params.kv_heads.unwrap_or(params.heads).into(),
            head_size: params.head_size().into(),
            ffn: params.ffn.unwrap_or((params.width * 14).div_ceil(5).next_multiple_of(16)).into(),
            experts: params.experts.into(),
            experts_per_token: params.experts_per_token.into(),
            tie_embeddings: params.tie_embeddings,
            rope_theta: params.rope_theta,
            rope_scaling: None,
            norm_eps: params.norm_eps,
            context: params.block.into(),
        }
    }

    /// Reads a `config.json`, and refuses by name what the decoder would compute wrongly.
    pub fn read(path: &Path) -> Result<Self> {
        Self::from_json(&read_json(path)?).with_context(|| format!("cannot use {}", path.display()))
    }

    fn from_json(json: &Value) -> Result<Self> {
        if json["model_type"] == "mistral" {
            return Self::of_mistral(json.clone());
        }
        // Another family's file would otherwise be refused for some field that it lacks.
        let family = &json["model_type"];
        ensure!(
            waymark_kind::parse::<Architecture>(family).is_ok(),
            "`model_type: {family}` is not supported: the types are llama, mistral, qwen2, qwen3 and mixtral"
        );
        let stored: Stored = waymark_kind::parse(json)?;
        let mixtral = stored.model_type == Architecture::Mixtral;
        let supported = [
            ("hidden_act", json!("silu")),
            ("attention_bias", json!(false)),
            ("mlp_bias", json!(false)),
            ("partial_rotary_factor", json!(1.0)),
            ("rope_parameters/partial_rotary_factor", json!(1.0)),
            ("rope_scaling/partial_rotary_factor", json!(1.0)),
            ("rope_interleaved", json!(false)),
            ("quantization_config", Value::Null),
            (if mixtral { "sliding_window" } else { "use_sliding_window" }, json!(false)),
        ];
        for (name, plain) in supported {
            let value = json.pointer(&format!("/{name}")).unwrap_or(&Value::Null);
            let same = *value == plain || (value.is_number() && value.as_f64() == plain.as_f64());
            ensure!(value.is_null() || same, "`{name}: {value}` is not supported");
        }
        let mut layer_types = json["layer_types"].as_array().into_iter().flatten();
        if let Some(other) = layer_types.find(|name| *name != "full_attention") {
            bail!("`layer_types` has {other}, which is not supported");
        }
        let heads = stored.num_attention_heads;
        let kv_heads = stored.num_key_value_heads.unwrap_or(heads);
        ensure!(
            heads > 0 && heads.is_multiple_of(kv_heads),
            "{kv_heads} key and value heads do not divide {heads} heads"
        );
        let head_size = stored.head_dim.unwrap_or(match stored.model_type {
            Architecture::Qwen3 => 128,
            _ => stored.hidden_size / heads,
        });
        ensure!(
            head_size > 0 && head_size.is_multiple_of(2),
            "`head_dim: {head_size}` is not supported"
        );
        ensure!(stored.num_hidden_layers > 0, "`num_hidden_layers: 0` is not supported");
        let name = if json["rope_scaling"].is_null() { "rope_parameters" } else { "rope_scaling" };
        let rope = &json[name];
        let context = stored.max_position_embeddings.unwrap_or(match stored.model_type {
            Architecture::Llama => 2048,
            Architecture::Qwen2 | Architecture::Qwen3 => 32_768,
            Architecture::Mixtral => 131_072,
        });
        let rope_scaling = RopeScaling::read(rope, context)
            .with_context(|| format!("`{name}: {rope}` is not supported"))?;
        let rope_theta = rope["rope_theta"].as_f64().or(stored.rope_theta);
        Ok(Self {
            architecture: stored.model_type,
            vocabulary: stored.vocab_size.into(),
            width: stored.hidden_size.into(),
            layers: stored.num_hidden_layers.into(),
            heads: heads.into(),
            kv_heads: kv_heads.into(),
            head_size: head_size.into(),
            ffn: stored.intermediate_size.into(),
            experts: stored.num_local_experts.unwrap_or(8).into(),
            experts_per_token: stored.num_experts_per_tok.unwrap_or(2).into(),
            tie_embeddings: stored.tie_word_embeddings,
            rope_theta: rope_theta.unwrap_or(if mixtral { 1e6 } else { 1e4 }),
            rope_scaling,
            norm_eps: stored.rms_norm_eps.unwrap_or(if mixtral { 1e-5 } else { 1e-6 }),
            context: context.into(),
        })
    }

    /// Mistral is LLaMA for as many tokens as its sliding window holds, so that is its context.
    fn of_mistral(mut json: Value) -> Result<Self> {
        let window = json.get("sliding_window").map_or(Some(4096), Value::as_i64);
        json["model_type"] = "llama".into();
        for (name, default) in [("num_key_value_heads", 8), ("max_position_embeddings", 131_072)] {
            if json.get(name).is_none() {
                json[name] = default.into();
            }
        }
        let config = Self::from_json(&json)?;
        Ok(Self { context: config.context.min(window.unwrap_or(i64::MAX)), ..config })
    }

    /// Fails if `tokenizer` can give a token that the decoder has no embedding for.
    pub fn check_tokenizer(&self, tokenizer: &Tokenizer) -> Result<()> {
        let (known, vocabulary) = (tokenizer.size(), self.vocabulary);
        ensure!(
            known as i64 <= vocabulary,
            "the tokenizer has {known} tokens, the model {vocabulary}; is it another model's?"
        );
        Ok(())
    }

    /// The decoder's sizes and options. This is where a family's name becomes layers.
    pub fn spec(&self) -> Spec {
        let experts =
            Experts { count: self.experts as usize, per_token: self.experts_per_token as usize };
        Spec {
            vocabulary: self.vocabulary as usize,
            width: self.width as usize,
            layers: self.layers as usize,
            heads: self.heads as usize,
            kv_heads: self.kv_heads as usize,
            head_size: self.head_size as usize,
            ffn: self.ffn as usize,
            norm_eps: self.norm_eps,
            rope: self.rope(),
            qkv_bias: self.architecture == Architecture::Qwen2,
            qk_norm: self.architecture == Architecture::Qwen3,
            experts: (self.architecture == Architecture::Mixtral).then_some(experts),
            tie_embeddings: self.tie_embeddings,
        }
    }

    /// The `head_size / 2` inverse frequencies of the rotary embedding, and the factor on its
    /// cosines and sines.
    pub fn rope(&self) -> (Vec<f32>, f32) {
        let (half, theta) = (self.head_size / 2, self.rope_theta);
        let inv_freq = |index: i64| {
            let inv_freq = (theta as f32).powf(index as f32 / half as f32).recip();
            let scale = |scaling: RopeScaling| scaling.scale(inv_freq.into(), index, half, theta);
            self.rope_scaling.map_or(inv_freq, |scaling| scale(scaling) as f32)
        };
        let factor = self.rope_scaling.map_or(1.0, RopeScaling::attention_factor);
        ((0..half).map(inv_freq).collect(), factor as f32)
    }

    /// The `config.json` of this decoder, whose samples close with the token `end`.
    pub fn to_json(&self, end: u32) -> Value {
        let mut json = json!({
            "architectures": [format!("{:?}ForCausalLM", self.architecture)],
            "model_type": self.architecture,
            "vocab_size": self.vocabulary,
            "hidden_size": self.width,
            "num_hidden_layers": self.layers,
            "num_attention_heads": self.heads,
            "num_key_value_heads": self.kv_heads,
            "head_dim": self.head_size,
            "intermediate_size": self.ffn,
            "hidden_act": "silu",
            "tie_word_embeddings": self.tie_embeddings,
            "rope_theta": self.rope_theta,
            "rms_norm_eps": self.norm_eps,
            "max_position_embeddings": self.context,
            "bos_token_id": null,
            "eos_token_id": end,
            "dtype": "float32",
        });
        if let Some(scaling) = self.rope_scaling {
            json["rope_scaling"] = json!(scaling);
        }
        if self.architecture == Architecture::Mixtral {
            json["num_local_experts"] = self.experts.into();
            json["num_experts_per_tok"] = self.experts_per_token.into();
        }
        json
    }
}
