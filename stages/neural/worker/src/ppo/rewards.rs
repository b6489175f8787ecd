//! What a rollout earns: for its path, for matching a column, and from the user's script.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::iter::zip;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Map, Value};
use waymark_graph::Graph;
use waymark_kind::Job;
use waymark_neural::{Outcome, Reward, Rewards, Tokenizer, judge, texts};
use waymark_table::{BATCH_ROWS, Cell, RecordBatch, Table, cells};

use crate::prompts::{self, PromptTable, PromptWarnings};

/// One row of `prompts`, with what each reward in use needs of it.
#[derive(Default)]
pub struct Query {
    pub prompt: Vec<u32>,
    /// The source and the target.
    ends: (u32, u32),
    answer: String,
    row: Map<String, Value>,
}

pub struct Judge<'a> {
    pub queries: Vec<Query>,
    graph: Option<(Graph, Reward)>,
    params: &'a Rewards,
    tokenizer: &'a Tokenizer,
    job: &'a Job,
    script: Option<PathBuf>,
}

impl<'a> Judge<'a> {
    /// Reads the job's `prompts`, and checks that they suit the rewards and a model of `context`.
    pub fn new(
        job: &'a Job,
        weights: Reward,
        params: &'a Rewards,
        tokenizer: &'a Tokenizer,
        context: i64,
    ) -> Result<Self> {
        let graph = job.optional_input("graph").map(Graph::read).transpose()?;
        let script = job.optional_input("script").map(|path| isolated(path, job)).transpose()?;
        let graph = graph.map(|graph| (graph, weights));
        let mut judge = Self { queries: Vec::new(), graph, params, tokenizer, job, script };
        let text = Vec::from_iter(params.reward_match.as_deref().into_iter().chain(["prompt"]));
        PromptTable::open(job, "prompts", &text)?.each_batch(BATCH_ROWS, |table, before| {
            judge.read(table, before).context("input `prompts`")
        })?;
        let mut warnings = PromptWarnings::new(tokenizer, context);
        judge.queries.iter().for_each(|query| warnings.count(&query.prompt));
        warnings.warn(job);
        Ok(judge)
    }

    fn read(&mut self, table: &RecordBatch, before: usize) -> Result<()> {
        let prompts = prompts::encode(table, "prompt", before, self.tokenizer)?;
        self.queries.extend(prompts.into_iter().map(|prompt| Query { prompt, ..Query::default() }));
        let queries = &mut self.queries[before..];
        if let Some((graph, _)) = &self.graph {
            let ends =
                zip(nodes(table, "source", before, graph)?, nodes(table, "target", before, graph)?);
            zip(&mut *queries, ends).for_each(|(query, ends)| query.ends = ends);
        }
        if let Some(column) = &self.params.reward_match {
            zip(&mut *queries, texts(table, column, before)?)
                .for_each(|(query, own)| query.answer = own);
        }
        if self.params.reward_run.is_some() {
            let Table { columns, rows } = Table::from_batch(table)?;
            if let Some(name) =
                columns.iter().find(|name| ["output", "finished"].contains(&name.as_str()))
            {
                bail!(
                    "it has a column `{name}`, which `reward_run` gets of each rollout; rename it"
                );
            }
            for (query, row) in zip(queries, rows) {
                query.row = zip(columns.iter().cloned(), row.iter().map(Cell::to_json)).collect();
            }
        }
        Ok(())
    }

    pub fn has_graph(&self) -> bool {
        self.graph.is_some()
    }

