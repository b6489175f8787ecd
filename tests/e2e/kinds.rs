//! What must hold of every kind, on one study that uses them all.

use serde_json::{Value, json};
use waymark_table::Table;

use crate::project::{Output, Project, copy_in, files, python};

pub const FIXTURE: &str = "tests/fixtures/every-kind";

/// The study after a run on `cores`, and its manifest.
fn every_kind(cores: usize) -> (Project, Value) {
    every_kind_and("", cores)
}

/// The same, with `stages` added to the end of the manifest.
pub fn every_kind_and(stages: &str, cores: usize) -> (Project, Value) {
    let project = Project::empty();
    copy_in(&project, FIXTURE, ".");
    project.write("study.yaml", project.read("study.yaml") + stages);
    Output::of(
        project.command(&format!("run @ -j {cores}")).env("WAYMARK_DATA", ".").output().unwrap(),
    )
    .exits(0);
    let manifest =
        serde_saphyr::from_str(&project.read("study.yaml").replace(" y:", " 'y':")).unwrap();
    (project, manifest)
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
        for (name, schema) in kind.schema()["properties"].as_object().into_iter().flatten() {
            let unset =
                if schema["type"] == "boolean" { json!(false) } else { schema["default"].clone() };
            base.as_object_mut().unwrap().entry(name).or_insert(unset);
        }
        let mut pool = json!([true, false, 1, 2, 3, 4, 8, 300, 0.25, 0.1, ";", "edges", [1], [0, 1], ["edges"], ["nodes", "edges"], {"edges": 1}, {"value": "edges"}, {"rank": 2}, {"folds": 3}, {"axis": "seed", "values": [0, 1, 2], "first": 2}, [{"text": "edges", "weight": "edges"}], [{"ablate": {"layer": 0}}]]);
        let pool = pool.as_array_mut().unwrap();
        strings(kind.schema(), pool);
        let (before, read) =
            (key(stage, &base).expect(stage), kind.configure(&base).unwrap().params());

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
                // No valid manifest changes it alone, so check that it changes the hashed parameters.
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
