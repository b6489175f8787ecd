use std::collections::{BTreeMap, BTreeSet};

use proptest::prelude::*;
use serde_json::{Value, json};
use tempfile::NamedTempFile;
use waymark_graph::Graph;
use waymark_kind::Event;
use waymark_table::{Cell, Table};

use crate::{Out, any_graph, assert_fails, graph_of, run, seeded};

type Links = Vec<(u32, u32)>;

fn list(graph: &Graph, with: Value) -> anyhow::Result<Out> {
    run("graph.subgraphs", with, &[("graph", Out::of_graph(graph).path())])
}

fn contexts(graph: &Graph, subgraphs: &std::path::Path, with: Value) -> anyhow::Result<Out> {
    run("paths.contexts", with, &[("graph", Out::of_graph(graph).path()), ("subgraphs", subgraphs)])
}

fn listed(out: &Out) -> Vec<Links> {
    let ends = |name| {
        let list = |cell: Cell| serde_json::from_value::<Vec<u32>>(cell.to_json()).unwrap();
        out.column("subgraphs", name).into_iter().map(list)
    };
    ends("sources").zip(ends("targets")).map(|(a, b)| a.into_iter().zip(b).collect()).collect()
}

fn links_of(graph: &Graph) -> Links {
    graph.edges().iter().map(|edge| (edge.source, edge.target)).collect()
}

/// Every set of edges that fits, with its numbers of nodes and of edges removed.
fn brute_force(graph: &Graph, least: usize, most: usize, cut: usize) -> BTreeMap<Links, [f64; 2]> {
    let all = links_of(graph);
    let fits = |mask: u32| {
        let links: Links = (0..all.len()).filter(|i| mask >> i & 1 == 1).map(|i| all[i]).collect();
        let nodes: BTreeSet<u32> = links.iter().flat_map(|&(u, v)| [u, v]).collect();
        let among = all.iter().filter(|(u, v)| nodes.contains(u) && nodes.contains(v)).count();
        let removed = among - links.len();
        ((least..=most).contains(&nodes.len()) && removed <= cut)
            .then_some((links, [nodes.len() as f64, removed as f64]))
    };
    (0..1 << all.len()).filter_map(fits).collect()
}

/// The distance of each connected pair, by Floyd and Warshall's method.
fn distances(graph: &Graph, links: &Links) -> BTreeMap<(u32, u32), usize> {
    let mut known: BTreeMap<_, _> = links.iter().map(|link| (*link, 1)).collect();
    known.extend(links.iter().filter(|_| !graph.directed()).map(|&(u, v)| ((v, u), 1)));
    let nodes = || 0..graph.names().len() as u32;
    for via in nodes() {
        for (u, v) in nodes().flat_map(|u| nodes().map(move |v| (u, v))).filter(|(u, v)| u != v) {
            if let Some(hops) = known.get(&(u, via)).zip(known.get(&(via, v))).map(|(a, b)| a + b) {
                known.entry((u, v)).and_modify(|best| *best = hops.min(*best)).or_insert(hops);
            }
        }
    }
    known
}

fn texts(out: &Out, table: &str, column: &str) -> Vec<String> {
    out.column(table, column).iter().map(Cell::to_string).collect()
}

fn wheel() -> Graph {
    graph_of(true, 7, (0..6).flat_map(|n| [(n, (n + 1) % 6), (6, n), (n, (n + 3) % 7)]))
}

