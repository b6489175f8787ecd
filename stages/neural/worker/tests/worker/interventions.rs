//! Interventions, hidden states and linear probes.

use std::path::Path;

use anyhow::Result;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::{Value, from_value, json};
use waymark_table::Table;

use crate::support::{Lab, assert_close, changed, records};

/// Equal prompts with other spans, and prompts with a shared prefix, which must not share work.
fn rows() -> Vec<Value> {
    let row = |prompt: &str, fact: &[&str], other: &str| json!({"prompt": prompt, "continuation": " 1 2 3", "fact": fact, "other": other});
    vec![
        row("S 1 E 4 PATH", &["S 1"], "please S 7 E 9 PATH"),
        row("S 1 E 4 PATH", &["1", "4"], "S 2 E 3 PATH"),
        row("S 1 E 4 PATH", &[], "S 2 E 3 PATH"),
        row("S 1 E 5 PATH", &["S 1"], "S 2 E 3 PATH"),
        row("Zoë please S 10 E 11 PATH", &["E 11 PATH", "ë"], "S 0 E 1"),
    ]
}

fn run(lab: &Lab, kind: &str, model: &Path, rows: &[Value], params: Value) -> Result<Vec<Value>> {
    let (port, file) = match kind {
        "model.score" => ("texts", "scores.parquet"),
        "model.generate" => ("prompts", "generations.parquet"),
        _ => ("prompts", "activations.parquet"),
    };
    let job = lab.run(kind, params, &[("model", model), (port, &lab.records(rows))])?;
    Ok(records(&Table::read(&job.out().join(file))?))
}

fn floats<'a>(rows: impl IntoIterator<Item = &'a Value>, name: &str) -> Vec<f64> {
    let own = |row: &Value| {
        from_value(row[name].clone()).unwrap_or_else(|_| vec![row[name].as_f64().unwrap()])
    };
    rows.into_iter().flat_map(own).collect()
}

#[test]
#[ignore = "needs WAYMARK_PYTHON"]
fn interventions_and_hidden_states_match_hooks_in_python_transformers() {
    let lab = Lab::with_tokenizer(json!({"model": "bpe"}));
    let model = |architecture| {
        let params =
            json!({"architecture": architecture, "layers": 3, "init_std": 0.2, "max_steps": 2});
        lab.train(params).join("epoch-1")
    };
    let (knock_out, patch) =
        (json!({"knock_out": {"span": "fact"}}), json!({"patch": {"from": "other", "layer": 1}}));
    let lists = [
        json!([]),
        json!([knock_out]),
        json!([{"knock_out": {"span": "fact", "layers": [1]}}]),
        json!([{"ablate": {"layer": 1, "heads": [0, 3]}}]),
        json!([{"ablate": {"layer": 0, "part": "attention"}}]),
        json!([{"ablate": {"layer": 2, "part": "feed_forward"}}]),
        json!([{"ablate": {"layer": 1}}]),
        json!([patch]),
        json!([{"patch": {"from": "other", "layer": -1, "positions": [0, -1]}}]),
        json!([{"patch": {"from": "other", "layer": 0, "positions": [1]}}]),
        json!([patch, knock_out, {"ablate": {"layer": 0, "heads": [1]}}]),
    ];
    let case =
        |folder: &Path, list| json!({"folder": folder, "interventions": list, "rows": rows()});
    let models = ["qwen3", "mixtral"].map(model);
    let cases = Vec::from_iter(
        models.iter().flat_map(|folder| lists.iter().map(|list| case(folder, list))),
    );

    let mut seen = Vec::new();
    for (case, theirs) in cases.iter().zip(lab.python("intervention_parity.py", &cases)) {
        let (folder, theirs) =
            (Path::new(case["folder"].as_str().unwrap()), theirs.as_array().unwrap());
        let ours = |kind, more| {
            let params = changed(json!({"interventions": case["interventions"], "batch": 4}), more);
            run(&lab, kind, folder, &rows(), params).unwrap()
        };
        let (what, scores) =
            (case["interventions"].to_string(), floats(&ours("model.score", json!({})), "logprob"));
        assert_close(&scores, &floats(theirs, "logprob"), 1e-4, &what);
        let states = floats(&ours("model.activations", json!({})), "state");
        assert_close(&states, &floats(theirs, "states"), 1e-4, &what);
        for (ours, theirs) in
            ours("model.generate", json!({"max_new_tokens": 6})).iter().zip(theirs)
        {
            assert_eq!(ours["output"], theirs["output"], "{what}");
        }
        assert!(!seen.contains(&scores), "{what} changes nothing");
        seen.push(scores);
    }
}

