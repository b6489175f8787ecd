//! The wire formats of the remote providers. Nothing here does any I/O.

mod gemini;
mod openai;

use std::time::Duration;

pub use gemini::Gemini;
pub use openai::OpenAi;
use serde_json::Value;

use crate::reply::Reply;

/// What is asked of a model.
pub struct Question<'a> {
    pub model: &'a str,
    pub system: Option<&'a str>,
    pub prompt: &'a str,
    pub temperature: Option<f64>,
    pub top_p: Option<f64>,
    pub max_tokens: Option<u32>,
    pub seed: Option<u32>,
}

/// What the body of an error adds to its HTTP status.
#[derive(Debug, Default, PartialEq)]
pub struct Refusal {
    /// How long the server asks to be left alone.
    pub delay: Option<Duration>,
    /// The name of a spent quota that no short wait will renew.
    pub exhausted: Option<String>,
}

pub trait Api: Sync {
    /// The variables that may hold the key, the preferred one first.
    fn key_variables(&self) -> &'static [&'static str];
    /// Whether no server of this kind answers without a key.
    fn needs_key(&self) -> bool;
    /// The name and value of the header that carries `key`.
    fn key_header(&self, key: &str) -> (&'static str, String);
    fn url(&self, base: &str, model: &str) -> String;
    /// The body of a request, with null for each setting that is left to the server.
    fn body(&self, question: &Question) -> Value;
    /// Reads the body of a success, unless it is no reply of this API at all.
    fn reply(&self, body: &Value) -> Option<Reply>;
    fn refusal(&self, body: &Value) -> Refusal;
}

/// A count of seconds, which may be fractional.
pub fn seconds(text: &str) -> Option<Duration> {
    Duration::try_from_secs_f64(text.trim().parse().ok()?).ok()
}

/// The `text` of each of `parts` that `keep` accepts, joined.
fn join_parts(parts: &Value, keep: impl Fn(&Value) -> bool) -> String {
    items(parts).filter(|part| keep(part)).filter_map(|part| part["text"].as_str()).collect()
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}
