//! The question-answering kinds, run as the engine runs them.

mod context;
mod readers;
mod score;

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::{Value, json};
use tempfile::{NamedTempFile, TempDir};
use waymark_kind::{Event, Job, JobSpec, Registry, Wire, Wiring};
use waymark_table::Table;

/// The folder that a job wrote, and its events.
#[derive(Debug)]
struct Out(TempDir, Vec<Event>);

impl Out {
    fn path(&self) -> &Path {
        self.0.path()
    }

    fn file(&self, table: &str) -> PathBuf {
        self.path().join(format!("{table}.parquet"))
    }

    /// A JSON object for each row.
    fn rows(&self, table: &str) -> Vec<Value> {
        let Table { columns, rows } = Table::read(&self.file(table)).unwrap();
        let object = |row: &Vec<_>| {
            columns.iter().zip(row.iter().map(waymark_table::Cell::to_json)).collect()
        };
        rows.iter().map(object).collect()
    }

    fn column(&self, table: &str, column: &str) -> Value {
        self.rows(table).iter().map(|row| row[column].clone()).collect()
    }

    fn warned(&self, words: &str) -> bool {
        self.1.iter().any(|event| matches!(event, Event::Warning(text) if text.contains(words)))
    }
}

/// Checks and runs a job, and checks that its tables have the documented columns, each typed.
fn run(kind: &str, with: Value, inputs: &[(&str, &Path)]) -> Result<Out> {
    let mut registry = Registry::default();
    waymark_qa::register(&mut registry);
    let entry = registry.get(kind).unwrap();
    let configured = entry.configure(&with)?;
    let wires = inputs.iter().map(|&(port, _)| (port.into(), Wire::default()));
    configured.check(&Wiring(wires.collect()))?;
    let mut out = Out(TempDir::new()?, Vec::new());
    let job = Job::detached(JobSpec {
        inputs: inputs.iter().map(|&(port, path)| (port.into(), path.into())).collect(),
        out: out.path().into(),
        ..JobSpec::default()
    });
    configured.run(&job)?;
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

fn file(text: &str) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    file
}

/// Runs a reader on the text of its two files.
fn read(kind: &str, with: Value, triples: &str, questions: &str) -> Result<Out> {
    run(kind, with, &[("triples", file(triples).path()), ("questions", file(questions).path())])
}

/// WikiTableQuestions of one table, `t.csv`.
fn read_table(table: &str, questions: &str) -> Result<Out> {
    let folder = TempDir::new()?;
    for part in ["data", "csv"] {
        std::fs::create_dir(folder.path().join(part))?;
    }
    std::fs::write(folder.path().join("csv/t.csv"), table)?;
    let header = "id\tutterance\tcontext\ttargetValue\n";
    std::fs::write(folder.path().join("data/x.tsv"), format!("{header}{questions}"))?;
    run("qa.wtq", json!({"split": "x"}), &[("source", folder.path())])
}

fn context(set: &Out, with: Value) -> Result<Out> {
    run("qa.context", with, &[("questions", set.path())])
}

fn public_data(file: &str) -> PathBuf {
    Path::new(&std::env::var_os("WAYMARK_DATA").expect("WAYMARK_DATA is not set")).join(file)
}
