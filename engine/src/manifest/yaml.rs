//! Text to [`Node`]s, by the core schema of YAML 1.2: `no`, `on` and `y` are text.
//!
//! This reads serde-saphyr's event stream rather than deriving `Deserialize`, because a manifest's
//! types are known only after `kind:` and `${...}` have been resolved, and errors found then still
//! need their positions.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use serde_saphyr::granit_parser::{self as granit, Event, Parser, ScalarStyle, StrInput};

use super::node::{Data, Field, Node};
use super::{Checked, Span};
use crate::key::number;
use crate::limits;

/// Reads one document. `weight` counts its values, aliases expanded, on top of earlier files'.
pub(super) fn parse(file: u32, text: &str, weight: &mut usize) -> Checked<Node> {
    let events = Parser::new_from_str(text);
    let mut reader = Reader { file, text, events, anchors: HashMap::new(), weight, deepest: 0 };
    let mut document = None;
    loop {
        match reader.next()? {
            (Event::StreamEnd { .. }, span) => {
                return Ok(document.unwrap_or(Node { span, data: Data::Null }));
            }
            (event, span) if event.is_node() => {
                let node = reader.node(event, span, 0)?;
                if !node.is_null() && document.replace(node).is_some() {
                    return Err(span.fault("a second YAML document starts here; a study is one"));
                }
            }
            _ => {}
        }
    }
}

struct Anchored {
    node: Node,
    weight: usize,
    height: usize,
}

struct Reader<'a> {
    file: u32,
    text: &'a str,
    events: Parser<'a, StrInput<'a>>,
    anchors: HashMap<usize, Anchored>,
    weight: &'a mut usize,
    /// The greatest depth reached inside the node being read.
    deepest: usize,
}

impl<'a> Reader<'a> {
    fn span(&self, start: &granit::Marker, end: &granit::Marker) -> Span {
        let offset = |mark: &granit::Marker| mark.byte_offset().unwrap_or(mark.index()) as u32;
        Span { file: self.file, start: offset(start), end: offset(end) }
    }

    fn next(&mut self) -> Checked<(Event<'a>, Span)> {
        match self.events.next_event() {
            Some(Ok((event, span))) => Ok((event, self.span(&span.start, &span.end))),
            Some(Err(error)) => {
                let mut span = self.span(error.marker(), error.marker());
                // For a tab in an indentation, the parser points at the value before it.
                let after =
                    self.text.get(span.start as usize..).filter(|_| error.info().contains("tab"));
                span.start += after.and_then(|after| after.find('\t')).unwrap_or(0) as u32;
                let before = self.text.get(..span.start as usize).unwrap_or_default();
                let hint = match before.ends_with('$') {
                    true => "; inside `{...}` or `[...]`, put \"${name}\" in quotes",
                    false => "",
                };
                Err(span.fault(format!("not valid YAML: {}{hint}", error.info())))
            }
            None => Ok((Event::stream_end(), Span { file: self.file, start: 0, end: 0 })),
        }
    }

    fn count(&mut self, weight: usize, depth: usize, span: Span) -> Checked<()> {
        *self.weight += weight;
        self.deepest = self.deepest.max(depth);
        if depth > limits::DEPTH {
            Err(span.fault(format!("values nest past the limit of {} levels", limits::DEPTH)))
        } else if *self.weight > limits::MANIFEST_WEIGHT {
            let most = limits::MANIFEST_WEIGHT / limits::VALUE_WEIGHT;
            Err(span.fault(format!(
                "with aliases expanded, the manifest is past the limit of {most} values"
            )))
        } else {
            Ok(())
        }
    }

    fn node(&mut self, event: Event<'a>, mut span: Span, depth: usize) -> Checked<Node> {
        if let Some(id) = event.alias_id() {
            let Some(Anchored { node, weight, height }) = self.anchors.get(&id) else {
                return Err(span.fault("this alias is inside its own anchor"));
            };
            let node = node.clone();
            self.count(*weight, depth + height, span)?;
            return Ok(node);
        }
        let as_text = event.tag().is_some_and(|tag| tag.is_yaml_core_schema_tag("str"));
        if let Some(tag) = event.tag().filter(|_| !as_text) {
            return Err(span.fault(format!("the tag `{}` is not supported", tag.original())));
        }
        let (anchor, weight_before) = (event.anchor_id(), *self.weight);
        let deepest_before = std::mem::take(&mut self.deepest);
        let length = event.scalar().map_or(0, |(text, _)| text.len());
        self.count(limits::VALUE_WEIGHT + length, depth, span)?;
        let data = match event {
            Event::Scalar { value, style: ScalarStyle::Plain { .. }, .. } if !as_text => {
                plain(&value).map_err(|why| span.fault(why))?
            }
            Event::Scalar { value, .. } => Data::Text(value.into()),
            Event::SequenceStart { .. } => Data::List(self.items(&mut span, depth + 1)?),
            Event::MappingStart { .. } => Data::Map(self.fields(&mut span, depth + 1)?),
            _ => return Err(span.fault("not valid YAML: a value is missing")),
        };
        let node = Node { span, data };
        if let Some(id) = anchor {
            let (weight, height) = (*self.weight - weight_before, self.deepest - depth);
            self.anchors.insert(id, Anchored { node: node.clone(), weight, height });
        }
        self.deepest = self.deepest.max(deepest_before);
        Ok(node)
    }

