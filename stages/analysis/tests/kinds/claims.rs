use anyhow::Result;
use serde_json::{Value, json};
use waymark_table::{Cell, Table};

use crate::{Done, assert_figures, cell, fault, merged, metrics, run};

/// A stage of one claim about accuracy under fixed packing.
fn stage(claim: Value) -> Value {
    let base = json!({"id": "c", "statement": "It holds", "where": {"packing": "fixed"}, "value": "accuracy"});
    json!({"claims": [merged(base, claim)]})
}

fn judge(claim: Value, table: &Table) -> Result<Table> {
    Ok(run("claims", &stage(claim), &[("metrics", table)])?.table("claims.parquet"))
}

fn text(table: &Table, column: &str) -> String {
    cell(table, 0, column).to_string()
}

#[test]
fn the_verdict_follows_the_whole_interval() {
    for (bound, verdict) in [(0.27, "reproduced"), (0.28, "inconclusive"), (0.37, "not reproduced")]
    {
        let claims =
            judge(json!({"measure": "drop", "at_least": bound, "paper": 0.139}), &metrics())
                .unwrap();
        assert_eq!(text(&claims, "verdict"), verdict);
        assert_eq!(text(&claims, "paper"), "0.139");
        assert_figures(
            &claims,
            0,
            &[("value", 0.32), ("low", 0.270317), ("high", 0.369683), ("n", 3.0)],
        );
        assert_eq!(cell(&claims, 0, "replicates"), &vec!["seed=0", "seed=1", "seed=2"].into());
    }
}

#[test]
fn row_order_does_not_matter() {
    let claim = json!({"measure": "peak_share", "between": [0, 0.5]});
    let mut reversed = metrics();
    reversed.rows.reverse();
    assert_eq!(judge(claim.clone(), &reversed).unwrap(), judge(claim, &metrics()).unwrap());
}

#[test]
fn a_contrast_is_paired_by_seed() {
    // Both sides vary by seed, and their difference does not.
    let minus = json!({"where": {"packing": "reshuffled"}});
    let claims =
        judge(json!({"measure": "max", "minus": minus, "near": -0.15, "within": 1e-9}), &metrics())
            .unwrap();
    assert_eq!(text(&claims, "verdict"), "reproduced");

    let claim =
        json!({"where": {"packing": "fixed", "epoch": 1}, "minus": {"value": "loss"}, "below": 0});
    assert_figures(&judge(claim, &metrics()).unwrap(), 0, &[("value", -0.8)]);

    let mut lacking = metrics();
    lacking.rows.truncate(20);
    let error = judge(json!({"measure": "max", "minus": minus, "below": 0}), &lacking).unwrap_err();
    assert_eq!(format!("{error:#}"), "claim `c`: seed=2 has rows on only one side of `minus`");
}

#[test]
fn a_contrast_may_span_two_tables() {
    let rows = (0..3).rev().map(|seed| {
        vec![seed.into(), "fixed".into(), 9.into(), (0.6 + 0.1 * f64::from(seed)).into()]
    });
    let tuned =
        Table { rows: rows.collect(), ..Table::new(["seed", "packing", "epoch", "accuracy"]) };
    let with =
        stage(json!({"table": "tuned", "measure": "last", "minus": {"table": "base"}, "above": 0}));
    let claims = run("claims", &with, &[("tuned", &tuned), ("base", &metrics())])
        .unwrap()
        .table("claims.parquet");
    assert_figures(&claims, 0, &[("value", 0.2), ("low", -0.048414)]);
}

#[test]
fn one_run_is_inconclusive_unless_exact() {
    let table = Table::of_row([("packing", "fixed".into()), ("accuracy", 1377.into())]);
    let claims = judge(json!({"near": 1406, "within": 50}), &table).unwrap();
    assert_eq!(
        [text(&claims, "verdict"), text(&claims, "note")],
        ["inconclusive", "one run gives no interval"]
    );
    let claims = judge(json!({"near": 1406, "within": 50, "exact": true}), &table).unwrap();
    assert_eq!(text(&claims, "verdict"), "reproduced");

    let error =
        judge(json!({"measure": "max", "above": 0, "exact": true}), &metrics()).unwrap_err();
    assert!(
        format!("{error:#}").contains("marked `exact`, but its replicates run from 0.8 to 0.84")
    );
}

#[test]
fn ambiguous_rows_name_the_forgotten_column() {
    let error = |claim| {
        let with = merged(stage(claim), json!({"judge": false}));
        format!("{:#}", run("claims", &with, &[("metrics", &metrics())]).unwrap_err())
    };
    let message = error(json!({"where": {}, "measure": "mean", "above": 0}));
    assert!(
        message.contains("several rows have seed=0, epoch=1, and they differ in `packing`"),
        "{message}"
    );
    assert!(
        error(json!({"above": 0})).ends_with("`epoch`: pick one in `where`, or give a `measure`")
    );

    let pooled =
        json!({"where": {}, "measure": "first", "across": ["seed", "packing"], "above": 0});
    assert_figures(&judge(pooled, &metrics()).unwrap(), 0, &[("n", 6.0), ("value", 0.15)]);
}

