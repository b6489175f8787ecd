//! `waymark kinds`: the reference of kinds, from their doc comments and schemas.

use std::io::Write;

use anyhow::Result;
use serde_json::Value;
use waymark_engine::UsageError;
use waymark_kind::{Column, Entry, Registry, suggestion};

use crate::layout::columns;

/// A titled table about one kind. The first cell of a row is a name, and the last is prose.
struct Section {
    title: String,
    header: &'static [&'static str],
    rows: Vec<Vec<String>>,
}

pub fn list(registry: &Registry, out: &mut dyn Write) -> Result<()> {
    let rows: Vec<_> =
        registry.iter().map(|kind| vec![kind.name.to_owned(), summary(kind)]).collect();
    columns(out, "", &rows)?;
    Ok(writeln!(out, "\n`waymark kinds KIND` gives its inputs, parameters and outputs.")?)
}

pub fn describe(registry: &Registry, name: &str, out: &mut dyn Write) -> Result<()> {
    let hint = || suggestion(name, registry.iter().map(|kind| kind.name));
    let kind = registry
        .get(name)
        .ok_or_else(|| UsageError(format!("unknown kind `{name}`; {}", hint())))?;
    writeln!(out, "{name}, version {}\n\n{}", kind.version, description(kind.schema()))?;
    for Section { title, rows, .. } in sections(kind) {
        writeln!(out, "\n{title}")?;
        for row in &rows {
            let [name, facts @ .., prose] = &row[..] else { continue };
            let facts: Vec<_> =
                facts.iter().filter(|fact| !fact.is_empty()).map(String::as_str).collect();
            match facts.is_empty() {
                true => writeln!(out, "  {name}: {prose}")?,
                false => writeln!(out, "  {name} ({})\n      {prose}", facts.join("; "))?,
            }
        }
    }
    Ok(())
}

pub fn reference(registry: &Registry, out: &mut dyn Write) -> Result<()> {
    writeln!(out, "# Stage kinds\n\nGenerated from the code by `waymark kinds --markdown`.")?;
    writeln!(out, "\n| kind | what it does |\n|---|---|")?;
    for kind @ Entry { name, .. } in registry.iter() {
        writeln!(out, "| [`{name}`](#{}) | {} |", name.replace('.', ""), summary(kind))?;
    }
    for kind @ Entry { name, version, .. } in registry.iter() {
        writeln!(out, "\n## `{name}`\n\n{}\n\nVersion {version}.", description(kind.schema()))?;
        for Section { title, header, rows } in sections(kind) {
            let rule = "---|".repeat(header.len());
            writeln!(out, "\n**{title}**\n\n| {} |\n|{rule}", header.join(" | "))?;
            for row in rows {
                let cells: Vec<_> = row[1..].iter().map(|cell| cell.replace('|', "\\|")).collect();
                writeln!(out, "| `{}` | {} |", row[0], cells.join(" | "))?;
            }
        }
    }
    Ok(())
}

fn description(schema: &Value) -> &str {
    schema["description"].as_str().unwrap_or_default()
}

