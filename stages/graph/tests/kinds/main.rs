//! The graph kinds, run as the engine runs them.

mod anatomy;
mod generate;
mod leiden;
mod load;
mod mixture;
mod reuse;
mod score;
mod shortest;
mod split;
mod subgraphs;

use std::path::{Path, PathBuf};

use anyhow::Result;
use proptest::prelude::*;
use serde_json::Value;
use tempfile::TempDir;
use waymark_graph::{Edge, Graph};
use waymark_kind::{Event, Job, JobSpec, Registry, Wiring};
use waymark_table::{Cell, Table};

/// The folder that a job wrote, and its events.
#[derive(Debug)]
struct Out(TempDir, Vec<Event>);

impl Out {
    fn of_graph(graph: &Graph) -> Self {
        let folder = TempDir::new().unwrap();
        graph.write(folder.path()).unwrap();
        Self(folder, Vec::new())
    }

    fn path(&self) -> &Path {
        self.0.path()
    }

    fn file(&self, table: &str) -> PathBuf {
        self.path().join(format!("{table}.parquet"))
    }

    fn graph(&self) -> Graph {
        Graph::read(self.path()).unwrap()
    }

    fn column(&self, table: &str, column: &str) -> Vec<Cell> {
        let table = Table::read(&self.file(table)).unwrap();
        let index = table.column(column).unwrap();
        table.rows.into_iter().map(|mut row| row.swap_remove(index)).collect()
    }

    fn numbers(&self, table: &str, column: &str) -> Vec<f64> {
        self.column(table, column).iter().map(|cell| cell.as_f64().unwrap()).collect()
    }

    fn summary(&self, column: &str) -> f64 {
        self.numbers("summary", column)[0]
    }

    fn paths(&self, table: &str) -> Vec<Vec<u32>> {
        let path = |cell: &Cell| serde_json::from_value(cell.to_json()).unwrap();
        self.column(table, "nodes").iter().map(path).collect()
    }
}

fn run(kind: &str, with: Value, inputs: &[(&str, &Path)]) -> Result<Out> {
    run_on_threads(1, kind, with, inputs)
}

/// Checks and runs a job, and checks that its tables have the documented columns.
fn run_on_threads(
    threads: usize,
    kind: &str,
    with: Value,
    inputs: &[(&str, &Path)],
) -> Result<Out> {
    let mut registry = Registry::default();
    waymark_graph::register(&mut registry);
    let entry = registry.get(kind).unwrap();
    let configured = entry.configure(&with)?;
    configured.check(&Wiring::default())?;
    let mut out = Out(TempDir::new()?, Vec::new());
    let job = Job::detached(JobSpec {
        inputs: inputs.iter().map(|&(port, path)| (port.into(), path.into())).collect(),
        out: out.path().into(),
        threads,
        ..JobSpec::default()
    });
    let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build()?;
    pool.install(|| configured.run(&job))?;
    out.1 = job.events();
    for output in entry.outputs {
        if let Some(documented) = output.fixed_columns() {
            let schema = waymark_table::batches(&out.path().join(output.path), &[])?.schema();
            assert!(schema.fields().iter().map(|field| field.name()).eq(&documented), "{kind}");
            assert!(schema.fields().iter().all(|field| !field.data_type().is_null()), "{kind}");
        }
    }
    Ok(out)
}

#[track_caller]
fn assert_fails(result: Result<Out>, cause: &str) {
    let error = format!("{:#}", result.expect_err(cause));
    assert!(error.contains(cause), "expected `{cause}` in: {error}");
}

fn graph_of(directed: bool, nodes: u32, pairs: impl IntoIterator<Item = (u32, u32)>) -> Graph {
    let edges = pairs.into_iter().map(|(source, target)| Edge { source, target, weight: 1.0 });
    Graph::new(directed, (0..nodes).map(|node| node.to_string()).collect(), edges.collect())
        .unwrap()
}

/// Graphs with at least one edge. Repeats make some of the weights 2 or more.
fn any_graph(most_nodes: u32) -> impl Strategy<Value = Graph> {
    (2..=most_nodes, any::<bool>()).prop_flat_map(|(nodes, directed)| {
        prop::collection::vec((0..nodes, 0..nodes), 0..3 * nodes as usize)
            .prop_map(move |pairs| graph_of(directed, nodes, pairs.into_iter().chain([(0, 1)])))
    })
}

fn seeded(cases: u32) -> ProptestConfig {
    let rng_seed = prop::test_runner::RngSeed::Fixed(0);
    ProptestConfig { cases, rng_seed, failure_persistence: None, ..ProptestConfig::default() }
}

fn public_data(file: &str) -> PathBuf {
    Path::new(&std::env::var_os("WAYMARK_DATA").expect("WAYMARK_DATA is not set")).join(file)
}
