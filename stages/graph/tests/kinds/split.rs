use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};
use waymark_table::Cell;

use crate::{Out, assert_fails, graph_of, run};

fn paths() -> Out {
    let with = json!({"nodes": 40, "communities": 4, "p_in": 0.3, "p_out": 0.04});
    let graph = run("graph.sbm", with, &[]).unwrap();
    run("paths.shortest", json!({}), &[("graph", graph.path())]).unwrap()
}

fn split(paths: &Out, with: Value) -> anyhow::Result<Out> {
    run("paths.split", with, &[("paths", &paths.file("paths"))])
}

fn pairs(paths: &[Vec<u32>]) -> BTreeSet<(u32, u32)> {
    paths.iter().map(|path| (path[0], path[path.len() - 1])).collect()
}

fn by_length(paths: Vec<Vec<u32>>) -> BTreeMap<usize, Vec<Vec<u32>>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    paths.into_iter().for_each(|path| groups.entry(path.len()).or_default().push(path));
    groups
}

#[test]
fn the_share_is_exact_within_each_length() {
    let paths = paths();
    let by_path = split(&paths, json!({"leakage_filter": false})).unwrap();
    let by_pair = split(&paths, json!({"leakage_filter": false, "by": "pair"})).unwrap();
    let tenth = |count: usize| (count + 5) / 10;
    for (length, all) in by_length(paths.paths("paths")) {
        let held = |out: &Out| by_length(out.paths("test")).remove(&length).unwrap_or_default();
        assert_eq!(held(&by_path).len(), tenth(all.len()));
        assert_eq!(pairs(&held(&by_pair)).len(), tenth(pairs(&all).len()));
    }
    assert!(pairs(&by_pair.paths("train")).is_disjoint(&pairs(&by_pair.paths("test"))));
    for out in [by_path, by_pair] {
        let both: BTreeSet<_> = out.paths("train").into_iter().chain(out.paths("test")).collect();
        assert_eq!(both, paths.paths("paths").into_iter().collect());
    }
}

#[test]
fn the_filter_drops_exactly_the_parts_of_training_paths() {
    let paths = paths();
    let filtered = split(&paths, json!({})).unwrap();
    let train = filtered.paths("train");
    let mut expected = split(&paths, json!({"leakage_filter": false})).unwrap().paths("test");
    expected.retain(|test| !train.iter().any(|path| path.windows(test.len()).any(|p| p == test)));
    assert_eq!(filtered.paths("test"), expected);
    assert!(filtered.summary("leaked") > 0.0);
}

#[test]
fn the_train_ratio_nests_and_leaves_the_test_paths_alone() {
    let paths = paths();
    let [small, large, whole] = [0.3, 0.6, 1.0]
        .map(|ratio| split(&paths, json!({"train_ratio": ratio, "max_test": 50})).unwrap());
    assert_eq!(small.paths("test").len(), 50);
    assert_eq!(small.paths("test"), whole.paths("test"));
    let (kept, larger) = (small.paths("train"), large.paths("train"));
    assert_eq!(kept.len() as f64, (0.3 * whole.summary("train")).round());
    assert!(kept.iter().all(|path| larger.contains(path)));

    let trained = pairs(&kept);
    for (path, seen) in small.paths("test").iter().zip(small.column("test", "seen")) {
        assert_eq!(seen, trained.contains(&(path[0], path[path.len() - 1])).into());
    }
}

#[test]
fn offsets_cut_the_training_split_into_disjoint_parts() {
    let paths = paths();
    let part = |offset: Option<f64>, ratio: f64| {
        split(&paths, json!({"train_offset": offset, "train_ratio": ratio})).unwrap()
    };
    let sorted = |parts: &[Out]| {
        let mut all: Vec<_> = parts.iter().flat_map(|part| part.paths("train")).collect();
        all.sort();
        all
    };
    let parts = [part(None, 0.1), part(Some(0.1), 0.2), part(Some(0.3), 0.7)];
    let whole = [part(None, 1.0)];
    assert_eq!(sorted(&parts), sorted(&whole));
    assert_eq!(sorted(&parts[..2]), sorted(&[part(None, 0.3)]));
    assert_eq!(sorted(&parts[..1]), sorted(&[part(Some(0.0), 0.1)]));
    for (part, share) in parts.iter().zip([0.1, 0.2, 0.7]) {
        assert_eq!(part.paths("test"), whole[0].paths("test"));
        assert_eq!(part.paths("train").len() as f64, part.summary("train"));
        assert!((part.summary("train") - share * whole[0].summary("train")).abs() <= 1.0);
    }
    assert_fails(split(&paths, json!({"train_offset": 0.5})), "add up to more than 1");
}

#[test]
fn samples_are_written_as_the_paper_writes_them() {
    let graph = Out::of_graph(&graph_of(true, 6, [(0, 1), (1, 2), (3, 4), (4, 5)]));
    let paths = run("paths.shortest", json!({"min_hops": 2}), &[("graph", graph.path())]).unwrap();
    let out = split(&paths, json!({"test": 0.5})).unwrap();
    let texts = |name| [out.column("train", name), out.column("test", name)].concat();
    let samples: BTreeSet<_> = texts("prompt").into_iter().zip(texts("answer")).collect();
    let expected = [("S 0 E 2 PATH", "0 1 2 END"), ("S 3 E 5 PATH", "3 4 5 END")];
    assert_eq!(
        samples,
        expected.map(|(prompt, answer)| (Cell::from(prompt), answer.into())).into()
    );

    assert_fails(split(&paths, json!({})), "the test split of 2 paths is empty");
    assert_fails(split(&paths, json!({"test": 0.9})), "the training split of 2 paths is empty");
}
