use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::{Value, json};
use waymark_table::{Cell, Table};

use crate::{Done, cell, failure, fault, merged, run, run_with_files, table_of};

/// One row in five is bad, and those come last. `x` and `y` tell only together, by having one
/// sign; `gap` tells by being null; `noise` does not tell.
fn answers() -> Table {
    let mut rng = ChaCha8Rng::seed_from_u64(0);
    let row = |at: i32| {
        let (bad, x, y) = (at >= 400, rng.random_range(-1.0..1.0f64), rng.random::<f64>());
        let y = y.copysign(if bad { x } else { -x });
        json!([at % 2, x, y, (!bad).then_some(x), rng.random::<f64>(), bad])
    };
    table_of(&["set", "x", "y", "gap", "noise", "bad"], (0..500).map(row).collect())
}

fn train(more: Value, table: &Table) -> Done {
    let features = json!({"both": ["x", "y"], "gap": ["gap", "noise"], "noise": "noise"});
    let with = json!({"label": "bad", "features": features, "trees": 40, "resamples": 100});
    run("detector.train", &merged(with, more), &[("table", table)]).unwrap()
}

fn score(detector: &str, with: Value, table: &Table) -> anyhow::Result<Done> {
    let file = tempfile::NamedTempFile::new()?;
    std::fs::write(&file, detector)?;
    run_with_files("detector.score", &with, &[("table", table)], &[("detector", file.path())])
}

fn column(table: &Table, name: &str) -> Vec<Cell> {
    (0..table.rows.len()).map(|row| cell(table, row, name).clone()).collect()
}

#[test]
fn it_learns_what_tells_and_not_what_does_not() {
    let metrics = train(json!({}), &answers()).table("metrics.parquet");
    let figure = |row, name| cell(&metrics, row, name).as_f64().unwrap();
    assert!(figure(0, "auc") > 0.95 && figure(1, "auc") > 0.95, "{metrics:?}");
    assert!(figure(2, "auc_low") < 0.5 && 0.5 < figure(2, "auc_high"), "{metrics:?}");
    assert_eq!(["n_train", "n", "positives"].map(|name| figure(0, name)), [400.0, 100.0, 20.0]);
}

#[test]
fn the_test_rows_have_no_say_in_the_trees_or_thresholds() {
    let (mut table, with) =
        (answers(), json!({"baselines": "noise", "features": {"both": ["x", "y"]}}));
    let before = train(with.clone(), &table);
    for (row, part) in table.rows.iter_mut().zip(column(&before.table("split.parquet"), "part")) {
        if part == "test".into() {
            row[1..5].fill(7.0.into());
        }
    }
    let after = train(with, &table);
    assert!(before.text("detector.json") == after.text("detector.json"));
    let [before, after] = [before, after].map(|done| done.table("metrics.parquet"));
    assert_eq!(column(&before, "threshold"), column(&after, "threshold"));
    assert_eq!(column(&after, "auc"), [0.5.into(), 0.5.into()]);
}

#[test]
fn each_setting_changes_the_scores() {
    let scores = |more| column(&train(more, &answers()).table("split.parquet"), "score_noise");
    let usual = scores(json!({}));
    assert_eq!(usual, scores(json!({})));
    for more in [
        json!({"seed": 1}),
        json!({"subsample": 1}),
        json!({"depth": 2}),
        json!({"bins": 8}),
        json!({"rate": 0.3}),
    ] {
        assert_ne!(usual, scores(more.clone()), "{more}");
    }
    let mean = |scores: Vec<Cell>| scores.iter().filter_map(Cell::as_f64).sum::<f64>() / 500.0;
    assert!(mean(usual) > 0.4 && mean(scores(json!({"balance": false}))) < 0.25);
}

#[test]
fn a_saved_detector_scores_each_group_as_it_did_in_training() {
    let done = train(json!({"by": "set"}), &answers());
    let (detector, mut split) = (done.text("detector.json"), done.table("split.parquet"));
    split.rows[0][0] = 2.into();
    let scored = score(&detector, json!({}), &split).unwrap();
    let null = "the scores of 1 row are null: the detector was not trained on set=2";
    assert!(scored.warnings.contains(&null.to_owned()), "{:?}", scored.warnings);
    let scored = scored.table("scored.parquet");
    for set in ["both", "gap", "noise"] {
        let [old, new] =
            ["table_score", "score"].map(|head| column(&scored, &format!("{head}_{set}")));
        assert_eq!((&new[0], &new[1..]), (&Cell::Null, &old[1..]));
    }
}

#[test]
fn a_detector_of_one_class_scores_nulls() {
    let done = train(json!({"where": {"bad": true}}), &answers());
    let cause = "`bad` is true in 100 and false in 0 of the rows, and a detector needs 2 of each";
    assert_eq!(done.warnings.last().unwrap(), cause);
    let scored = score(&done.text("detector.json"), json!({"sets": "both"}), &answers()).unwrap();
    assert!(scored.warnings[0].ends_with("had too few rows to be trained"));
    assert_eq!(column(&scored.table("scored.parquet"), "score_both"), vec![Cell::Null; 500]);
}

