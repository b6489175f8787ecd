use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasherDefault, Hasher};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, ensure};
use arrow_array::{BooleanArray, RecordBatch};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use waymark_kind::{Job, Kind, Output, ParamError, Port, Run, TABLE, Wiring};
use waymark_table::{Table, Writer, batch, row_count};

use super::rows::{HOPS, NODES, Paths, SOURCE, TARGET, for_each_path, pair};
use super::selection::{HeldOut, Selection, Slice};
use crate::random;

const PROMPT: (&str, &str) = ("prompt", "`S source E target PATH`, with node numbers as words.");
const ANSWER: (&str, &str) = ("answer", "The path's nodes, then `END`.");

/// Splits paths into training and test samples, and writes each as a prompt and an answer.
///
/// A held-out path that is a contiguous part of a training path is dropped. Rows keep the order of
/// the input.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Split {
    /// The share that is held out for testing, within each length.
    #[schemars(extend("exclusiveMinimum" = 0, "exclusiveMaximum" = 1))]
    test: f64,
    /// What is held out.
    by: Unit,
    /// Whether to drop held-out paths that are part of a path in the whole training split.
    leakage_filter: bool,
    /// The share of the training split that is kept. The test paths do not depend on it, and a
    /// smaller share is part of a larger one.
    #[schemars(range(max = 1), extend("exclusiveMinimum" = 0))]
    train_ratio: f64,
    /// The share of the training split that is skipped before `train_ratio` is kept. Stages with
    /// one seed whose shares do not overlap have no training path in common.
    #[schemars(range(min = 0), extend("exclusiveMaximum" = 1))]
    train_offset: Option<f64>,
    /// The most test paths to keep, drawn uniformly from those that pass the filter.
    #[schemars(range(min = 1))]
    max_test: Option<u64>,
    /// The seed of the split.
    seed: u64,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Unit {
    /// Single paths. Another path between the same two nodes may be trained on.
    Path,
    /// Pairs of source and target, with all their paths.
    Pair,
}

impl Default for Split {
    fn default() -> Self {
        Self {
            test: 0.1,
            by: Unit::Path,
            leakage_filter: true,
            train_ratio: 1.0,
            train_offset: None,
            max_test: None,
            seed: 0,
        }
    }
}

impl Kind for Split {
    const NAME: &'static str = "paths.split";
    const VERSION: u32 = 1;
    const INPUTS: &'static [Port] = &[Port::new("paths", TABLE, "The paths.").needs(&["nodes"])];
    const OUTPUTS: &'static [Output] = &[
        Output::table(
            "train.parquet",
            "One row a training path.",
            &[SOURCE, TARGET, HOPS, NODES, PROMPT, ANSWER],
        ),
        Output::table(
            "test.parquet",
            "One row a test path.",
            &[
                SOURCE,
                TARGET,
                HOPS,
                NODES,
                PROMPT,
                ANSWER,
                ("seen", "Whether a path in train.parquet has the same source and target."),
            ],
        ),
        Output::table(
            "summary.parquet",
            "One row of counts.",
            &[
                ("paths", "The paths given."),
                ("held_out", "Those held out."),
                ("leaked", "Held-out paths dropped as part of a training path."),
                ("train", "The rows of train.parquet."),
                ("test", "The rows of test.parquet."),
                ("test_seen", "Test rows whose source and target occur in training."),
            ],
        ),
    ];

    fn check(&self, _: &Wiring) -> Result<(), ParamError> {
        let (offset, ratio) = (self.train_offset.unwrap_or(0.0), self.train_ratio);
        if offset + ratio > 1.0 + 1e-12 {
            let message = format!(
                "`train_offset` ({offset}) and `train_ratio` ({ratio}) add up to more than 1; \
                 lower one of them"
            );
            return Err(ParamError::at(["train_offset"], message));
        }
        Ok(())
    }
}