#[test]
fn chosen_states_are_those_of_the_whole_and_offsets_name_the_span_that_a_text_does() {
    let lab = Lab::new();
    let model = lab.train(json!({"init_std": 0.2, "epochs": 1}));
    let states =
        |rows: &[Value], params| run(&lab, "model.activations", &model, rows, params).unwrap();
    let row = [json!({"prompt": "S 1 E 4 PATH", "fact": "E 4", "at_starts": [4], "at_ends": [7]})];
    let (all, chosen) =
        (states(&row, json!({})), states(&row, json!({"layers": [-1, 0], "positions": [-1, 1]})));
    let place = |row: &Value| json!([row["layer"], row["position"], row["token"]]);
    assert_eq!(
        json!(Vec::from_iter(chosen.iter().map(place))),
        json!([[2, -1, "PATH"], [2, 1, "1"], [0, -1, "PATH"], [0, 1, "1"]])
    );
    assert_eq!(floats(&chosen, "state"), floats([14, 11, 4, 1].map(|at| &all[at]), "state"));

    let [text, offsets] = ["fact", "at"].map(|span| {
        floats(&states(&row, json!({"interventions": [{"knock_out": {"span": span}}]})), "state")
    });
    assert!(text == offsets && (text[14 * 32] - floats(&all, "state")[14 * 32]).abs() > 1e-3);
}

#[test]
fn a_chat_gives_what_its_text_written_out_gives() {
    let lab = Lab::new();
    let model = lab.train(json!({"init_std": 0.2, "epochs": 1})).join("epoch-1");
    let chat = [json!({"system": "S 7", "prompt": "S 1 E 4", "reply_start": "PATH", "fact": "1 E",
        "other": "S 2 E 3", "continuation": " 1 2"})];
    let fault = run(&lab, "model.generate", &model, &chat, json!({"chat": true})).unwrap_err();
    assert!(format!("{fault:#}").contains("needs a model with a chat template"), "{fault:#}");

    let template = "{% for message in messages %}{{ message.content }} 9 {% endfor %}";
    std::fs::write(model.join("chat_template.jinja"), template).unwrap();
    let written = [json!({"prompt": "S 7 9 S 1 E 4 9 PATH", "fact": "1 E",
        "other": "S 7 9 S 2 E 3 9 PATH", "continuation": " 1 2"})];
    let interventions = json!([
        {"knock_out": {"span": "fact"}}, {"patch": {"from": "other", "layer": 1, "positions": [-4]}}
    ]);
    for (kind, column) in
        [("model.generate", "output"), ("model.score", "logprob"), ("model.activations", "state")]
    {
        let found = |rows: &[Value], chat: bool| {
            let params = json!({"chat": chat, "interventions": interventions});
            let rows = run(&lab, kind, &model, rows, params).unwrap();
            Vec::from_iter(rows.iter().map(|row| row[column].clone()))
        };
        assert_eq!(found(&chat, true), found(&written, false), "{kind}");
        assert!(kind == "model.generate" || found(&chat, true) != found(&chat, false), "{kind}");
    }
}

