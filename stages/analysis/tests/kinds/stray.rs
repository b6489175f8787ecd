//! One stray value makes text of a CSV file's whole column.

use serde_json::{Value, json};
use waymark_kind::Job;

use crate::registry;

const CSV: &str = "seed,epoch,accuracy\n0,1,0.5\n0,NA,0.6\n0,(3),0.7\n0,4,0.8\n";
const JSONL: &str = "{\"epoch\":1,\"accuracy\":1}\n{\"epoch\":2,\"accuracy\":1}\n{\"epoch\":\"(3)\",\"accuracy\":1}";

fn run_on(text: &str, kind: &str, with: &Value) -> anyhow::Result<()> {
    let folder = tempfile::tempdir()?;
    let file = folder.path().join("runs");
    std::fs::write(&file, text)?;
    let job = Job::in_folder(folder.path(), &[("table", &file)])?;
    registry().get(kind).unwrap().configure(with)?.run(&job)
}

#[test]
fn every_use_as_numbers_names_the_input_row_and_value() {
    let claim = |more: Value| {
        let base = json!({"id": "c", "statement": "s", "value": "accuracy", "above": 0});
        json!({"judge": false, "claims": [crate::merged(base, more)]})
    };
    let summary = |filter: Value| json!({"values": "accuracy", "where": {"epoch": filter}});
    let uses = [
        ("table.summary", json!({"values": "epoch"})),
        ("table.summary", summary(json!(1))),
        ("table.summary", summary(json!(3))),
        ("table.summary", summary(json!({"not": 1}))),
        ("table.summary", summary(json!({"at_least": 1}))),
        ("claims", claim(json!({"measure": "last"}))),
        ("claims", claim(json!({"where": {"epoch": 4}}))),
        ("report", json!({"plots": [{"x": "epoch", "y": "accuracy"}]})),
        ("report", json!({"plots": [{"x": "accuracy", "y": "epoch"}]})),
        ("report", json!({"tables": [{"where": {"epoch": 4}}]})),
        ("report", json!({"tables": [{"sort": "epoch"}]})),
    ];
    for text in [CSV, JSONL] {
        for (kind, with) in &uses {
            let error = format!("{:#}", run_on(text, kind, with).expect_err(&with.to_string()));
            let cause =
                "input `table`: column `epoch` must hold numbers, but data row 3 has \"(3)\"";
            assert!(error.ends_with(cause), "{with}: {error}");
        }
    }
}

#[test]
fn a_column_of_labels_still_serves_as_text() {
    let text = "hops,share\n2,0.5\n3,0.3\nother,0.2\n";
    run_on(text, "report", &json!({"plots": [{"x": "hops", "y": "share"}]})).unwrap();
    let summary = |hops: Value| {
        run_on(text, "table.summary", &json!({"values": "share", "where": {"hops": hops}}))
    };
    summary(json!(["2", "other"])).unwrap();
    assert!(format!("{:#}", summary(json!(2)).unwrap_err()).ends_with("data row 3 has \"other\""));
}
