//! What must hold of every kind, on one study that uses them all.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use waymark_table::{Cell, Table};

use crate::project::{Output, Project, REPOSITORY, copy_in, files, python};

const FIXTURE: &str = "tests/fixtures/every-kind";

/// The study after a run on `cores`, and its manifest.
fn every_kind(cores: usize) -> (Project, Value) {
    let project = Project::empty();
    copy_in(&project, FIXTURE, ".");
    Output::of(
        project.command(&format!("run @ -j {cores}")).env("WAYMARK_DATA", ".").output().unwrap(),
    )
    .exits(0);
    let manifest =
        serde_saphyr::from_str(&project.read("study.yaml").replace(" y:", " 'y':")).unwrap();
    (project, manifest)
}

#[derive(Debug, Serialize, Deserialize)]
struct Pinned {
    version: u32,
    /// None for a job that reads a model, whose last bits depend on the processor.
    key: Option<String>,
    /// A hash of everything in the outputs but fractions and weights.
    exact: String,
    /// A sum over the fractions of each table, weighted by their places.
    figures: Vec<f64>,
}

/// A list of fractions from a model stands for its entries, so that they get the same tolerance.
fn entries(cell: &Cell, from_model: bool) -> &[Cell] {
    match cell {
        Cell::List(items) if from_model && matches!(items.first(), Some(Cell::Float(_))) => items,
        other => std::slice::from_ref(other),
    }
}

fn pin(outputs: &Path, version: u32, key: Option<String>) -> Pinned {
    let (mut exact, mut figures) = (blake3::Hasher::new(), Vec::new());
    for (name, bytes) in files(outputs) {
        exact.update(name.as_bytes());
        if name.ends_with(".parquet") {
            let table = Table::read(&outputs.join(name)).unwrap();
            exact.update(table.columns.join(",").as_bytes());
            let mut sum = 0.0;
            let cells = table.rows.iter().flatten().flat_map(|cell| entries(cell, key.is_none()));
            for (cell, place) in cells.zip(1..) {
                match cell {
                    Cell::Float(value) if value.is_finite() => {
                        sum += value * f64::from(1 + place % 7)
                    }
                    other => drop(exact.update(format!("{other:?}").as_bytes())),
                }
            }
            figures.push(sum);
        } else if !name.ends_with(".safetensors") {
            exact.update(&bytes);
        }
    }
    Pinned { version, key, exact: exact.finalize().to_hex()[..16].to_owned(), figures }
}

/// After raising a kind's version or adding a kind, write the pins anew with `WAYMARK_BLESS=1`.
#[test]
fn a_kind_gives_other_outputs_only_under_another_version() {
    let ((project, manifest), registry) = (every_kind(2), waymark::registry());
    let path = format!("{REPOSITORY}/{FIXTURE}/golden.json");
    let golden: BTreeMap<String, Pinned> =
        serde_json::from_str(&project.read("golden.json")).unwrap();
    let bless = std::env::var_os("WAYMARK_BLESS").is_some();
    let (mut now, mut unseen) =
        (BTreeMap::new(), registry.iter().map(|kind| kind.name).collect::<BTreeSet<_>>());
    for row in project.waymark("plan @ --json").exits(0).rows() {
        let job = row["job"].as_str().unwrap();
        let stage = &manifest["stages"][job.split('[').next().unwrap()];
        let kind = registry.get(stage["kind"].as_str().unwrap()).unwrap();
        unseen.remove(kind.name);
        let key = row["key"]
            .as_str()
            .filter(|_| ["model", "folder"].iter().all(|port| stage["inputs"][port].is_null()))
            .map(|key| key[..16].to_owned());
        // Without `results/`, `path` gives a report as it is stored.
        let _ = std::fs::remove_dir_all(project.path("results"));
        let new = pin(&project.stored(job), kind.version, key);

        let old = golden.get(job).filter(|old| old.version == new.version && old.key == new.key);
        assert!(
            old.is_some() || bless,
            "{job} has a new key, so users' stored results go unused; if that is meant, bless it"
        );
        if let Some(old) = old {
            let tolerance = if kind.name.starts_with("model.") { 1e-3 } else { 1e-9 };
            let close = old
                .figures
                .iter()
                .zip(&new.figures)
                .all(|(old, new)| (old - new).abs() <= tolerance * old.abs());
            assert!(
                old.exact == new.exact && close,
                "{job} changed; raise the version of `{}`\n{old:?}\n{new:?}",
                kind.name
            );
        }
        now.insert(job.to_owned(), new);
    }
    assert!(unseen.is_empty(), "{FIXTURE}/study.yaml has no stage of {unseen:?}");
    if bless {
        let lines: Vec<_> = now
            .iter()
            .map(|(job, pinned)| format!("  {}: {}", json!(job), json!(pinned)))
            .collect();
        std::fs::write(path, format!("{{\n{}\n}}\n", lines.join(",\n"))).unwrap();
    }
}

#[test]
fn outputs_are_the_same_bytes_on_any_number_of_cores() {
    let [one, many] = [1, 16].map(|cores| files(&every_kind(cores).0.path(".waymark/objects")));
    assert_eq!(one.keys().collect::<Vec<_>>(), many.keys().collect::<Vec<_>>());
}

/// Every string in `value`, among which are a schema's choices.
fn strings(value: &Value, found: &mut Vec<Value>) {
    match value {
        Value::String(text) if !text.contains(' ') && !found.contains(value) => {
            found.push(value.clone())
        }
        Value::Array(items) => items.iter().for_each(|item| strings(item, found)),
        Value::Object(map) => map.values().for_each(|item| strings(item, found)),
        _ => {}
    }
}

