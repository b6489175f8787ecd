//! Each measure against a count over every simple path, subgraph or pair.

use std::collections::{BTreeMap, BTreeSet};

use proptest::prelude::*;
use serde_json::json;
use tempfile::NamedTempFile;
use waymark_graph::Graph;
use waymark_table::{Cell, Table};

use crate::{Out, any_graph, assert_fails, graph_of, run, seeded};

pub type Pair = (u32, u32);

pub fn table(columns: &[&str], rows: impl IntoIterator<Item = Vec<Cell>>) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    let table = Table { rows: rows.into_iter().collect(), ..Table::new(columns.iter().copied()) };
    table.write(file.path()).unwrap();
    file
}

pub fn mean(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let values: Vec<_> = values.into_iter().collect();
    (!values.is_empty()).then(|| values.iter().sum::<f64>() / values.len() as f64)
}

/// Compares `column` in the row whose `key.0` is `key.1`.
#[track_caller]
pub fn assert_figure(
    out: &Out,
    table: &str,
    key: (&str, &str),
    column: &str,
    expected: Option<f64>,
) {
    let row = out.column(table, key.0).iter().position(|cell| cell.to_string() == key.1).unwrap();
    let found = out.column(table, column)[row].as_f64();
    let near = found.zip(expected).map_or(found == expected, |(a, b)| (a - b).abs() < 1e-6);
    assert!(near, "{key:?} {column}: {found:?}, not {expected:?}");
}

/// A graph, known the slow way.
pub struct Naive {
    pub nodes: u32,
    pub arcs: BTreeSet<Pair>,
}

impl Naive {
    pub fn of(graph: &Graph) -> Self {
        let forward = graph.edges().iter().map(|edge| (edge.source, edge.target));
        let back = forward.clone().filter(|_| !graph.directed()).map(|(a, b)| (b, a));
        Self { nodes: graph.names().len() as u32, arcs: forward.chain(back).collect() }
    }

    pub fn pairs(&self) -> impl Iterator<Item = Pair> + Clone + use<> {
        let nodes = self.nodes;
        (0..nodes).flat_map(move |a| (0..nodes).map(move |b| (a, b)))
    }

    pub fn onward(&self, node: u32) -> Vec<u32> {
        self.arcs.iter().filter(|arc| arc.0 == node).map(|arc| arc.1).collect()
    }

    pub fn shortest(&self, (source, target): Pair) -> Vec<Vec<u32>> {
        let mut paths = vec![vec![source]];
        while !paths.is_empty() && paths.iter().all(|path| path.last() != Some(&target)) {
            let longer = |path: &Vec<u32>| -> Vec<_> {
                let fresh =
                    self.onward(path[path.len() - 1]).into_iter().filter(|n| !path.contains(n));
                fresh.map(|node| [&path[..], &[node]].concat()).collect()
            };
            paths = paths.iter().flat_map(longer).collect();
        }
        paths.retain(|path| path.last() == Some(&target));
        paths
    }

    fn z(&self, node: u32) -> f64 {
        let degree = |node| self.onward(node).len() as f64;
        let centre = mean((0..self.nodes).map(degree)).unwrap();
        let variance = mean((0..self.nodes).map(|node| (degree(node) - centre).powi(2))).unwrap();
        if variance == 0.0 { 0.0 } else { (degree(node) - centre) / variance.sqrt() }
    }

    /// The measures of a non-edge, where a node's community is its parity.
    fn measures(&self, (u, v): Pair) -> BTreeMap<String, Option<f64>> {
        let paths = self.shortest((u, v));
        let hops = paths.first().map(|path| path.len() - 1);
        let span = hops.filter(|hops| *hops > 0);
        let skipped = paths.iter().flat_map(|path| path.iter().filter(|n| ![u, v].contains(n)));
        let leaves = |path: &Vec<u32>| path.iter().any(|node| node % 2 != u % 2);
        let flag = |holds: bool| Some(f64::from(holds));
        let named = [
            ("repeat", flag(u == v)),
            ("other", flag(hops.is_none_or(|hops| hops > 5))),
            ("source_degree", Some(self.z(u))),
            ("target_degree", Some(self.z(v))),
            ("skipped_degree", mean(skipped.map(|node| self.z(*node)))),
            ("crosses", flag(u % 2 != v % 2)),
            ("bypasses_bridge", span.and(flag(paths.iter().all(leaves)))),
            ("reversed", flag(self.arcs.contains(&(v, u)))),
            ("span", span.map(|hops| hops as f64)),
        ];
        let classes = (2..=5).map(|k| (format!("hops_{k}"), flag(hops == Some(k))));
        named.map(|(name, value)| (name.to_owned(), value)).into_iter().chain(classes).collect()
    }
}

