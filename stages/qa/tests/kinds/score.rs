use anyhow::Result;
use serde_json::{Value, json};
use tempfile::NamedTempFile;
use waymark_table::Table;

use crate::{Out, assert_fails, context, file, public_data, read, run};

/// Three prompts of `Emma by Austen`, the core, and then `Emma in 1815` and `Emma on Love`.
fn prompts(answers: &str) -> Out {
    let triples = "head,relation,tail\nEmma,by,Austen\nEmma,in,1815\nEmma,on,Love\n";
    let questions =
        format!("question,answers\n{}", format!("Who wrote Emma?,{answers}\n").repeat(3));
    context(&read("qa.load", json!({}), triples, &questions).unwrap(), json!({"neighbours": 0}))
        .unwrap()
}

/// Scores an answer of two tokens from a model of two layers of two heads, an empty answer, and
/// a prompt that was too long.
fn score(prompts: &Out, with: Value, output: &str) -> Result<Out> {
    let passages = prompts.column("prompts", "passages");
    let in_order = |[by, year, on]: [f64; 3]| -> Vec<f64> {
        let value = |line: &Value| match line.as_str().unwrap() {
            "Emma by Austen" => by,
            "Emma in 1815" => year,
            _ => on,
        };
        passages[0].as_array().unwrap().iter().map(value).collect()
    };
    let attention = [[0.1, 0.2, 0.0], [0.3, 0.2, 0.0], [0.5, 0.0, 0.1], [0.7, 0.0, 0.1]];
    let rows = json!([
        {"id": "1", "passages": passages[0], "status": "ok", "output": output, "finished": true,
         "prompt_tokens": 30, "log_probs": [0.8f64.ln(), 0.2f64.ln()], "max_probs": [0.8, 0.2],
         "layers": 2, "heads": 2, "attention": attention.map(in_order).concat(),
         "uniform": in_order([0.15, 0.1, 0.1]),
         "double_softmax": ([[0.2, 0.1, 0.1], [0.16, 0.1, 0.1]].map(in_order).concat()),
         "similarity": ([[0.6, 0.9, 0.1], [0.2, -0.3, 0.5]].map(in_order).concat())},
        {"id": "2", "passages": passages[1], "status": "ok", "log_probs": []},
        {"id": "3", "passages": passages[2], "status": "too_long"},
    ]);
    let probes = NamedTempFile::new()?;
    Table::read(file(&rows.to_string()).path())?.write(probes.path())?;
    run("qa.score", with, &[("probes", probes.path()), ("contexts", &prompts.file("contexts"))])
}

#[track_caller]
fn assert_near(row: &Value, expected: &[(&str, f64)]) {
    for (column, value) in expected {
        assert!((row[column].as_f64().unwrap() - value).abs() < 1e-9, "{column}: {}", row[column]);
    }
}

#[test]
fn the_metrics_are_those_worked_by_hand() {
    let prompts = prompts("Austen");
    let out = score(&prompts, json!({}), "ans: Emma is from 1815").unwrap();
    let answer = &out.rows("answers")[0];
    assert_near(
        answer,
        &[
            ("ssr", 0.4 - 0.6),
            ("ssr_uniform", 0.15 - 0.85),
            ("ssr_excess", 0.5),
            ("ssr_released", 0.18 - 0.82),
            ("sas", 0.4),
            ("sas_all", 0.7),
            ("ssr_gold_free", 0.1 - 0.9),
            ("sas_gold_free", 0.3),
            ("perplexity", 2.5),
            ("mean_uncertainty", 0.5),
            ("min_uncertainty", 0.2),
            ("word_count", 5.0),
            ("core_triples", 1.0),
        ],
    );
    assert_eq!(answer["hallucinated"], true);
    assert_eq!(out.column("texts", "answer"), json!(["Emma is from 1815"]));
    assert_near(&out.rows("heads")[2], &[("layer", 1.0), ("head", 0.0), ("ssr", 0.0)]);
    assert_near(&out.rows("summary")[0], &[("too_long", 1.0), ("empty", 1.0), ("answers", 1.0)]);
    assert!(out.warned("scored 1 of 3"));

    let last = score(&prompts, json!({"layers": [-1, 1], "rest": "triples"}), "Austen").unwrap();
    assert_near(&last.rows("answers")[0], &[("ssr", 0.6 - 0.1), ("ssr_gold_free", 0.6 - 0.1)]);
    assert_fails(score(&prompts, json!({"layers": [-3]}), "Austen"), "the model has 2 layers");
}

#[test]
fn the_label_follows_its_rule() {
    let prompts = prompts("Austen");
    let label =
        |with, output| score(&prompts, with, output).unwrap().column("answers", "hallucinated");
    assert_eq!(label(json!({}), "It is by Austen"), json!([false]));
    assert_eq!(label(json!({"threshold": 0.5}), "It is by Austen"), json!([true]));
    assert_eq!(label(json!({"label": "hit_at_1"}), "It is by Austen"), json!([true]));
    assert_eq!(
        label(json!({"label": "names_answer"}), "I think that it is by Austen"),
        json!([false])
    );
}

#[test]
fn the_gold_free_scores_do_not_depend_on_the_gold_answer() {
    for output in ["Emma is from 1815", "no idea"] {
        let [right, other, open] = ["Austen", "Love", ""].map(|gold| {
            score(&prompts(gold), json!({}), output).unwrap().rows("answers").remove(0)
        });
        assert_ne!(right["ssr"], other["ssr"]);
        assert!(["ssr", "sas", "hallucinated"].iter().all(|column| open[column].is_null()));
        for column in ["ssr_gold_free", "sas_gold_free"] {
            assert_near(&other, &[(column, right[column].as_f64().unwrap())]);
            assert_near(&open, &[(column, right[column].as_f64().unwrap())]);
        }
    }
}

#[test]
fn probes_of_other_prompts_are_refused() {
    let (probed, other) = (prompts("Austen"), prompts("Love"));
    std::fs::copy(other.file("contexts"), probed.file("contexts")).unwrap();
    assert_fails(score(&probed, json!({}), "Austen"), "question `1`: its triples differ");
}

/// The authors' records keep a cleaned answer and not the output, so agreement is not complete.
#[test]
#[ignore = "needs WAYMARK_DATA"]
fn grades_agree_with_those_of_the_authors_on_public_data() {
    let records = public_data("ssr_sas_llama2/records.csv");
    let features =
        |with| run("qa.features", with, &[("table", &records)]).unwrap().rows("features");
    let theirs = features(json!({"text": "model_answer"}));
    let ours = features(json!({"text": "model_answer", "answers": "gold_answers"}));
    for (column, least) in [("hit_at_1", 4_950), ("hallucinated", 4_800)] {
        let agrees = |(a, b): &(&Value, &Value)| (a[column] == 1) == (b[column] == true);
        let count = theirs.iter().zip(&ours).filter(agrees).count();
        println!("{column}: {count}");
        assert!(count >= least, "{column}: {count}");
    }
}
