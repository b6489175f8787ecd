//! `qa.score`: grades, SSR, SAS and the other features of each answer.

mod outputs;
mod probe;

use std::collections::{BTreeSet, HashMap};

use itertools::iproduct;
use waymark_kind::prelude::*;
use waymark_table::{Cell, Table, Writer, batches, row, write_rows};

use self::outputs::{ANSWERS, EXAMPLES, HEADS, SUMMARY, TEXTS};
use self::probe::{Probe, mean};
use crate::answer::{Grade, Label, surface, without_markers};
use crate::context::Subgraph;
use crate::dataset::Question;
use crate::knowledge;
use crate::rows::{Row, flags, rows};
use crate::words::Lexicon;

/// Grades a model's answers, and measures shortcut reliance (SSR) and semantic alignment (SAS).
#[derive(Debug, SmartDefault, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Score {
    /// The rule for `hallucinated`.
    label: Label,
    /// The F1 from which an answer is truthful.
    #[schemars(range(min = 0, max = 1))]
    #[default(0.3)]
    threshold: f64,
    /// The layers whose attention SSR averages, from 0, or from -1 for the last. The default is
    /// all.
    layers: Option<Vec<i64>>,
    /// What SSR compares the attention on the core with.
    #[default(Rest::Tokens)]
    rest: Rest,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Rest {
    /// Every other token, those of the template, the question and the answer too.
    Tokens,
    /// The other triples.
    Triples,
}

const PROBE_COLUMNS: &[&str] = &[
    "id",
    "passages",
    "status",
    "output",
    "finished",
    "prompt_tokens",
    "log_probs",
    "max_probs",
    "layers",
    "heads",
    "attention",
    "uniform",
    "similarity",
];

impl Kind for Score {
    const NAME: &'static str = "qa.score";
    const VERSION: u32 = 2;
    const INPUTS: &'static [Port] = &[
        Port::new("probes", TABLE, "The output of `model.probe` for the prompts.")
            .needs(PROBE_COLUMNS),
        Port::new("contexts", TABLE, "`contexts.parquet` of `qa.context`.")
            .needs(&["id", "answers", "core", "support"]),
    ];
    const OUTPUTS: &'static [Output] = &[ANSWERS, HEADS, EXAMPLES, TEXTS, SUMMARY];

    fn check(&self, _inputs: &Wiring) -> Result<(), ParamError> {
        let is_named = self.layers.as_ref().is_none_or(|layers| !layers.is_empty());
        ParamError::ensure(is_named, "layers", "name a layer, or leave this out for all")
    }
}

/// The outputs so far.
#[derive(Default)]
struct Tables {
    answers: Vec<Vec<Cell>>,
    examples: Vec<Vec<Cell>>,
    texts: Vec<Vec<Cell>>,
    too_long: usize,
    empty: usize,
}

impl Run for Score {
    fn run(&self, job: &Job) -> Result<()> {
        let mut subgraphs = HashMap::new();
        for row in rows(&Table::read(job.input("contexts")?)?) {
            let subgraph = Subgraph::from_row(row).context("input `contexts`")?;
            if let Some(duplicate) = subgraphs.insert(subgraph.question.id.clone(), subgraph) {
                bail!("input `contexts` has the id `{}` twice", duplicate.question.id);
            }
        }
        let (mut tables, mut heads) = (Tables::default(), Writer::for_output(job.out(), &HEADS)?);
        let mut columns = PROBE_COLUMNS.to_vec();
        if batches(job.input("probes")?, &[])?.schema().index_of("double_softmax").is_ok() {
            columns.push("double_softmax");
        }
        for probes in batches(job.input("probes")?, &columns)? {
            let probes = probes?;
            // A row has layers x heads x triples values, so only one is unpacked at a time.
            for index in 0..probes.num_rows() {
                for row in rows(&Table::from_batch(&probes.slice(index, 1))?) {
                    let id = row.text("id")?;
                    let subgraph = subgraphs.get(&id).context("input `contexts` lacks it");
                    let scored =
                        subgraph.and_then(|one| self.score(row, one, &mut tables, &mut heads));
                    scored.with_context(|| format!("question `{id}`"))?;
                }
            }
        }
        summarise(job, &tables)?;
        heads.finish()?;
        write_rows(job.out(), &ANSWERS, tables.answers)?;
        write_rows(job.out(), &EXAMPLES, tables.examples)?;
        write_rows(job.out(), &TEXTS, tables.texts)
    }
}

