//! The stages of a study as a picture: a layered drawing, after Sugiyama, or Mermaid's source.

use waymark_kind::StageInfo;

use super::escape;
use super::svg::{AXIS, Anchor, Font, Ink, MUTED, Svg, TEXT};

const NAME: Font = Font { size: 14.0, ink: TEXT, bold: true };
const KIND: Font = Font { size: 11.5, ink: MUTED, bold: false };
const BOX_HEIGHT: f64 = 44.0;
const LAYER_GAP: f64 = 32.0;
const NODE_GAP: f64 = 18.0;
const MARGIN: f64 = 16.0;

/// Each `(from, to)` pair of positions in `stages`, once.
fn edges(stages: &[StageInfo]) -> Vec<(usize, usize)> {
    let pairs = (0..stages.len()).flat_map(|to| (0..to).map(move |from| (from, to)));
    pairs.filter(|&(from, to)| stages[to].reads.contains(&stages[from].name)).collect()
}

fn kind_line(stage: &StageInfo) -> String {
    match stage.jobs.len() {
        0 | 1 => stage.kind.clone(),
        jobs => format!("{} × {jobs}", stage.kind),
    }
}

pub fn mermaid(stages: &[StageInfo]) -> String {
    let nodes = stages.iter().enumerate().map(|(index, stage)| {
        let (name, kind) = (escape::mermaid(&stage.name), escape::mermaid(&kind_line(stage)));
        format!("  s{index}[\"<b>{name}</b><br>{kind}\"]\n")
    });
    let edges = edges(stages).into_iter().map(|(from, to)| format!("  s{from} --> s{to}\n"));
    ["flowchart TD\n".to_owned()].into_iter().chain(nodes).chain(edges).collect()
}

/// A stage, or a waypoint that keeps a lane free for an edge that skips a layer.
#[derive(Default)]
struct Node {
    layer: usize,
    width: f64,
    x: f64,
    neighbours: Vec<usize>,
}

/// The nodes, of which the first are the stages, and each edge's way through them.
fn lay_out(widths: &[f64], edges: &[(usize, usize)]) -> (Vec<Node>, Vec<Vec<usize>>) {
    let mut nodes: Vec<_> = widths.iter().map(|&width| Node { width, ..Node::default() }).collect();
    for &(from, to) in edges {
        nodes[to].layer = nodes[to].layer.max(nodes[from].layer + 1);
    }
    // A stage that reads none sinks to just above its first reader, which shortens its edges.
    for stage in (0..nodes.len()).filter(|&stage| edges.iter().all(|edge| edge.1 != stage)) {
        let readers =
            edges.iter().filter(|edge| edge.0 == stage).map(|edge| nodes[edge.1].layer - 1);
        nodes[stage].layer = readers.min().unwrap_or(0);
    }

    // The edges that leave one stage share a lane for as long as they run together.
    let mut lanes: Vec<Vec<usize>> = (0..nodes.len()).map(|stage| vec![stage]).collect();
    let mut routes = Vec::new();
    for &(from, to) in edges {
        let span = nodes[to].layer - nodes[from].layer;
        while lanes[from].len() < span {
            nodes.push(Node { layer: nodes[from].layer + lanes[from].len(), ..Node::default() });
            lanes[from].push(nodes.len() - 1);
        }
        let route = [&lanes[from][..span], &[to]].concat();
        for (&upper, &lower) in route.iter().zip(&route[1..]) {
            if !nodes[upper].neighbours.contains(&lower) {
                nodes[upper].neighbours.push(lower);
                nodes[lower].neighbours.push(upper);
            }
        }
        routes.push(route);
    }

    let depth = nodes.iter().map(|node| node.layer + 1).max().unwrap_or(0);
    for sweep in 0..40 {
        for step in 0..depth {
            let layer = if sweep % 2 == 0 { step } else { depth - 1 - step };
            // Early sweeps look only at the layer just placed, to untangle; later ones balance.
            let heeded = |other: usize| sweep >= 8 || (other < layer) == (sweep % 2 == 0);
            place(&mut nodes, layer, heeded);
        }
    }
    for lane in lanes.iter().chain(&lanes) {
        straighten(&mut nodes, &lane[1..]);
    }
    (nodes, routes)
}

/// Puts a lane's waypoints in line, in as few runs as the nodes beside them allow.
fn straighten(nodes: &mut [Node], mut lane: &[usize]) {
    while let Some(&first) = lane.first() {
        let (mut left, mut right, mut run) = (f64::MIN, f64::MAX, 0);
        for &at in lane {
            let beside = (0..nodes.len()).filter(|&other| other != at).map(|other| &nodes[other]);
            let (mut low, mut high) = (left, right);
            for other in beside.filter(|other| other.layer == nodes[at].layer) {
                match other.x < nodes[at].x {
                    true => low = low.max(other.x + other.width / 2.0 + NODE_GAP),
                    false => high = high.min(other.x - other.width / 2.0 - NODE_GAP),
                }
            }
            if run > 0 && low > high {
                break;
            }
            (left, right, run) = (low, high, run + 1);
        }
        let x = nodes[first].x.max(left).min(right);
        lane[..run].iter().for_each(|&at| nodes[at].x = x);
        lane = &lane[run..];
    }
}

