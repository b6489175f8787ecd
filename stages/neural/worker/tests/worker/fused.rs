//! Training through the fused kernels, against training through libtorch's own operations.

use std::path::Path;
use std::process::Command;

use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::json;
use tch::Tensor;

use crate::support::{Lab, assert_close, changed, files, numbers, run, tiny};

/// The running means of AdamW after the last step, which hold every weight's gradient.
fn moments(resume: &Path) -> Vec<f64> {
    let state = Tensor::read_safetensors(resume.join("state.safetensors")).unwrap();
    let (_, mean) = state.iter().find(|(name, _)| name == "adam.mean").unwrap();
    Vec::try_from(mean / mean.abs().max()).unwrap()
}

#[test]
fn both_ways_give_the_same_gradients_for_random_shapes() {
    let (lab, generator) = (Lab::new(), &mut ChaCha8Rng::seed_from_u64(0));
    let inputs = [&lab.inputs()[..], &[("validation", &lab.corpus)]].concat();
    for case in 0..48 {
        let (kv_heads, group) = (generator.random_range(1..3), generator.random_range(1..4));
        let params = tiny(json!({
            "architecture": (["llama", "qwen2", "qwen3", "mixtral"][case % 4]),
            "packing": (["fixed", "reshuffled", "isolated", "none"][case / 4 % 4]),
            "loss": (["all", "answer"].choose(generator)),
            "tie_embeddings": generator.random::<bool>(),
            "kv_heads": kv_heads, "heads": kv_heads * group,
            "width": kv_heads * group * generator.random_range(5..20),
            "head_size": 2 * generator.random_range(2..20),
            "ffn": generator.random_range(3..70),
            "block": generator.random_range(13..140),
            "batch": generator.random_range(3..30),
            "micro_batch": generator.random_range(2..30),
            "experts_per_token": generator.random_range(1..4),
            "router_loss": 0.5, "init_std": 0.2, "warmup": 0, "lr": 1e-3, "clip": 3,
            "epochs": 3, "max_steps": 3, "seed": case,
        }));
        let regularised =
            json!({"dropout": 0.3, "label_smoothing": 0.1 * (case % 3) as f64, "max_steps": 1});
        let params = if case < 32 { params } else { changed(params, regularised) };
        let [fused, plain] = [true, false].map(|fused| {
            let job = lab.job(&inputs);
            run("model.pretrain", &changed(params.clone(), json!({"fused": fused})), &job).unwrap();
            job
        });
        let log = ["loss", "grad_norm", "router_loss", "tokens"].map(|name| ("log.parquet", name));
        for (file, name) in log.into_iter().chain([("checkpoints.parquet", "validation_loss")]) {
            let [fused, plain] = [&fused, &plain].map(|job| numbers(&job.out().join(file), name));
            assert_close(&fused, &plain, 2e-4, &format!("{name} of {params}"));
        }
        let [fused, plain] = [&fused, &plain].map(|job| moments(job.resume()));
        assert_close(&fused, &plain, 1e-4, &format!("the gradients of {params}"));
        assert!(fused != plain || !waymark_kernels::available(), "both went the same way");
    }
}

#[test]
fn the_number_of_threads_changes_no_byte() {
    let lab = Lab::new();
    for (architecture, tied) in [("qwen2", true), ("qwen3", false), ("mixtral", false)] {
        // Wide enough that threads also share single products.
        let params = tiny(json!({
            "architecture": architecture, "tie_embeddings": tied, "width": 128, "ffn": 384,
            "layers": 1, "batch": 32, "micro_batch": 12,
            "dropout": 0.1, "optimizer": if tied { "muon" } else { "adamw" },
        }));
        let [one, two, five] = [1, 2, 5].map(|threads| {
            let folder = lab.fresh();
            let [out, scratch, resume] = ["out", "scratch", "resume"].map(|name| folder.join(name));
            for folder in [&out, &scratch, &resume] {
                std::fs::create_dir_all(folder).unwrap();
            }
            let spec = json!({
                "kind": "model.pretrain", "version": 1, "params": params, "threads": threads,
                "inputs": {"corpus": lab.corpus, "tokenizer": lab.tokenizer},
                "out": out, "scratch": scratch, "resume": resume, "kept": folder,
            });
            std::fs::write(folder.join("job.json"), spec.to_string()).unwrap();
            let mut worker = Command::new(env!("CARGO_BIN_EXE_waymark-worker"));
            worker.arg("job").arg(folder.join("job.json"));
            let done = worker.env("RAYON_NUM_THREADS", threads.to_string()).output().unwrap();
            assert!(done.status.success(), "{done:?}");
            files(&out)
        });
        assert!(!waymark_kernels::available() || (one == two && one == five), "{architecture}");
    }
}
