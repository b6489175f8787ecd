//! `llm.generate`: a table and a prompt template in, a table of texts out.

use anyhow::{Context, Result, bail, ensure};
use reqwest::Url;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use waymark_kind::{ANY, Job, Kind, Output, ParamError, Port, Run, TABLE, Wiring};
use waymark_table::{Table, open_text};

use crate::api::{Api, Gemini, OpenAi};
use crate::outputs::{self, REJECTED, SUMMARY, TEXTS};
use crate::remote::Remote;
use crate::template;

/// Asks a language model for one text a row of a table.
///
/// Each reply from a server is stored as it arrives, under its request, so that no kill, quota
/// stop or larger sample pays for it again. Rows with the same prompt share one reply.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Generate {
    /// Who writes the text.
    provider: Provider,
    /// A Jinja template in which each column is a variable, as in `Describe {{ name }}.`
    #[schemars(length(min = 1))]
    prompt: String,
    /// The model's id, such as `gemini-2.5-flash-lite`. The `template` provider needs none.
    #[schemars(length(min = 1))]
    pub(crate) model: Option<String>,
    /// The server: Google's by default for `gemini`; for `openai`, one such as
    /// `http://localhost:8080/v1`. It is in the key, as two servers may differ under one model id.
    base_url: Option<String>,
    /// A system instruction, sent with every prompt.
    pub(crate) system: Option<String>,
    /// The sampling temperature. The default is the server's.
    #[schemars(range(min = 0, max = 2))]
    pub(crate) temperature: Option<f64>,
    /// The mass of nucleus sampling. The default is the server's.
    #[schemars(range(min = 0, max = 1))]
    pub(crate) top_p: Option<f64>,
    /// The tokens after which a reply is cut off. The default is the server's.
    #[schemars(range(min = 1))]
    pub(crate) max_tokens: Option<u32>,
    /// Another seed asks again. Servers follow it only as well as they can.
    #[schemars(range(max = i32::MAX))]
    pub(crate) seed: Option<u32>,
    /// Fields merged into each request's JSON, such as `safetySettings`.
    pub(crate) extra: Option<Map<String, Value>>,
    /// The environment variable that holds the API key. The default is `GOOGLE_API_KEY`, else
    /// `GEMINI_API_KEY`, for `gemini`, and `OPENAI_API_KEY`, if it is set, for `openai`.
    pub(crate) key_variable: Option<String>,
    /// The most requests that a job has in flight.
    #[serde(default = "defaults::concurrency")]
    #[schemars(range(min = 1, max = 256))]
    pub(crate) concurrency: usize,
    /// The most requests that a job starts in a minute, evenly spaced.
    #[schemars(range(min = 0.01))]
    pub(crate) requests_per_minute: Option<f64>,
    /// The most requests that a job sends in one run, retries included. Then it fails, and keeps
    /// its replies. With 0, only stored replies are used.
    pub(crate) max_requests: Option<u64>,
    /// The seconds that one request may take.
    #[serde(default = "defaults::timeout")]
    #[schemars(range(min = 0.01, max = 86400))]
    pub(crate) timeout: f64,
    /// How often a request is tried again after 408, 429, 5xx, a lost connection or a bad reply.
    #[serde(default = "defaults::retries")]
    pub(crate) retries: u32,
    /// The seconds before a first retry. They double each time, up to a minute; a longer delay
    /// from the server wins.
    #[serde(default = "defaults::backoff")]
    #[schemars(range(min = 0, max = 60))]
    pub(crate) backoff: f64,
}

mod defaults {
    pub fn concurrency() -> usize {
        8
    }

    pub fn timeout() -> f64 {
        120.0
    }

    pub fn retries() -> u32 {
        8
    }

    pub fn backoff() -> f64 {
        1.0
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Provider {
    /// Google's Gemini API.
    Gemini,
    /// Any server with OpenAI's chat completions API, such as llama.cpp, vLLM or Ollama.
    Openai,
    /// No model: the input `template` writes each reply, offline and for free.
    Template,
}

impl Provider {
    fn name(self) -> &'static str {
        match self {
            Self::Gemini => "gemini",
            Self::Openai => "openai",
            Self::Template => "template",
        }
    }

    fn api(self) -> Option<&'static dyn Api> {
        match self {
            Self::Gemini => Some(&Gemini),
            Self::Openai => Some(&OpenAi),
            Self::Template => None,
        }
    }
}

