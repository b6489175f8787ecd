//! Reading parameters into typed structs, with errors that say where the fault is.

mod de;
mod ranges;

use std::fmt;

pub(crate) use ranges::check_ranges;
use serde::de::DeserializeOwned;
use serde_json::Value;

/// One step of the way from `with:` down to a value.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Step {
    /// Into a map.
    Key(String),
    /// Into a list.
    Index(usize),
}

impl From<&str> for Step {
    fn from(key: &str) -> Self {
        Self::Key(key.to_owned())
    }
}

impl From<usize> for Step {
    fn from(index: usize) -> Self {
        Self::Index(index)
    }
}

/// A fault in a stage's parameters. The engine turns its path into a line of the manifest.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ParamError {
    /// The way to the value at fault.
    pub path: Vec<Step>,
    /// The cause.
    pub message: String,
    /// Whether the fault is the last key of the path, and not its value.
    pub in_key: bool,
}

impl ParamError {
    /// A fault in the value at `path`, as in `ParamError::at(["model", "heads"], "...")`.
    pub fn at<S: Into<Step>>(
        path: impl IntoIterator<Item = S>,
        message: impl Into<String>,
    ) -> Self {
        let path = path.into_iter().map(Into::into).collect();
        Self { path, message: message.into(), in_key: false }
    }

    /// A fault in the parameters as a whole.
    pub fn new(message: impl Into<String>) -> Self {
        Self::at::<Step>([], message)
    }

    /// The same fault, seen from one level further out.
    pub fn under(mut self, step: impl Into<Step>) -> Self {
        self.path.insert(0, step.into());
        self
    }
}

impl fmt::Display for ParamError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let shown = &self.path[..self.path.len().saturating_sub(self.in_key.into())];
        for (position, step) in shown.iter().enumerate() {
            match step {
                Step::Key(key) if position == 0 => write!(f, "{key}")?,
                Step::Key(key) => write!(f, ".{key}")?,
                Step::Index(index) => write!(f, "[{index}]")?,
            }
        }
        write!(f, "{}{}", if shown.is_empty() { "" } else { ": " }, self.message)
    }
}

impl std::error::Error for ParamError {}

/// Reads `value` as a `T`. Paths are lost inside `#[serde(flatten)]`, `untagged` and `tag`, so a
/// parameter struct that avoids them gives better errors.
pub fn parse<T: DeserializeOwned>(value: &Value) -> Result<T, ParamError> {
    T::deserialize(de::Reader(value))
}

#[cfg(test)]
mod tests {
    use schemars::JsonSchema;
    use serde::Deserialize;
    use serde_json::json;

    use super::*;

    #[derive(Debug, Deserialize, JsonSchema)]
    #[serde(deny_unknown_fields)]
    struct Layer {
        #[schemars(range(min = 1))]
        width: u32,
        #[schemars(extend("exclusiveMinimum" = 0))]
        rate: Option<f64>,
        #[serde(default)]
        bias: bool,
    }

    fn fault(value: Value) -> String {
        let settings = schemars::generate::SchemaSettings::draft07();
        let generator = settings.with(|s| s.inline_subschemas = true).into_generator();
        let schema = generator.into_root_schema_for::<Vec<Layer>>().to_value();
        let parsed = parse::<Vec<Layer>>(&value).and_then(|_| check_ranges(&value, &schema));
        parsed.unwrap_err().to_string()
    }

    #[test]
    fn good_values_are_read() {
        let layer: Layer = parse(&json!({"width": 3, "rate": 1})).unwrap();
        assert_eq!((layer.width, layer.rate, layer.bias), (3, Some(1.0), false));
    }

    #[test]
    fn each_fault_has_its_place_and_cause() {
        let cases = [
            (json!({"widht": 1}), "[0]: unknown field `widht`; did you mean `width`?"),
            (json!({}), "[0]: `width` is missing"),
            (json!({"width": 0}), "[0].width: must be at least 1, not 0"),
            (
                json!({"width": -1}),
                "[0].width: expected a whole number from 0 to 4294967295, found -1",
            ),
            (json!({"width": 1, "rate": 0}), "[0].rate: must be more than 0, not 0"),
            (
                json!({"width": 1, "bias": "no"}),
                "[0].bias: expected true or false, found the text \"no\"",
            ),
        ];
        for (layer, message) in cases {
            assert_eq!(fault(json!([layer])), message);
        }
    }
}
