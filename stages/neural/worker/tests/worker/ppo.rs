//! `model.ppo` against cases worked out by hand, and against a second implementation in PyTorch.

use std::path::{Path, PathBuf};

use rand::Rng;
use rand::seq::SliceRandom;
use serde_json::{Value, from_value, json};
use tch::Tensor;
use waymark_kind::parse;
use waymark_neural::Ppo;
use waymark_worker::{Draw, Losses, advantages, generator};

use crate::support::{Lab, assert_close, changed, numbers, run};

/// A model that counts correctly some of the time.
fn novice(lab: &Lab) -> PathBuf {
    lab.train(json!({"packing": "none", "loss": "answer", "epochs": 8, "keep": 8}))
}

#[test]
fn advantages_match_a_case_worked_by_hand() {
    let (rewards, values) = ([1.0, 0.0, 2.0], [0.5, 1.0, -1.0]);
    // At gamma 0.9 the one-step errors are 1 + 0.9 - 0.5, 0 - 0.9 - 1 and 2 + 1.
    let cases = [
        (0.9, 0.0, [1.4, -1.9, 3.0]),
        (0.9, 0.5, [1.4 - 0.45 * 1.9 + 0.2025 * 3.0, -1.9 + 0.45 * 3.0, 3.0]),
        // At lambda 1 it is the discounted return minus the value.
        (0.9, 1.0, [1.0 + 0.81 * 2.0 - 0.5, 0.9 * 2.0 - 1.0, 3.0]),
    ];
    for (gamma, lambda, expected) in cases {
        assert_close(&advantages(&rewards, &values, gamma, lambda), &expected, 1e-12, "advantages");
    }
}

#[test]
fn the_loss_and_its_gradient_match_a_case_worked_by_hand() {
    // A ratio is held at 0.8 or 1.2 only where moving it further would pay.
    let ratios = Tensor::from_slice(&[1.5, 1.5, 0.5, 0.5, 1.1, 1.0]);
    let gains = Tensor::from_slice(&[2.0, -2.0, 2.0, -2.0, 3.0, -1.0]);
    let (logs, errors) = (ratios.log().set_requires_grad(true), Tensor::from_slice(&[3.0, -1.0]));
    let Losses { policy, value, clipped } = Losses::new(&logs, &gains, &errors, 0.2);
    let objective = 2.4 - 3.0 + 1.0 - 1.6 + 3.3 - 1.0;
    let found = [&policy, &value, &clipped].map(|term| term.double_value(&[]));
    assert_close(&found, &[-objective, 5.0, 4.0], 1e-12, "losses");
    policy.backward();
    let slopes = Vec::try_from(logs.grad()).unwrap();
    assert_close(&slopes, &[0.0, 3.0, -1.0, 0.0, -3.3, 1.0], 1e-12, "gradient");
}

#[test]
fn the_policy_follows_the_reward_as_far_as_the_kl_penalty_lets_it() {
    let lab = Lab::new();
    let model = novice(&lab);
    // The mean of a column over the first step, and over the last three.
    let ends = |changes| {
        let params = json!({"epochs": 16, "keep": 99, "lr": 1e-3, "max_new_tokens": 8});
        let log =
            lab.tune("model.ppo", &model, changed(params, changes)).unwrap().join("log.parquet");
        move |name| {
            let column = numbers(&log, name);
            (column[0], column[13..].iter().sum::<f64>() / 3.0)
        }
    };
    let (free, held) = (ends(json!({})), ends(json!({"kl": 5})));
    let (before, after) = free("correct");
    assert!(after > before + 0.1, "{before} to {after}");
    assert!(held("kl").1 < free("kl").1 / 2.0, "{:?} and {:?}", held("kl"), free("kl"));
    let (before, after) = ends(json!({"reward": {"extra_hops": 1}}))("hops");
    assert!(after > before + 1.0, "{before} to {after}");
}

