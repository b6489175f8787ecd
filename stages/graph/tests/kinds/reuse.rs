use serde_json::json;
use tempfile::NamedTempFile;
use waymark_table::{Cell, Table};

use crate::{Out, assert_fails, graph_of, run};

/// An epoch, a context, a source, a target and an output.
type Row<'a> = (i64, &'a str, i64, i64, &'a str);

fn file_of(rows: &[Row]) -> NamedTempFile {
    let mut table = Table::new(["epoch", "source", "target", "prompt", "output"]);
    for &(epoch, context, source, target, output) in rows {
        let prompt = format!("{context} S {source} E {target} PATH").into();
        table.rows.push(vec![epoch.into(), source.into(), target.into(), prompt, output.into()]);
    }
    let file = NamedTempFile::new().unwrap();
    table.write(file.path()).unwrap();
    file
}

/// Scores against three ways from 0 to 3: by 1, by 2, and by 4 and 5.
fn score(directed: bool, generations: &[Row], global: &[Row]) -> anyhow::Result<Out> {
    let edges = [(0, 1), (1, 3), (0, 2), (2, 3), (0, 4), (4, 5), (5, 3)];
    let graph = Out::of_graph(&graph_of(directed, 6, edges));
    let files = [generations, global].map(file_of);
    let inputs =
        [("graph", graph.path()), ("generations", files[0].path()), ("global", files[1].path())];
    run("paths.reuse", json!({}), &inputs[..if global.is_empty() { 2 } else { 3 }])
}

const BY_1: &str = "0 1 | 1 3";
const LONG: &str = "0 1 | 0 4 | 4 5 | 5 3";

#[test]
fn each_kind_of_answer_is_told_apart() {
    // The context and the output, then: local, exist, blind.
    let cases = [
        (BY_1, "0 1 3 END", [1.0, 1.0, 0.5]),
        (BY_1, "0 2 3 END", [0.0, 1.0, 0.5]),
        (BY_1, "0 3 END", [0.0, 0.0, 0.5]),
        (BY_1, "0 1 END", [0.0, 0.0, 0.5]),
        (BY_1, "0 1 3", [0.0, 0.0, 0.5]),
        (BY_1, "0 1 | 3 END", [0.0, 0.0, 0.5]),
        (LONG, "0 4 5 3 END", [1.0, 1.0, 0.0]),
        (LONG, "0 1 3 END", [0.0, 1.0, 0.0]),
        ("0 1 | 0 2 | 1 3 | 2 3 | 0 4 | 4 5 | 5 3", "0 4 5 3 END", [1.0, 1.0, 1.0]),
        ("0 3", "0 3 END", [0.0, 0.0, 0.0]),
    ];
    let rows = (0..).zip(cases).map(|(epoch, (context, output, _))| (epoch, context, 0, 3, output));
    let out = score(true, &rows.collect::<Vec<_>>(), &[]).unwrap();
    for (place, name) in ["local", "exist", "blind"].into_iter().enumerate() {
        assert_eq!(out.numbers("metrics", name), cases.map(|case| case.2[place]), "{name}");
    }
    assert_eq!(out.numbers("metrics", "reuse"), cases.map(|case| case.2[1] - case.2[0]));
    assert_eq!(out.column("metrics", "global")[0], Cell::Null);
}

#[test]
fn a_checkpoint_has_the_means_of_both_inputs() {
    let generations = [
        (7, BY_1, 0, 3, "0 1 3 END"),
        (7, BY_1, 0, 3, "0 2 3 END"),
        (7, LONG, 0, 3, "0 1 3 END"),
        (7, LONG, 0, 3, "0 3 END"),
    ];
    let global = [(7, "", 0, 1, "0 1 END"), (7, "", 0, 3, "0 3 END"), (7, "", 0, 5, "0 4 5 END")];
    let out = score(true, &generations, &global).unwrap();
    let expected = [
        ("generations", 4.0),
        ("local", 0.25),
        ("exist", 0.75),
        ("reuse", 0.5),
        ("blind", 0.25),
        ("conflicts", 2.0),
        ("local_conflicts", 0.0),
        ("reuse_conflicts", 0.5),
        ("global", 2.0 / 3.0),
        ("global_multi_hop", 0.5),
    ];
    for (name, value) in expected {
        assert_eq!(out.numbers("metrics", name), [value], "{name}");
    }
}

#[test]
fn an_undirected_context_leads_both_ways() {
    let back = [(1, BY_1, 3, 0, "3 1 0 END")];
    assert_eq!(score(false, &back, &[]).unwrap().numbers("metrics", "local"), [1.0]);
    assert_eq!(score(true, &back, &[]).unwrap().numbers("metrics", "exist"), [0.0]);
}

#[test]
fn swapped_inputs_and_other_prompts_are_refused() {
    let (with, without) = ([(1, BY_1, 0, 3, "")], [(1, "", 0, 3, "")]);
    assert_fails(score(true, &without, &with), "row 1: its prompt lists no edges");
    assert_fails(score(true, &with, &with), "row 1: its prompt lists edges");
    assert_fails(score(true, &[with[0], (1, "0 1 3", 0, 3, "")], &[]), "row 2: its prompt is not");
    assert_fails(score(true, &[(1, BY_1, 0, 9, "")], &[]), "the graph has 6 nodes");
}