/// The JSON pointer of each value that holds no map.
fn leaves(value: &Value, at: String) -> Vec<String> {
    match value {
        Value::Object(map) if !map.is_empty() => {
            map.iter().flat_map(|(key, item)| leaves(item, format!("{at}/{key}"))).collect()
        }
        Value::Array(items) if items.iter().any(Value::is_object) => {
            leaves(&items[0], format!("{at}/0"))
        }
        _ => vec![at],
    }
}

#[test]
fn each_parameter_of_each_kind_changes_the_key_unless_it_is_declared_not_to() {
    let ((project, manifest), registry) = (every_kind(2), waymark::registry());
    // The key of the stage's first job, unless the manifest is refused.
    let key = |stage: &str, with: &Value| {
        let mut manifest = manifest.clone();
        manifest["stages"][stage]["with"] = with.clone();
        project.write("study.yaml", manifest.to_string());
        let rows = project.waymark(&format!("plan @ {stage} --json")).rows();
        let own = rows
            .into_iter()
            .find(|row| row["job"].as_str().unwrap().split('[').next() == Some(stage))?;
        Some(own["key"].as_str().unwrap().to_owned())
    };
    let (mut through_the_command, mut untried) = (0, Vec::new());
    for (stage, spec) in
        manifest["stages"].as_object().unwrap().iter().filter(|(_, spec)| spec["kind"] != "command")
    {
        let kind = registry.get(spec["kind"].as_str().unwrap()).unwrap();
        let with =
            spec.get("with").map_or("{}".to_owned(), Value::to_string).replace("\"${seed}\"", "0");
        let mut base = kind.configure(&serde_json::from_str(&with).unwrap()).unwrap().params();
        for name in kind.schema()["properties"].as_object().into_iter().flat_map(|map| map.keys()) {
            base.as_object_mut().unwrap().entry(name).or_insert(Value::Null);
        }
        let mut pool = json!([true, false, 1, 2, 3, 4, 8, 300, 0.25, 0.1, ";", "edges", [1], [0, 1], ["edges"], ["nodes", "edges"], {"edges": 1}, {"value": "edges"}, {"rank": 2}, [{"text": "edges", "weight": "edges"}]]);
        let pool = pool.as_array_mut().unwrap();
        strings(kind.schema(), pool);
        let (before, read) = (key(stage, &base).unwrap(), kind.configure(&base).unwrap().params());

        for leaf in leaves(&base, String::new()).into_iter().filter(|leaf| !leaf.is_empty()) {
            let changed = pool.iter().filter(|value| {
                base.pointer(&leaf).is_some_and(|old| {
                    old != *value && old.as_f64().is_none_or(|old| Some(old) != value.as_f64())
                })
            });
            let changed = changed.map(|value| {
                let mut with = base.clone();
                *with.pointer_mut(&leaf).unwrap() = value.clone();
                with
            });
            let typed: Vec<_> =
                changed.filter(|with| kind.configure(with).is_ok()).take(6).collect();
            let what = format!("{leaf} of `{}`", kind.name);
            if typed.is_empty() {
                untried.push(what);
                continue;
            }
            match typed.iter().find_map(|with| key(stage, with)) {
                Some(after) => {
                    assert_eq!(after == before, kind.not_in_key.contains(&&leaf[1..]), "{what}");
                    through_the_command += 1;
                }
                // It cannot change alone. Then it must at least reach what the key is made from.
                None => assert_ne!(kind.configure(&typed[0]).unwrap().params(), read, "{what}"),
            }
        }
    }
    assert!(untried.is_empty(), "the test has no other value for {untried:?}");
    assert!(through_the_command > 100, "{through_the_command}");
}

#[test]
fn each_table_has_its_documented_columns() {
    let ((project, manifest), registry) = (every_kind(2), waymark::registry());
    for name in project.results().into_keys().filter(|name| name.ends_with(".parquet")) {
        let (stage, file) = (name.split('/').next().unwrap(), name.rsplit('/').next().unwrap());
        let kind = registry.get(manifest["stages"][stage]["kind"].as_str().unwrap()).unwrap();
        let output = kind.outputs.iter().find(|output| output.matches(file)).expect(&name);
        assert!(!output.columns.is_empty(), "{name}");
        if let Some(documented) = output.fixed_columns() {
            assert_eq!(
                Table::read(&project.path("results/demo").join(&name)).unwrap().columns,
                documented,
                "{name}"
            );
        }
    }
}

#[test]
#[ignore = "needs WAYMARK_PYTHON"]
fn python_reads_every_table_as_waymark_does() {
    let (project, _) = every_kind(2);
    let read = python(&project, "read_results.py", &["results/demo"]).exits(0).rows().remove(0);
    assert_eq!(read["seeds"], json!([0, 1]));
    let tables: Vec<_> =
        project.results().into_keys().filter(|name| name.ends_with(".parquet")).collect();
    assert!(tables.len() > 40);
    for name in tables {
        let target = match name.split('/').collect::<Vec<_>>()[..] {
            [stage, point, file] if point.contains('=') => format!("{stage}[{point}]/{file}"),
            _ => name.clone(),
        };
        let shown = project.waymark(&format!("show @ {target} --json")).exits(0).rows();
        assert_eq!(read["tables"][&name], json!(shown), "{name}");
    }
}