fn one_line(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// The first sentence of a kind's description.
fn summary(kind: &Entry) -> String {
    let first = one_line(description(kind.schema()).split("\n\n").next().unwrap_or_default());
    first.split_inclusive(". ").next().unwrap_or_default().trim_end().to_owned()
}

fn sections(kind: &Entry) -> Vec<Section> {
    let inputs = kind.inputs.iter().map(|port| {
        let need = if port.required || port.name == "*" { "" } else { ", optional" };
        let name = if port.name == "*" { "ANY NAME" } else { port.name };
        vec![name.to_owned(), format!("{}{need}", port.data), one_line(port.doc)]
    });
    let mut params = Vec::new();
    parameters("", kind.schema(), &mut params);
    for row in params.iter_mut().filter(|row| kind.not_in_key.contains(&row[0].as_str())) {
        row[3] += " Not in the key.";
    }
    let outputs = kind
        .outputs
        .iter()
        .map(|output| vec![output.path.to_owned(), output.data.to_owned(), one_line(output.doc)]);
    let section = |title: &str, header, rows| Section { title: title.into(), header, rows };
    let mut sections = vec![
        section("Inputs", &["input", "type", "meaning"], inputs.collect()),
        section("Parameters", &["parameter", "type", "default", "meaning"], params),
        section("Outputs", &["output", "type", "meaning"], outputs.collect()),
    ];
    for output in kind.outputs {
        let rows = output.typed_columns().map(|Column { name, type_name, doc, .. }| {
            vec![name.to_owned(), type_name.unwrap_or_default().to_owned(), one_line(doc)]
        });
        let title = format!("Columns of {}", output.path);
        sections.push(section(&title, &["column", "type", "meaning"], rows.collect()));
    }
    sections.retain(|section| !section.rows.is_empty());
    sections
}

fn choices(schema: &Value) -> impl Iterator<Item = &Value> {
    ["anyOf", "oneOf", "allOf"].into_iter().filter_map(|key| schema[key].as_array()).flatten()
}

/// Adds a row for each field of `schema`, and for the fields inside those.
fn parameters(prefix: &str, schema: &Value, rows: &mut Vec<Vec<String>>) {
    for (name, field) in schema["properties"].as_object().into_iter().flatten() {
        let required =
            schema["required"].as_array().is_some_and(|names| names.iter().any(|own| own == name));
        let default = match &field["default"] {
            _ if required => "required".to_owned(),
            Value::Null => String::new(),
            Value::String(text) if !text.is_empty() => format!("`{text}`"),
            value => format!("`{value}`"),
        };
        let nested =
            choices(field).flat_map(|choice| std::iter::once(choice).chain(choices(choice)));
        let explained = nested.filter_map(|choice| {
            Some(format!(" `{}`: {}", choice["const"].as_str()?, choice["description"].as_str()?))
        });
        let meaning = one_line(&(description(field).to_owned() + &explained.collect::<String>()));
        let path = if prefix.is_empty() { name.clone() } else { format!("{prefix}.{name}") };
        rows.push(vec![path.clone(), type_name(field), default, meaning]);
        parameters(&path, field, rows);
    }
    let (before, forms) = (rows.len(), choices(schema).filter(|own| own["properties"].is_object()));
    choices(schema).for_each(|choice| parameters(prefix, choice, rows));
    // Each form has a key of its own, of which the user gives one.
    if forms.count() > 1 {
        let keys = rows[before..]
            .iter_mut()
            .filter(|row| row[0].rsplit_once('.').is_some_and(|(of, _)| of == prefix));
        keys.filter(|row| row[2] == "required").for_each(|row| row[2] = "one of these".to_owned());
    }
    for (key, step) in [("items", "[]"), ("additionalProperties", ".*")] {
        if let Some(inner) = schema.get(key) {
            parameters(&format!("{prefix}{step}"), inner, rows);
        }
    }
}

fn type_name(schema: &Value) -> String {
    let listed = |value: &Value| value.as_array().cloned().unwrap_or_else(|| vec![value.clone()]);
    let values = [&schema["enum"], &schema["const"]].into_iter().flat_map(listed);
    let mut names: Vec<_> =
        values.filter_map(|value| Some(format!("`{}`", value.as_str()?))).collect();
    if names.is_empty() {
        names.extend(listed(&schema["type"]).iter().filter_map(|name| {
            Some(match name.as_str()? {
                "null" => return None,
                "string" => "text".to_owned(),
                "object" => "map".to_owned(),
                "array" if type_name(&schema["items"]).is_empty() => "list".to_owned(),
                "array" => format!("list of {}", type_name(&schema["items"])),
                "boolean" => "true or false".to_owned(),
                number => {
                    let bounds = [
                        ("minimum", "≥"),
                        ("exclusiveMinimum", ">"),
                        ("maximum", "≤"),
                        ("exclusiveMaximum", "<"),
                    ];
                    let bounds = bounds.iter().filter_map(|(key, sign)| {
                        Some(format!(" {sign} {}", schema[key].as_f64()?))
                    });
                    number.to_owned() + &bounds.collect::<Vec<_>>().join(",")
                }
            })
        }));
    }
    names.extend(choices(schema).map(type_name).filter(|name| !name.is_empty()));
    names.dedup();
    names.join(" or ")
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_column_of_a_shipped_table_has_a_type() {
        let mut untyped = Vec::new();
        for kind in crate::registry().iter() {
            for output in kind.outputs.iter().filter(|output| output.path.ends_with(".parquet")) {
                let mut columns = output.typed_columns();
                if output.columns.is_empty() || columns.any(|column| column.type_name.is_none()) {
                    untyped.push(format!("{}/{}", kind.name, output.path));
                }
            }
        }
        assert!(untyped.is_empty(), "declare these with `columns!`: {untyped:?}");
    }
}
