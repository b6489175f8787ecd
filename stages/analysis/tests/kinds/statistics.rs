//! The `stats.*` kinds on figures worked by hand or published, and on too few rows. SciPy checks
//! them at large in `tests/e2e/published.rs`.

use serde_json::{Value, json};
use waymark_table::{Cell, Table};

use crate::{assert_figures, cell, failure, fault, merged, run, table_of};

/// The extra hours of sleep in Student's paper of 1908.
fn sleep() -> Table {
    let hours = [
        [0.7, -1.6, -0.2, -1.2, -0.1, 3.4, 3.7, 0.8, 0.0, 2.0],
        [1.9, 0.8, 1.1, 0.1, -0.1, 4.4, 5.5, 1.6, 4.6, 3.4],
    ];
    let rows = (1..).zip(hours).flat_map(|(drug, own)| own.map(|extra| json!([drug, extra])));
    table_of(&["drug", "extra"], rows.collect())
}

fn stages() -> [(&'static str, &'static str, Value); 5] {
    [
        ("stats.compare", "compare.parquet", json!({"group": "bad", "values": "x"})),
        ("stats.correlate", "correlations.parquet", json!({"columns": ["x", "bad"]})),
        ("stats.quadrants", "quadrants.parquet", json!({"x": "x", "y": "y", "values": "bad"})),
        ("stats.roc", "auc.parquet", json!({"label": "bad", "scores": ["x", "-y"]})),
        (
            "detector.train",
            "metrics.parquet",
            json!({"label": "bad", "features": {"all": ["x", "y"]}, "baselines": "x", "trees": 3, "subsample": 0.1}),
        ),
    ]
}

#[test]
fn the_sleep_data_gives_the_textbook_figures() {
    let compare = |more| {
        let with = merged(json!({"group": "drug", "values": "extra"}), more);
        run("stats.compare", &with, &[("table", &sleep())]).unwrap().table("compare.parquet")
    };
    let figures = [
        ("median_a", 0.35),
        ("difference_low", -3.3654832),
        ("difference_high", 0.2054832),
        ("t", -1.8608135),
        ("p", 0.0791867),
        ("welch_df", 17.7764735),
        ("welch_p", 0.0793941),
        ("d", -0.8321811),
    ];
    assert_figures(&compare(json!({})), 0, &figures);
    assert_eq!(compare(json!({"b": 2})), compare(json!({})));
    assert_figures(&compare(json!({"a": 2})), 0, &[("t", 1.8608135)]);
}

/// Example (a) of Newcombe (1998), "Interval estimation for the difference between independent
/// proportions": 56 of 70 against 48 of 80.
#[test]
fn rates_in_quadrants_have_newcombes_interval() {
    let rows = |place: [i32; 2], hits: i32, all: i32| {
        (0..all).map(move |at| json!([place[0], place[1], at < hits]))
    };
    let table =
        table_of(&["x", "y", "hit"], rows([1, 1], 56, 70).chain(rows([0, 0], 48, 80)).collect());
    let with = json!({"x": "x", "y": "y", "values": "hit"});
    let done = run("stats.quadrants", &with, &[("table", &table)]).unwrap();
    assert_eq!(done.warnings, ["`hit` has 0 values in Q2", "`hit` has 0 values in Q4"]);
    assert_figures(&done.table("quadrants.parquet"), 2, &[("rows", 80.0), ("mean", 0.6)]);
    let contrasts = done.table("contrasts.parquet");
    assert_eq!(contrasts.rows[1][1..3], ["Q1".into(), "Q3".into()]);
    let ends =
        ["difference_low", "difference_high"].map(|end| cell(&contrasts, 1, end).as_f64().unwrap());
    assert_eq!(ends.map(|end| format!("{end:.4}")), ["0.0524", "0.3339"]);
}

#[test]
fn too_little_data_gives_nulls_and_a_cause_and_never_nan() {
    let cases = [
        json!([]),
        json!([[1, 2, true]]),
        json!([[1, 2, true], [2, 1, false]]),
        json!([[1, 2, 1], [2, 1, 1], [3, 3, 1], [4, 5, 1], [5, 4, 1]]),
        json!([[1, 1, 0], [1, 1, 1], [1, 1, 0], [1, 1, 1], [1, 1, 1]]),
        json!([[null, null, 0], [null, null, 1], [null, null, 0], [null, null, 1]]),
        json!([[1, 2, null], [2, 1, null]]),
    ];
    for rows in cases {
        let table = table_of(&["x", "y", "bad"], rows.clone());
        for (kind, file, with) in stages() {
            let done = run(kind, &with, &[("table", &table)]).unwrap();
            let table = done.table(file);
            assert!(!done.warnings.is_empty() && !table.rows.is_empty(), "{kind} of {rows}");
            for row in &table.rows {
                let (note, figures) = row.split_last().unwrap();
                assert!(figures.iter().filter_map(Cell::as_f64).all(f64::is_finite), "{row:?}");
                assert_eq!(
                    figures.contains(&Cell::Null),
                    *note != Cell::Null,
                    "{kind} of {rows}: {row:?}"
                );
            }
        }
    }
}

