//! A corpus, a tokenizer and a place to run jobs on them.

use std::cell::Cell as Counter;
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::Result;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::{Value, json};
use tch::Tensor;
use tempfile::TempDir;
use waymark_graph::{Edge, Graph};
use waymark_kind::{Configured, Job, Registry, Wire, Wiring};
use waymark_neural::{Load, Loss, Tokenizer, TrainTokenizer};
use waymark_table::{Cell, Table};
use waymark_worker::{Decoder, Tokens};

pub struct Lab {
    folder: TempDir,
    made: Counter<usize>,
    /// Each prompt asks to count from one number to another, and each is there once.
    pub samples: Vec<(String, String)>,
    pub corpus: PathBuf,
    pub tokenizer: PathBuf,
}

impl Lab {
    pub fn new() -> Self {
        Self::with_tokenizer(json!({"end": "END"}))
    }

    pub fn with_tokenizer(params: Value) -> Self {
        let mut generator = ChaCha8Rng::seed_from_u64(0);
        let spans = (0..12).flat_map(|from| (from..from + 5).map(move |to| (from, to)));
        let sample = |(from, to)| {
            let filler = "please ".repeat(generator.random_range(0..3));
            let numbers: String = (from..=to).map(|number| format!("{number} ")).collect();
            (format!("{filler}S {from} E {to} PATH"), numbers + "END")
        };
        let (folder, samples) = (TempDir::new().unwrap(), spans.map(sample).collect());
        let (corpus, tokenizer, made) = Default::default();
        let mut lab = Self { folder, made, samples, corpus, tokenizer };
        let rows = lab.samples.iter().map(|(prompt, answer)| [prompt.as_str(), answer.as_str()]);
        lab.corpus = lab.table(["prompt", "answer"], rows);
        let job = lab.run("tokenizer.train", params, &[("corpus", &lab.corpus)]).unwrap();
        lab.tokenizer = job.out().into();
        lab
    }

    /// A path that nothing has used.
    pub fn fresh(&self) -> PathBuf {
        self.folder.path().join(self.made.replace(self.made.get() + 1).to_string())
    }

    pub fn table<'a, const N: usize>(
        &self,
        columns: [&str; N],
        rows: impl IntoIterator<Item = [&'a str; N]>,
    ) -> PathBuf {
        let rows = rows.into_iter().map(|row| row.map(Cell::from).into()).collect();
        let path = self.fresh();
        Table { rows, ..Table::new(columns) }.write(&path).unwrap();
        path
    }

    /// A table of JSON objects, which all have the same keys.
    pub fn records(&self, rows: &[Value]) -> PathBuf {
        let names = rows[0].as_object().unwrap().keys();
        let rows =
            rows.iter().map(|row| names.clone().map(|name| Cell::from(&row[name])).collect());
        let path = self.fresh();
        Table { rows: rows.collect(), ..Table::new(names) }.write(&path).unwrap();
        path
    }

    pub fn job(&self, inputs: &[(&str, &Path)]) -> Job {
        Job::in_folder(&self.fresh(), inputs).unwrap()
    }

    pub fn run(&self, kind: &str, params: Value, inputs: &[(&str, &Path)]) -> Result<Job> {
        let job = self.job(inputs);
        run(kind, &params, &job).map(|()| job)
    }

    pub fn inputs(&self) -> [(&str, &Path); 2] {
        [("corpus", &self.corpus), ("tokenizer", &self.tokenizer)]
    }

    /// Trains a [`tiny`] model, and gives its output folder.
    pub fn train(&self, params: Value) -> PathBuf {
        self.run("model.pretrain", tiny(params), &self.inputs()).unwrap().out().into()
    }

    /// A job with the inputs that `kind` needs to fine-tune `model`.
    pub fn tuning(&self, kind: &str, model: &Path) -> Job {
        match kind {
            "model.sft" => self.job(&[
                ("model", model),
                ("corpus", &self.corpus),
                ("validation", &self.corpus),
            ]),
            _ => self.job(&[
                ("model", model),
                ("prompts", &self.queries()),
                ("graph", &self.chain(16)),
            ]),
        }
    }

    /// Fine-tunes `model`, and gives the output folder.
    pub fn tune(&self, kind: &str, model: &Path, params: Value) -> Result<PathBuf> {
        let job = self.tuning(kind, model);
        run(kind, &params, &job).map(|()| job.out().into())
    }

    /// The first and last number of each sample's answer.
    pub fn ends(&self) -> Vec<(u32, u32)> {
        let ends = |(_, answer): &(String, String)| {
            let numbers = Vec::from_iter(answer.split(' ').flat_map(str::parse));
            (numbers[0], numbers[numbers.len() - 1])
        };
        self.samples.iter().map(ends).collect()
    }

    /// The prompts, as requests for paths in a [`Lab::chain`].
    pub fn queries(&self) -> PathBuf {
        let rows = self.samples.iter().zip(self.ends());
        let rows = rows
            .map(|((prompt, _), (from, to))| vec![prompt.as_str().into(), from.into(), to.into()]);
        let table = Table { rows: rows.collect(), ..Table::new(["prompt", "source", "target"]) };
        let path = self.fresh();
        table.write(&path).unwrap();
        path
    }

