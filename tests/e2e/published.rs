//! The study on the authors' SSR and SAS records, and the statistics beside their Python peers.

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::Value;

use crate::project::{Project, python};

const PUBLISHED: &str = "pipelines/ssr-sas-published.yaml";

const STUDY: &str = "
stages:
  compare:
    kind: stats.compare
    inputs: &rows {table: {path: rows.csv}}
    with: {by: set, group: bad, values: [x, count, offset], confounder: count, confidence: 0.9}
  correlate:
    kind: stats.correlate
    inputs: *rows
    with: {by: set, columns: [x, count, offset, bad], confidence: 0.99}
  quadrants:
    kind: stats.quadrants
    inputs: *rows
    with: {by: set, x: x, y: count, values: [bad, offset]}
  roc:
    kind: stats.roc
    inputs: *rows
    with: {by: set, where: {set: [small, middle]}, label: bad, scores: [x, -count], resamples: 4000}
  detector:
    kind: detector.train
    inputs: *rows
    with: {where: {set: middle}, by: set, label: bad, features: {both: [x, count]}, baselines: x}
";

#[test]
#[ignore = "needs WAYMARK_DATA"]
fn public_data_gives_the_published_figures_and_the_expected_verdicts() {
    let project = Project::shipped();
    project.waymark(&format!("run {PUBLISHED}")).exits(0);
    for (stage, count) in [("figures", 29), ("claims", 15)] {
        let claims = project.waymark(&format!("show {PUBLISHED} {stage}/claims.parquet --json"));
        let claims = claims.exits(0).rows();
        assert_eq!(claims.len(), count);
        for claim in claims {
            assert!(claim["expected"] == claim["verdict"] && claim["low"].is_f64(), "{claim}");
        }
    }
}

/// By feature set, how far the detector is from XGBoost on the same split.
fn gaps_to_xgboost(subsample: &str, bins: &str, seeds: &str) -> Value {
    let (project, trees) = (Project::shipped(), "      trees: \"${trees}\"\n");
    let settings = format!("{trees}      subsample: {subsample}\n      bins: {bins}\n");
    project.write(PUBLISHED, project.read(PUBLISHED).replace(trees, &settings));
    project.waymark(&format!("run {PUBLISHED} detector --set resamples=100")).exits(0);
    let arguments = ["pipelines/results/ssr-sas-published/detector", subsample, bins, seeds];
    python(&project, "xgboost_parity.py", &arguments).exits(0).rows().remove(0)
}

#[test]
#[ignore = "needs WAYMARK_PYTHON and WAYMARK_DATA"]
fn python_xgboost_gets_the_detectors_auc_on_the_same_split_of_public_data() {
    let size = |gap: &Value| gap.as_f64().unwrap().abs();
    let usual = gaps_to_xgboost("0.8", "256", "5");
    assert!(size(&usual["all"]["auc"]) < 0.01, "{usual}");
    // The two libraries choose different bin edges, which matters most for a weak feature set.
    assert!(usual.as_object().unwrap().values().all(|set| size(&set["auc"]) < 0.02), "{usual}");
    // With every row, and a bin for each value, they grow the same trees until two splits have the
    // same gain and they choose differently. SSR and SAS have thousands of values, and so meet that.
    let exact = gaps_to_xgboost("1", "4096", "1");
    println!("{usual}\n{exact}");
    assert!(size(&exact["surface"]["training"]) < 1e-3, "{exact}");
    assert!(exact.as_object().unwrap().values().all(|set| size(&set["loss"]) < 0.01), "{exact}");
}

/// Groups of very different sizes, with ties, gaps, unequal variances and a large mean.
fn awkward_rows() -> String {
    let (mut rng, mut text) = (ChaCha8Rng::seed_from_u64(0), "set,x,count,offset,bad\n".to_owned());
    for (set, size) in [("small", 14), ("middle", 300), ("large", 30_000)] {
        for row in 0..size {
            let bad = u8::from(row % 3 == 0);
            let x = rng.random::<f64>() * (1.0 + 0.2 * f64::from(bad));
            let count = rng.random_range(0..6) + u8::from(x < 0.2);
            let offset = 1e4 + rng.random::<f64>().powi(3);
            let x = if row % 11 == 10 { String::new() } else { x.to_string() };
            text += &format!("{set},{x},{count},{offset},{bad}\n");
        }
    }
    text
}

