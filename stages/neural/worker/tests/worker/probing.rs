//! What `model.probe` writes.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, from_value, json};
use tch::Tensor;
use waymark_table::Table;

use crate::support::{Lab, assert_close, changed, files, records, run, texts};

/// A model that has learnt to count.
fn trained(lab: &Lab) -> PathBuf {
    lab.train(json!({"epochs": 20, "keep": 20, "packing": "none", "loss": "answer"}))
}

/// Some of the lab's prompts, with a span on `S n` and one on `E m PATH`.
fn rows(lab: &Lab) -> Vec<Value> {
    let row = |(prompt, _): &(String, String)| {
        let (start, end) = (prompt.find("S ").unwrap(), prompt.find(" E ").unwrap());
        json!({
            "prompt": prompt, "span_starts": [start, end + 1], "span_ends": [end, prompt.len()],
            "passages": [&prompt[start..end], "3 4 5", "3"],
        })
    };
    lab.samples.iter().step_by(3).map(row).collect()
}

fn list(row: &Value, name: &str) -> Vec<f64> {
    from_value(row[name].clone()).unwrap()
}

#[test]
fn answers_are_those_of_generation_whatever_the_batch() {
    let lab = Lab::new();
    let (model, prompts) = (trained(&lab), lab.records(&rows(&lab)));
    let params = json!({"max_new_tokens": 4});
    let probe = |changes| lab.probe(&model, &prompts, changed(params.clone(), changes)).unwrap();
    let probes = records(&probe(json!({})));
    let generated = records(&lab.generate(&model, &prompts, params.clone()).unwrap());
    assert!([true, false].iter().all(|ended| probes.iter().any(|row| row["finished"] == *ended)));
    for (row, plain) in probes.iter().zip(&generated) {
        let output = plain["output"].as_str().unwrap().trim_end_matches("END").trim_end();
        assert_eq!((&row["prompt"], &row["finished"]), (&plain["prompt"], &plain["finished"]));
        assert_eq!((&row["output"], &row["span_tokens"]), (&json!(output), &json!([2, 3])));
        let count = output.split_whitespace().count();
        let lengths =
            ["tokens", "log_probs", "similarity", "attention"].map(|name| list(row, name).len());
        assert_eq!(lengths, [count, count, count * 3, 2 * 4 * 2]);
    }
    for batch in [1, 7] {
        assert_eq!(records(&probe(json!({"batch": batch}))), probes);
    }
    assert_eq!(records(&probe(json!({"hidden_layer": 1}))), probes);

    let rounded = records(&probe(json!({"precision": "bf16"})));
    let pairs = rounded.iter().zip(&probes).filter(|(a, b)| a["tokens"] == b["tokens"]);
    assert!(pairs.clone().count() > probes.len() / 2);
    for (name, (a, b)) in pairs.flat_map(|pair| [("attention", pair), ("similarity", pair)]) {
        assert_close(&list(a, name), &list(b, name), 0.05, name);
    }
}

/// With no queries every score is zero, and before any block a token's state is its embedding.
#[test]
fn figures_match_a_model_whose_insides_are_known() {
    let lab = Lab::new();
    let model = trained(&lab).join("epoch-20");
    let mut tensors = Tensor::read_safetensors(model.join("model.safetensors")).unwrap();
    for (_, tensor) in tensors.iter_mut().filter(|(name, _)| name.contains("q_proj")) {
        *tensor = tensor.zeros_like();
    }
    Tensor::write_safetensors(&tensors, model.join("model.safetensors")).unwrap();
    let embedding = &tensors.iter().find(|(name, _)| name.contains("embed")).unwrap().1;
    let tokenizer = waymark_neural::Tokenizer::load(&model).unwrap();
    let passage = tokenizer.encode(&["3 4 5".into()]).unwrap().remove(0);
    // The first token is the attention sink, though this tokenizer adds no start token.
    assert_eq!(passage.len(), 3);
    let passage: Tensor = passage[1..].iter().map(|token| embedding.get((*token).into())).sum();
    let lone = embedding.get(tokenizer.encode(&["3".into()]).unwrap()[0][0].into());

    let params = json!({"max_new_tokens": 3, "hidden_layer": 0});
    let mut compared = 0;
    for row in records(&lab.probe(&model, &lab.records(&rows(&lab)), params).unwrap()) {
        let (size, tokens) = (row["prompt_tokens"].as_f64().unwrap(), list(&row, "tokens"));
        let steps = tokens.len().max(1);
        let share = (0..steps).map(|step| 1.0 / (size + step as f64)).sum::<f64>() / steps as f64;
        assert_close(&list(&row, "uniform"), &[2.0 * share, 3.0 * share], 1e-6, "uniform");
        assert_close(&list(&row, "attention"), &list(&row, "uniform").repeat(8), 1e-6, "attention");
        let shares = [2.0 / size, 3.0 / size].repeat(2);
        assert_close(&list(&row, "double_softmax"), &shares, 1e-6, "double_softmax");
        assert_close(&list(&row, "lookback_ratios"), &[0.5; 8], 1e-6, "lookback_ratios");
        let states = tokens.iter().map(|token| embedding.get(*token as i64) / steps as f64);
        let state = list(&row, "mean_hidden_state");
        match states.reduce(|a, b| a + b) {
            Some(mean) => assert_close(&state, &Vec::try_from(mean).unwrap(), 1e-6, "the state"),
            None => assert!(state.is_empty()),
        }
        for (token, cosines) in tokens.iter().zip(list(&row, "similarity").chunks(3)) {
            let state = embedding.get(*token as i64);
            let cosine = |of| Tensor::cosine_similarity(&state, of, 0, 0.0).double_value(&[]);
            assert_close(&cosines[1..], &[cosine(&passage), cosine(&lone)], 1e-5, "similarity");
            compared += 1;
        }
    }
    assert!(compared > 10);
}