proptest! {
    #![proptest_config(seeded(40))]

    #[test]
    fn false_edges_match_brute_force(graph in any_graph(8), walk in prop::collection::vec(0..8_u32, 2..20)) {
        let naive = Naive::of(&graph);
        let walk: Vec<_> = walk.iter().map(|node| node % naive.nodes).collect();
        let output: String = walk.iter().map(|node| format!("{node} ")).collect();
        let generations = table(&["source", "target", "output"], [vec![0.into(), 1.into(), output.into()]]);
        let parity = table(&["node", "community"], (0..naive.nodes).map(|n| vec![n.into(), (n % 2).into()]));
        let folder = Out::of_graph(&graph);
        let inputs = [("graph", folder.path()), ("generations", generations.path()), ("communities", parity.path())];
        let out = run("paths.anatomy", json!({}), &inputs).unwrap();

        let non_edges = naive.pairs().filter(|pair| !naive.arcs.contains(pair));
        let known: BTreeMap<_, _> = non_edges.map(|pair| (pair, naive.measures(pair))).collect();
        let steps: Vec<_> = walk.windows(2).map(|step| (step[0], step[1])).collect();
        let true_steps = steps.iter().filter(|step| naive.arcs.contains(step)).count() as f64;
        for name in known[&(0, 0)].keys() {
            let values = |keep: &dyn Fn(Pair) -> bool| {
                mean(known.iter().filter(|(pair, _)| keep(**pair)).filter_map(|(_, all)| all[name]))
            };
            let made: Vec<_> = steps.iter().filter_map(|step| Some((step.0, known.get(step)?[name]?))).collect();
            let matched = match name.as_str() {
                "source_degree" => mean(steps.iter().map(|step| naive.z(step.0))),
                _ => mean(made.iter().map(|each| values(&|pair| pair.0 == each.0).unwrap())),
            };
            let n = made.len() as f64;
            let expected = [("observed", mean(made.iter().map(|each| each.1))), ("chance", values(&|_| true)), ("matched", matched)];
            for (column, value) in expected {
                let ratio = (true_steps + n) / (true_steps + n * value.unwrap_or(0.0));
                let (name, value) = match name.as_str() {
                    "span" => ("uncompressed_ratio", Some(ratio).filter(|ratio| ratio.is_finite())),
                    name => (name, value),
                };
                assert_figure(&out, "anatomy", ("measure", name), column, value);
                assert_figure(&out, "anatomy", ("measure", name), "n", Some(n));
            }
        }
    }

    #[test]
    fn bias_matches_brute_force(graph in any_graph(7), facts in prop::collection::vec(any::<[bool; 3]>(), 49)) {
        let naive = Naive::of(&graph);
        let turned = Naive { nodes: naive.nodes, arcs: naive.arcs.iter().map(|&(a, b)| (b, a)).collect() };
        let facts: BTreeMap<_, _> = naive.pairs().zip(facts).collect();
        let (correct, long) = (|pair: Pair| facts[&pair][0], |pair: Pair| facts[&pair][1]);
        let seen = |pair: Pair| facts[&pair][2] || pair == (0, 1);
        let row = |pair: Pair| vec![pair.0.into(), pair.1.into(), (2 + i64::from(long(pair))).into(), correct(pair).into()];
        let columns = ["source", "target", "hops", "correct"];
        let scores = table(&columns, naive.pairs().map(row));
        let train = table(&columns, naive.pairs().filter(|pair| seen(*pair)).map(row));
        let folder = Out::of_graph(&graph);
        let inputs = [("graph", folder.path()), ("scores", scores.path()), ("train", train.path())];
        let out = run("paths.bias", json!({"degree_z": 0.73}), &inputs).unwrap();

        let member = |group: &str, (s, t): Pair| match group {
            "reverse_edge" => naive.arcs.contains(&(t, s)) && !naive.arcs.contains(&(s, t)),
            "reverse_trained" => seen((t, s)) && !seen((s, t)),
            "low_degree_source" => naive.z(s) <= -0.73,
            "high_degree_source" => naive.z(s) >= 0.73,
            "low_degree_target" => turned.z(t) <= -0.73,
            _ => turned.z(t) >= 0.73,
        };
        let like = |pair: Pair| {
            let alike = naive.pairs().filter(|other| (long(*other), seen(*other)) == (long(pair), seen(pair)));
            mean(alike.map(|other| correct(other).into())).unwrap()
        };
        for group in out.column("bias", "group").iter().map(Cell::to_string) {
            let members = || naive.pairs().filter(|pair| member(&group, *pair));
            assert_figure(&out, "bias", ("group", &group), "observed", mean(members().map(|pair| correct(pair).into())));
            assert_figure(&out, "bias", ("group", &group), "chance", mean(members().map(like)));
        }
    }

    #[test]
    fn path_bounds_match_brute_force_and_two_of_them_hold(graph in any_graph(9)) {
        let (naive, folder) = (Naive::of(&graph), Out::of_graph(&graph));
        let out = run("graph.bounds", json!({"max_edges": 0}), &[("graph", folder.path())]).unwrap();
        let mut ratios = Vec::new();
        for paths in naive.pairs().filter(|(a, b)| a != b).map(|pair| naive.shortest(pair)) {
            let Some(first) = paths.first() else { continue };
            let layer = |depth: usize| paths.iter().map(|path| path[depth]).collect::<BTreeSet<_>>();
            let mut each = [paths.len() as f64; 3];
            for depth in 1..first.len() {
                let (from, to) = (layer(depth - 1), layer(depth));
                let room = (from.len() * to.len()) as f64;
                let between = naive.arcs.iter().filter(|(a, b)| from.contains(a) && to.contains(b));
                let density = between.count() as f64 / room;
                each[0] /= to.len() as f64;
                each[1] /= (density * room).sqrt();
                each[2] /= density * room.sqrt();
            }
            ratios.push(each);
        }
        for (index, name) in ["layers", "density", "density_linear"].into_iter().enumerate() {
            assert_figure(&out, "bounds", ("bound", name), "mean_ratio", mean(ratios.iter().map(|each| each[index])));
        }
        prop_assert_eq!(&out.column("bounds", "exceeded")[..2], [Cell::from(0), Cell::from(0)]);
        assert_figure(&out, "bounds", ("bound", "queries"), "exceeded", None);
    }

    #[test]
    fn subgraphs_and_queries_match_brute_force(graph in any_graph(4)) {
        let nodes = graph.names().len() as u32;
        let (mut subgraphs, mut queries) = (0.0, 0.0);
        for kept in 0..1_u32 << nodes {
            let edges = graph.edges().iter().map(|edge| (edge.source, edge.target));
            let among: Vec<_> = edges.filter(|(a, b)| (kept >> a) & (kept >> b) & 1 == 1).collect();
            for chosen in 0..1_u32 << among.len() {
                let edges = (0..among.len()).filter(|bit| (chosen >> bit) & 1 == 1).map(|bit| among[bit]);
                let part = Naive::of(&graph_of(graph.directed(), nodes, edges));
                subgraphs += 1.0;
                queries += part.pairs().filter(|&(a, b)| a != b && !part.shortest((a, b)).is_empty()).count() as f64;
            }
        }
        let out = run("graph.bounds", json!({}), &[("graph", Out::of_graph(&graph).path())]).unwrap();
        assert_figure(&out, "bounds", ("bound", "subgraphs"), "mean_count", Some(subgraphs));
        assert_figure(&out, "bounds", ("bound", "queries"), "mean_count", Some(queries));
    }
}