#[test]
#[ignore = "needs WAYMARK_PYTHON"]
fn python_scipy_agrees_with_every_statistic() {
    let project = Project::new(STUDY);
    project.write("rows.csv", awkward_rows());
    assert_eq!(project.ran("").len(), 5);
    let agreed = python(&project, "scipy_parity.py", &["rows.csv", "results/demo"]).exits(0).rows();
    let counts = [
        ("welch_p", 9),
        ("d_tail", 6),
        ("adjusted", 6),
        ("spearman_p", 18),
        ("x_median", 24),
        ("auc_low", 2),
        ("f1", 2),
    ];
    for (figure, count) in counts {
        assert_eq!(agreed[0][figure], count, "{figure} in {}", agreed[0]);
    }
}

#[test]
#[ignore = "needs WAYMARK_PYTHON"]
fn python_statsmodels_agrees_with_cross_validation_and_the_correction() {
    let claims = (0..12).map(|at| {
        format!("{{id: c{at}, statement: S, value: weak, across: id, above: -0.{}}}", 24 + 2 * at)
    });
    let project = Project::new(&format!(
        "
stages:
  detector:
    kind: detector.train
    inputs: {{table: {{path: rows.csv}}}}
    with:
      {{label: bad, features: {{both: [length, weak]}}, baselines: [weak, length], trees: 10,
       cross_validation: {{folds: 4, repeats: 2, group: question, confounder: length, strata: 5}}}}
  claims:
    kind: claims
    inputs: {{table: {{path: rows.csv}}}}
    with: {{claims: [{}]}}
",
        claims
            .collect::<Vec<_>>()
            .join(", ")
            .replace("across:", "where: {id: {below: 9}}, across:")
    ));
    let mut rng = ChaCha8Rng::seed_from_u64(0);
    let mut text = "id,question,length,weak,bad\n".to_owned();
    for id in 0..400 {
        let (question, bad) = (rng.random_range(0..130), u8::from(rng.random_bool(0.3)));
        let length = rng.random_range(0..12) + 2 * bad;
        // It hardly tells, so the folds' training parts disagree about its sign.
        let weak = rng.random::<f64>() - 0.9;
        let weak = if id % 11 == 10 { String::new() } else { weak.to_string() };
        text += &format!("{id},{question},{length},{weak},{bad}\n");
    }
    project.write("rows.csv", text);
    project.ran("");
    let agreed = python(&project, "validation_parity.py", &["rows.csv", "results/demo"]);
    let counts = serde_json::json!({"folds": 8, "estimates": 18, "claims": 12});
    assert_eq!(agreed.exits(0).rows(), [counts]);
}

#[test]
#[ignore = "needs WAYMARK_PYTHON"]
fn python_scikit_learn_agrees_with_a_linear_detector() {
    let project = Project::new(
        "
stages:
  detector:
    kind: detector.train
    matrix: {penalty: [null, 0.01]}
    inputs: {table: {path: rows.jsonl}}
    with: {label: bad, features: {all: [state, x]}, linear: all, penalty: '${penalty}'}
",
    );
    // There are more features than training rows, on scales from 1 to 1e6, and `x` has gaps.
    let mut rng = ChaCha8Rng::seed_from_u64(0);
    let row = |at: i32| {
        let bad = rng.random_bool(0.3);
        let mut draw =
            |scale: i32| (rng.random::<f64>() + 0.1 * f64::from(bad)) * 10f64.powi(scale);
        let (x, state) =
            ((at % 7 > 0).then(|| draw(0)), Vec::from_iter((0..99).map(|at| draw(at % 7))));
        format!("{}\n", serde_json::json!({"state": state, "x": x, "bad": bad}))
    };
    project.write("rows.jsonl", String::from_iter((0..110).map(row)));
    project.ran("");
    for (job, penalty) in [("null", "100"), ("0.01", "0.01")] {
        let split = project.stored(&format!("detector[penalty={job}]/split.parquet"));
        let gap = python(&project, "logistic_parity.py", &[split.to_str().unwrap(), penalty]);
        assert!(gap.exits(0).stdout.trim().parse::<f64>().unwrap() < 1e-5, "{penalty}");
    }
}