#[test]
fn an_intervention_that_cannot_be_made_names_its_row_and_cause() {
    let lab = Lab::new();
    let model = lab.train(json!({"epochs": 1}));
    let rows = [
        json!({"prompt": "S 1 E 4", "twice": "S", "absent": "E", "short": "S 1"}),
        json!({"prompt": "S 1 E 1", "twice": "1", "absent": "7", "short": "S"}),
    ];
    for (intervention, words) in [
        (
            json!({"knock_out": {"span": "twice"}}),
            "row 2: `twice`: the prompt has `1` more than once",
        ),
        (json!({"knock_out": {"span": "absent"}}), "row 2: `absent`: the prompt does not have `7`"),
        (json!({"knock_out": {"span": "other"}}), "needs a column `other`"),
        (json!({"knock_out": {"span": "short", "layers": [2]}}), "layer 2, and the model has 2"),
        (json!({"ablate": {"layer": 2}}), "layer 2, and the model has 2"),
        (json!({"ablate": {"layer": 0, "heads": [4]}}), "head 4, and the model has 4"),
        (json!({"ablate": {"layer": 0, "heads": [0], "part": "feed_forward"}}), "has no heads"),
        (json!({"patch": {"from": "short", "layer": 3}}), "`layer: 3` must be from -3 to 2"),
        (
            json!({"patch": {"from": "short", "layer": 1, "positions": [1]}}),
            "row 2: `short`: a prompt of 1 tokens has no position 1",
        ),
    ] {
        let fault =
            run(&lab, "model.generate", &model, &rows, json!({"interventions": [intervention]}))
                .unwrap_err();
        assert!(format!("{fault:#}").contains(words), "{fault:#}");
    }
}

/// Noisy states that hold a number and a class, with a constant column and one of a large scale.
fn examples(count: usize) -> Vec<Value> {
    let generator = &mut ChaCha8Rng::seed_from_u64(0);
    let row = |index: usize| {
        let [a, b, c, noise] = [(); 4].map(|()| f64::from(generator.random_range(-1.0f32..1.0)));
        let class = if a + noise / 2.0 > 0.3 {
            "high"
        } else if b > 0.0 {
            "left"
        } else {
            "right"
        };
        let state = [a, (b * 1024.0), c, 0.5];
        json!({"state": state, "number": 3.0 + a - 2.0 * b + noise, "class": class, "group": index % 4})
    };
    (0..count).map(row).collect()
}

fn probe(lab: &Lab, rows: &[Value], params: Value) -> Result<Vec<Value>> {
    let job = lab.run(
        "activations.probe",
        changed(json!({"by": []}), params),
        &[("activations", &lab.records(rows))],
    )?;
    Ok(records(&Table::read(&job.out().join("probes.parquet"))?))
}

#[test]
#[ignore = "needs WAYMARK_PYTHON"]
fn linear_probes_match_python_scikit_learn() {
    let (lab, rows) = (Lab::new(), examples(120));
    let settings = [("number", 1.0), ("number", 300.0), ("class", 1.0), ("class", 300.0)];
    let cases =
        settings.map(|(label, penalty)| json!({"rows": rows, "label": label, "penalty": penalty}));
    for ((label, penalty), theirs) in
        settings.into_iter().zip(lab.python("linear_probe_parity.py", &cases))
    {
        let ours = probe(
            &lab,
            &rows,
            json!({"label": label, "penalty": penalty, "group": "group", "folds": 4}),
        );
        assert_close(&floats(&ours.unwrap(), "score"), &[theirs.as_f64().unwrap()], 1e-9, label);
    }
}

#[test]
fn the_control_of_a_probe_is_at_chance_and_too_few_rows_are_refused() {
    let (lab, rows) = (Lab::new(), examples(1200));
    let each = probe(&lab, &rows, json!({"label": "number", "by": ["group"]})).unwrap();
    assert_eq!(floats(&each, "rows"), [300.0; 4]);
    // The noise has a sixth of the variance.
    assert_close(&floats(&each, "score"), &[5.0 / 6.0; 4], 0.05, "the score");
    assert_close(&floats(&each, "control"), &[0.0; 4], 0.06, "the control");
    for (params, words) in [
        (json!({"label": "number", "group": "group"}), "4 groups, which is fewer than the 5 folds"),
        (json!({"label": "class", "classify": false}), "is no finite number"),
        (json!({"label": "nothing"}), "nothing"),
    ] {
        let fault = probe(&lab, &rows, params).unwrap_err();
        assert!(format!("{fault:#}").contains(words), "{fault:#}");
    }
}
