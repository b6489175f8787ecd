//! A Hugging Face tokenizer, with the token that closes a sample.

use std::fs;
use std::path::Path;

use anyhow::{Context, Error, Result, ensure};
use serde_json::Value;

use crate::Sample;

/// The token that a word tokenizer gives for a word that it lacks.
pub(crate) const UNKNOWN: &str = "<unk>";

/// A tokenizer, as read from `tokenizer.json` and `tokenizer_config.json`.
pub struct Tokenizer {
    inner: tokenizers::Tokenizer,
    config: Value,
    end: u32,
}

impl Tokenizer {
    pub(crate) fn new(mut inner: tokenizers::Tokenizer, config: Value) -> Result<Self> {
        let end = &config["eos_token"];
        let end = end.as_str().or(end["content"].as_str());
        let end = end.context("tokenizer_config.json names no `eos_token`")?;
        let id = inner.token_to_id(end);
        let end = id.with_context(|| format!("the end token `{end}` is not in tokenizer.json"))?;
        // A tokenizer saved after use can carry these, and they would change samples unnoticed.
        inner.with_padding(None).with_truncation(None).map_err(Error::from_boxed)?;
        Ok(Self { inner, config, end })
    }

    /// Reads the tokenizer in `folder`.
    pub fn load(folder: &Path) -> Result<Self> {
        let inner = read_json(&folder.join("tokenizer.json"))?;
        Self::new(inner, read_json(&folder.join("tokenizer_config.json"))?)
            .with_context(|| format!("cannot use the tokenizer in {}", folder.display()))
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
        write("tokenizer.json", serde_json::to_string_pretty(&self.inner)?)?;
        write("tokenizer_config.json", serde_json::to_string_pretty(&config)?)
    }

    /// The token that closes a sample.
    pub fn end(&self) -> u32 {
        self.end
    }

    /// The token that stands for text outside the vocabulary, if there is one.
    pub fn unknown(&self) -> Option<u32> {
        let unknown = self.inner.token_to_id(self.config["unk_token"].as_str()?);
        unknown.filter(|id| *id != self.end)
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

    /// The tokens of each sample, closed by the end token, and how many of them are its prompt.
    pub fn encode_samples(&self, samples: &[Sample]) -> Result<Vec<(Vec<u32>, usize)>> {
        let texts = samples.iter().map(|sample| sample.text.as_str()).collect();
        let encoded = self.inner.encode_batch(texts, true).map_err(Error::from_boxed)?;
        let close = |(encoding, sample): (&tokenizers::Encoding, &Sample)| {
            let mut tokens = encoding.get_ids().to_vec();
            let offsets = encoding.get_offsets().iter();
            let prompt = offsets.take_while(|(_, end)| *end <= sample.prompt_len).count();
            let blank_after = |at: usize| {
                let rest = sample.text.get(encoding.get_offsets()[at].1..);
                rest.is_some_and(|rest| rest.trim().is_empty())
            };
            match tokens.iter().rposition(|token| *token == self.end) {
                // White space after the end token does not open another sample.
                Some(at) if at + 1 == tokens.len() || blank_after(at) => {
                    tokens.truncate(at + 1);
                }
                _ => tokens.push(self.end),
            }
            (tokens, prompt)
        };
        Ok(encoded.iter().zip(samples).map(close).collect())
    }

    /// The text of `tokens`, special ones included.
    pub fn decode(&self, tokens: &[u32]) -> Result<String> {
        self.inner.decode(tokens, false).map_err(Error::from_boxed)
    }
}

/// Reads a JSON file, which an editor may have given a byte-order mark.
pub fn read_json<T: serde::de::DeserializeOwned>(path: &Path) -> Result<T> {
    let folder = path.parent().unwrap_or(path);
    ensure!(!folder.is_file(), "{} is a file; name the folder that holds it", folder.display());
    let cannot_read = || format!("cannot read {}", path.display());
    let bytes = fs::read(path).with_context(cannot_read)?;
    let json = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
    serde_json::from_slice(json).with_context(cannot_read)
}
