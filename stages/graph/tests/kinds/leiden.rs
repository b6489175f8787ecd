use petgraph::unionfind::UnionFind;
use proptest::prelude::*;
use serde_json::{Value, json};
use waymark_graph::Graph;
use waymark_table::{Table, open_text};

use crate::{Out, any_graph, assert_fails, graph_of, public_data, run, run_on_threads, seeded};

fn leiden(graph: &Graph, with: Value) -> anyhow::Result<Out> {
    run("graph.leiden", with, &[("graph", Out::of_graph(graph).path())])
}

fn membership(out: &Out) -> Vec<usize> {
    out.numbers("membership", "community").into_iter().map(|number| number as usize).collect()
}

/// Modularity as it is defined: a sum over all pairs of the adjacency matrix.
fn modularity(graph: &Graph, groups: &[usize], resolution: f64) -> f64 {
    let nodes = 0..groups.len();
    let mut matrix = vec![vec![0.0; groups.len()]; groups.len()];
    for edge in graph.edges() {
        matrix[edge.source as usize][edge.target as usize] = edge.weight;
        if !graph.directed() {
            matrix[edge.target as usize][edge.source as usize] = edge.weight;
        }
    }
    let out: Vec<f64> = matrix.iter().map(|row| row.iter().sum()).collect();
    let into: Vec<f64> = nodes.clone().map(|j| matrix.iter().map(|row| row[j]).sum()).collect();
    let total: f64 = out.iter().sum();
    let pairs = nodes.clone().flat_map(|i| nodes.clone().map(move |j| (i, j)));
    let together = pairs.filter(|(i, j)| groups[*i] == groups[*j]);
    together.map(|(i, j)| matrix[i][j] - resolution * out[i] * into[j] / total).sum::<f64>() / total
}

/// The highest modularity of any partition that starts with `groups`.
fn optimum(graph: &Graph, groups: &[usize], resolution: f64) -> f64 {
    if groups.len() == graph.names().len() {
        return modularity(graph, groups, resolution);
    }
    let fresh = groups.iter().max().map_or(0, |last| last + 1);
    let with = |group| optimum(graph, &[groups, &[group]].concat(), resolution);
    (0..=fresh).map(with).fold(f64::MIN, f64::max)
}

#[track_caller]
fn assert_connected(graph: &Graph, out: &Out) {
    let groups = membership(out);
    let mut parts = UnionFind::new(groups.len());
    let inside =
        graph.edges().iter().filter(|e| groups[e.source as usize] == groups[e.target as usize]);
    let merges = inside.filter(|edge| parts.union(edge.source, edge.target)).count();
    assert_eq!((groups.len() - merges) as f64, out.summary("communities"));
}

#[track_caller]
fn assert_reaches(graph: &Graph, nodes_and_edges: [f64; 2], reference: f64) {
    let out = leiden(graph, json!({})).unwrap();
    assert_eq!([out.summary("nodes"), out.summary("edges")], nodes_and_edges);
    let found = out.summary("modularity");
    println!("{nodes_and_edges:?}: {found:.6} in {} communities", out.summary("communities"));
    assert!((found - reference).abs() < 0.002, "{found} is not near {reference}");
    assert_connected(graph, &out);
}

proptest! {
    #![proptest_config(seeded(100))]

    #[test]
    fn one_pass_gives_connected_communities_and_their_true_modularity(
        graph in any_graph(80),
        resolution in 0.2..3.0,
    ) {
        let with = json!({"restarts": 1, "iterations": 1, "resolution": resolution});
        let out = leiden(&graph, with).unwrap();
        assert_connected(&graph, &out);
        let expected = modularity(&graph, &membership(&out), resolution);
        prop_assert!((out.summary("modularity") - expected).abs() < 1e-12);
    }

    #[test]
    fn no_single_move_improves_a_stable_partition(graph in any_graph(12), resolution in 0.2..3.0) {
        let with = json!({"restarts": 1, "iterations": 1000, "resolution": resolution});
        let out = leiden(&graph, with).unwrap();
        let (groups, found) = (membership(&out), out.summary("modularity"));
        for (node, group) in (0..groups.len()).flat_map(|n| (0..=groups.len()).map(move |g| (n, g))) {
            let mut moved = groups.clone();
            moved[node] = group;
            prop_assert!(modularity(&graph, &moved, resolution) < found + 1e-9);
        }
    }

    #[test]
    fn small_graphs_reach_the_optimum(graph in any_graph(6)) {
        let found = leiden(&graph, json!({"restarts": 100})).unwrap().summary("modularity");
        prop_assert!((found - optimum(&graph, &[], 1.0)).abs() < 1e-9);
    }
}