    /// A graph in which each node leads to the next.
    pub fn chain(&self, nodes: u32) -> PathBuf {
        let edges = (1..nodes).map(|target| Edge { source: target - 1, target, weight: 1.0 });
        let names = (0..nodes).map(|node| node.to_string()).collect();
        let folder = self.fresh();
        fs::create_dir(&folder).unwrap();
        Graph::new(true, names, edges.collect()).unwrap().write(&folder).unwrap();
        folder
    }

    /// What a script of tests/python prints, given `cases`.
    pub fn python(&self, script: &str, cases: &[Value]) -> Vec<Value> {
        let request = self.fresh();
        fs::write(&request, json!(cases).to_string()).unwrap();
        let output =
            Command::new(std::env::var_os("WAYMARK_PYTHON").expect("WAYMARK_PYTHON is set"))
                .arg(
                    Path::new(env!("CARGO_MANIFEST_DIR"))
                        .join("../../../tests/python")
                        .join(script),
                )
                // Cargo points this at our libtorch, and Python has its own.
                .env_remove("LD_LIBRARY_PATH")
                .env("HF_HUB_OFFLINE", "1")
                .env("PYTHONDONTWRITEBYTECODE", "1")
                .stdin(File::open(request).unwrap())
                .stderr(Stdio::inherit())
                .output()
                .unwrap();
        assert!(output.status.success());
        serde_json::from_slice(&output.stdout).unwrap()
    }

    pub fn generate(&self, model: &Path, prompts: &Path, params: Value) -> Result<Table> {
        let job = self.run("model.generate", params, &[("model", model), ("prompts", prompts)])?;
        Table::read(&job.out().join("generations.parquet"))
    }

    pub fn probe(&self, model: &Path, prompts: &Path, params: Value) -> Result<Table> {
        let job = self.run("model.probe", params, &[("model", model), ("prompts", prompts)])?;
        Table::read(&job.out().join("probes.parquet"))
    }

    pub fn tokens(&self, loss: Loss) -> Tokens {
        let tokenizer = Tokenizer::load(&self.tokenizer).unwrap();
        Tokens::encode(&self.corpus, &tokenizer, loss, &self.fresh()).unwrap()
    }
}

pub fn configure(kind: &str, params: &Value) -> Result<Box<dyn Configured>> {
    let mut registry = Registry::default();
    waymark_worker::register(registry.add::<TrainTokenizer>().add::<Load>());
    Ok(registry.get(kind).unwrap().configure(params)?)
}

pub fn run(kind: &str, params: &Value, job: &Job) -> Result<()> {
    let configured = configure(kind, params)?;
    configured.check(&Wiring(
        job.inputs().keys().map(|port| (port.clone(), Wire::default())).collect(),
    ))?;
    configured.run(job)
}

/// A small model with grouped heads that are not `width / heads` wide, then `changes`.
pub fn tiny(changes: Value) -> Value {
    let params = json!({
        "width": 32, "layers": 2, "heads": 4, "kv_heads": 2, "head_size": 12, "ffn": 48,
        "experts": 4, "block": 24, "batch": 8, "epochs": 2, "lr": 0.01,
    });
    changed(params, changes)
}

pub fn changed(mut params: Value, changes: Value) -> Value {
    params.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    params
}

pub fn column(table: &Table, name: &str) -> Vec<Cell> {
    let index = table.column(name).unwrap();
    table.rows.iter().map(|row| row[index].clone()).collect()
}

/// Each row as a JSON object.
pub fn records(table: &Table) -> Vec<Value> {
    let record = |row: &Vec<Cell>| {
        table.columns.iter().cloned().zip(row.iter().map(Cell::to_json)).collect()
    };
    table.rows.iter().map(record).collect()
}

pub fn texts(table: &Table, name: &str) -> Vec<String> {
    column(table, name).iter().map(Cell::to_string).collect()
}

/// A column of numbers, in which null is zero.
pub fn numbers(path: &Path, name: &str) -> Vec<f64> {
    let cells = column(&Table::read(path).unwrap(), name);
    cells.iter().map(|cell| cell.as_f64().unwrap_or(0.0)).collect()
}

/// The logits at every position of one row, without a cache: [length, vocabulary].
pub fn logits(decoder: &Decoder, tokens: &[u32]) -> Tensor {
    let tokens = Vec::from_iter(tokens.iter().map(|token| i64::from(*token)));
    decoder.logits(&decoder.run(&Tensor::from_slice(&tokens).unsqueeze(0), None).hidden)
}

#[track_caller]
pub fn assert_close(ours: &[f64], theirs: &[f64], tolerance: f64, what: &str) {
    assert!(!ours.is_empty() && ours.len() == theirs.len(), "{what}: {ours:?} and {theirs:?}");
    let gaps = ours.iter().zip(theirs).map(|(a, b)| (a - b).abs());
    let worst = gaps.max_by(f64::total_cmp).unwrap();
    println!("{what}: within {worst:.1e}");
    assert!(worst <= tolerance, "{what} differs by {worst}:\n{ours:?}\n{theirs:?}");
}

/// A digest of every file under `folder`.
pub fn files(folder: &Path) -> BTreeMap<PathBuf, u64> {
    use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
    let mut found = BTreeMap::new();
    for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
        let name = PathBuf::from(entry.file_name());
        if entry.path().is_dir() {
            found.extend(
                files(&entry.path()).into_iter().map(|(path, hash)| (name.join(path), hash)),
            );
        } else {
            let hasher = BuildHasherDefault::<DefaultHasher>::default();
            found.insert(name, hasher.hash_one(fs::read(entry.path()).unwrap()));
        }
    }
    found
}