/// Moves a layer's nodes as near to their neighbours' mean as they can be without overlapping.
fn place(nodes: &mut [Node], layer: usize, heeded: impl Fn(usize) -> bool) {
    let wish = |node: &Node| {
        let near = node.neighbours.iter().map(|&at| &nodes[at]).filter(|other| heeded(other.layer));
        let (sum, n) = near.fold((0.0, 0.0), |(sum, n), other| (sum + other.x, n + 1.0));
        if n > 0.0 { sum / n } else { node.x }
    };
    let members = (0..nodes.len()).filter(|&at| nodes[at].layer == layer);
    let mut row: Vec<_> = members.map(|at| (at, wish(&nodes[at]))).collect();
    row.sort_by(|a, b| a.1.total_cmp(&b.1));

    // Packed tightly the nodes sit at `offsets`. Their shifts from there may never fall from left to
    // right, so the best are an isotonic regression: pool each run that violates the order.
    let (mut offsets, mut pools, mut end) = (Vec::new(), Vec::<(f64, usize)>::new(), 0.0);
    for &(at, wish) in &row {
        let offset = end + nodes[at].width / 2.0;
        end += nodes[at].width + NODE_GAP;
        offsets.push(offset);
        let mut pool = (wish - offset, 1);
        while let Some((shift, n)) = pools.pop_if(|last| last.0 > pool.0) {
            pool = ((shift * n as f64 + pool.0 * pool.1 as f64) / (n + pool.1) as f64, n + pool.1);
        }
        pools.push(pool);
    }
    let shifts = pools.into_iter().flat_map(|(shift, n)| std::iter::repeat_n(shift, n));
    for ((&(at, _), offset), shift) in row.iter().zip(offsets).zip(shifts) {
        nodes[at].x = offset + shift;
    }
}

pub fn svg(stages: &[StageInfo]) -> String {
    let label =
        |stage: &StageInfo| (NAME.fit(&stage.name, 220.0), KIND.fit(&kind_line(stage), 220.0));
    let labels: Vec<_> = stages.iter().map(label).collect();
    let widths =
        labels.iter().map(|(name, kind)| NAME.width(name).max(KIND.width(kind)).max(70.0) + 24.0);
    let (nodes, routes) = lay_out(&widths.collect::<Vec<_>>(), &edges(stages));

    let left = nodes.iter().map(|node| node.x - node.width / 2.0).reduce(f64::min).unwrap_or(0.0);
    let x = |node: &Node| node.x - left + MARGIN;
    let top = |node: &Node| MARGIN + node.layer as f64 * (BOX_HEIGHT + LAYER_GAP);
    let mut svg = Svg::default();
    for route in &routes {
        let (from, before, to) = (route[0], route[route.len() - 2], route[route.len() - 1]);
        // An edge meets a box on the side that it comes from, so that arrowheads do not pile up.
        let door = |at: usize, toward: usize| {
            let (node, reach) = (&nodes[at], (nodes[at].width / 2.0 - 12.0).max(0.0));
            x(node) + reach * ((nodes[toward].x - node.x) / 150.0).clamp(-1.0, 1.0)
        };
        let mut points = vec![(door(from, route[1]), top(&nodes[from]) + BOX_HEIGHT)];
        for node in route[1..route.len() - 1].iter().map(|&at| &nodes[at]) {
            points.extend([(x(node), top(node)), (x(node), top(node) + BOX_HEIGHT)]);
        }
        let tip = (door(to, before), top(&nodes[to]));
        points.push((tip.0, tip.1 - 6.0));
        svg.flow(&points, &AXIS.stroke(1.3));
        svg.path([tip, (tip.0 - 3.5, tip.1 - 7.0), (tip.0 + 3.5, tip.1 - 7.0)], &AXIS.fill());
    }
    for (node, (name, kind)) in nodes.iter().zip(&labels) {
        let (x, y, half) = (x(node), top(node), node.width / 2.0);
        for paint in [Ink("wash", "#f6f8fa").fill(), AXIS.stroke(1.0)] {
            svg.rect((x - half, y), (x + half, y + BOX_HEIGHT), 7.0, &paint);
        }
        svg.text((x, y + 15.0), Anchor::Middle, NAME, name);
        svg.text((x, y + 31.0), Anchor::Middle, KIND, kind);
    }
    let width = nodes.iter().map(|node| x(node) + node.width / 2.0).fold(0.0, f64::max);
    let height = nodes.iter().map(|node| top(node) + BOX_HEIGHT).fold(0.0, f64::max);
    svg.finish((width + MARGIN, height + MARGIN), "The stages of the study, and what each reads")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(0), ..Default::default() })]

        #[test]
        fn edges_go_down_and_nothing_overlaps(
            widths in prop::collection::vec(50.0..200.0, 12),
            pairs in prop::collection::btree_set((0..12usize, 0..12usize), 0..40),
        ) {
            let edges: Vec<_> = pairs.into_iter().filter(|(from, to)| from < to).collect();
            let (nodes, routes) = lay_out(&widths, &edges);
            for step in routes.iter().flat_map(|route| route.windows(2)) {
                prop_assert_eq!(nodes[step[0]].layer + 1, nodes[step[1]].layer);
            }
            for (index, a) in nodes.iter().enumerate() {
                for b in nodes[..index].iter().filter(|b| b.layer == a.layer) {
                    prop_assert!((a.x - b.x).abs() > (a.width + b.width) / 2.0 + NODE_GAP - 1e-6);
                }
            }
        }
    }
}