#[test]
fn planted_blocks_are_recovered_at_any_thread_count() {
    for directed in [true, false] {
        let with = json!({"nodes": 1000, "communities": 10, "p_in": 0.3, "p_out": 0.01, "directed": directed});
        let graph = run("graph.sbm", with, &[]).unwrap();
        for threads in [1, 3] {
            let inputs = [("graph", graph.path())];
            let out = run_on_threads(threads, "graph.leiden", json!({}), &inputs).unwrap();
            assert_eq!(out.column("membership", "community"), graph.column("nodes", "community"));
            assert!((out.summary("internal_density") - 0.3).abs() < 0.01);
            assert!((out.summary("external_density") - 0.01).abs() < 0.001);
        }
    }
}

#[test]
fn densities_count_the_edges_that_there_could_be() {
    let edges = [(0, 1), (1, 2), (2, 0), (3, 4), (4, 5), (5, 3), (2, 3)];
    for (directed, internal, external) in [(false, 1.0, 1.0 / 15.0), (true, 0.5, 1.0 / 30.0)] {
        let out = leiden(&graph_of(directed, 7, edges), json!({})).unwrap();
        assert_eq!(membership(&out), [0, 0, 0, 1, 1, 1, 2]);
        assert_eq!(out.summary("internal_density"), internal);
        assert_eq!(out.summary("external_density"), external);
    }
    assert_fails(leiden(&graph_of(true, 3, []), json!({})), "no edge");
}

/// The references are from leidenalg 0.12, best of 10, undirected and unweighted.
#[test]
#[ignore = "needs WAYMARK_DATA"]
fn public_data_reaches_the_reference_modularity() {
    for (file, nodes, edges, reference) in [
        ("karate.gml", 34.0, 78.0, 0.419790),
        ("dolphins.gml", 62.0, 159.0, 0.527728),
        ("football.gml", 115.0, 613.0, 0.604570),
        ("email-Eu-core.txt", 986.0, 16_064.0, 0.417475),
    ] {
        let file = public_data("graphs").join(file);
        let graph =
            run("graph.load", json!({"directed": false}), &[("file", &file)]).unwrap().graph();
        assert_reaches(&graph, [nodes, edges], reference);
    }
}

/// The references are from leidenalg 0.12, best of 10, with a node for each first-mention name.
#[test]
#[ignore = "needs WAYMARK_DATA"]
fn public_data_of_docred_reaches_the_reference_modularity() {
    let mut relations = Table::new(["source", "target"]);
    for split in ["dev", "test"] {
        let file = public_data(&format!("docred/{split}_revised.json"));
        let file = if file.exists() { file } else { file.with_added_extension("gz") };
        let documents: Vec<Value> = serde_json::from_reader(open_text(&file).unwrap()).unwrap();
        for document in documents {
            let name =
                |at: &Value| &document["vertexSet"][at.as_u64().unwrap() as usize][0]["name"];
            let labels = document["labels"].as_array().unwrap().iter();
            relations.rows.extend(labels.map(|l| vec![name(&l["h"]).into(), name(&l["t"]).into()]));
        }
    }
    let file = tempfile::NamedTempFile::new().unwrap();
    relations.write(file.path()).unwrap();
    for (directed, edges, reference) in [(false, 20_546.0, 0.860181), (true, 25_825.0, 0.871999)] {
        let graph = run("graph.load", json!({"directed": directed}), &[("file", file.path())]);
        assert_reaches(&graph.unwrap().graph(), [10_629.0, edges], reference);
    }
}
