//! The folder of tables in which a graph passes between stages.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int64Type};
use arrow_array::{
    Array, ArrayRef, Float64Array, Int64Array, RecordBatch, StringArray, new_null_array,
};
use arrow_schema::DataType;
use waymark_kind::Output;
use waymark_table::{Cell, Table, Writer, batch, batches, cells};

use crate::{Edge, Graph};

/// The data type of a port that takes a graph.
pub const GRAPH: &str = "graph";

/// The outputs of a kind that calls [`Graph::write`].
pub const GRAPH_OUTPUTS: &[Output] = &[
    Output::new(".", GRAPH, "The graph: a folder of the three tables below."),
    Output::table(
        "summary.parquet",
        "One row about the graph.",
        &[
            ("nodes", "The number of nodes."),
            ("edges", "The number of edges."),
            ("directed", "Whether an edge leads one way only."),
            ("weighted", "Whether any edge has a weight other than 1."),
            ("self_loops_dropped", "Edges from a node to itself that were left out."),
            ("repeats_dropped", "Repeats of an edge that were merged into it."),
        ],
    ),
    Output::table(
        "nodes.parquet",
        "One row a node.",
        &[
            ("node", "Its number, from 0."),
            ("name", "Its name in the source."),
            ("community", "Its planted or labelled community, if it has one."),
        ],
    ),
    Output::table(
        "edges.parquet",
        "One row an edge. An undirected edge is listed once, from its lower node.",
        &[
            ("source", "The node that it leaves."),
            ("target", "The node that it enters."),
            ("weight", "Its weight; 1 in an unweighted graph."),
        ],
    ),
];

/// A column of whole numbers. They are Int64 in every table, so that all readers agree.
pub(crate) fn integers<T: Into<i64>>(values: impl IntoIterator<Item = T>) -> ArrayRef {
    Arc::new(Int64Array::from_iter_values(values.into_iter().map(Into::into)))
}

/// Writes a table whose columns with no value at all get the type `blank`. Left untyped, they
/// would stop Polars and DuckDB from reading a sweep as one table.
pub(crate) fn write_typed(table: &Table, blank: &DataType, file: &Path) -> Result<()> {
    let untyped = table.to_batch()?;
    let typed = untyped.columns().iter().map(|array| match array.data_type() {
        DataType::Null => new_null_array(blank, array.len()),
        _ => array.clone(),
    });
    Writer::write_all(file, &batch(table.columns.iter().map(String::as_str).zip(typed))?)
}

/// The values of an array of node numbers.
pub(crate) fn node_numbers(array: &dyn Array) -> Result<Vec<u32>> {
    let whole = array.data_type().is_integer() || array.is_empty();
    ensure!(whole && array.null_count() == 0, "expected node numbers, none missing");
    let array = arrow_cast::cast(array, &DataType::Int64)?;
    let numbers = array.as_primitive::<Int64Type>().values().iter();
    numbers.map(|n| u32::try_from(*n).ok().with_context(|| format!("{n} is not a node"))).collect()
}

/// The column `name`, which must be there.
pub(crate) fn column<'a>(batch: &'a RecordBatch, name: &str) -> Result<&'a ArrayRef> {
    batch.column_by_name(name).with_context(|| format!("the table has no column `{name}`"))
}

/// The column `name`, as node numbers.
pub(crate) fn node_column(batch: &RecordBatch, name: &str) -> Result<Vec<u32>> {
    node_numbers(column(batch, name)?).with_context(|| format!("column `{name}`"))
}

impl Graph {
    /// Reads a graph folder.
    pub fn read(folder: &Path) -> Result<Self> {
        ensure!(
            folder.is_dir(),
            "{} is a file, not a graph folder; read it with a `graph.load` stage first",
            folder.display()
        );
        Self::read_tables(folder).with_context(|| format!("{} is not a graph", folder.display()))
    }

    fn read_tables(folder: &Path) -> Result<Self> {
        let summary = Table::read(&folder.join("summary.parquet"))?;
        let directed = summary.column("directed")?;
        let directed =
            summary.rows.first().context("its summary is empty")?[directed] == true.into();

        let (mut names, mut communities) = (Vec::new(), Vec::new());
        for batch in batches(&folder.join("nodes.parquet"), &["node", "name", "community"])? {
            let batch = batch?;
            let mut numbers = node_column(&batch, "node")?.into_iter().zip(names.len()..);
            ensure!(numbers.all(|(node, row)| node as usize == row), "`node` must count from 0");
            names.extend(cells(column(&batch, "name")?)?.iter().map(Cell::to_string));
            let labels = arrow_cast::cast(column(&batch, "community")?, &DataType::Int64)?;
            communities.extend(labels.as_primitive::<Int64Type>());
        }

        let mut edges = Vec::new();
        for batch in batches(&folder.join("edges.parquet"), &["source", "target", "weight"])? {
            let batch = batch?;
            let ends =
                node_column(&batch, "source")?.into_iter().zip(node_column(&batch, "target")?);
            let weights = arrow_cast::cast(column(&batch, "weight")?, &DataType::Float64)?;
            for ((source, target), weight) in ends.zip(weights.as_primitive::<Float64Type>()) {
                edges.push(Edge { source, target, weight: weight.unwrap_or(1.0) });
            }
        }
        Ok(Self { communities, ..Self::new(directed, names, edges)? })
    }

    /// Writes the tables of [`GRAPH_OUTPUTS`] into `folder`.
    pub fn write(&self, folder: &Path) -> Result<()> {
        let nodes = batch([
            ("node", integers(0..self.names.len() as i64)),
            ("name", Arc::new(StringArray::from_iter_values(&self.names)) as _),
            ("community", Arc::new(Int64Array::from_iter(&self.communities)) as _),
        ])?;
        Writer::write_all(folder.join("nodes.parquet"), &nodes)?;

        let edge_batch = |edges: &[Edge]| {
            let weights = Float64Array::from_iter_values(edges.iter().map(|edge| edge.weight));
            batch([
                ("source", integers(edges.iter().map(|edge| edge.source))),
                ("target", integers(edges.iter().map(|edge| edge.target))),
                ("weight", Arc::new(weights) as _),
            ])
        };
        let mut writer = Writer::create(folder.join("edges.parquet"), edge_batch(&[])?.schema())?;
        for edges in self.edges.chunks(waymark_table::BATCH_ROWS) {
            writer.write(&edge_batch(edges)?)?;
        }
        writer.finish()?;

        Table::of_row([
            ("nodes", self.names.len().into()),
            ("edges", self.edges.len().into()),
            ("directed", self.directed.into()),
            ("weighted", self.edges.iter().any(|edge| edge.weight != 1.0).into()),
            ("self_loops_dropped", self.self_loops_dropped.into()),
            ("repeats_dropped", self.repeats_dropped.into()),
        ])
        .write(&folder.join("summary.parquet"))
    }
}