    /// The reward of each of the `rollouts` for the queries in `rows`. With a graph, also what each
    /// path did.
    pub fn rewards(&self, rows: &[usize], rollouts: &[&[u32]]) -> Result<(Vec<f64>, Vec<Outcome>)> {
        let queries = Vec::from_iter(rows.iter().map(|row| &self.queries[*row]));
        let texts =
            rollouts.iter().map(|own| self.tokenizer.decode(own)).collect::<Result<Vec<_>>>()?;
        let finished =
            |tokens: &[u32]| tokens.last().is_some_and(|last| self.tokenizer.ends().contains(last));
        let (mut rewards, mut paths) = (vec![0.0; rows.len()], Vec::new());
        if let Some((graph, weights)) = &self.graph {
            paths = judge(
                graph,
                &Vec::from_iter(zip(queries.iter().map(|own| own.ends), texts.clone())),
            );
            rewards = paths.iter().map(|path| weights.of(path)).collect();
        }
        if self.params.reward_match.is_some() {
            let end = self.tokenizer.decode(&[self.tokenizer.end()])?;
            for ((reward, query), tokens) in zip(zip(&mut rewards, &queries), rollouts) {
                let (said, answer) =
                    (self.tokenizer.decode(&tokens[..tokens.len() - 1])?, query.answer.trim_end());
                let answer = answer.strip_suffix(&end).unwrap_or(answer);
                *reward += f64::from(
                    finished(tokens) && said.split_whitespace().eq(answer.split_whitespace()),
                );
            }
        }
        if let Some(command) = &self.params.reward_run {
            let lines = zip(zip(queries, texts), rollouts).map(|((query, text), tokens)| {
                let mut line = query.row.clone();
                line.extend([
                    ("output".into(), text.into()),
                    ("finished".into(), finished(tokens).into()),
                ]);
                line
            });
            zip(&mut rewards, self.ask(command, lines).context("`reward_run` failed")?)
                .for_each(|(sum, own)| *sum += own);
        }
        Ok((rewards, paths))
    }

    /// Runs the user's `command` on `lines`, and reads a reward for each.
    fn ask(
        &self,
        command: &str,
        lines: impl ExactSizeIterator<Item = Map<String, Value>>,
    ) -> Result<Vec<f64>> {
        let (path, count) = (self.job.scratch().join("rollouts.jsonl"), lines.len());
        let mut file = BufWriter::new(File::create(&path)?);
        lines.into_iter().try_for_each(|line| writeln!(file, "{}", Value::Object(line)))?;
        file.flush()?;
        let mut shell = Command::new("/bin/sh");
        shell.args(["-ec", command, "reward_run"]).current_dir(self.job.scratch());
        shell
            .envs(self.script.iter().map(|script| ("IN_SCRIPT", script)))
            .env("PYTHONDONTWRITEBYTECODE", "1");
        let done = shell.stdin(File::open(path)?).stderr(Stdio::inherit()).output()?;
        ensure!(done.status.success(), "it ended with {}", done.status);
        let printed = String::from_utf8_lossy(&done.stdout);
        let reward = |(line, number): (&str, usize)| {
            let reward = line.trim().parse().ok().filter(|reward: &f64| reward.is_finite());
            reward.with_context(|| format!("its line {number}, `{line:.60}`, is no finite number"))
        };
        let rewards =
            printed.trim_end().lines().zip(1..).map(reward).collect::<Result<Vec<_>>>()?;
        ensure!(
            rewards.len() == count,
            "it printed {} rewards for {count} rollouts",
            rewards.len()
        );
        Ok(rewards)
    }
}

/// A script that is one file is copied, so that it cannot import a neighbour that is in no key.
fn isolated(script: &Path, job: &Job) -> Result<PathBuf> {
    let Some(name) = script.file_name().filter(|_| script.is_file()) else {
        return Ok(script.into());
    };
    let folder = job.scratch().join("script");
    fs::create_dir_all(&folder)?;
    fs::copy(script, folder.join(name)).context("input `script`")?;
    Ok(folder.join(name))
}

fn nodes(table: &RecordBatch, name: &str, rows_before: usize, graph: &Graph) -> Result<Vec<u32>> {
    let column = table.column_by_name(name).with_context(|| format!("no column `{name}`"))?;
    let count = graph.names().len() as i64;
    let node = |(cell, row)| match cell {
        Cell::Int(node) if (0..count).contains(&node) => Ok(node as u32),
        Cell::Int(node) => bail!(
            "row {row} has the `{name}` {node}, but the graph has {count} nodes; \
             is it the graph that the prompts came from?"
        ),
        _ => bail!("row {row} has no node number as its `{name}`"),
    };
    cells(column)?.into_iter().zip(rows_before + 1..).map(node).collect()
}
