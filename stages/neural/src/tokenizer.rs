//! A Hugging Face tokenizer, with the tokens that close a sample and the model's chat template.

use std::fs;
use std::io::read_to_string;
use std::ops::Range;
use std::path::Path;

use anyhow::{Context, Error, Result, ensure};
use serde_json::{Value, json};
use tokenizers::parallelism::MaybeParallelRefIterator;
use waymark_table::open_text;

use crate::{ChatTemplate, Sample};

/// The token of a word outside the vocabulary.
pub(crate) const UNKNOWN: &str = "<unk>";
pub(crate) const GENERATION: &str = "generation_config.json";
pub(crate) const SPECIAL_TOKENS: &str = "special_tokens_map.json";
pub(crate) const TEMPLATE: &str = "chat_template.jinja";
const ROLES: [&str; 4] = ["bos_token", "eos_token", "unk_token", "pad_token"];

/// A tokenizer, as read from `tokenizer.json` and `tokenizer_config.json`.
pub struct Tokenizer {
    inner: tokenizers::Tokenizer,
    config: Value,
    /// The tokenizer's own end token, then any others that the model stops at.
    ends: Vec<u32>,
}

impl Tokenizer {
    pub(crate) fn new(mut inner: tokenizers::Tokenizer, config: Value) -> Result<Self> {
        let end = token_of(&config, "eos_token");
        let end = end.context("tokenizer_config.json names no `eos_token`")?;
        let id = inner.token_to_id(end);
        let end = id.with_context(|| format!("the end token `{end}` is not in tokenizer.json"))?;
        // A tokenizer saved after use can carry these, and they would change samples unnoticed.
        inner.with_padding(None).with_truncation(None).map_err(Error::from_boxed)?;
        Ok(Self { inner, config, ends: vec![end] })
    }

    /// Reads the tokenizer in `folder`.
    pub fn load(folder: &Path) -> Result<Self> {
        // Not `read_json`, which would compile the library's large deserialiser a second time.
        let parse = |text: &str| text.parse().map_err(Error::from_boxed);
        let inner = read(&folder.join("tokenizer.json"), parse)?;
        let optional = |name| match folder.join(name) {
            path if path.exists() => read_json(&path),
            _ => Ok(Value::Null),
        };
        let mut config = Value::Object(read_json(&folder.join("tokenizer_config.json"))?);
        let special = optional(SPECIAL_TOKENS)?;
        for role in ROLES {
            if let (None, Some(token)) = (token_of(&config, role), token_of(&special, role)) {
                config[role] = token.into();
            }
        }
        let template = folder.join(TEMPLATE);
        if template.exists() {
            config["chat_template"] = read_to_string(open_text(&template)?)?.into();
        }
        let mut tokenizer = Self::new(inner, config)
            .with_context(|| format!("cannot use the tokenizer in {}", folder.display()))?;

        let listed = match optional(GENERATION)?["eos_token_id"].clone() {
            Value::Null => optional("config.json")?["eos_token_id"].clone(),
            listed => listed,
        };
        let listed = listed.as_array().map_or(std::slice::from_ref(&listed), Vec::as_slice);
        for end in listed.iter().filter_map(|id| u32::try_from(id.as_u64()?).ok()) {
            if !tokenizer.ends.contains(&end) {
                tokenizer.ends.push(end);
            }
        }
        Ok(tokenizer)
    }

    /// Writes the tokenizer into `folder`, with `extra` entries in its config.
    pub fn save(&self, folder: &Path, extra: &[(&str, Value)]) -> Result<()> {
        let mut config = self.config.clone();
        for (key, value) in extra {
            config[key] = value.clone();
        }
        let write = |name: &str, text: String| {
            let path = folder.join(name);
            fs::write(&path, text + "\n")
                .with_context(|| format!("cannot write {}", path.display()))
        };
        if self.ends.len() > 1 {
            write(GENERATION, format!("{:#}", json!({"eos_token_id": self.ends})))?;
        }
        write("tokenizer.json", serde_json::to_string_pretty(&self.inner)?)?;
        write("tokenizer_config.json", serde_json::to_string_pretty(&config)?)
    }

    /// The token that closes a sample.
    pub fn end(&self) -> u32 {
        self.ends[0]
    }

    /// Every token that ends generation.
    pub fn ends(&self) -> &[u32] {
        &self.ends
    }

