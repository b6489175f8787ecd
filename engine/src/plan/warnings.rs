//! What a manifest may say, but probably does not mean.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use serde_json::{Map, Value};
use waymark_kind::suggestion;

use super::axes::values;
use super::inputs::{Target, user_path};
use super::shape::Shape;
use crate::command::{COMMAND, script, variable};
use crate::manifest::{Checked, Data, Fault, Field, Manifest, Scope, references};

/// The most warnings that a plan has.
const MOST: usize = 10;

pub(super) fn all(manifest: &Manifest, shapes: &[Shape]) -> Checked<Vec<Fault>> {
    let namesake = manifest.namesake.iter().map(|other| {
        manifest.study_span.fault(format!(
            "{other} is also the study `{}`, so this one's results go to {}; give it its own name",
            manifest.study,
            manifest.results().display()
        ))
    });
    let results = manifest.results().canonicalize().ok();
    let of_stages = shapes.iter().flat_map(|shape| {
        let faults = undeclared_variables(manifest, shape).into_iter();
        let in_results =
            results.iter().flat_map(|results| inputs_in_results(manifest, shape, results));
        faults.chain(in_results).map(|fault| fault.of(&shape.spec.name))
    });
    Ok(namesake
        .chain(unused_axes(&manifest.params, shapes)?.into_iter().rev())
        .chain(of_stages)
        .take(MOST)
        .collect())
}

/// The `$WITH_` and `$IN_` variables that a script reads and its stage does not set.
fn undeclared_variables(manifest: &Manifest, shape: &Shape) -> Vec<Fault> {
    let (spec, text) = (shape.spec, shape.spec.run.text("").unwrap_or_default());
    let mut declared: Vec<_> =
        shape.inputs.iter().map(|input| variable("IN", &input.name)).collect();
    match &spec.with.data {
        _ if shape.kind.name != COMMAND => return Vec::new(),
        Data::Map(fields) => declared.extend(fields.iter().map(|own| variable("WITH", &own.name))),
        // `with` is a reference to a map.
        _ => {
            let points = shape.sweep.points(0);
            let axes = values(&points);
            let with = Scope { params: &manifest.params, axes: &axes }.fill(&spec.with, &mut 0);
            let names = with.iter().flat_map(|with| with.as_object()).flat_map(|map| map.keys());
            declared.extend(names.map(|name| variable("WITH", name)));
        }
    }
    let undeclared = script::variables_read(text)
        .into_iter()
        .filter(|name| !declared.iter().any(|own| own == name));
    let fault = |name: &str| {
        let (place, hint) =
            (if name.starts_with("IN_") { "inputs" } else { "with" }, suggestion(name, &declared));
        spec.run.span.fault(format!("`${name}` is empty, as `{place}` does not declare it; {hint}"))
    };
    undeclared.map(fault).collect()
}

/// The inputs that point into the study's own results, which hold what an earlier run left.
fn inputs_in_results(manifest: &Manifest, shape: &Shape, results: &Path) -> Vec<Fault> {
    let paths = shape.inputs.iter().filter_map(|input| {
        let Target::Path(node) = &input.target else { return None };
        let points = shape.sweep.points(0);
        let axes = values(&points);
        let path =
            user_path(manifest, &Scope { params: &manifest.params, axes: &axes }, node).ok()?;
        // All but its last part is resolved already.
        let path = if path.is_symlink() { path.canonicalize().ok()? } else { path };
        Some((input, path.strip_prefix(results).ok()?.to_owned()))
    });
    let fault = |(input, path): (&super::inputs::Input, PathBuf)| {
        let parts =
            path.iter().map(|part| part.to_string_lossy()).filter(|part| !part.contains('='));
        let (name, output) = (&input.name, parts.collect::<Vec<_>>().join("/"));
        input.span.fault(format!(
            "input `{name}` is in the study's results, and so is what an earlier run left; to read \
             it from its stage, write `{output}`"
        ))
    };
    paths.map(fault).collect()
}

/// A warning for each axis that makes copies of one job, because no stage that has it uses it.
/// Gathered, they would pass for replicates.
fn unused_axes(params: &Map<String, Value>, shapes: &[Shape]) -> Checked<Vec<Fault>> {
    let mut used: Vec<HashSet<String>> = vec![HashSet::new(); shapes.len()];
    let mut warnings = Vec::new();
    for (index, shape) in
        shapes.iter().enumerate().rev().filter(|(_, shape)| !shape.sweep.0.is_empty())
    {
        let Shape { spec, sweep, .. } = shape;
        let mut own = std::mem::take(&mut used[index]);
        for node in [&spec.with, &spec.inputs, &spec.matrix] {
            // In a `matrix`, a parameter wins over an axis of its name.
            let is_axis =
                |name: &String| !(std::ptr::eq(node, &spec.matrix) && params.contains_key(name));
            own.extend(references(node)?.into_iter().map(|(name, _)| name).filter(is_axis));
        }
        own.retain(|name| sweep.axis(name).is_some());
        let inherited =
            |name: &str| shape.reads().any(|read| shapes[read].sweep.axis(name).is_some());
        for Field { name, span, .. } in spec.matrix.fields("")? {
            if !own.contains(&**name)
                && !inherited(name)
                && sweep.axis(name).is_some_and(|axis| axis.points.len() > 1)
            {
                let why = format!(
                    "nothing uses `${{{name}}}`, so the jobs along this axis are all the same; pass it on under `with`"
                );
                warnings.push(span.fault(why).of(&spec.name));
            }
        }
        shape.reads().for_each(|read| used[read].extend(own.iter().cloned()));
    }
    Ok(warnings)
}