proptest! {
    #![proptest_config(seeded(40))]

    #[test]
    fn the_list_is_that_of_brute_force(
        graph in any_graph(5), least in 2..4_usize, more in 0..4_usize, cut in 0..4_usize,
    ) {
        let expected = brute_force(&graph, least, least + more, cut);
        let with = json!({"min_nodes": least, "max_nodes": least + more, "max_removed": cut});
        let Ok(out) = list(&graph, with) else {
            prop_assert!(expected.is_empty());
            return Ok(());
        };
        let counts = out.numbers("subgraphs", "nodes").into_iter();
        let counts = counts.zip(out.numbers("subgraphs", "removed")).map(Into::into);
        prop_assert_eq!(out.summary("subgraphs"), expected.len() as f64);
        prop_assert_eq!(BTreeMap::from_iter(listed(&out).into_iter().zip(counts)), expected);
    }

    #[test]
    fn each_far_pair_of_each_subgraph_has_one_shortest_path(directed: bool, seed in 0..99_u64) {
        let with = json!({"nodes": 6, "p": 0.6, "directed": directed, "seed": seed});
        let graph = run("graph.erdos_renyi", with, &[]).unwrap().graph();
        let subgraphs = list(&graph, json!({"max_nodes": 5, "max_removed": 1})).unwrap();
        let with = json!({"test": 0.5, "seed": seed});
        let out = contexts(&graph, &subgraphs.file("subgraphs"), with).unwrap();
        let subgraphs = listed(&subgraphs);
        let far: Vec<_> = subgraphs.iter().map(|links| distances(&graph, links)).collect();

        let (mut found, mut sides) = (Vec::new(), BTreeMap::new());
        for table in ["train", "test"] {
            let rows = out.numbers(table, "subgraph").into_iter().map(|row| row as usize);
            let words = texts(&out, table, "prompt").into_iter().zip(texts(&out, table, "answer"));
            for ((row, path), (prompt, answer)) in rows.zip(out.paths(table)).zip(words) {
                let (source, target) = (path[0], path[path.len() - 1]);
                prop_assert!(path.windows(2).all(|step| far[row][&(step[0], step[1])] == 1));
                prop_assert_eq!(*sides.entry(row).or_insert(table), table);
                let edges: Vec<_> = subgraphs[row].iter().map(|(u, v)| format!("{u} {v}")).collect();
                prop_assert_eq!(prompt, format!("{} S {source} E {target} PATH", edges.join(" | ")));
                let nodes: Vec<_> = path.iter().map(u32::to_string).collect();
                prop_assert_eq!(answer, nodes.join(" ") + " END");
                found.push((row, (source, target), path.len() - 1));
            }
        }
        found.sort_unstable();
        let expected = far.iter().enumerate().flat_map(|(row, pairs)| {
            pairs.iter().filter(|(_, hops)| **hops > 1).map(move |(pair, hops)| (row, *pair, *hops))
        });
        prop_assert_eq!(out.summary("samples"), found.len() as f64);
        prop_assert_eq!(found, expected.collect::<Vec<_>>());

        let pairs = distances(&graph, &links_of(&graph)).into_keys();
        let prompts: Vec<_> = pairs.map(|(s, t)| format!("S {s} E {t} PATH")).collect();
        prop_assert_eq!(texts(&out, "pairs", "prompt"), prompts);
    }
}

#[test]
fn a_complete_graph_has_the_count_of_the_formula() {
    let graph = graph_of(true, 6, (0..36).map(|n| (n / 6, n % 6)));
    // 15 sets of 4 nodes, each with 12 edges, of which 0 to 3 go; it takes 6 to cut a node off.
    assert_eq!(list(&graph, json!({})).unwrap().summary("subgraphs"), 15.0 * 299.0);
    assert_fails(list(&graph, json!({"limit": 15 * 299 - 1})), "more than 4484 ways");
    list(&graph, json!({"limit": 15 * 299})).unwrap();
}

#[test]
fn a_sample_is_part_of_the_list_and_follows_its_seed() {
    let all = BTreeSet::from_iter(listed(&list(&wheel(), json!({})).unwrap()));
    let draw = |seed: u64| listed(&list(&wheel(), json!({"sample": 300, "seed": seed})).unwrap());
    let drawn = BTreeSet::from_iter(draw(0));
    assert!(drawn.len() == 300 && drawn.is_subset(&all));
    assert_eq!(draw(0), draw(0));
    assert_ne!(draw(0), draw(1));

    let line = graph_of(true, 3, [(0, 1), (1, 2)]);
    let out = list(&line, json!({"min_nodes": 2, "max_nodes": 3, "sample": 9})).unwrap();
    assert_eq!(out.summary("subgraphs"), 3.0);
    assert!(out.1.iter().any(|e| matches!(e, Event::Warning(text) if text.contains("only 3 of"))));
}

