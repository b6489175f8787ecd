use serde_json::json;
use waymark_table::Cell;

use crate::anatomy::{Naive, Pair, assert_figure, mean, table};
use crate::{Out, graph_of, run};

/// The chance that a random walk of `steps` steps joins the pair, summed over every such walk.
fn walks(graph: &Naive, (from, to): Pair, steps: usize) -> f64 {
    let onward = graph.onward(from);
    match steps {
        0 => f64::from(from == to),
        _ => mean(onward.iter().map(|next| walks(graph, (*next, to), steps - 1))).unwrap_or(0.0),
    }
}

#[test]
fn a_planted_mixture_is_recovered_and_its_condition_scored() {
    let chords = [(0, 3), (0, 5), (2, 6), (3, 1), (5, 2), (6, 4)];
    let graph = graph_of(true, 8, (0..8).map(|node| (node, (node + 1) % 8)).chain(chords));
    let (naive, folder) = (Naive::of(&graph), Out::of_graph(&graph));
    let planted = [0.22, 0.52, 0.16];
    let draws = naive.pairs().flat_map(|pair| {
        let mixed: f64 = (0..3).map(|index| planted[index] * walks(&naive, pair, index + 1)).sum();
        let row = vec![1.into(), pair.0.into(), pair.1.to_string().into()];
        vec![row; ((mixed + 0.1 / 8.0) * 4000.0).round() as usize]
    });
    let draws =
        table(&["epoch", "node", "output"], draws.chain([vec![1.into(), 0.into(), "END".into()]]));
    let hops = |pair: Pair| naive.shortest(pair)[0].len() - 1;
    let candidates: Vec<_> = naive.pairs().filter(|pair| hops(*pair) > 1).collect();
    let made: Vec<_> = candidates.iter().copied().step_by(3).collect();
    let listed =
        made.iter().chain([&(4, 4)]).map(|pair| vec![1.into(), pair.0.into(), pair.1.into()]);
    let listed = table(&["epoch", "source", "target"], listed);
    let inputs =
        [("graph", folder.path()), ("draws", draws.path()), ("false_edges", listed.path())];
    let out = run("paths.mixture", json!({"powers": 3}), &inputs).unwrap();

    let weights = out.numbers("weights", "weight");
    assert!(weights.iter().zip(planted).all(|(a, b)| (a - b).abs() < 0.002), "{weights:?}");
    assert!(out.numbers("mixture", "loss")[0] < out.numbers("mixture", "loss_one_hop")[0]);

    // The condition as it is stated: a sum over shortest paths of a product over skipped nodes.
    let margin = |pair: Pair| {
        let product = |path: &Vec<u32>| -> f64 {
            path[1..path.len() - 1]
                .iter()
                .map(|node| 1.0 / naive.onward(*node).len() as f64)
                .product()
        };
        let sum: f64 = naive.shortest(pair).iter().map(product).sum();
        weights.get(hops(pair) - 1).map_or(0.0, |weight| weight / weights[0] * sum)
    };
    let auc = |score: &dyn Fn(Pair) -> f64| {
        let rest = || candidates.iter().filter(|pair| !made.contains(pair));
        let duels = made.iter().flat_map(|a| rest().map(move |b| score(*a) - score(*b)));
        mean(duels.map(|lead| if lead.abs() < 1e-9 { 0.5 } else { f64::from(lead > 0.0) }))
    };
    let in_degree = |node| naive.arcs.iter().filter(|arc| arc.1 == node).count();
    let predicted = || candidates.iter().filter(|pair| margin(**pair) > 1.0);
    assert!(predicted().count() > 0);
    for (column, expected) in [
        ("other_draws", Some(1.0)),
        ("base_rate", Some(made.len() as f64 / candidates.len() as f64)),
        ("precision", mean(predicted().map(|pair| made.contains(pair).into()))),
        ("recall", mean(made.iter().map(|pair| (margin(*pair) > 1.0).into()))),
        ("auc", auc(&margin)),
        ("auc_distance", auc(&|pair| -(hops(pair) as f64))),
        ("auc_degree", auc(&|(v, u)| (naive.onward(v).len() * in_degree(u)) as f64)),
    ] {
        assert_figure(&out, "mixture", ("epoch", "1"), column, expected);
    }
}

#[test]
fn prefixes_are_drawn_evenly_from_the_times_that_a_node_is_left() {
    let paths = table(
        &["nodes"],
        (10..410).map(|end| vec![Cell::from(vec![0, 1, end])]).chain([vec![vec![2, 3].into()]]),
    );
    let out = run("paths.prefixes", json!({"per_node": 100}), &[("paths", paths.path())]).unwrap();
    assert_eq!(
        out.numbers("prefixes", "node"),
        [vec![0.0; 100], vec![1.0; 100], vec![2.0]].concat()
    );
    let (next, prompts) = (out.numbers("prefixes", "next"), out.column("prefixes", "prompt"));
    assert_eq!(prompts[100], format!("S 0 E {} PATH 0 1", next[100]).into());
    assert_eq!(prompts[200], "S 2 E 3 PATH 2".into());
    // The mean of 100 of these 400 has a standard error of 10.
    assert!((mean(next[100..200].iter().copied()).unwrap() - 209.5).abs() < 40.0);
}
