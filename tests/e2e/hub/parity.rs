//! A real model on real questions, against Python's `transformers`.

use serde_json::{Value, from_value, json};
use waymark_neural::Tokenizer;

use crate::project::{Project, python};

const STUDY: &str = r#"
params: {data: null, count: null}
stages:
  model:
    kind: model.load
    with:
      repo: HuggingFaceTB/SmolLM2-135M-Instruct
      revision: 12fd25f77366fa6b3b4b768ec3050bf629380bac
  questions:
    kind: qa.metaqa
    inputs:
      triples: {path: "${data}/metaqa/kb.txt.gz"}
      questions: {path: "${data}/metaqa/qa_dev_1hop.txt"}
  context:
    kind: qa.context
    inputs: {questions: questions}
    with: {sample: "${count}", reply_start: "ans:"}
  probe:
    kind: model.probe
    matrix: {batch: [1, 16]}
    inputs: {model: model, prompts: context}
    with: {batch: "${batch}"}
  score:
    kind: qa.score
    inputs: {probes: probe, contexts: context/contexts.parquet}
"#;

/// The largest difference between two numbers, or two lists of them.
fn gap(ours: &Value, theirs: &Value) -> f64 {
    let [ours, theirs] = [ours, theirs].map(|value| match value.as_f64() {
        Some(number) => vec![number],
        None => from_value::<Vec<f64>>(value.clone()).unwrap(),
    });
    assert_eq!(ours.len(), theirs.len());
    ours.iter().zip(theirs).map(|(a, b)| (a - b).abs()).fold(0.0, f64::max)
}

/// WAYMARK_PARITY_PROMPTS sets the number of questions.
#[test]
#[ignore = "needs WAYMARK_PYTHON, WAYMARK_DATA and the hub"]
fn smollm2_matches_python_transformers_on_public_data() {
    let count = std::env::var("WAYMARK_PARITY_PROMPTS").map_or(3, |text| text.parse().unwrap());
    let data = std::fs::canonicalize(std::env::var("WAYMARK_DATA").unwrap()).unwrap();
    let project = Project::new(STUDY);
    project.edit("{data: null, count: null}", &json!({"data": data, "count": count}).to_string());
    project.ran("");
    let table = |name: &str| project.waymark(&format!("show @ {name} --json")).exits(0).rows();

    let mut rows = table("context/prompts.parquet");
    assert_eq!(rows.len(), count);
    for (row, context) in rows.iter_mut().zip(table("context/contexts.parquet")) {
        (row["core"], row["support"]) = (context["core"].clone(), context["support"].clone());
    }
    let model = project.stored("model");
    let request = json!({"model": model, "rows": rows, "max_new_tokens": 50});
    project.write("request.json", request.to_string());
    let printed = python(&project, "probe_reference.py", &["request.json"]).exits(0).stdout;
    let reference: Vec<Value> = serde_json::from_str(&printed).unwrap();

    let tokenizer = Tokenizer::load(&model).unwrap();
    let template = tokenizer.chat_template(false).unwrap().unwrap();
    for (row, theirs) in rows.iter().zip(&reference) {
        let text = template.render(row["system"].as_str(), row["prompt"].as_str().unwrap());
        let (ids, _) = tokenizer.encode_placed(&(text.unwrap() + "ans:"), false).unwrap();
        assert_eq!(json!(ids), theirs["prompt_ids"]);
    }
    for batch in [1, 16] {
        let probes = table(&format!("probe[batch={batch}]/probes.parquet"));
        for (ours, theirs) in probes.iter().zip(&reference) {
            assert_eq!(ours["prompt_tokens"], theirs["prompt_ids"].as_array().unwrap().len());
            for name in ["tokens", "output", "finished", "span_tokens"] {
                assert_eq!(ours[name], theirs[name], "{name} of question {}", ours["id"]);
            }
        }
        // An empty answer is not scored.
        let scored = Vec::from_iter(reference.iter().filter(|row| row.get("ssr").is_some()));
        let answers = table(&format!("score[batch={batch}]/answers.parquet"));
        let all = Vec::from_iter(&reference);
        let lists = [
            "log_probs",
            "attention",
            "similarity",
            "double_softmax",
            "lookback_ratios",
            "mean_hidden_state",
        ];
        let figures = ["ssr", "ssr_released", "sas"];
        for (ours, theirs, names) in [(probes, all, &lists[..]), (answers, scored, &figures)] {
            assert!(!ours.is_empty() && ours.len() == theirs.len());
            for name in names {
                let gaps = ours.iter().zip(&theirs).map(|(a, b)| gap(&a[name], &b[name]));
                let worst = gaps.fold(0.0, f64::max);
                println!("batch {batch}: {name} of {} answers within {worst:.1e}", ours.len());
                // A second softmax is nearly uniform, and a loose bound would let that pass.
                let bound =
                    if ["double_softmax", "ssr_released"].contains(name) { 1e-6 } else { 1e-3 };
                assert!(worst < bound, "{name} differs by {worst}");
            }
        }
    }
}