#[test]
fn long_prompts_are_counted_and_never_cut() {
    let lab = Lab::new();
    let model = lab.train(json!({"keep": 2}));
    let prompts = [3, 24, 25, 0].map(|words| "S ".repeat(words));
    let prompts = lab.table(["prompt"], prompts.iter().map(|prompt| [prompt.as_str()]));
    for (params, statuses, warning) in [
        (json!({}), ["ok", "ok", "too_long", "ok"], "more than 24 tokens, not answered: 1 of 4"),
        (
            json!({"max_prompt_tokens": 2, "batch": 1}),
            ["too_long", "too_long", "too_long", "ok"],
            "3 of 4",
        ),
    ] {
        let job =
            lab.run("model.probe", params, &[("model", &model), ("prompts", &prompts)]).unwrap();
        let table = Table::read(&job.out().join("probes.parquet")).unwrap();
        assert_eq!(texts(&table, "status"), statuses);
        assert_eq!(texts(&table, "prompt_tokens"), ["3", "24", "25", "1"]);
        assert!(
            records(&table)[2]["attention"].is_null() && records(&table)[2]["output"].is_null()
        );
        assert!(format!("{:?}", job.events()).contains(warning), "{:?}", job.events());
    }
}

#[test]
fn a_stopped_job_goes_on_from_its_saved_batches() {
    let lab = Lab::new();
    let (model, prompts) = (lab.train(json!({"keep": 2})), lab.records(&rows(&lab)));
    let params = json!({"max_new_tokens": 4, "batch": 6});
    let job = lab.run("model.probe", params.clone(), &[("model", &model), ("prompts", &prompts)]);
    let job = job.unwrap();
    let (whole, part) = (files(job.out()), |name: &str| job.resume().join(name));
    ["12.parquet", "18.parquet"].iter().for_each(|name| fs::remove_file(part(name)).unwrap());
    fs::write(part("12.new"), "PAR1").unwrap();
    run("model.probe", &params, &job).unwrap();
    assert_eq!(files(job.out()), whole);

    // What was saved is used, and not computed again.
    fs::copy(part("0.parquet"), part("6.parquet")).unwrap();
    run("model.probe", &params, &job).unwrap();
    let rows = Table::read(&job.out().join("probes.parquet")).unwrap().rows;
    assert_eq!(rows[..6], rows[6..12]);
}

#[test]
fn impossible_probes_name_their_cause() {
    let lab = Lab::new();
    let model = lab.train(json!({"keep": 2}));
    let fault =
        |prompts: &Path, params| format!("{:#}", lab.probe(&model, prompts, params).unwrap_err());
    let good = json!({"prompt": "é S", "span_starts": [0], "span_ends": [2], "passages": ["S"]});
    let row =
        |changes| fault(&lab.records(&[good.clone(), changed(good.clone(), changes)]), json!({}));
    let cases = [
        (row(json!({"span_ends": [5]})), "row 2: the span 0..5 goes past the prompt's 4 bytes"),
        (row(json!({"span_ends": [1]})), "row 2: the span 0..1 cuts a character"),
        (row(json!({"span_starts": [3]})), "two byte offsets in order, not `3` and `2`"),
        (row(json!({"span_ends": [2, 4]})), "it has 1 `span_starts` and 2 `span_ends`"),
        (row(json!({"passages": [" "]})), "row 2: each of `passages` must be text"),
        (row(json!({"passages": ["S ".repeat(25)]})), "row 2: a passage has 25 tokens"),
        (row(json!({"prompt": null})), "row 2 has no `prompt`"),
        (fault(&lab.table(["prompt", "passages"], [["S", "S"]]), json!({})), "must be a list"),
        (fault(&lab.table(["prompt", "heads"], [["S", "S"]]), json!({})), "has a column `heads`"),
        (fault(&lab.table(["prompt", "span_ends"], [["S", "1"]]), json!({})), "needs both"),
        (fault(&lab.table(["prompt"], []), json!({})), "input `prompts` has no rows"),
        (fault(&lab.corpus, json!({"chat": true})), "needs a model with a chat template"),
        (fault(&lab.corpus, json!({"hidden_layer": -4})), "must be from -3 to 2"),
        (fault(&lab.corpus, json!({"epoch": 1})), "epoch 1 is not kept"),
    ];
    for (message, cause) in cases {
        assert!(message.contains(cause), "{message}");
    }
}