impl Kind for Generate {
    const NAME: &'static str = "llm.generate";
    const VERSION: u32 = 1;
    const INPUTS: &'static [Port] = &[
        Port::new("table", TABLE, "The rows to write about."),
        Port::new(
            "template",
            ANY,
            "For the `template` provider: a Jinja file that sees a row's columns and `pick(list)`.",
        )
        .optional(),
    ];
    const OUTPUTS: &'static [Output] = &[TEXTS, REJECTED, SUMMARY];
    const NOT_IN_KEY: &'static [&'static str] = &[
        "key_variable",
        "concurrency",
        "requests_per_minute",
        "max_requests",
        "timeout",
        "retries",
        "backoff",
    ];

    fn check(&self, inputs: &Wiring) -> Result<(), ParamError> {
        let read = template::columns_read(&self.prompt);
        for column in read.map_err(|error| ParamError::at(["prompt"], error.to_string()))? {
            inputs.require_column("table", &column, ["prompt"])?;
        }
        let is_name =
            |name: &String| name.chars().all(|c| matches!(c, 'A'..='Z' | '0'..='9' | '_'));
        if !self.key_variable.iter().all(is_name) {
            let message =
                "expected the name of a variable in capitals; a key itself never goes here";
            return Err(ParamError::at(["key_variable"], message));
        }
        if !self.base_url.as_deref().is_none_or(is_bare_address) {
            let message = "expected an http or https address with no user, password or query";
            return Err(ParamError::at(["base_url"], message));
        }
        let needed = match self.provider {
            Provider::Template if inputs.get("template").is_none() => "the input `template`",
            Provider::Gemini if self.model.is_none() => "a `model`, such as gemini-2.5-flash-lite",
            Provider::Openai if self.model.is_none() => "a `model`",
            Provider::Openai if self.base_url.is_none() => {
                "a `base_url`, such as http://localhost:8080/v1"
            }
            _ => return Ok(()),
        };
        Err(ParamError::at(["provider"], format!("`{}` needs {needed}", self.provider.name())))
    }

    fn columns(&self, file: &str, inputs: &Wiring) -> Option<Vec<String>> {
        let output = Self::OUTPUTS.iter().find(|output| output.path == file)?;
        output.fixed_columns().or_else(|| Some(outputs::columns(*output, inputs.columns("table")?)))
    }

    fn forecast(&self, job: &Job) -> Option<String> {
        let api = self.provider.api()?;
        let count =
            |(_, prompts): (_, Vec<_>)| Ok(Remote::plan(api, self, job, &prompts)?.forecast());
        Some(
            self.read_rows(job).and_then(count).unwrap_or_else(|why| format!("will fail: {why:#}")),
        )
    }
}

impl Run for Generate {
    fn run(&self, job: &Job) -> Result<()> {
        let (table, prompts) = self.read_rows(job)?;
        let replies = match self.provider.api() {
            Some(api) => Remote::plan(api, self, job, &prompts)?.replies()?,
            None => {
                let path = job.input("template")?;
                let source = std::io::read_to_string(open_text(path)?)?;
                template::replies(&source, &table, &prompts, self.seed.unwrap_or(0))
                    .with_context(|| path.display().to_string())?
            }
        };
        outputs::write(job, self.provider.name(), table, &prompts, &replies)
    }
}

impl Generate {
    pub(crate) fn base_url(&self) -> &str {
        let default = if self.provider == Provider::Gemini { Gemini::BASE_URL } else { "" };
        self.base_url.as_deref().unwrap_or(default).trim_end_matches('/')
    }

    fn read_rows(&self, job: &Job) -> Result<(Table, Vec<String>)> {
        let table = Table::read_any(job.input("table")?)?;
        ensure!(!table.rows.is_empty(), "input `table` has no rows");
        let prompts = template::prompts(&self.prompt, &table)?;
        if let Some(row) = prompts.iter().position(|prompt| prompt.trim().is_empty()) {
            bail!("the prompt of row {} is blank", row + 1);
        }
        Ok((table, prompts))
    }
}

/// The address is stored and shown, so it must have no place for a secret.
fn is_bare_address(address: &str) -> bool {
    Url::parse(address).is_ok_and(|url| {
        matches!(url.scheme(), "http" | "https")
            && url.username().is_empty()
            && url.password().or(url.query()).or(url.fragment()).is_none()
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use waymark_kind::{Wire, parse};

    use super::*;

    #[test]
    fn what_can_be_known_early_fails_in_check() {
        let table = Wire { columns: Some(vec!["name".into()]), ..Wire::default() };
        let inputs = Wiring([("table".into(), table)].into());
        for (field, value, message) in [
            ("prompt", "{{ nmae }}", "did you mean `name`?"),
            ("prompt", "{{ name", "prompt: syntax error"),
            ("provider", "template", "needs the input `template`"),
            ("provider", "openai", "needs a `base_url`"),
            ("base_url", "http://localhost/?key=secret", "no user, password or query"),
            ("key_variable", "sk-secret", "a key itself never goes here"),
        ] {
            let mut with = json!({"provider": "gemini", "model": "m", "prompt": "{{ name }}"});
            with[field] = value.into();
            let error = parse::<Generate>(&with).unwrap().check(&inputs).unwrap_err().to_string();
            assert!(error.contains(message) && !error.contains("secret"), "{error}");
        }
    }
}