impl Run for Split {
    fn run(&self, job: &Job) -> Result<()> {
        let file = job.input("paths")?;
        let paths = row_count(file)?;
        let pass = |done: u64, what: &str| job.progress(done, 4, || what.to_owned());
        pass(0, "counting");
        let held_out = match self.by {
            Unit::Path => HeldOut::paths(file, self.test, random(self.seed, 2))?,
            Unit::Pair => HeldOut::pairs(file, self.test, random(self.seed, 2))?,
        };

        pass(1, "holding out");
        let (mut candidates, mut unseen) = (Candidates::default(), HashSet::new());
        let mut holder = held_out.clone();
        for_each_path(file, |path| {
            if holder.holds_next(path) {
                candidates.insert(path);
                unseen.insert(pair(path));
            }
            Ok(())
        })?;
        let held = candidates.count();
        let mut keep = Slice::new(self.train_offset.unwrap_or(0.0), self.train_ratio, paths - held);
        let train = keep.wanted();
        let empty = |split: &str| format!("the {split} split of {paths} paths is empty");
        ensure!(held > 0, "{}; give more paths or raise `test`", empty("test"));
        ensure!(train > 0, "{}; raise `train_ratio` or lower `test`", empty("training"));

        pass(2, "writing training paths");
        let mut samples = Samples::create(job.out().join("train.parquet"), None)?;
        let (mut holder, mut draws) = (held_out.clone(), random(self.seed, 3));
        let mut last_pair = None;
        for_each_path(file, |path| {
            if holder.holds_next(path) {
                return Ok(());
            }
            if self.leakage_filter {
                candidates.remove_parts_of(path);
            }
            if keep.takes_next(&mut draws) {
                if last_pair.replace(pair(path)) != Some(pair(path)) {
                    unseen.remove(&pair(path));
                }
                samples.push(path)?;
            }
            Ok(())
        })?;
        samples.finish()?;
        let clean = candidates.count();
        ensure!(
            clean > 0,
            "{}: all {held} held-out paths are part of a training path; use a larger graph or \
             raise `test`",
            empty("test")
        );

        pass(3, "writing test paths");
        let test = clean.min(self.max_test.unwrap_or(u64::MAX));
        let mut keep = Selection { wanted: test, left: clean };
        let mut samples = Samples::create(job.out().join("test.parquet"), Some(&unseen))?;
        let (mut holder, mut draws, mut seen) = (held_out, random(self.seed, 4), 0_u64);
        for_each_path(file, |path| {
            if holder.holds_next(path) && candidates.contains(path) && keep.takes_next(&mut draws) {
                seen += u64::from(!unseen.contains(&pair(path)));
                samples.push(path)?;
            }
            Ok(())
        })?;
        samples.finish()?;

        let names = ["paths", "held_out", "leaked", "train", "test", "test_seen"];
        let counts = [paths, held, held - clean, train, test, seen].map(Into::into);
        Table::of_row(names.into_iter().zip(counts)).write(&job.out().join("summary.parquet"))
    }
}

/// The held-out paths that have not been found inside a training path.
///
/// They are held as 64-bit fingerprints, since there can be millions. A collision can drop a
/// clean test path, and can never let a leaked one through.
#[derive(Default)]
struct Candidates {
    copies: HashMap<u64, u32, BuildHasherDefault<Unhashed>>,
}

/// Extends a fingerprint by one node, with SplitMix64's mixing step.
fn extend(print: u64, node: &u32) -> u64 {
    let mut mixed = (print ^ u64::from(*node)).wrapping_add(0x9E37_79B9_7F4A_7C15);
    mixed = (mixed ^ (mixed >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
    mixed ^ (mixed >> 31)
}

impl Candidates {
    fn insert(&mut self, path: &[u32]) {
        *self.copies.entry(path.iter().fold(0, extend)).or_default() += 1;
    }

    fn contains(&self, path: &[u32]) -> bool {
        self.copies.contains_key(&path.iter().fold(0, extend))
    }

    fn remove_parts_of(&mut self, path: &[u32]) {
        for (start, first) in path.iter().enumerate() {
            let mut print = extend(0, first);
            for node in &path[start + 1..] {
                print = extend(print, node);
                self.copies.remove(&print);
            }
        }
    }

    fn count(&self) -> u64 {
        self.copies.values().copied().map(u64::from).sum()
    }
}

/// Uses a fingerprint as its own hash.
#[derive(Default)]
struct Unhashed(u64);

impl Hasher for Unhashed {
    fn finish(&self) -> u64 {
        self.0
    }

    fn write(&mut self, _: &[u8]) {
        unreachable!("only fingerprints are hashed")
    }

    fn write_u64(&mut self, print: u64) {
        self.0 = print;
    }
}

/// Writes paths as samples. Given the unseen pairs, it adds the column `seen`.
struct Samples<'a> {
    writer: Writer,
    waiting: Paths,
    unseen: Option<&'a HashSet<(u32, u32)>>,
}

fn sample_batch(paths: &Paths, unseen: Option<&HashSet<(u32, u32)>>) -> Result<RecordBatch> {
    let mut columns = paths.columns();
    columns.extend(paths.texts()?);
    if let Some(unseen) = unseen {
        let seen = paths.iter().map(|path| Some(!unseen.contains(&pair(path))));
        columns.push(("seen", Arc::new(seen.collect::<BooleanArray>())));
    }
    batch(columns)
}

impl<'a> Samples<'a> {
    fn create(file: PathBuf, unseen: Option<&'a HashSet<(u32, u32)>>) -> Result<Self> {
        let waiting = Paths::default();
        let writer = Writer::create(file, sample_batch(&waiting, unseen)?.schema())?;
        Ok(Self { writer, waiting, unseen })
    }

    fn push(&mut self, path: &[u32]) -> Result<()> {
        self.waiting.push(path);
        if self.waiting.size() >= 1 << 16 { self.flush() } else { Ok(()) }
    }

    fn flush(&mut self) -> Result<()> {
        self.writer.write(&sample_batch(&std::mem::take(&mut self.waiting), self.unseen)?)
    }

    fn finish(mut self) -> Result<()> {
        self.flush()?;
        self.writer.finish()
    }
}
