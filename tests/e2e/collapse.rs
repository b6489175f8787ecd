//! The queries of the studies of the collapse and of reversal, against what is worked out here.

use std::collections::BTreeSet;
use std::fs;

use serde_json::{Value, json};

use crate::project::Project;

fn text<'a>(row: &'a Value, name: &str) -> &'a str {
    row[name].as_str().unwrap()
}

fn sample(row: &Value) -> String {
    format!("{} {}", text(row, "prompt"), text(row, "answer"))
}

#[test]
fn only_a_prompt_after_its_own_neighbours_starts_a_block_of_the_corpus() {
    let project =
        Project::including("neighbours", "params: {seeds: [0], nodes: 40, p_out: 0.1, asked: 50}");
    project.ran("prompts");
    let blocks = project.table("blocks/table");
    let blocks = Vec::from_iter(blocks.iter().map(|row| text(row, "text")));
    assert!(blocks[..blocks.len() - 1].iter().all(|block| block.split(' ').count() == 128));
    let [train, test] = ["split/train", "split/test"]
        .map(|table| BTreeSet::from_iter(project.table(table).iter().map(sample)));
    let joined = blocks.join(" ");
    let mut packed = Vec::from_iter(joined.split_inclusive("END").map(str::trim));
    packed.sort_unstable();
    assert_eq!(packed, Vec::from_iter(&train));

    let mut asked = Vec::new();
    for context in ["own", "other", "alone", "held-out", "held-out-alone"] {
        let prompts = project.table(&format!("prompts[context={context}]/table"));
        assert_eq!(prompts.len(), 50, "{context}");
        let paths = prompts.iter().map(|row| {
            let (whole, before) = (sample(row), text(row, "neighbours"));
            assert!(blocks.iter().any(|block| block.starts_with(before)), "{row}");
            assert_eq!(before.split(' ').count() >= 64, !context.ends_with("alone"), "{row}");
            if !before.is_empty() {
                let recited = blocks.iter().any(|block| block.starts_with(&whole));
                assert_eq!(recited, context == "own", "{row}");
            }
            let path = whole.strip_prefix(before).unwrap().trim_start().to_owned();
            assert!(if context.starts_with("held") { &test } else { &train }.contains(&path));
            path
        });
        asked.push(Vec::from_iter(paths));
    }
    assert!(asked[0] == asked[1] && asked[1] == asked[2] && asked[3] == asked[4]);
}

#[test]
fn a_cell_of_the_phase_diagram_has_the_fall_that_a_claim_measures_and_its_model_s_size() {
    let project = Project::including(
        "phase-diagram",
        "params: {seeds: [0], max_seeds: null, nodes: 30, sample: 600, epochs: 1, packings: [fixed],
  structures: [{name: few, communities: 2, p_in: 0.2, p_out: 0.05}]}
stages:
  split: {matrix: {train_ratio: [1]}}
  train: {matrix: {width: [48]}}
  falls: {gather: [seed, structure, train_ratio], inputs: {halves: {path: halves.json}}}
  claims:
    gather: []
    inputs: {halves: {path: halves.json}}
    with: {judge: false, claims: [{id: fall, statement: s, value: accuracy, measure: drop, held_out: half, above: 0}]}
",
    );
    // The halves peak at different epochs, and the second twice.
    let curves = [[0.3, 0.9, 0.8, 0.7, 0.5], [0.2, 0.6, 0.85, 0.85, 0.4]];
    let halves = (0..10).map(|at| {
        json!({"packing": "fixed", "seed": 0, "structure": "few", "structure.communities": 2, "train_ratio": 1,
               "width": 48, "half": at / 5, "epoch": at % 5, "accuracy": curves[at / 5][at % 5]})
    });
    project.write("halves.json", Value::from_iter(halves).to_string());
    project.ran("falls claims train");
    let [cells, claims] = ["falls/table", "claims/claims"].map(|table| project.table(table));
    for fall in [&cells[0]["fall"], &claims[0]["value"]] {
        assert!((fall.as_f64().unwrap() - (0.8 - 0.5 + 0.6 - 0.4) / 2.0).abs() < 1e-12, "{fall}");
    }

    let weights = fs::read(project.stored("train").join("epoch-1/model.safetensors")).unwrap();
    let length = u64::from_le_bytes(*weights.first_chunk().unwrap()) as usize;
    let header: serde_json::Map<String, Value> =
        serde_json::from_slice(&weights[8..][..length]).unwrap();
    let matrices = header.iter().filter(|(name, _)| name.ends_with("_proj.weight"));
    let size = |tensor: &Value| [0, 1].map(|side| tensor["shape"][side].as_f64().unwrap());
    let parameters: f64 = matrices.map(|(_, tensor)| size(tensor).iter().product::<f64>()).sum();
    assert_eq!(cells[0]["parameters"].as_f64(), Some(parameters));
}

#[test]
fn a_fact_that_is_asked_the_other_way_is_in_the_corpus_only_turned_round() {
    let project = Project::including("reversal", "params: {facts: 20}");
    project.ran("corpus");
    let corpus = BTreeSet::from_iter(project.table("corpus/table").iter().map(sample));
    let statements = project.table("statements/table");
    assert_eq!((statements.len(), corpus.len()), (40, 30));
    for row in statements {
        let said = sample(&row);
        let [first, relation, second, _] = said.split(' ').collect::<Vec<_>>()[..] else {
            panic!()
        };
        let inverse = if relation == "NEXT" { "PREVIOUS" } else { "NEXT" };
        let turned = format!("{second} {inverse} {first} END");
        let taught = match [said, turned].map(|text| corpus.contains(&text)) {
            [true, true] => "both ways",
            [true, false] => "this way",
            [false, true] => "the other way",
            [false, false] => "never",
        };
        assert_eq!(row["taught"], taught, "{row}");
    }
}
