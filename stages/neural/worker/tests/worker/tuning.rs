//! What `model.sft` computes, and what it shares with `model.ppo`.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::{Value, json};
use tch::Tensor;
use waymark_table::Table;

use crate::support::{Lab, assert_close, changed, files, numbers, run, texts};

const KINDS: [&str; 2] = ["model.sft", "model.ppo"];

/// A few quick steps of `kind`, then `changes`.
fn brief(kind: &str, changes: Value) -> Value {
    let mut params = json!({"epochs": 1, "batch": 30, "lr": 0.003, "warmup": 0});
    if kind == "model.ppo" {
        params["max_new_tokens"] = 6.into();
    }
    changed(params, changes)
}

fn weights(checkpoint: &Path) -> BTreeMap<String, Tensor> {
    Tensor::read_safetensors(checkpoint.join("model.safetensors")).unwrap().into_iter().collect()
}

#[test]
fn the_start_is_kept_as_epoch_0_and_generation_reads_every_checkpoint() {
    let lab = Lab::new();
    let model = lab.train(json!({}));
    let starts = [
        (model.clone(), json!({}), "epoch-2"),
        (model.clone(), json!({"epoch": 1, "lora": {}, "precision": "bf16"}), "epoch-1"),
        (model.join("epoch-1"), json!({}), "epoch-1"),
    ];
    for kind in KINDS {
        for (input, params, start) in &starts {
            let params = brief(kind, changed(json!({"epochs": 2, "keep": 2}), params.clone()));
            let out = lab.tune(kind, input, params).unwrap();
            assert_eq!(files(&out.join("epoch-0")), files(&model.join(start)));
            assert_ne!(weights(&out.join("epoch-2")), weights(&model.join(start)));
            let prompts = lab.table(["prompt"], [["S 1 E 2 PATH"]]);
            let table = lab.generate(&out, &prompts, json!({"max_new_tokens": 2})).unwrap();
            assert_eq!(texts(&table, "epoch"), ["0", "2"]);
            assert_eq!(texts(&table, "step"), ["0", "4"]);
        }
    }
}

#[test]
fn the_tables_have_the_documented_columns() {
    let lab = Lab::new();
    let model = lab.train(json!({}));
    let mut registry = waymark_kind::Registry::default();
    waymark_neural::register(&mut registry);
    for kind in KINDS {
        let out = lab.tune(kind, &model, brief(kind, json!({}))).unwrap();
        for table in &registry.get(kind).unwrap().outputs[2..] {
            let found = Table::read(&out.join(table.path)).unwrap().columns;
            assert_eq!(Some(found), table.fixed_columns());
        }
    }
}

#[test]
fn sft_of_an_untrained_model_is_pretraining() {
    let lab = Lab::new();
    let shared = json!({
        "packing": "fixed", "loss": "all", "block": 24, "batch": 8, "epochs": 2, "lr": 0.01,
        "weight_decay": 0.1, "keep": [0],
    });
    for shape in [json!({"architecture": "mixtral"}), json!({"tie_embeddings": true})] {
        let model = lab.train(changed(shared.clone(), shape));
        let tuned = lab.tune("model.sft", &model, changed(shared.clone(), json!({"epoch": 0})));
        assert_eq!(files(&tuned.unwrap().join("epoch-2")), files(&model.join("epoch-2")));
    }
}

#[test]
fn lora_changes_its_targets_by_its_rank_and_merges_exactly() {
    let lab = Lab::new();
    let cases = [
        ("qwen2", "attention", &["self_attn"][..]),
        ("qwen3", "all", &["self_attn", "mlp"]),
        ("mixtral", "all", &["self_attn", "experts"]),
    ];
    for (architecture, targets, parts) in cases {
        let model = lab.train(json!({"architecture": architecture, "experts": 2}));
        let lora = json!({"lora": {"rank": 3, "targets": targets}, "epochs": 3, "weight_decay": 1});
        let out = lab.tune("model.sft", &model, brief("model.sft", lora)).unwrap();
        let before = weights(&model.join("epoch-2"));
        for (name, after) in weights(&out.join("epoch-3")) {
            let change = after - &before[&name];
            if change.dim() == 2 && parts.iter().any(|part| name.contains(part)) {
                let sizes = Vec::<f64>::try_from(change.svd(true, false).1).unwrap();
                assert!(sizes[2] > 1e-4 && sizes[3] < 1e-6, "{name}: {sizes:?}");
            } else {
                assert_eq!(change.abs().max().double_value(&[]), 0.0, "{name}");
            }
        }
        // The first run measures the adapters as they were trained, and the second the merge.
        let again = lab.tune("model.sft", &out, brief("model.sft", json!({}))).unwrap();
        let [live, merged] =
            [out, again].map(|out| numbers(&out.join("checkpoints.parquet"), "validation_loss"));
        assert!(live[3] < live[0]);
        assert_close(&live[3..], &merged[..1], 1e-5, "validation loss");
    }
}

#[test]
fn divergence_stops_the_job_and_leaves_the_last_good_checkpoint() {
    let lab = Lab::new();
    let model = lab.train(json!({}));
    for kind in KINDS {
        let job = lab.tuning(kind, &model);
        let wild = json!({"lr": 1e4, "weight_decay": 0.1, "batch": 99, "epochs": 50});
        let message = run(kind, &brief(kind, wild), &job).unwrap_err().to_string();
        assert!(message.starts_with("training diverged at step"), "{message}");
        let folder = Path::new(message.split_once("The last good checkpoint is ").unwrap().1);
        let finite = |tensor: &Tensor| tensor.isfinite().all().int64_value(&[]) == 1;
        assert!(folder.starts_with(job.resume()) && weights(folder).values().all(finite));
    }
}

#[test]
fn impossible_requests_name_their_cause() {
    let lab = Lab::new();
    let model = lab.train(json!({"keep": 2}));
    let mut cases = Vec::new();
    for kind in KINDS {
        let fault = |model: &Path| lab.tune(kind, model, json!({"epoch": 1})).unwrap_err();
        cases.push((fault(&model), "epoch 1 is not kept: the model has epochs [2]"));
        cases.push((fault(&model.join("epoch-2")), "is one checkpoint, so leave `epoch` out"));
    }
    let ppo = |prompts: &Path, nodes| {
        let inputs = [("model", &*model), ("prompts", prompts), ("graph", &lab.chain(nodes))];
        lab.run("model.ppo", json!({}), &inputs).unwrap_err()
    };
    let columns = ["prompt", "source", "target"];
    let foreign = lab.table(["prompt", "answer"], [["quite other", "words"]]);
    let foreign = [("model", &*model), ("corpus", &foreign)];
    cases.extend([
        (ppo(&lab.queries(), 12), "has the `target` 12, but the graph has 12 nodes"),
        (ppo(&lab.table(columns, []), 16), "input `prompts` has no rows"),
        (
            ppo(&lab.table(columns, [["S", "a", "b"]]), 16),
            "row 1 has no node number as its `source`",
        ),
        (ppo(&lab.corpus, 16), "`source`"),
        (lab.run("model.sft", json!({}), &foreign).unwrap_err(), "trained on another corpus?"),
    ]);
    for (fault, cause) in cases {
        assert!(format!("{fault:#}").contains(cause), "{fault:#}");
    }
}