#[test]
fn micro_batches_change_only_the_rounding() {
    let lab = Lab::new();
    let model = novice(&lab);
    let [whole, parts] = [99, 7].map(|rows| {
        let params = json!({"epochs": 1, "batch": 30, "minibatch": 16, "micro_batch": rows});
        lab.tune("model.ppo", &model, params).unwrap().join("log.parquet")
    });
    for name in ["reward", "kl", "policy_loss", "value_loss", "grad_norm"] {
        assert_close(&numbers(&whole, name), &numbers(&parts, name), 1e-4, name);
    }
}

/// Trains, and describes the run with its random draws, so that Python can repeat it.
fn case(lab: &Lab, model: &Path, changes: Value) -> Value {
    // No setting is neutral, so that a wrong detail shows. An epoch ends in a short batch.
    let shared = json!({
        "epochs": 2, "batch": 36, "minibatch": 20, "max_new_tokens": 6, "lr": 1e-3, "kl": 0.3,
        "gamma": 0.9, "lambda": 0.7, "temperature": 0.8, "entropy": 0.05, "value_loss": 0.5,
        "clip_range": 0.1, "weight_decay": 0.5, "seed": 3,
        "reward": {"valid_edges": 1, "arrived": 0.5, "correct": 2, "shortest": 1, "extra_hops": -1},
    });
    let with = changed(shared, changes);
    let out = lab.tune("model.ppo", model, with.clone()).unwrap();
    // A step at the foot of the warm-up changes nothing, so its state holds the first adapters.
    let unmoved = lab.tuning("model.ppo", model);
    run("model.ppo", &changed(with.clone(), json!({"warmup": 1, "max_steps": 1})), &unmoved)
        .unwrap();

    let params: Ppo = parse(&with).unwrap();
    let shuffled = |count: usize, draw| {
        let mut order = Vec::from_iter(0..count);
        order.shuffle(&mut generator(params.seed, draw));
        order
    };
    let mut steps = Vec::new();
    for epoch in 1..=params.epochs {
        for rows in shuffled(lab.samples.len(), Draw::Order(epoch)).chunks(params.batch as usize) {
            let draws = rows
                .iter()
                .map(|row| generator(params.seed, Draw::Rollout(*row, epoch)).random::<[f64; 6]>());
            let orders = (0..params.passes)
                .map(|pass| shuffled(rows.len(), Draw::Minibatches(steps.len() + 1, pass)));
            let (draws, orders) = (Vec::from_iter(draws), Vec::from_iter(orders));
            steps.push(json!({"rows": rows, "draws": draws, "orders": orders}));
        }
    }
    json!({
        "params": params, "steps": steps, "ends": lab.ends(),
        "prompts": Vec::from_iter(lab.samples.iter().map(|(prompt, _)| prompt)),
        "state": unmoved.resume().join("state.safetensors"), "log": out.join("log.parquet"),
        "start": out.join("epoch-0"), "trained": out.join("epoch-2"),
    })
}

#[test]
#[ignore = "needs WAYMARK_PYTHON"]
fn whole_runs_match_python() {
    let lab = Lab::new();
    let model = novice(&lab);
    let cases = [json!({}), json!({"lora": {"rank": 4, "alpha": 12}})];
    let cases = cases.map(|changes| case(&lab, &model, changes));
    for (case, theirs) in cases.iter().zip(lab.python("ppo_parity.py", &cases)) {
        let log = Path::new(case["log"].as_str().unwrap());
        for (name, column) in theirs["log"].as_object().unwrap() {
            let column: Vec<f64> = from_value(column.clone()).unwrap();
            assert_close(&numbers(log, name), &column, 1e-3, name);
        }
        assert!(numbers(log, "clip_fraction")[0] > 0.0);
        let [ours, theirs] = ["waymark_logits", "logits"]
            .map(|name| from_value::<Vec<f64>>(theirs[name].clone()).unwrap());
        assert_close(&ours, &theirs, 1e-3, "logits");
    }
}
