//! What `model.pretrain` computes, keeps and refuses.

use std::path::Path;

use serde_json::{Value, json};
use tch::{Kind, Tensor};
use waymark_kind::Event;
use waymark_neural::Tokenizer;
use waymark_table::Table;
use waymark_worker::{Decoder, Placement};

use crate::support::{Lab, assert_close, files, logits, numbers, run, texts, tiny};

#[test]
fn accumulation_equals_one_big_batch() {
    let lab = Lab::new();
    // Answers differ in length, so a mean of the parts' means would not be the batch's mean.
    for packing in ["fixed", "isolated", "none"] {
        let [whole, parts] = [8, 3].map(|rows| {
            lab.train(json!({"packing": packing, "loss": "answer", "micro_batch": rows}))
        });
        for name in ["loss", "grad_norm"] {
            let [whole, parts] =
                [&whole, &parts].map(|out| numbers(&out.join("log.parquet"), name));
            assert_close(&whole, &parts, 1e-4, name);
        }
    }
}

#[test]
fn a_seed_gives_the_same_bytes_and_another_does_not() {
    let lab = Lab::new();
    for architecture in ["llama", "mixtral"] {
        let train = |seed| files(&lab.train(json!({"architecture": architecture, "seed": seed})));
        assert_eq!(train(1), train(1));
        assert_ne!(train(1), train(2));
    }
}

#[test]
fn bf16_follows_f32_and_keeps_f32_weights() {
    let lab = Lab::new();
    for architecture in ["qwen2", "qwen3", "mixtral"] {
        let [full, half] = ["f32", "bf16"].map(|precision| {
            lab.train(json!({
                "architecture": architecture, "precision": precision, "packing": "isolated",
            }))
        });
        let losses = [&full, &half].map(|out| numbers(&out.join("log.parquet"), "loss"));
        assert_ne!(losses[0], losses[1]);
        assert_close(&losses[0], &losses[1], 0.05, architecture);
        let weights = Tensor::read_safetensors(half.join("epoch-2/model.safetensors")).unwrap();
        assert!(weights.iter().all(|(_, tensor)| tensor.kind() == Kind::Float));
    }
}

#[test]
fn the_asked_checkpoints_and_the_last_are_kept() {
    let lab = Lab::new();
    let kept = |mut params: Value| {
        (params["packing"], params["batch"], params["epochs"]) =
            (json!("none"), json!(16), json!(5));
        let out = lab.train(params);
        let table = Table::read(&out.join("checkpoints.parquet")).unwrap();
        assert_eq!(out.read_dir().unwrap().count(), table.rows.len() + 2);
        (texts(&table, "folder").join(" "), texts(&table, "step").join(" "))
    };
    assert_eq!(kept(json!({"keep": 2})), ("epoch-2 epoch-4 epoch-5".into(), "8 16 20".into()));
    assert_eq!(kept(json!({"keep": [3, 0]})), ("epoch-0 epoch-3 epoch-5".into(), "0 12 20".into()));
    assert_eq!(kept(json!({"max_steps": 6})), ("epoch-1 epoch-2".into(), "4 6".into()));
}

#[test]
fn validation_loss_is_the_mean_over_tokens() {
    let lab = Lab::new();
    let held = ["S 1 E 2 PATH 1 2 END", "please S 3 E 7 PATH 3 4 5 6 7 END"].map(String::from);
    let table = lab.table(["text"], held.iter().map(|text| [text.as_str()]));
    let inputs = [&lab.inputs()[..], &[("validation", &table)]].concat();
    let job =
        lab.run("model.pretrain", tiny(json!({"packing": "none", "keep": 2})), &inputs).unwrap();

    let decoder = Decoder::load(&job.out().join("epoch-2"), Placement::CPU).unwrap();
    let mut losses = Vec::new();
    for tokens in Tokenizer::load(&lab.tokenizer).unwrap().encode(&held).unwrap() {
        let scores = logits(&decoder, &tokens).log_softmax(-1, None);
        losses.extend(
            (0..).zip(&tokens[1..]).map(|(at, next)| -scores.double_value(&[at, (*next).into()])),
        );
    }
    let mean = losses.iter().sum::<f64>() / losses.len() as f64;
    let found = numbers(&job.out().join("checkpoints.parquet"), "validation_loss");
    assert_close(&found, &[mean], 1e-5, "validation loss");
}

#[test]
fn divergence_stops_the_job_and_leaves_the_last_good_checkpoint() {
    let lab = Lab::new();
    let job = lab.job(&lab.inputs());
    // The decay multiplies the weights by about -1,000 a step, and an epoch is one step.
    let params = tiny(json!({"lr": 1e4, "schedule": "constant", "batch": 99, "epochs": 50}));
    let message = run("model.pretrain", &params, &job).unwrap_err().to_string();
    assert!(message.starts_with("training diverged at step"), "{message}");
    let folder = Path::new(message.split_once("The last good checkpoint is ").unwrap().1);
    assert!(folder.starts_with(job.resume()));
    let weights = Tensor::read_safetensors(folder.join("model.safetensors")).unwrap();
    assert!(weights.iter().all(|(_, tensor)| tensor.isfinite().all().int64_value(&[]) == 1));
}

#[test]
fn impossible_requests_name_their_cause() {
    let lab = Lab::new();
    let fault = |params, corpus: &Path| {
        let inputs = [("corpus", corpus), ("tokenizer", &lab.tokenizer)];
        format!("{:#}", lab.run("model.pretrain", tiny(params), &inputs).unwrap_err())
    };
    let text = |text| lab.table(["text"], [[text]]);
    let mut cases = vec![
        (fault(json!({"packing": "none", "block": 12}), &lab.corpus), "(the longest has 13)"),
        (fault(json!({}), &lab.table(["text"], [])), "input `corpus`: it has no samples"),
        (fault(json!({}), &text(" ")), "input `corpus`: it has no samples"),
        (fault(json!({}), &text("quite other words")), "was it trained on another corpus?"),
        (fault(json!({"loss": "answer"}), &text("S 1")), "needs `prompt` and `answer` columns"),
        (fault(json!({"packing": "isolated"}), &text("END")), "no token to predict"),
    ];
    if !tch::Cuda::is_available() {
        cases.push((fault(json!({"device": "cuda"}), &lab.corpus), "use `device: cpu`"));
    }
    for (message, cause) in cases {
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn samples_longer_than_a_packed_block_draw_a_warning() {
    let lab = Lab::new();
    let job = lab.run("model.pretrain", tiny(json!({"block": 12})), &lab.inputs()).unwrap();
    let warns =
        |event: &Event| matches!(event, Event::Warning(text) if text.contains("block of 12"));
    assert!(job.events().iter().any(warns));
}