#[test]
fn many_groups_with_one_fault_give_one_warning() {
    let table =
        table_of(&["head", "x", "bad"], (0..90).map(|at| json!([at / 3, at, true])).collect());
    let with = json!({"by": "head", "group": "bad", "values": "x"});
    let done = run("stats.compare", &with, &[("table", &table)]).unwrap();
    assert_eq!(
        done.warnings,
        ["head=0 and 29 more: `x` has 0 values where bad is false, and a test needs 2"]
    );
    assert_figures(&done.table("compare.parquet"), 29, &[("n_b", 3.0), ("mean_b", 88.0)]);
}

#[test]
fn a_contrast_uses_only_the_rows_that_both_scores_have() {
    // `y` is `x`, less the rows that `x` gets wrong.
    let row = |at: i32| json!([if at < 4 { 99 } else { at }, (at >= 4).then_some(at), at >= 12]);
    let table = table_of(&["x", "y", "bad"], (0..24).map(row).collect());
    let done =
        run("stats.roc", &json!({"label": "bad", "scores": ["x", "y"]}), &[("table", &table)])
            .unwrap();
    assert_figures(&done.table("auc.parquet"), 0, &[("n", 24.0), ("auc", 2.0 / 3.0)]);
    assert_figures(&done.table("auc.parquet"), 1, &[("n", 20.0), ("auc", 1.0)]);
    assert_figures(
        &done.table("contrasts.parquet"),
        0,
        &[("difference", 0.0), ("difference_low", 0.0)],
    );
}

#[test]
fn bad_values_are_named_with_their_rows() {
    let table = table_of(&["x", "y", "bad"], json!([["1", 1, 0], ["2", 2, 1], ["3?", 3, 0]]));
    for (kind, _, with) in stages() {
        let error = failure(kind, &with, &[("table", &table)]);
        assert!(
            error.contains("column `x` must hold numbers, but data row 3 has \"3?\""),
            "{error}"
        );
    }
    let table = table_of(&["x", "y", "bad"], json!([[1, 1, 0], [2, 2, 2], [3, 3, 1]]));
    let errors = stages()
        .map(|(kind, _, with)| run(kind, &with, &[("table", &table)]).err().map(|e| e.to_string()));
    assert!(errors[0].as_ref().unwrap().contains("such as 0, 1, 2; name the sides"));
    assert!(errors[3..].iter().all(|error| error.as_ref().unwrap().ends_with("data row 2 has 2")));
}

#[test]
fn slips_are_found_by_check() {
    let table = table_of(&["x", "y", "bad", "note"], json!([]));
    let cases = [
        (0, json!({"a": 1, "b": true}), "b: 1 is in `a` too"),
        (0, json!({"by": "bad"}), "no group has two sides"),
        (0, json!({"by": "note"}), "would have two columns `note`"),
        (1, json!({"columns": "x"}), "name two"),
        (2, json!({"y": "x"}), "the same column"),
        (3, json!({"scores": "-z"}), "has no column `z`"),
        (4, json!({"features": {"all": ["x", "bad"]}}), "features.all: holds the label itself"),
        (4, json!({"features": {"x": "x"}}), "the name of a feature set too"),
        (4, json!({"test_share": 1}), "test_share"),
    ];
    for (stage, more, expected) in cases {
        let (kind, _, with) = &stages()[stage];
        let message = fault(kind, &merged(with.clone(), more), &[("table", &table)]);
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn a_claim_is_judged_by_the_tables_own_interval() {
    let rows = json!([["a", 0.8, 0.7, 0.9, 0.9, null], ["b", null, null, null, 0.9, "one class"]]);
    let table = table_of(&["score", "auc", "low", "high", "confidence", "note"], rows);
    let claim = |more| {
        let base = json!({"id": "c", "statement": "s", "value": "auc", "bounds": ["low", "high"], "where": {"score": "a"}, "above": 0.5});
        json!({"claims": [merged(base, more)]})
    };
    let judged =
        |more| run("claims", &claim(more), &[("m", &table)]).unwrap().table("claims.parquet");
    for (bound, verdict) in [(0.69, "reproduced"), (0.75, "inconclusive"), (0.9, "not reproduced")]
    {
        assert_eq!(*cell(&judged(json!({"above": bound})), 0, "verdict"), verdict.into());
    }
    let report = run("report", &json!({}), &[("claims", &judged(json!({})))]).unwrap();
    assert!(report.text("report.md").contains("<sub>90% interval 0.7 to 0.9</sub>"));
    let null = judged(json!({"where": {"score": "b"}}));
    assert_eq!(*cell(&null, 0, "verdict"), "inconclusive".into());
    assert_eq!(*cell(&null, 0, "note"), "`auc` is null or not finite: one class".into());

    for (more, cause) in [
        (json!({"where": {}}), "differ in `score`"),
        (json!({"where": {"score": "c"}}), "no row has score = c"),
        (json!({"bounds": ["high", "low"]}), "`high` is above `low`"),
        (json!({"exact": true}), "cannot go with `bounds`"),
    ] {
        let error = failure("claims", &claim(more), &[("m", &table)]);
        assert!(error.contains(cause), "{error}");
    }
}
