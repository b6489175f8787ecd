use std::collections::{BTreeMap, BTreeSet};

use proptest::prelude::*;
use serde_json::{Value, json};
use waymark_graph::Graph;

use crate::{Out, any_graph, assert_fails, graph_of, run, run_on_threads, seeded};

fn shortest(graph: &Graph, with: Value) -> anyhow::Result<Out> {
    run("paths.shortest", with, &[("graph", Out::of_graph(graph).path())])
}

/// Lists every simple path, and keeps the shortest for each pair.
fn brute_force(graph: &Graph) -> BTreeMap<(u32, u32), Vec<Vec<u32>>> {
    let mut arcs: Vec<_> = graph.edges().iter().map(|edge| (edge.source, edge.target)).collect();
    if !graph.directed() {
        arcs.extend(graph.edges().iter().map(|edge| (edge.target, edge.source)));
    }
    let mut best = BTreeMap::<_, Vec<Vec<u32>>>::new();
    let mut open: Vec<Vec<u32>> = arcs.iter().map(|&(from, to)| vec![from, to]).collect();
    while let Some(path) = open.pop() {
        let last = path[path.len() - 1];
        let onward = arcs.iter().filter(|(from, to)| *from == last && !path.contains(to));
        open.extend(onward.map(|(_, to)| [&path[..], &[*to]].concat()));
        let known = best.entry((path[0], last)).or_default();
        known.push(path);
        let least = known.iter().map(Vec::len).min().unwrap();
        known.retain(|path| path.len() == least);
    }
    best
}

/// A chain of diamonds, which has two to the power of `count` paths from end to end.
fn diamonds(count: u32) -> Graph {
    let diamond = |n: u32| [(n, n + 1), (n, n + 2), (n + 1, n + 3), (n + 2, n + 3)];
    graph_of(true, 3 * count + 1, (0..count).flat_map(|index| diamond(3 * index)))
}

proptest! {
    #![proptest_config(seeded(100))]

    #[test]
    fn paths_agree_with_brute_force(graph in any_graph(8), min in 1..3_usize, extra in 0..5_usize) {
        let mut expected: Vec<_> = brute_force(&graph).into_values().flatten().collect();
        expected.retain(|path| (min..=min + extra).contains(&(path.len() - 1)));
        let up_to = |limit: usize| {
            shortest(&graph, json!({"min_hops": min, "max_hops": min + extra, "limit": limit}))
        };
        if expected.len() > 1 {
            assert_fails(up_to(expected.len() - 1), "raise `limit`");
        }
        let found = up_to(expected.len().max(1));
        if expected.is_empty() {
            assert_fails(found, "no shortest path");
        } else {
            let mut found = found.unwrap().paths("paths");
            found.sort();
            expected.sort();
            prop_assert_eq!(found, expected);
        }
    }

    #[test]
    fn distances_agree_with_brute_force(graph in any_graph(8)) {
        let best = brute_force(&graph);
        let nodes = graph.names().len() as u32;
        let pairs: Vec<_> = (0..nodes).flat_map(|a| (0..=nodes).map(move |b| (a, b))).collect();
        for (pair, distance) in pairs.iter().zip(graph.distances(&pairs)) {
            let hops = best.get(pair).map(|paths| paths[0].len() as u32 - 1);
            prop_assert_eq!(distance, if pair.0 == pair.1 { Some(0) } else { hops });
        }
    }
}

#[test]
fn a_sample_is_uniform_over_paths_and_has_no_repeats() {
    let graph = diamonds(2);
    let all: Vec<_> = brute_force(&graph).into_values().flatten().collect();
    let (draws, size) = (200, all.len() / 2);
    let mut counts: BTreeMap<_, f64> = all.iter().map(|path| (path.clone(), 0.0)).collect();
    for seed in 0..draws {
        let sample =
            shortest(&graph, json!({"sample": size, "seed": seed})).unwrap().paths("paths");
        assert_eq!(sample.iter().collect::<BTreeSet<_>>().len(), size);
        sample.iter().for_each(|path| *counts.get_mut(path).unwrap() += 1.0);
    }
    // Each count is binomial, with a mean of 100 and a standard deviation of 7.
    assert!(counts.values().all(|count| (count - 100.0).abs() < 28.0), "{counts:?}");
}

#[test]
fn an_explosive_graph_is_refused_but_can_be_sampled() {
    assert_fails(shortest(&diamonds(100), json!({})), "more than 200000000 shortest paths");
    let sample = shortest(&diamonds(100), json!({"sample": 5})).unwrap();
    assert!(sample.summary("available") > 2_f64.powi(100));
    assert!(sample.paths("paths").iter().all(|path| path.len() > 100));
    assert_fails(shortest(&diamonds(130), json!({"sample": 5})), "too many to count");
}

#[test]
fn batches_lose_no_path_and_threads_change_no_byte() {
    let graph = Out::of_graph(&diamonds(13));
    let inputs = [("graph", graph.path())];
    let outs = [1, 3].map(|n| run_on_threads(n, "paths.shortest", json!({}), &inputs).unwrap());
    let distinct: BTreeSet<_> = outs[0].paths("paths").into_iter().collect();
    assert!(distinct.len() > 100_000);
    assert_eq!(distinct.len() as f64, outs[0].summary("available"));
    let [one, three] = outs.map(|out| std::fs::read(out.file("paths")).unwrap());
    assert!(one == three);
}

#[test]
fn a_large_graph_is_refused_only_if_it_is_over_the_limit() {
    // Every node of a ring starts one path of each length.
    let ring = graph_of(true, 600, (0..600).map(|node| (node, (node + 1) % 600)));
    let up_to = |limit: u32| shortest(&ring, json!({"max_hops": 10, "limit": limit}));
    assert_eq!(up_to(6000).unwrap().paths("paths").len(), 6000);
    assert_fails(up_to(5999), "raise `limit`");
    assert_fails(up_to(100), "raise `limit`");
}
