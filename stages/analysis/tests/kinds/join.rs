use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;

use crate::{failure, fault, metrics, run, table_of};

proptest! {
    #![proptest_config(ProptestConfig { cases: 32, rng_seed: RngSeed::Fixed(0), ..Default::default() })]

    #[test]
    fn a_join_is_what_nested_loops_give(
        ours in prop::collection::vec(prop::option::of(0..6), 0..10),
        theirs in prop::collection::btree_map(prop::option::of(0..6), 0..99, 0..6),
        inner: bool,
    ) {
        let left = table_of(&["id", "x"], ours.iter().zip(0..).map(|row| json!(row)).collect());
        let right = table_of(&["id", "x"], theirs.iter().map(|(id, x)| json!([id.map(f64::from), x])).collect());
        let with = json!({"on": "id", "how": if inner { "inner" } else { "left" }});
        let done = run("table.join", &with, &[("table", &left), ("more", &right)]).unwrap();
        let rows = ours.iter().zip(0..).filter_map(|(id, x)| {
            let found = theirs.iter().find(|row| id.is_some() && row.0 == id).map(|row| row.1);
            (found.is_some() || !inner).then(|| json!([id, x, found]))
        });
        prop_assert_eq!(done.table("joined.parquet"), table_of(&["id", "x", "more_x"], rows.collect()));
    }
}

#[test]
fn a_table_joins_itself_and_lost_rows_are_counted() {
    let with = json!({
        "on": ["seed", "epoch"],
        "how": "inner",
        "rows": {"table": {"packing": "fixed"}, "other": {"packing": "reshuffled", "epoch": 3}},
        "columns": {"table": "accuracy", "other": "accuracy"},
    });
    let done = run("table.join", &with, &[("table", &metrics()), ("other", &metrics())]).unwrap();
    let rows = (0..3).map(|seed| json!([seed, 3, 0.7, 0.9])).collect();
    assert_eq!(
        done.table("joined.parquet"),
        table_of(&["seed", "epoch", "accuracy", "other_accuracy"], rows)
    );
    assert_eq!(
        done.warnings,
        ["input `other`: no match for 9 of 12 rows, such as seed=0, epoch=1; dropped"]
    );
}

#[test]
fn keys_that_repeat_or_cannot_match_are_refused() {
    let (table, texts) = (metrics(), table_of(&["seed"], json!([["0"]])));
    let twins = failure("table.join", &json!({"on": "seed"}), &[("table", &table), ("b", &table)]);
    assert!(
        twins.starts_with("input `b`: several rows have seed=0, and they differ in `epoch`"),
        "{twins}"
    );
    let types = failure("table.join", &json!({"on": "seed"}), &[("table", &table), ("b", &texts)]);
    assert!(types.ends_with("text never matches a number"), "{types}");
    for (with, cause) in [
        (json!({"on": "epoch"}), "input `b` has no column `epoch`"),
        (json!({"on": "seed", "rows": {"c": {"seed": 1}}}), "no input `c`"),
        (json!({"on": "seed", "columns": {"table": "los"}}), "did you mean `loss`?"),
    ] {
        let message = fault("table.join", &with, &[("table", &table), ("b", &texts)]);
        assert!(message.contains(cause), "{message}");
    }
}