#[test]
fn a_directed_triangle_has_more_queries_than_subgraphs() {
    let graph = Out::of_graph(&graph_of(true, 3, [(0, 1), (1, 2), (2, 0)]));
    let out = run("graph.bounds", json!({}), &[("graph", graph.path())]).unwrap();
    assert_eq!(out.numbers("bounds", "mean_count")[3..], [18.0, 21.0]);
    assert_figure(&out, "bounds", ("bound", "queries"), "exceeded", Some(1.0));
}

#[test]
fn a_layout_keeps_communities_apart_and_draws_the_commonest_overlay() {
    let edge = |epoch: i32, source: i32, target: i32, count: i32| {
        [epoch, source, target, count].map(Cell::from).to_vec()
    };
    let rows =
        [edge(1, 0, 9, 50), edge(2, 1, 2, 1), edge(2, 3, 4, 7), edge(2, 5, 5, 9), edge(2, 6, 7, 3)];
    let overlay = table(&["epoch", "source", "target", "count"], rows);
    for communities in [2, 10, 30] {
        let with = json!({"nodes": 120, "communities": communities, "p_in": 0.5, "p_out": 0.01});
        let graph = run("graph.sbm", with, &[]).unwrap();
        let layout = |with| {
            run("graph.layout", with, &[("graph", graph.path()), ("overlay", overlay.path())])
                .unwrap()
        };
        let out = layout(json!({"top": 2, "max_edges": 10}));
        assert_eq!(out.column("layout", "count")[130..], [Cell::from(7), Cell::from(3)]);
        assert_eq!(layout(json!({"epoch": 1})).column("layout", "count").last(), Some(&50.into()));
        let [x, y, group] = ["x", "y", "community"].map(|name| out.numbers("layout", name));
        assert_eq!(out.column("layout", "x_end")[130], x[4].into());
        for node in 0..120 {
            let gap = |other: &usize| (x[node] - x[*other]).hypot(y[node] - y[*other]);
            let nearest = (0..120)
                .filter(|other| *other != node)
                .min_by(|a, b| gap(a).total_cmp(&gap(b)))
                .unwrap();
            assert!(gap(&nearest) > 0.0 && group[nearest] == group[node]);
        }
    }
    let small = Out::of_graph(&graph_of(true, 3, [(0, 1)]));
    let inputs = [("graph", small.path()), ("overlay", overlay.path())];
    assert_fails(run("graph.layout", json!({}), &inputs), "input `overlay`: `source` holds node 6");
}
