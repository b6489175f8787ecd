//! Giving a released kind more parameters.
//!
//! Outside programs may build a released parameter struct field by field, so it can gain no field.
//! The kind that is registered is that struct [`Extended`] with another. A manifest sees one list.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::{Map, Value, json};
use waymark_kind::{Kind, Output, ParamError, Port, Step, Wiring, parse, suggestion};

/// The kind `K`, with the parameters `A` too. Those of `A` that have their default stay out of the
/// key, so the keys of older jobs hold.
#[derive(Debug, Clone, Default)]
pub struct Extended<K, A> {
    /// The parameters of `K`, which this also dereferences to.
    pub base: K,
    /// The others.
    pub added: A,
}

/// Parameters that can be added to the kind `K`. Their defaults must give `K`'s behaviour.
pub trait Addition<K: Kind>:
    Serialize + DeserializeOwned + JsonSchema + Default + Send + Sync + 'static
{
    /// See [`Kind::INPUTS`].
    const INPUTS: &'static [Port] = K::INPUTS;

    /// Stands in for [`Kind::check`] of `base`.
    fn check(&self, base: &K, inputs: &Wiring) -> Result<(), ParamError> {
        base.check(inputs)
    }
}

impl<K, A> std::ops::Deref for Extended<K, A> {
    type Target = K;

    fn deref(&self) -> &K {
        &self.base
    }
}

fn fields(params: &impl Serialize) -> Map<String, Value> {
    if let Value::Object(fields) = json!(params) { fields } else { Map::new() }
}

impl<K: Kind, A: Addition<K>> Serialize for Extended<K, A> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let defaults = fields(&A::default());
        let set = fields(&self.added).into_iter().filter(|(name, value)| defaults[name] != *value);
        serializer.collect_map(fields(&self.base).into_iter().chain(set))
    }
}

impl<'de, K: Kind, A: Addition<K>> Deserialize<'de> for Extended<K, A> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::parse(&Value::deserialize(deserializer)?).map_err(serde::de::Error::custom)
    }
}

impl<K: Kind, A: Addition<K>> JsonSchema for Extended<K, A> {
    fn schema_name() -> Cow<'static, str> {
        K::schema_name()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let (mut schema, added) = (K::json_schema(generator), A::json_schema(generator));
        if let Some(Value::Object(properties)) = schema.get_mut("properties") {
            properties.extend(fields(&added.get("properties")));
        }
        schema
    }
}

impl<K: Kind, A: Addition<K>> Kind for Extended<K, A> {
    const NAME: &'static str = K::NAME;
    const VERSION: u32 = K::VERSION;
    const INPUTS: &'static [Port] = A::INPUTS;
    const OUTPUTS: &'static [Output] = K::OUTPUTS;
    const NOT_IN_KEY: &'static [&'static str] = K::NOT_IN_KEY;
    const PARALLEL: bool = K::PARALLEL;
    const ELASTIC: bool = K::ELASTIC;
    const INCREMENTAL: &'static [&'static str] = K::INCREMENTAL;
    const RESOLVE_WITH: Option<fn(&mut Value)> = K::RESOLVE_WITH;

    fn parse(with: &Value) -> Result<Self, ParamError> {
        let own = fields(&A::default());
        let (added, base): (Map<_, _>, Map<_, _>) =
            fields(with).into_iter().partition(|(name, _)| own.contains_key(name));
        // The hint for a misspelt name must come from both lists.
        let with_full_hint = |fault: ParamError| match &fault.path[..] {
            [Step::Key(name)] if fault.in_key => {
                let schema = SchemaGenerator::default().into_root_schema_for::<Self>();
                let hint = suggestion(name, fields(&schema.get("properties")).keys());
                ParamError { message: format!("unknown field `{name}`; {hint}"), ..fault }
            }
            _ => fault,
        };
        let base = K::parse(&base.into()).map_err(with_full_hint)?;
        Ok(Self { base, added: parse(&added.into())? })
    }

    fn check(&self, inputs: &Wiring) -> Result<(), ParamError> {
        self.added.check(&self.base, inputs)
    }

    fn columns(&self, file: &str, inputs: &Wiring) -> Option<Vec<String>> {
        self.base.columns(file, inputs)
    }

    fn withholds(&self, file: &str) -> Option<String> {
        self.base.withholds(file)
    }

    fn gpus(&self) -> usize {
        self.base.gpus()
    }
}
