//! The queries of the study of detectors, against the same figures worked out here.

use std::collections::BTreeSet;

use serde_json::{Value, from_value, json};

use crate::project::Project;

fn list<T: serde::de::DeserializeOwned>(row: &Value, name: &str) -> Vec<T> {
    from_value(row[name].clone()).unwrap()
}

/// The edges on the walks of `hops` steps from `node` to `target`, if there is such a walk.
fn on_walks(edges: &[String], node: &str, target: &str, hops: u64) -> Option<BTreeSet<String>> {
    if hops == 0 {
        return (node == target).then(BTreeSet::new);
    }
    let onward = edges.iter().filter_map(|edge| {
        let mut rest = on_walks(edges, edge.strip_prefix(&format!("{node} "))?, target, hops - 1)?;
        rest.insert(edge.clone());
        Some(rest)
    });
    onward.reduce(|a, b| &a | &b)
}

#[test]
fn reused_paths_are_those_that_paths_reuse_counts_and_their_scores_follow_the_probe() {
    let project = Project::including(
        "fragments/reuse-detection",
        "params:
  {judge: false, enforce: false, seeds: [0], subgraph_sample: 300, path_questions: 100,
   ratios: [{name: large, share: 1, epochs: 2, keep: 2}]}
stages:
  path_model: {with: {width: 32, layers: 2, batch: 2, lr: 5e-3, packing: reshuffled}}
  generate: {kind: model.generate, inputs: {model: path_model, prompts: asked_paths/test.parquet}, with: {max_new_tokens: 12}}
  counted: {kind: paths.reuse, inputs: {graph: graph, generations: generate}}
",
    );
    project.ran("path_answers counted");
    let [answers, probes, counted] = ["path_answers/table", "path_probe/probes", "counted/metrics"]
        .map(|table| project.table(table));
    let reused = answers.iter().filter(|row| row["reused"] == true).count();
    assert!(0 < reused && reused < answers.len(), "{reused} of {}", answers.len());
    for (name, count) in [("exist", answers.len()), ("reuse", reused)] {
        assert!((counted[0][name].as_f64().unwrap() * 100.0 - count as f64).abs() < 1e-9, "{name}");
    }

    for answer in &answers {
        let probe = probes.iter().find(|probe| probe["id"] == answer["id"]).unwrap();
        let (edges, core) = (list::<String>(probe, "edges"), list::<bool>(probe, "core"));
        let [source, target] = ["source", "target"].map(|end| probe[end].to_string());
        let shortest = on_walks(&edges, &source, &target, probe["hops"].as_u64().unwrap()).unwrap();
        assert_eq!(core, Vec::from_iter(edges.iter().map(|edge| shortest.contains(edge))));
        let spans = list::<usize>(probe, "span_starts").into_iter().zip(list(probe, "span_ends"));
        let prompt = probe["prompt"].as_str().unwrap();
        assert_eq!(Vec::from_iter(spans.map(|(start, end)| &prompt[start..end])), edges);

        let mean = |name, of: &dyn Fn(&[f64]) -> f64| {
            let all = list::<f64>(probe, name);
            all.chunks(edges.len()).map(of).sum::<f64>() * edges.len() as f64 / all.len() as f64
        };
        let on_core = mean("attention", &|head| {
            head.iter().zip(&core).map(|(a, is)| a * f64::from(*is)).sum()
        });
        let sas = mean("similarity", &|token| token.iter().copied().fold(-1.0, f64::max));
        for (name, wanted) in [("ssr", on_core - (1.0 - on_core)), ("sas", sas)] {
            assert!((answer[name].as_f64().unwrap() - wanted).abs() < 1e-5, "{name}: {answer}");
        }
    }
}

#[test]
fn a_knockout_s_control_hides_as_many_triples_as_the_core_has_and_none_of_them() {
    let project = Project::including(
        "detection",
        "stages:
  knockout_prompts: {inputs: {prompts: {path: prompts.jsonl}, contexts: {path: contexts.jsonl}}}
",
    );
    // Each core of six triples, which start at 0, 10, 20 and so on.
    let core = |id: usize| Vec::from_iter((0..6).map(|at| id >> at & 1 == 1));
    let lines = |row: &dyn Fn(usize) -> Value| {
        String::from_iter((0..64).map(|id| format!("{}\n", row(id))))
    };
    let [starts, ends] = [0, 9].map(|first| Vec::from_iter((first..60).step_by(10)));
    project.write(
        "contexts.jsonl",
        lines(&|id| json!({"id": format!("q{id}"), "core": core(id), "answers": ["a"]})),
    );
    project.write(
        "prompts.jsonl",
        lines(&|id| {
            json!({"id": format!("q{id}"), "system": "s", "prompt": "p",
        "reply_start": "r", "span_starts": starts, "span_ends": ends})
        }),
    );
    project.ran("knockout_prompts");

    let mut controls = BTreeSet::new();
    for hidden in ["core", "control", "rest"] {
        let found = project.table(&format!("knockout_prompts[hidden={hidden}]/table"));
        assert_eq!(found.len(), 6 + 15 + 20, "the cores of one to three triples");
        for row in found {
            let id: usize = row["id"].as_str().unwrap()[1..].parse().unwrap();
            let starts = list::<usize>(&row, "hidden_starts");
            assert_eq!(
                list::<usize>(&row, "hidden_ends"),
                Vec::from_iter(starts.iter().map(|at| at + 9))
            );
            let set: usize = starts.iter().map(|start| 1 << (start / 10)).sum();
            match hidden {
                "core" => assert_eq!(set, id),
                "rest" => assert_eq!(set, 63 - id),
                _ => {
                    assert_eq!((set & id, set.count_ones()), (0, id.count_ones()));
                    controls.extend(starts.into_iter().filter(|_| id.count_ones() == 1));
                }
            }
        }
    }
    assert!(controls.len() > 2, "the control is not always the first triples: {controls:?}");
}
