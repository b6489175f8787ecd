//! The `paths.contexts` kind.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use arrow_array::{Int64Array, RecordBatch, StringArray};
use rand_chacha::ChaCha8Rng;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use waymark_kind::{Job, Kind, Output, Port, Run, TABLE};
use waymark_table::{Table, Writer, batch, row_count};

use super::rows::{fingerprint, for_each_subgraph, prompt};
use super::{Link, steps, touched};
use crate::paths::{HOPS, NODES, Paths, SOURCE, Selection, TARGET, pair};
use crate::search::{Search, Successors, UNREACHED};
use crate::{GRAPH, Graph, random};

const SAMPLE: &[(&str, &str)] = &[
    SOURCE,
    TARGET,
    HOPS,
    NODES,
    ("subgraph", "Its context's row in `subgraphs`, from 0; null if it has no context."),
    ("prompt", "`u v | u v S source E target PATH`: the context's edges, then the query."),
    ("answer", "The path's nodes, then `END`."),
];

/// Turns subgraphs into samples that list the edges and ask for a path within them.
///
/// Each ordered pair that a subgraph connects gives one sample, with one of its shortest paths
/// there. The split is by subgraph, so no test context occurs in training.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Contexts {
    /// The fewest edges in a path.
    #[schemars(range(min = 1))]
    min_hops: u32,
    /// The share of the subgraphs that is held out for testing.
    #[schemars(extend("exclusiveMinimum" = 0, "exclusiveMaximum" = 1))]
    test: f64,
    /// The share of the other subgraphs' samples that is kept. The test samples do not depend on
    /// it, and a smaller share is part of a larger one.
    #[schemars(range(max = 1), extend("exclusiveMinimum" = 0))]
    train_ratio: f64,
    /// The most rows in test.parquet, and in pairs.parquet, drawn uniformly.
    #[schemars(range(min = 1))]
    max_test: Option<u64>,
    /// The seed of the split.
    seed: u64,
}

impl Default for Contexts {
    fn default() -> Self {
        Self { min_hops: 2, test: 0.1, train_ratio: 1.0, max_test: None, seed: 0 }
    }
}

impl Kind for Contexts {
    const NAME: &'static str = "paths.contexts";
    const VERSION: u32 = 1;
    const INPUTS: &'static [Port] = &[
        Port::new("graph", GRAPH, "The whole graph."),
        Port::new("subgraphs", TABLE, "Its subgraphs, as from `graph.subgraphs`.")
            .needs(&["sources", "targets"]),
    ];
    const OUTPUTS: &'static [Output] = &[
        Output::table("train.parquet", "One row a training sample.", SAMPLE),
        Output::table("test.parquet", "One row a sample of a held-out subgraph.", SAMPLE),
        Output::table(
            "pairs.parquet",
            "One row a pair that the whole graph connects, however near, with no context.",
            SAMPLE,
        ),
        Output::table(
            "summary.parquet",
            "One row of counts.",
            &[
                ("subgraphs", "The subgraphs given."),
                ("held_out", "Those held out."),
                ("samples", "The samples of all the subgraphs."),
                ("train", "The rows of train.parquet."),
                ("test", "The rows of test.parquet."),
                ("pairs", "The rows of pairs.parquet."),
            ],
        ),
    ];
}

impl Run for Contexts {
    fn run(&self, job: &Job) -> Result<()> {
        let graph = Graph::read(job.input("graph")?)?;
        let (file, whole) = (job.input("subgraphs")?, graph.successors());
        let subgraphs = row_count(file)?;
        let held_out = Selection::share(self.test, subgraphs);
        // Each pass makes the same draws, and so holds out the same subgraphs.
        let pass = |number: u64, visit: &mut dyn FnMut(Subgraph) -> Result<()>| {
            let (mut held_out, mut draws) = (held_out, random(self.seed, 9));
            for_each_subgraph(file, |row, links| {
                job.progress(number * subgraphs + row, 2 * subgraphs, String::new);
                let (steps, held) = (steps(links, graph.directed), held_out.takes_next(&mut draws));
                visit(Subgraph { row, links, steps, held })
            })
        };

        let (mut available, mut held_rows) = ([0, 0], HashMap::new());
        pass(0, &mut |Subgraph { row, links, steps, held }| {
            let known = |node: u32| (node as usize) < graph.names.len();
            let lacks =
                |&&(from, to): &&Link| !(known(from) && known(to) && whole.contains_edge(from, to));
            if let Some((from, to)) = links.iter().find(lacks) {
                let (file, row) = (file.display(), row + 1);
                bail!("{file}: row {row} has an edge from {from} to {to}, which the graph lacks");
            }
            if held {
                held_rows.insert(fingerprint(&steps), row);
            }
            available[usize::from(held)] += count_paths(&steps, self.min_hops)?;
            Ok(())
        })?;

        let at_most =
            |left: u64| Selection { wanted: left.min(self.max_test.unwrap_or(left)), left };
        let kept = [Selection::share(self.train_ratio, available[0]), at_most(available[1])];
        let samples = available[0] + available[1];
        let hops = self.min_hops;
        ensure!(samples > 0, "no subgraph has a shortest path of {hops} hops; lower `min_hops`");
        let empty = |split: &str| format!("the {split} split of {samples} samples is empty");
        ensure!(kept[1].wanted > 0, "{}; give more subgraphs or raise `test`", empty("test"));
        ensure!(kept[0].wanted > 0, "{}; raise `train_ratio` or lower `test`", empty("training"));

        let create = |name: &str, kept, stream| {
            Samples::create(job.out().join(name), kept, random(self.seed, stream))
        };
        let mut sides =
            [create("train.parquet", kept[0], 10)?, create("test.parquet", kept[1], 11)?];
        pass(1, &mut |Subgraph { row, links, steps, held }| {
            if let Some(twin) = held_rows.get(&fingerprint(&steps)).filter(|_| !held) {
                bail!(
                    "{}: rows {} and {} are the same subgraph, so the test split would leak; \
                     remove repeats",
                    file.display(),
                    row.min(*twin) + 1,
                    row.max(*twin) + 1
                );
            }
            let side = &mut sides[usize::from(held)];
            for_each_path(&steps, hops, |path| side.offer(Some(row), links, path))
        })?;
        sides.into_iter().try_for_each(Samples::finish)?;

        let links: Vec<Link> = graph.edges.iter().map(|edge| (edge.source, edge.target)).collect();
        let steps = steps(&links, graph.directed);
        let asked = at_most(count_paths(&steps, 1)?);
        let mut pairs = create("pairs.parquet", asked, 12)?;
        for_each_path(&steps, 1, |path| pairs.offer(None, &[], path))?;
        pairs.finish()?;

        let names = ["subgraphs", "held_out", "samples", "train", "test", "pairs"];
        let counts =
            [subgraphs, held_out.wanted, samples, kept[0].wanted, kept[1].wanted, asked.wanted];
        Table::of_row(names.into_iter().zip(counts.map(Into::into)))
            .write(&job.out().join("summary.parquet"))
    }
}