impl Score {
    fn score(
        &self,
        row: Row,
        subgraph: &Subgraph,
        out: &mut Tables,
        heads: &mut Writer,
    ) -> Result<()> {
        let Subgraph { question, core, support, .. } = subgraph;
        let lines = subgraph.lines();
        ensure!(
            row.texts("passages")? == lines,
            "its triples differ in `probes` and `contexts`, which must come from the same prompts"
        );
        if row.text("status")? == "too_long" {
            out.too_long += 1;
            return Ok(());
        }
        let Some(probe) = Probe::from_row(row, lines.len())? else {
            out.empty += 1;
            return Ok(());
        };
        let output = row.text("output")?;
        let (answer, grade) = (without_markers(&output), Grade::of(&output, &question.answers));
        let mass = probe.mass(&self.layers(probe.layers)?);
        // A prompt that was retrieved by the question alone may hold none of the core.
        let with_core = grade.filter(|_| !core.is_empty());
        let graded = |mass: &[f64], set: &[usize]| with_core.map(|_| self.ssr(mass, set));
        let (ssr, uniform) = (graded(&mass, core), graded(&probe.uniform, core));
        let (own_core, own_support) = gold_free(subgraph, &answer);
        let everything = Vec::from_iter(0..lines.len());

        let texts = row![&*question.id, &*question.text, question.answers.join("|"), &*output];
        let grades = Grade::cells(grade, self.label, self.threshold);
        let mut cells = [&texts[..], &grades].concat();
        cells.push(grade.map(|grade| !grade.hit_at_1).into());
        let metrics = [
            ssr,
            uniform,
            ssr.zip(uniform).map(|(ssr, uniform)| ssr - uniform),
            graded(&mass, support),
            probe.sas(support),
            probe.sas(core),
            probe.sas(&everything),
            Some(self.ssr(&mass, &own_core)),
            probe.sas(if own_support.is_empty() { &everything } else { &own_support }),
        ];
        cells.extend(metrics.into_iter().chain(probe.uncertainties()).map(Cell::from));
        cells.extend(surface(&output));
        cells.extend([core.len().into(), lines.len().into()]);
        cells.extend([row.cell("prompt_tokens")?.clone(), row.cell("finished")?.clone()]);
        cells.push(probe.released_mass().and_then(|mass| graded(&mass, core)).into());
        out.answers.push(cells);

        let marks = flags(core, lines.len());
        let figures = [grades[0].clone(), ssr.into(), probe.sas(support).into()];
        out.examples.push([&texts[..], &figures, &[lines.into(), mass.into(), marks]].concat());
        out.texts.push(vec![texts[0].clone(), texts[1].clone(), answer.into()]);
        if let Some(grade) = with_core {
            let hallucinated = grade.is_hallucinated(self.label, self.threshold);
            let rows = iproduct!(0..probe.layers, 0..probe.heads).map(|(layer, head)| {
                row![
                    &*question.id,
                    layer,
                    head,
                    self.ssr(probe.head(layer, head), core),
                    hallucinated
                ]
            });
            let table = Table { rows: rows.collect(), ..Table::new(HEADS.column_names()) };
            heads.write(&table.to_declared_batch(&HEADS)?)?;
        }
        Ok(())
    }

    fn layers(&self, count: usize) -> Result<Vec<usize>> {
        let Some(chosen) = &self.layers else { return Ok((0..count).collect()) };
        let place = |&layer: &i64| {
            let index = usize::try_from(if layer < 0 { layer + count as i64 } else { layer }).ok();
            let fault = || format!("`layers` has {layer}, but the model has {count} layers");
            index.filter(|index| *index < count).with_context(fault)
        };
        Ok(chosen.iter().map(place).collect::<Result<BTreeSet<_>>>()?.into_iter().collect())
    }

    /// The attention on the triples of `set` less that on the rest, given that on each triple.
    fn ssr(&self, mass: &[f64], set: &[usize]) -> f64 {
        let inside: f64 = set.iter().map(|triple| mass[*triple]).sum();
        let all = match self.rest {
            Rest::Tokens => 1.0,
            Rest::Triples => mass.iter().sum(),
        };
        inside - (all - inside)
    }
}

/// The core and support set that the prompt would have if the entities in `answer` were gold.
fn gold_free(subgraph: &Subgraph, answer: &str) -> (Vec<usize>, Vec<usize>) {
    let Subgraph { question, triples, rules, .. } = subgraph;
    let prompt = knowledge::of(triples, question.table.is_some());
    let mut answers = Lexicon::new(prompt.names()).mentions(answer);
    // An answer that restates the question names its topics too.
    if answers.iter().any(|name| !question.topics.contains(name)) {
        answers.retain(|name| !question.topics.contains(name));
    }
    let question = Question { answers, ..question.clone() };
    let core = Vec::from_iter(prompt.core(&question, rules.hops).unwrap_or_default().triples);
    let support = rules.support(&*prompt, triples, &question, &core);
    (core, support)
}

fn summarise(job: &Job, tables: &Tables) -> Result<()> {
    let Tables { answers, too_long, empty, .. } = tables;
    let (scored, prompts) = (answers.len(), answers.len() + too_long + empty);
    let reasons = format!("{too_long} prompts are too long, and {empty} answers are empty");
    ensure!(scored > 0, "there is no answer to score: {reasons}");
    if scored < prompts {
        job.warn(format!("scored {scored} of {prompts} questions: {reasons}"));
    }
    let values = |name: &str| -> Result<Vec<f64>> {
        let column =
            ANSWERS.column_names().position(|own| own == name).context("no such column")?;
        Ok(answers.iter().filter_map(|row| row[column].as_f64()).collect())
    };
    let unfinished = values("finished")?.into_iter().filter(|flag| *flag == 0.0).count();
    let mut row = [prompts, *too_long, *empty, scored, unfinished].map(Cell::from).to_vec();
    for name in SUMMARY.column_names().skip(row.len()) {
        row.push(mean(values(name)?.into_iter()).into());
    }
    write_rows(job.out(), &SUMMARY, vec![row])
}
