//! `table.sql` and `waymark query`, with the real DuckDB.

use serde_json::{Value, json};

use crate::manifests::limited;
use crate::project::{NONE, Project};

fn study(query: &str, more: Value) -> Project {
    let mut stage = json!({"kind": "table.sql", "inputs": {"runs": {"path": "runs [1].csv"}}, "with": {"query": query}});
    more.as_object()
        .into_iter()
        .flatten()
        .for_each(|(name, value)| stage["with"][name] = value.clone());
    let project = Project::new(&format!("stages:\n  q: {stage}"));
    project.write(
        "runs [1].csv",
        "model;epoch;score;id\r\na;1;0,5;9007199254740993\r\na;4;1,5;2\r\nb;4;2,5;4\r\n",
    );
    project
}

fn result(project: &Project) -> Vec<Value> {
    project.ran("");
    project.table("q/table")
}

#[test]
fn a_query_reads_its_inputs_and_takes_bound_parameters() {
    let query = "select model, avg(score) as score, $note as note from runs where epoch > $after and model in $models group by all order by all;";
    let note = "'); drop table runs; --\n.shell touch x";
    let project = study(query, json!({"params": {"after": 3, "models": ["b", "z"], "note": note}}));
    assert_eq!(result(&project), [json!({"model": "b", "score": 2.5, "note": note})]);
    assert_eq!(project.ran(""), NONE);

    let sum = study("select sum(id) as total from runs -- all of them", json!({}));
    assert_eq!(result(&sum), [json!({"total": 9007199254740999u64})]);
    let pivot = study(
        "pivot (select model, epoch, score from runs) on epoch using max(score) order by model",
        json!({}),
    );
    assert_eq!(result(&pivot)[1], json!({"model": "b", "1": null, "4": 2.5}));
}

#[test]
fn a_query_reaches_no_other_file() {
    for query in ["from read_text('FILE')", "select getenv('HOME') as content"] {
        let project = study("", json!({}));
        project.write("private.txt", "not an input");
        let query = query.replace("FILE", project.path("private.txt").to_str().unwrap());
        project.edit(r#""query":"""#, &format!(r#""query":"{query}""#));
        project.waymark("run @").exits(1).says("disabled");
    }
    for query in ["copy runs to '0.parquet'", "select 1; select 2", "", ".shell true"] {
        study(query, json!({})).waymark("check @").exits(2).says("query");
    }
}

#[test]
fn check_points_at_a_syntax_error_and_the_version_is_in_the_key() {
    let project = study("select 1\nfrom runs wher x = 1", json!({}));
    project.waymark("check @").exits(2).says("study.yaml:3:").says("line 2, column 16");
    study("select scor from runs", json!({})).waymark("run @").exits(1).says("score");
    study("select $absent", json!({})).waymark("run @").exits(1).says("absent");

    let project = study("from runs", json!({}));
    project.ran("");
    project.edit(r#""query""#, r#""duckdb":"v9.9.9","query""#);
    project.waymark("plan @").exits(0).says("duckdb v2.");
    project.waymark("run @").exits(1).says("planned with DuckDB v9.9.9");
}

#[test]
fn a_query_spills_to_disk_and_gives_the_same_bytes_on_any_threads() {
    let query = "select range % 1500000 as k, sum(sqrt(range)) as s, max(md5(range::text)) as m from range(1600000) group by k order by m";
    let outputs = [1, 2].map(|threads| {
        let project = study(query, json!({}));
        project.edit(
            r#""kind""#,
            &format!(r#""resources":{{"threads":{threads},"memory":"400MB"}},"kind""#),
        );
        limited(&project, "run", 400).exits(0);
        std::fs::read(project.stored("q/table.parquet")).unwrap()
    });
    assert!(outputs[0] == outputs[1]);
}

#[test]
fn query_has_stages_as_tables_and_axes_as_columns() {
    let project = Project::new(
        r#"stages:
  graph: {kind: graph.erdos_renyi, matrix: {n: [3, 4]}, with: {nodes: "${n}", p: 1}}
  mine: {kind: command, inputs: {g: graph}, run: 'printf "edges\n7\n" > "$OUT/t.csv"'}"#,
    );
    let query = |sql: &str| {
        let mut command = project.command("query @ --json");
        crate::project::Output::of(command.arg(sql).output().unwrap())
    };
    query(r#"from "graph/summary.parquet""#).exits(1).says("graph[n=3] is not up to date");
    project.ran("");
    let rows = query(r#"select n, s.edges + m.edges as e from "graph/summary.parquet" s join mine m using (n) order by n"#).exits(0).rows();
    assert_eq!(rows, [json!({"n": 3, "e": 13}), json!({"n": 4, "e": 19})]);
    query("from mien").exits(1).says(r#""mine""#);
    query("selec 1").exits(2).says("syntax error");
}