    fn items(&mut self, whole: &mut Span, depth: usize) -> Checked<Arc<[Node]>> {
        let mut items = Vec::new();
        loop {
            let (event, span) = self.next()?;
            if !event.is_node() {
                whole.end = span.end;
                return Ok(items.into());
            }
            items.push(self.node(event, span, depth)?);
        }
    }

    fn fields(&mut self, whole: &mut Span, depth: usize) -> Checked<Arc<[Field]>> {
        let (mut fields, mut merged) = (Vec::new(), Vec::new());
        loop {
            let (event, span) = self.next()?;
            if !event.is_node() {
                whole.end = span.end;
                break;
            }
            let Some((name, _)) = event.scalar() else {
                return Err(span.fault("a key must be a plain name"));
            };
            self.count(limits::VALUE_WEIGHT + name.len(), depth, span)?;
            let (event, value_span) = self.next()?;
            let value = self.node(event, value_span, depth)?;
            match name {
                "<<" => merged.push(value),
                _ => fields.push(Field { name: name.into(), span, value }),
            }
        }
        let mut seen = HashSet::with_capacity(fields.len());
        if let Some(again) = fields.iter().find(|field| !seen.insert(&*field.name)) {
            return Err(again.span.fault(format!("duplicate key `{}`", again.name)));
        }
        let mut inherited = Vec::new();
        for map in merged.iter().flat_map(Node::items) {
            let fresh = map.fields("what `<<` merges")?.iter().filter(|f| seen.insert(&f.name));
            inherited.extend(fresh.cloned());
        }
        fields.append(&mut inherited);
        Ok(fields.into())
    }
}

/// The meaning of a scalar without quotes.
fn plain(text: &str) -> Result<Data, String> {
    let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
    let digits = !unsigned.is_empty() && unsigned.bytes().all(|byte| byte.is_ascii_digit());
    let numeric = unsigned.starts_with(|c: char| c.is_ascii_digit() || c == '.');
    Ok(match text {
        "" | "~" | "null" | "Null" | "NULL" => Data::Null,
        "true" | "True" | "TRUE" => Data::Bool(true),
        "false" | "False" | "FALSE" => Data::Bool(false),
        // YAML's versions disagree on `007`, and as a number it would lose its zeros.
        _ if digits && unsigned.len() > 1 && unsigned.starts_with('0') => Data::Text(text.into()),
        _ if digits => match (text.parse::<i64>(), text.parse::<u64>()) {
            (Ok(value), _) => Data::Number(value.into()),
            (_, Ok(value)) => Data::Number(value.into()),
            _ => return Err(format!("{text} is too large for a whole number; as text, quote it")),
        },
        _ if [".inf", ".nan"].iter().any(|word| unsigned.eq_ignore_ascii_case(word)) => {
            return Err(format!("{text} is not a finite number"));
        }
        _ => match text.parse().ok().filter(|_| numeric).and_then(number) {
            Some(value) => Data::Number(value),
            None => Data::Text(text.into()),
        },
    })
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn read(text: &str) -> Checked<Value> {
        parse(0, text, &mut 0)?.to_json(&mut |text, _| Ok(text.into()))
    }

    #[test]
    fn scalars_follow_the_core_schema() {
        let read =
            read("[1e-5, 1.0e-5, .00001, 1e3, 2.0, -0.0, no, on, y, 007, inf, '1', ~, True]");
        let expected =
            json!([1e-5, 1e-5, 1e-5, 1000, 2, 0, "no", "on", "y", "007", "inf", "1", null, true]);
        assert_eq!(read.unwrap(), expected);
    }

    #[test]
    fn a_merged_map_yields_to_the_keys_beside_it() {
        let read = read("a: &a {x: 1, y: 2}\nb: {<<: *a, y: 3}").unwrap();
        assert_eq!(read["b"], json!({"x": 1, "y": 3}));
    }

    #[test]
    fn aliases_cannot_nest_past_the_limit() {
        let chain = (1..100).map(|n| format!("a{n}: &a{n} [*a{}]\n", n - 1));
        let fault = read(&format!("a0: &a0 1\n{}", chain.collect::<String>())).unwrap_err();
        assert!(fault.message.contains("nest past the limit"), "{}", fault.message);
    }
}