#[test]
fn a_large_graph_is_refused_at_once_and_can_be_sampled() {
    let graph = run("graph.erdos_renyi", json!({"nodes": 3000, "p": 0.002}), &[]).unwrap().graph();
    assert_fails(list(&graph, json!({})), "draw some with `sample`");
    let subgraphs = list(&graph, json!({"max_nodes": 12, "sample": 200})).unwrap();
    let sizes = BTreeSet::from_iter(subgraphs.column("subgraphs", "nodes"));
    assert_eq!(sizes, (4..=12).map(Cell::Int).collect());
}

#[test]
fn a_smaller_training_ratio_is_part_of_a_larger_and_has_the_same_tests() {
    let subgraphs = list(&wheel(), json!({"max_removed": 1})).unwrap();
    let split = |ratio: f64| {
        let with = json!({"train_ratio": ratio, "max_test": 20});
        contexts(&wheel(), &subgraphs.file("subgraphs"), with).unwrap()
    };
    let [all, half, few] = [1.0, 0.5, 0.01].map(split);
    assert_eq!(few.summary("train"), (all.summary("train") * 0.01).round());
    assert_eq!(few.summary("held_out"), (few.summary("subgraphs") * 0.1).round());
    let trained = |out: &Out| BTreeSet::from_iter(texts(out, "train", "prompt"));
    assert!(trained(&few).is_subset(&trained(&half)));
    assert_eq!(trained(&half).len() as f64, half.summary("train"));
    for table in ["test", "pairs"] {
        assert_eq!(texts(&few, table, "prompt"), texts(&all, table, "prompt"));
        assert_eq!(texts(&few, table, "prompt").len(), 20);
    }
}

#[test]
fn impossible_requests_name_their_cause() {
    assert_fails(list(&wheel(), json!({"max_nodes": 3})), "at least `min_nodes`, which is 4");
    assert_fails(list(&wheel(), json!({"min_nodes": 6})), "have at most 5, and `min_nodes` is 6");
    assert_fails(list(&graph_of(true, 9, [(0, 1)]), json!({})), "no subgraph of 4 nodes");

    let subgraphs = list(&wheel(), json!({"max_removed": 0})).unwrap();
    let split = |with| contexts(&wheel(), &subgraphs.file("subgraphs"), with);
    assert_fails(split(json!({"min_hops": 5})), "no subgraph has a shortest path of 5 hops");
    assert_fails(split(json!({"test": 1e-6})), "the test split of");
    assert_fails(split(json!({"train_ratio": 1e-6})), "the training split of");

    let own = |rows: &[[&[i64]; 2]]| {
        let mut table = Table::new(["sources", "targets"]);
        let cell = |ends: &[i64]| Cell::List(ends.iter().copied().map(Cell::Int).collect());
        table.rows.extend(rows.iter().map(|row| row.map(cell).to_vec()));
        let file = NamedTempFile::new().unwrap();
        table.write(file.path()).unwrap();
        contexts(&wheel(), file.path(), json!({"test": 0.5}))
    };
    assert_fails(own(&[[&[0], &[1]], [&[1], &[0]]]), "row 2 has an edge from 1 to 0, which");
    assert_fails(own(&[[&[70], &[1]]]), "row 1 has an edge from 70 to 1, which");
    assert_fails(own(&[[&[0, 1], &[1]]]), "row 1 has 2 `sources` and 1 `targets`");
    assert_fails(own(&[[&[0, 1], &[1, 2]], [&[1, 0], &[2, 1]]]), "rows 1 and 2 are the same");
}
