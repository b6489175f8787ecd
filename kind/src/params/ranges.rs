//! Enforces the bounds in a kind's schema, so that one attribute both documents and checks.

use serde_json::Value;

use crate::ParamError;

type Holds = fn(f64, f64) -> bool;

const BOUNDS: [(&str, &str, Holds); 4] = [
    ("minimum", "at least", |value, bound| value >= bound),
    ("maximum", "at most", |value, bound| value <= bound),
    ("exclusiveMinimum", "more than", |value, bound| value > bound),
    ("exclusiveMaximum", "less than", |value, bound| value < bound),
];

/// Checks numbers and lengths in `value`, whose shape has been checked already.
pub(crate) fn check_ranges(value: &Value, schema: &Value) -> Result<(), ParamError> {
    for choices in ["anyOf", "oneOf"].iter().filter_map(|key| schema[key].as_array()) {
        let fitting = choices.iter().filter(|choice| fits(value, choice));
        let results: Vec<_> = fitting.map(|choice| check_ranges(value, choice)).collect();
        if results.iter().all(Result::is_err) {
            results.into_iter().next().transpose()?;
        }
    }
    let too_short = |length: usize, key: &str| match schema[key].as_u64() {
        Some(1) if length == 0 => Err(ParamError::new("must not be empty")),
        Some(least) if (length as u64) < least => {
            Err(ParamError::new(format!("must have a length of at least {least}, not {length}")))
        }
        _ => Ok(()),
    };
    match value {
        Value::Number(number) => BOUNDS.iter().try_for_each(|(key, words, holds)| {
            match number.as_f64().zip(schema[key].as_f64()) {
                Some((value, bound)) if !holds(value, bound) => {
                    Err(ParamError::new(format!("must be {words} {bound}, not {number}")))
                }
                _ => Ok(()),
            }
        }),
        Value::String(text) => too_short(text.len(), "minLength"),
        Value::Array(items) => {
            too_short(items.len(), "minItems")?;
            items.iter().enumerate().try_for_each(|(index, item)| {
                check_ranges(item, &schema["items"]).map_err(|error| error.under(index))
            })
        }
        Value::Object(map) => map.iter().try_for_each(|(key, item)| {
            let schema = schema["properties"].get(key).unwrap_or(&schema["additionalProperties"]);
            check_ranges(item, schema).map_err(|error| error.under(key.as_str()))
        }),
        Value::Null | Value::Bool(_) => Ok(()),
    }
}

/// Whether `schema`, one of several choices, could be the one that `value` takes.
fn fits(value: &Value, schema: &Value) -> bool {
    let names: &[&str] = match value {
        Value::Null => &["null"],
        Value::Bool(_) => &["boolean"],
        Value::Number(_) => &["number", "integer"],
        Value::String(_) => &["string"],
        Value::Array(_) => &["array"],
        Value::Object(_) => &["object"],
    };
    let mut required =
        schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
    schema["type"].as_str().is_none_or(|name| names.contains(&name))
        && required.all(|key| value.get(key).is_some())
}