#[test]
fn a_seed_without_a_value_is_never_left_out() {
    let mut table = metrics();
    table.rows[10][3] = f64::NAN.into();
    let done =
        run("claims", &stage(json!({"measure": "drop", "above": 0})), &[("m", &table)]).unwrap();
    assert_eq!(
        done.warnings,
        ["claim `c`: `accuracy` is null or not finite at epoch=3 for seed=1"]
    );
    let claims = done.table("claims.parquet");
    assert_eq!([text(&claims, "verdict"), text(&claims, "value")], ["inconclusive", ""]);

    let claims =
        judge(json!({"measure": "rises_to", "level": 0.81, "below": 9}), &metrics()).unwrap();
    assert_eq!(text(&claims, "note"), "`accuracy` never comes to 0.81 for seed=0");
    assert_eq!(cell(&claims, 0, "values"), &vec![None, Some(2.0), Some(2.0)].into());
}

#[test]
fn a_seed_that_stopped_early_is_warned_of() {
    let mut table = metrics();
    table.rows.remove(19);
    let warnings =
        |claim| run("claims", &stage(claim), &[("m", &table)]).unwrap().warnings.concat();
    let last_epoch = json!({"where": {"packing": "fixed", "epoch": 4}, "above": 0});
    assert_eq!(
        warnings(last_epoch),
        "claim `c`: seed=2 has no row with epoch = 4, packing = fixed"
    );
    assert!(
        warnings(json!({"measure": "last", "above": 0})).contains("different ranges of `epoch`")
    );
    assert_eq!(
        warnings(
            json!({"where": {"packing": "fixed", "seed": [0, 1]}, "measure": "last", "above": 0})
        ),
        ""
    );
}

#[test]
fn an_unexpected_verdict_is_unmet_unless_switched_off() {
    let outcome = |expect: Value, switches: Value| -> Done {
        let with =
            merged(stage(json!({"measure": "drop", "at_most": 0.1, "expect": expect})), switches);
        run("claims", &with, &[("metrics", &metrics())]).unwrap()
    };
    let failed = outcome(json!("reproduced"), json!({}));
    assert!(failed.unmet[0].starts_with("claim `c` is not reproduced, but should be reproduced"));
    assert_eq!(text(&failed.table("claims.parquet"), "expected"), "reproduced");
    assert!(outcome(json!(["inconclusive", "not_reproduced"]), json!({})).unmet.is_empty());
    assert!(outcome(Value::Null, json!({})).unmet.is_empty());
    for (switch, verdict) in [("enforce", "not reproduced"), ("judge", "not judged")] {
        let done = outcome(json!("reproduced"), json!({switch: false}));
        let claims = done.table("claims.parquet");
        assert!(done.unmet.is_empty());
        assert_eq!([text(&claims, "verdict"), text(&claims, "expected")], [verdict, ""]);
        assert_figures(&claims, 0, &[("value", 0.32)]);
    }
}

#[test]
fn absent_rows_are_an_error_only_when_judging() {
    let with = stage(json!({"where": {"epoch": 49}, "above": 0}));
    let cause = "no row has epoch = 49: `epoch` holds 1, 2, 3, 4";
    assert!(
        format!("{:#}", run("claims", &with, &[("m", &metrics())]).unwrap_err()).ends_with(cause)
    );
    let done = run("claims", &merged(with, json!({"judge": false})), &[("m", &metrics())]).unwrap();
    let claims = done.table("claims.parquet");
    assert_eq!((text(&claims, "note").as_str(), cell(&claims, 0, "value")), (cause, &Cell::Null));
}

#[test]
fn slips_are_found_by_check() {
    let cases = [
        (json!({"value": "acuracy"}), "claims[0].value: input `metrics` has no column `acuracy`"),
        (json!({"measure": "dorp"}), "did you mean `drop`?"),
        (json!({"measure": "drop", "along": "step"}), "claims[0].along: input `metrics` has no"),
        (json!({"along": "loss"}), "needs a `measure`"),
        (json!({"across": "sed"}), "did you mean `seed`?"),
        (json!({"table": "metric"}), "did you mean `metrics`?"),
        (json!({"minus": {"value": "los"}}), "claims[0].minus.value"),
        (json!({"minus": {"where": {"packing": ["fixed"]}}}), "always 0"),
        (json!({"measure": "rises_to"}), "needs a `level`"),
        (json!({"level": 1}), "have a level"),
        (json!({"below": 1}), "exactly one test"),
        (json!({"above": null}), "exactly one test"),
        (json!({"above": null, "near": 1}), "add `within`"),
        (json!({"above": null, "between": [2, 1]}), "lower end"),
        (json!({"expect": "not reproduced"}), "did you mean `not_reproduced`?"),
    ];
    let table = metrics();
    for (claim, expected) in cases {
        let message =
            fault("claims", &stage(merged(json!({"above": 0}), claim)), &[("metrics", &table)]);
        assert!(message.contains(expected), "{message}");
    }
    let one = stage(json!({"above": 0}));
    assert!(fault("claims", &one, &[("a", &table), ("b", &table)]).contains("`table` is missing"));
    let twice = json!({"claims": [one["claims"][0], one["claims"][0]]});
    assert_eq!(fault("claims", &twice, &[("a", &table)]), "claims[1].id: two claims are `c`");
}