    /// The model's chat template, if it has one, with `thinking` as its `enable_thinking`.
    pub fn chat_template(&self, thinking: bool) -> Result<Option<ChatTemplate>> {
        let source = match &self.config["chat_template"] {
            Value::Array(named) => {
                let default = named.iter().find(|template| template["name"] == "default");
                &default.context("none of the model's chat templates is named `default`")?["template"]
            }
            source => source,
        };
        let tokens = ROLES.iter().filter_map(|role| Some((*role, token_of(&self.config, role)?)));
        let tokens = Vec::from_iter(tokens);
        source.as_str().map(|source| ChatTemplate::new(source, &tokens, thinking)).transpose()
    }

    /// The token that stands for text outside the vocabulary, if there is one.
    pub fn unknown(&self) -> Option<u32> {
        let unknown = self.inner.token_to_id(self.config["unk_token"].as_str()?);
        unknown.filter(|id| *id != self.end())
    }

    /// One more than the highest token.
    pub fn size(&self) -> usize {
        self.inner.get_vocab(true).into_values().max().map_or(0, |id| id as usize + 1)
    }

    /// The tokens of each text.
    pub fn encode(&self, texts: &[String]) -> Result<Vec<Vec<u32>>> {
        let texts = texts.iter().map(String::as_str).collect();
        let encoded = self.inner.encode_batch_fast(texts, true).map_err(Error::from_boxed)?;
        Ok(encoded.iter().map(|encoding| encoding.get_ids().to_vec()).collect())
    }

    /// The tokens of `text`, and the byte offsets of each. With `special`, the tokenizer adds its
    /// special tokens, such as `<s>`, whose offsets are `0..0`.
    pub fn encode_placed(
        &self,
        text: &str,
        special: bool,
    ) -> Result<(Vec<u32>, Vec<Range<usize>>)> {
        let encoding = self.inner.encode(text, special).map_err(Error::from_boxed)?;
        let places = encoding.get_offsets().iter().map(|(start, end)| *start..*end);
        Ok((encoding.get_ids().to_vec(), places.collect()))
    }

    /// Whether `tokens` start with the start token twice, as those of a text do that already had it.
    pub fn starts_twice(&self, tokens: &[u32]) -> bool {
        let start =
            token_of(&self.config, "bos_token").and_then(|start| self.inner.token_to_id(start));
        start.is_some_and(|start| tokens.starts_with(&[start, start]))
    }

    /// The tokens of each sample, closed by the end token, and how many of them are its prompt.
    pub fn encode_samples(&self, samples: &[Sample]) -> Result<Vec<(Vec<u32>, usize)>> {
        // Faster than `encode_batch`, which holds every sample's offsets and token strings to the end.
        let encode = |sample: &Sample| {
            let encoding = self.inner.encode(&*sample.text, true).map_err(Error::from_boxed)?;
            let mut tokens = encoding.get_ids().to_vec();
            let offsets = encoding.get_offsets().iter();
            let prompt = offsets.take_while(|(_, end)| *end <= sample.prompt_len).count();
            let blank_after = |at: usize| {
                let rest = sample.text.get(encoding.get_offsets()[at].1..);
                rest.is_some_and(|rest| rest.trim().is_empty())
            };
            match tokens.iter().rposition(|token| *token == self.end()) {
                // White space after the end token does not open another sample.
                Some(at) if at + 1 == tokens.len() || blank_after(at) => {
                    tokens.truncate(at + 1);
                }
                _ => tokens.push(self.end()),
            }
            Ok((tokens, prompt))
        };
        samples.maybe_par_iter().map(encode).collect()
    }

    /// The text of `tokens`, special ones included.
    pub fn decode(&self, tokens: &[u32]) -> Result<String> {
        self.inner.decode(tokens, false).map_err(Error::from_boxed)
    }
}

/// The token that has `role`, such as `eos_token`.
fn token_of<'a>(config: &'a Value, role: &str) -> Option<&'a str> {
    config[role].as_str().or(config[role]["content"].as_str())
}

/// Reads a JSON file, however an editor has saved it.
pub fn read_json<T: serde::de::DeserializeOwned>(path: &Path) -> Result<T> {
    read(path, |text| Ok(serde_json::from_str(text)?))
}

fn read<T>(path: &Path, parse: fn(&str) -> Result<T>) -> Result<T> {
    let folder = path.parent().unwrap_or(path);
    ensure!(!folder.is_file(), "{} is a file; name the folder that holds it", folder.display());
    let text = read_to_string(open_text(path)?)?;
    parse(&text).with_context(|| format!("cannot read {}", path.display()))
}
