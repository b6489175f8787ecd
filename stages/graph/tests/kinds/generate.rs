use serde_json::json;

use crate::{assert_fails, run};

#[test]
fn certain_edges_fill_the_blocks_with_the_remainder_in_the_first() {
    for (directed, edges) in [(true, 32), (false, 16)] {
        let with =
            json!({"nodes": 11, "communities": 3, "p_in": 1, "p_out": 0, "directed": directed});
        let out = run("graph.sbm", with, &[]).unwrap();
        assert_eq!(out.numbers("nodes", "community"), [0., 0., 0., 0., 0., 1., 1., 1., 2., 2., 2.]);
        assert_eq!(out.graph().edges().len(), edges);
        assert_eq!(out.summary("self_loops_dropped") + out.summary("repeats_dropped"), 0.0);
    }
}

#[test]
fn edge_counts_follow_the_binomial_law() {
    let with = json!({"nodes": 1000, "communities": 10, "p_in": 0.3, "p_out": 0.01});
    let graph = run("graph.sbm", with, &[]).unwrap().graph();
    for (inside, pairs, p) in [(true, 99_000.0, 0.3), (false, 900_000.0, 0.01_f64)] {
        let edges = graph.edges().iter().filter(|e| (e.source / 100 == e.target / 100) == inside);
        let deviation = (pairs * p * (1.0 - p)).sqrt();
        assert!((edges.count() as f64 - pairs * p).abs() < 4.0 * deviation);
    }
}

#[test]
fn the_seed_decides_the_graph() {
    let draw = |seed: u64| {
        run("graph.erdos_renyi", json!({"nodes": 30, "p": 0.4, "seed": seed}), &[]).unwrap().graph()
    };
    assert_eq!(draw(1), draw(1));
    assert_ne!(draw(1), draw(2));
}

#[test]
fn impossible_sizes_are_refused() {
    assert_fails(
        run("graph.erdos_renyi", json!({"nodes": 1_000_000, "p": 0.5}), &[]),
        "the limit is",
    );
    let with = json!({"nodes": 3, "communities": 4, "p_in": 1, "p_out": 0});
    assert_fails(run("graph.sbm", with, &[]), "3 nodes cannot fill 4 communities");
}
