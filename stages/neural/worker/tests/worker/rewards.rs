//! PPO's rewards other than a path's.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::{Value, json};
use waymark_table::{Cell, Table};

use crate::support::{Lab, assert_close, changed, column, files, numbers};

/// Prints 1 for each line whose `output` is its `answer`.
const MATCHER: &str =
    r#"sed -E 's/.*"answer":"([^"]*)".*"output":"\1","finished":true.*/1/; t; s/.*/0/'"#;

fn ppo(lab: &Lab, model: &Path, more: Value, inputs: &[(&str, &Path)]) -> Result<PathBuf> {
    let params =
        changed(json!({"epochs": 2, "batch": 30, "minibatch": 15, "max_new_tokens": 7}), more);
    let mut all = vec![("model", model), ("prompts", &*lab.corpus)];
    all.extend(inputs);
    Ok(lab.run("model.ppo", params, &all)?.out().into())
}

#[test]
fn a_match_is_learnt_and_a_script_that_matches_gives_the_same_bytes() {
    let lab = Lab::new();
    let model = lab.train(json!({"epochs": 40, "keep": [], "packing": "none", "loss": "answer"}));
    let longer = json!({"epochs": 12, "keep": [], "lr": 1e-3, "temperature": 1.5});
    let matched =
        ppo(&lab, &model, changed(longer.clone(), json!({"reward_match": "answer"})), &[]).unwrap();
    let rewards = numbers(&matched.join("log.parquet"), "reward");
    let [first, last] =
        [&rewards[..6], &rewards[18..]].map(|steps| steps.iter().sum::<f64>() / 6.0);
    assert!(first > 0.0 && last > first, "{rewards:?}");
    let log = Table::read(&matched.join("log.parquet")).unwrap();
    assert!(column(&log, "correct").iter().all(|cell| matches!(cell, Cell::Null)));

    let script = lab.fresh();
    fs::write(&script, MATCHER).unwrap();
    let params = changed(longer, json!({"reward_run": "sh \"$IN_SCRIPT\""}));
    assert_eq!(files(&ppo(&lab, &model, params, &[("script", &script)]).unwrap()), files(&matched));
}

#[test]
fn rewards_add_up() {
    let lab = Lab::new();
    let model = lab.train(json!({}));
    let first = |params| {
        let out = lab.tune("model.ppo", &model, changed(json!({"max_steps": 1}), params)).unwrap();
        numbers(&out.join("log.parquet"), "reward")[0]
    };
    assert_close(
        &[first(json!({"reward_run": "sed s/.*/2.5/"}))],
        &[first(json!({})) + 2.5],
        1e-12,
        "the sum",
    );
}

#[test]
fn a_reward_that_fails_says_why_and_is_no_divergence() {
    let lab = Lab::new();
    let model = lab.train(json!({}));
    for (params, words) in [
        (json!({}), "it has no reward"),
        (json!({"reward_match": "answer", "reward": {"correct": 1}}), "needs the input `graph`"),
        (json!({"reward_match": "gold"}), "no column `gold`"),
        (json!({"reward_run": "exit 3"}), "`reward_run` failed: it ended with exit status: 3"),
        (json!({"reward_run": "echo 1"}), "printed 1 rewards for 30 rollouts"),
        (json!({"reward_run": "echo 1; echo nan"}), "line 2, `nan`, is no finite number"),
    ] {
        let fault = format!("{:#}", ppo(&lab, &model, params, &[]).unwrap_err());
        assert!(fault.contains(words) && !fault.contains("diverged"), "{fault}");
    }
}