/// One row of the input.
struct Subgraph<'a> {
    row: u64,
    links: &'a [Link],
    steps: Vec<Link>,
    held: bool,
}

fn count_paths(steps: &[Link], min_hops: u32) -> Result<u64> {
    let mut count = 0;
    for_each_path(steps, min_hops, |_| {
        count += 1;
        Ok(())
    })?;
    Ok(count)
}

/// Gives `visit` a shortest path for each pair at least `min_hops` apart, in order of source and
/// then target. Of several, it takes the one that enters each node from the lowest.
fn for_each_path(
    steps: &[Link],
    min_hops: u32,
    mut visit: impl FnMut(&[u32]) -> Result<()>,
) -> Result<()> {
    // Nodes are renumbered, so that a small subgraph of a large graph costs little.
    let nodes = touched(steps);
    let place = |node: u32| nodes.partition_point(|other| *other < node) as u32;
    let arcs: Vec<Link> = steps.iter().map(|&(from, to)| (place(from), place(to))).collect();
    let mut successors = Successors::from_sorted_edges(&arcs).expect("steps are sorted");
    while successors.node_count() < nodes.len() {
        successors.add_node(());
    }
    let (mut search, mut path) = (Search::new(&successors), Vec::new());
    let mut before = vec![UNREACHED; nodes.len()];
    for source in 0..nodes.len() as u32 {
        before.fill(UNREACHED);
        search
            .run(source, u32::MAX, |from, to| before[to as usize] = before[to as usize].min(from));
        for (target, hops) in search.distance.iter().enumerate() {
            if (min_hops..UNREACHED).contains(hops) {
                let earlier = |node: &usize| Some(before[*node]).filter(|node| *node != UNREACHED);
                let back = std::iter::successors(Some(target), |at| Some(earlier(at)? as usize));
                path.clear();
                path.extend(back.map(|node| nodes[node]));
                path.reverse();
                visit(&path)?;
            }
        }
    }
    Ok(())
}

/// Writes a selection of the samples that it is offered.
struct Samples {
    writer: Writer,
    kept: Selection,
    draws: ChaCha8Rng,
    waiting: Waiting,
}

#[derive(Default)]
struct Waiting {
    paths: Paths,
    subgraphs: Vec<Option<i64>>,
    prompts: Vec<String>,
    bytes: usize,
}

impl Waiting {
    fn batch(self) -> Result<RecordBatch> {
        let [_, answers] = self.paths.texts()?;
        let mut columns = self.paths.columns();
        columns.push(("subgraph", Arc::new(Int64Array::from(self.subgraphs))));
        columns.push(("prompt", Arc::new(StringArray::from(self.prompts))));
        columns.push(answers);
        batch(columns)
    }
}

impl Samples {
    fn create(file: PathBuf, kept: Selection, draws: ChaCha8Rng) -> Result<Self> {
        let writer = Writer::create(file, Waiting::default().batch()?.schema())?;
        Ok(Self { writer, kept, draws, waiting: Waiting::default() })
    }

    fn offer(&mut self, subgraph: Option<u64>, context: &[Link], path: &[u32]) -> Result<()> {
        if self.kept.takes_next(&mut self.draws) {
            let prompt = prompt(context, pair(path))?;
            self.waiting.bytes += prompt.len();
            self.waiting.prompts.push(prompt);
            self.waiting.subgraphs.push(subgraph.map(|row| row as i64));
            self.waiting.paths.push(path);
        }
        if self.waiting.bytes >= 1 << 20 { self.flush() } else { Ok(()) }
    }

    fn flush(&mut self) -> Result<()> {
        self.writer.write(&std::mem::take(&mut self.waiting).batch()?)
    }

    fn finish(mut self) -> Result<()> {
        self.flush()?;
        self.writer.finish()
    }
}