#[test]
fn a_wrong_detector_or_table_is_refused() {
    let (good, table) = (train(json!({"trees": 2}), &answers()).text("detector.json"), answers());
    let narrow = table_of(&["x"], json!([[1]]));
    let cases = [
        (good[..200].to_owned(), json!({}), &table, "is not a detector"),
        (good.replace("\"format\":1", "\"format\":2"), json!({}), &table, "it has format 2"),
        (good.replace("\"left_child\":1,", "\"left_child\":0,"), json!({}), &table, "do not fit"),
        (good.clone(), json!({"sets": "boht"}), &table, "did you mean `both`?"),
        (good, json!({}), &narrow, "the detector reads: no column `y`"),
    ];
    for (detector, with, table, cause) in cases {
        let error = format!("{:#}", score(&detector, with, table).unwrap_err());
        assert!(error.contains(cause), "{error}");
    }
}

/// The second of a row's three numbers tells its label. The first two rows have no numbers.
fn states() -> Table {
    let mut rng = ChaCha8Rng::seed_from_u64(0);
    let row = |at: i32| {
        let (bad, [a, b]) = (at % 4 == 0, rng.random::<[f64; 2]>());
        let state = json!([a, b + 0.8 * f64::from(bad), 0.1]);
        let states = [json!(null), json!([]), state];
        json!([states[at.min(2) as usize], bad])
    };
    table_of(&["state", "bad"], (0..200).map(row).collect())
}

#[test]
fn a_regression_on_lists_is_saved_and_wants_lists_of_one_length() {
    let with = json!({"label": "bad", "features": {"probe": "state"}, "linear": "probe"});
    let done = train(with.clone(), &states());
    assert!(cell(&done.table("metrics.parquet"), 0, "auc").as_f64().unwrap() > 0.9);
    let (detector, mut table) = (done.text("detector.json"), states());
    let scored = score(&detector, json!({}), &table).unwrap().table("scored.parquet");
    assert_eq!(column(&scored, "score_probe"), column(&done.table("split.parquet"), "score_probe"));

    table.rows[5][0] = vec![1.0, 2.0].into();
    let ragged = failure("detector.train", &with, &[("table", &table)]);
    assert!(
        ragged.contains("`state` has 2 numbers in data row 6, and 3 in an earlier"),
        "{ragged}"
    );
    table.rows.drain(..5);
    table.rows.truncate(1);
    let narrow = score(&detector, json!({}), &table).unwrap_err().to_string();
    assert!(narrow.contains("`probe` has 2 numbers a row, and had 3"), "{narrow}");
    let misspelt = merged(with, json!({"linear": "prob"}));
    assert!(fault("detector.train", &misspelt, &[("table", &table)]).contains("mean `probe`?"));
}

/// Each question has four rows with one label, which is random, and one `x`. `length` tells the
/// label, and `echo` tells only what `length` does.
fn repeated_questions() -> Table {
    let (mut rng, mut rows) = (ChaCha8Rng::seed_from_u64(0), Vec::new());
    for question in 0..150 {
        let (bad, x) = (rng.random_bool(0.4), rng.random::<f64>());
        for _ in 0..4 {
            let length = rng.random_range(0..4) + 2 * i32::from(bad);
            rows.push(json!([question, x, length, -f64::from(length) - rng.random::<f64>(), bad]));
        }
    }
    table_of(&["question", "x", "length", "echo", "bad"], rows.into())
}

fn cross_validate(settings: Value, table: &Table) -> Done {
    let with = json!({"features": {"x": "x"}, "baselines": "echo", "cross_validation": settings});
    train(with, table)
}

#[test]
fn grouped_folds_stop_a_detector_from_recognising_its_questions() {
    let auc = |settings, name| {
        let metrics = cross_validate(settings, &repeated_questions()).table("cv_metrics.parquet");
        cell(&metrics, 0, name).as_f64().unwrap()
    };
    assert!(auc(json!({"repeats": 1}), "auc_low") > 0.7);
    assert!(auc(json!({"repeats": 1, "group": "question"}), "auc_low") < 0.5);
}

#[test]
fn a_baseline_is_turned_round_and_tells_nothing_once_its_confounder_is_fixed() {
    let done = cross_validate(json!({"repeats": 3, "confounder": "length"}), &repeated_questions());
    let metrics = done.table("cv_metrics.parquet");
    let figure = |name| cell(&metrics, 1, name).as_f64().unwrap();
    assert!(figure("flipped") == 1.0 && figure("auc_low") > 0.8, "{metrics:?}");
    assert!(figure("adjusted_auc_low") < 0.5 && 0.5 < figure("adjusted_auc_high"), "{metrics:?}");
}

#[test]
fn too_few_questions_for_the_folds_give_nulls_and_a_warning() {
    let mut table = repeated_questions();
    table.rows.truncate(24);
    let done = cross_validate(json!({"group": "question"}), &table);
    assert_eq!(column(&done.table("cv_metrics.parquet"), "auc"), [Cell::Null, Cell::Null]);
    assert!(done.warnings.concat().contains("each of 5 folds to hold both classes of `bad`"));
}
