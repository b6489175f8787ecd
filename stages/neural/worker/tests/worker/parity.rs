//! The decoder, its training and its decoding against Python's `transformers`.

use std::path::Path;

use serde_json::{Value, from_value, json};
use waymark_kind::parse;
use waymark_neural::{Pretrain, Supervised, Tokenizer};
use waymark_worker::{Decoder, Placement, Rows};

use crate::support::{Lab, assert_close, logits, numbers, texts, tiny};

const STEPS: usize = 20;
const PROMPTS: [&str; 3] =
    ["S 3 E 6 PATH", "please please S 10 E 11 PATH 10", "FRIEND é 1 END S 2"];

/// Trains for [`STEPS`], and describes the run so that Python can repeat it.
fn case(lab: &Lab, mut params: Value) -> Value {
    // Large weights and a strong decay, so that a wrong detail shows.
    let shared = json!({
        "init_std": 0.1, "weight_decay": 1, "lr": 0.005, "warmup": 0.12, "beta2": 0.95, "clip": 2,
        "epochs": 99, "max_steps": STEPS, "keep": [0],
    });
    params.as_object_mut().unwrap().extend(shared.as_object().unwrap().clone());
    let out = lab.train(params.clone());
    let params: Supervised<Pretrain> = parse(&tiny(params)).unwrap();
    let (tokens, size) = (lab.tokens(params.loss), params.batch as usize);
    let batches = (1..).flat_map(|epoch| {
        let rows = Rows::new(&tokens, params.packing, params.block as usize, params.seed, epoch);
        (0..rows.count()).step_by(size).map(move |first| {
            let batch = rows.batch(first..rows.count().min(first + size));
            json!({
                "rows": batch.rows, "tokens": batch.tokens, "segments": batch.segments,
                "isolated": batch.isolated, "scored": batch.scored, "targets": batch.targets,
            })
        })
    });
    let last = numbers(&out.join("checkpoints.parquet"), "epoch")[1];
    json!({
        "params": params, "batches": Vec::from_iter(batches.take(STEPS)),
        "prompts": PROMPTS, "max_new_tokens": 8, "log": out.join("log.parquet"),
        "untrained": out.join("epoch-0"), "trained": out.join(format!("epoch-{last}")),
        "saved_again": lab.fresh(),
    })
}

fn compare(lab: &Lab, case: &Value, theirs: &Value) {
    let path = |name: &str| Path::new(case[name].as_str().unwrap());
    let close = |ours: &[f64], theirs: &Value, tolerance, what: &str| {
        let what = format!("{} {what}", case["params"]["architecture"]);
        assert_close(ours, &from_value::<Vec<f64>>(theirs.clone()).unwrap(), tolerance, &what);
    };
    for (name, tolerance) in
        [("loss", 1e-3), ("router_loss", 1e-3), ("grad_norm", 1e-3), ("lr", 1e-12)]
    {
        close(&numbers(path("log"), name), &theirs[name], tolerance, name);
    }
    let prompts = lab.table(["prompt"], PROMPTS.map(|prompt| [prompt]));
    for folder in [path("trained"), path("saved_again")] {
        let tokens = Tokenizer::load(folder).unwrap().encode(&PROMPTS.map(String::from)).unwrap();
        assert_eq!(json!(tokens), theirs["tokens"]);
        let decoder = Decoder::load(folder, Placement::CPU).unwrap();
        for (index, tokens) in tokens.iter().enumerate() {
            let ours = Vec::try_from(logits(&decoder, tokens).view(-1)).unwrap();
            close(&ours, &theirs["logits"][index], 1e-4, "logits");
        }
        let table = lab.generate(folder, &prompts, json!({"max_new_tokens": 8})).unwrap();
        assert_eq!(json!(texts(&table, "output")), theirs["outputs"]);
    }
}

#[test]
#[ignore = "needs WAYMARK_PYTHON"]
fn every_architecture_and_way_of_training_matches_python_transformers() {
    let (words, bytes) = (Lab::new(), Lab::with_tokenizer(json!({"model": "bpe"})));
    let settings = [
        (&words, json!({"architecture": "llama", "packing": "fixed"})),
        (
            &bytes,
            json!({
                "architecture": "llama", "packing": "reshuffled", "tie_embeddings": true,
                "kv_heads": 4,
            }),
        ),
        (
            &words,
            json!({
                "architecture": "qwen2", "packing": "none", "loss": "answer", "schedule": "linear",
            }),
        ),
        (
            &bytes,
            json!({
                "architecture": "qwen3", "packing": "isolated", "rope_theta": 500,
                "micro_batch": 3,
            }),
        ),
        (
            &words,
            json!({
                "architecture": "mixtral", "packing": "none", "schedule": "constant",
                "router_loss": 0.5,
            }),
        ),
        (&words, json!({"dropout": 0.2, "label_smoothing": 0.1, "micro_batch": 3, "seed": 5})),
        (
            &words,
            json!({"architecture": "mixtral", "dropout": 0.2, "label_smoothing": 0.1, "fused": false}),
        ),
        (&words, json!({"optimizer": "sgd", "schedule": "linear", "decay_share": 0.3})),
        (&words, json!({"optimizer": "muon", "decay_share": 0.5, "warmup_steps": 4})),
        (
            &words,
            json!({"architecture": "qwen2", "optimizer": "muon", "momentum": 0.8, "fused": false}),
        ),
    ];
    let cases = Vec::from_iter(settings.iter().map(|(lab, params)| case(lab, params.clone())));
    let results = words.python("model_parity.py", &cases);
    for (index, (lab, _)) in settings.iter().enumerate() {
        compare(lab, &cases[index], &results[index]);
    }
}
