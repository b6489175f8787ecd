use std::collections::{BTreeMap, BTreeSet};

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::file::statistics::Statistics;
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

/// What the rows are in order of.
fn place(path: &[u32]) -> (u32, Vec<u32>) {
    (path[0], path.iter().rev().copied().collect())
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
            expected.sort_by_key(|path| place(path));
            prop_assert_eq!(&found.unwrap().paths("paths"), &expected);
            let sample = 1 + 2 * expected.len() / 3;
            let with = json!({"min_hops": min, "max_hops": min + extra, "sample": sample});
            let drawn = shortest(&graph, with).unwrap().paths("paths");
            expected.retain(|path| drawn.contains(path));
            prop_assert_eq!((drawn.len(), drawn), (sample, expected));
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

/// A long list has a faster writer than a sample, even one that leaves out only one path.
#[test]
fn a_long_list_reads_as_a_sample_of_nearly_all_of_it_does() {
    // Three layers of 70, each wholly joined to the next, and nodes that no path starts from.
    let onward = |from: u32| (0..70).map(move |to| (1000 + from, 1070 + from / 70 * 70 + to));
    let graph = Out::of_graph(&graph_of(true, 1210, (0..140).flat_map(onward)));
    let list = |threads, with| {
        run_on_threads(threads, "paths.shortest", with, &[("graph", graph.path())]).unwrap()
    };
    let (all, rows) = (list(1, json!({})), 70 * 70 * 72);
    let bytes = |out: &Out| std::fs::read(out.file("paths")).unwrap();
    assert!(bytes(&all) == bytes(&list(3, json!({}))));

    let whole = |out: &Out| {
        let file = std::fs::File::open(out.file("paths")).unwrap();
        let reader = ParquetRecordBatchReaderBuilder::try_new(file).unwrap();
        let groups = reader.metadata().row_groups().to_vec();
        (reader.with_batch_size(rows).build().unwrap().next().unwrap().unwrap(), groups)
    };
    let ((fast, groups), (plain, _)) = (whole(&all), whole(&list(1, json!({"sample": rows - 1}))));
    assert_eq!((fast.num_rows(), fast.schema()), (rows, plain.schema()));
    let agree = |count: &usize| fast.slice(0, *count) == plain.slice(0, *count);
    let left_out = Vec::from_iter(1..rows).partition_point(agree);
    let rest = rows - 1 - left_out;
    assert!(fast.slice(left_out + 1, rest) == plain.slice(left_out, rest));

    // Readers skip row groups by these bounds.
    assert!(groups.len() > 1);
    let mut first = 0;
    for group in groups {
        let part = fast.slice(first, group.num_rows() as usize);
        first += part.num_rows();
        for (chunk, column) in group.columns().iter().zip(part.columns()).take(3) {
            let Some(Statistics::Int64(bounds)) = chunk.statistics() else { panic!("no bounds") };
            let values = column.as_primitive::<Int64Type>().values();
            assert_eq!(bounds.min_opt(), values.iter().min());
            assert_eq!(bounds.max_opt(), values.iter().max());
        }
    }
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
