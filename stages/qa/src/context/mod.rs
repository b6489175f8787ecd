//! `qa.context`: a prompt for each question, with the triples that answer it.

mod outputs;
mod prompt;

use std::collections::BTreeMap;

use itertools::{Itertools, chain};
pub use outputs::Subgraph;
use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_chacha::ChaCha8Rng;
use waymark_kind::{prelude::*, suggestion};
use waymark_table::{Cell, row, write_rows};

use self::outputs::{CONTEXTS, OMITTED, PROMPTS, SUMMARY};
use self::prompt::{KNOWLEDGE, QUESTION, linearise};
use crate::dataset::{Dataset, QUESTIONS, Question, Triple};
use crate::knowledge::{self, Knowledge, Rules, SkipReason};

/// Draws questions, and gives each a prompt that holds its core and the triples around it.
///
/// The core is the triples on the shortest paths from the question's entities to its answers. A
/// question that has no core is left out and counted, and another is drawn in its place. One
/// with no gold answer gets the triples nearest to its entities.
#[derive(Debug, SmartDefault, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Context {
    /// The input to draw from, which lets an axis choose among sets. Optional when there is one.
    set: Option<String>,
    /// How many prompts to make. A larger sample starts with a smaller one. The default is all,
    /// in the set's order.
    #[schemars(range(min = 1))]
    sample: Option<usize>,
    /// The seed of the draw, of ties between triples, and of their order.
    seed: u64,
    /// The most triples on a path of the core.
    #[schemars(range(min = 1, max = 100))]
    #[default(3)]
    hops: usize,
    /// The most triples in a prompt. A larger core keeps one path to each answer that fits.
    #[schemars(range(min = 1))]
    #[default(20)]
    size: usize,
    /// What chooses the prompt's triples.
    #[default(Retrieve::Gold)]
    retrieve: Retrieve,
    /// The order of the triples. It does not change which they are.
    #[default(Order::Ranked)]
    order: Order,
    /// The most triples that each entity of the core adds to the support set. At 0 the support
    /// set is the core. In a table, any other value adds all relevant cells.
    #[default(3)]
    neighbours: usize,
    /// The size at which the support set takes no more neighbours.
    #[schemars(range(min = 1))]
    #[default(20)]
    support_size: usize,
    /// If there are any, a triple outside the core joins the support set only if its relation
    /// holds one of these texts, such as `genre`.
    support_relations: Vec<String>,
    /// The system message.
    #[default("Answer the question from the knowledge. Give only the answer, after \"ans:\".")]
    system: String,
    /// The user's message, in which `{knowledge}` stands for the triples, one a line, and
    /// `{question}` for the question.
    #[default("Knowledge:\n{knowledge}\n\nQuestion: {question}")]
    template: String,
    /// Text for the model's reply to go on from, such as `ans:`. It holds a small model to the
    /// format.
    reply_start: String,
}

#[derive(Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Retrieve {
    /// The gold answers: the core, and then the triples around it.
    Gold,
    /// The question alone: the triples nearest to its entities. The gold answers only mark which
    /// of them are of the core.
    Question,
}

#[derive(Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Order {
    /// As they were retrieved.
    Ranked,
    /// The core, and then the rest at random.
    ShuffledRest,
    /// All at random.
    Shuffled,
}

impl Kind for Context {
    const NAME: &'static str = "qa.context";
    const VERSION: u32 = 2;
    const INPUTS: &'static [Port] =
        &[Port::many(QUESTIONS, "Sets of questions with their triples, under any names.")];
    const OUTPUTS: &'static [Output] = &[PROMPTS, CONTEXTS, OMITTED, SUMMARY];

    fn check(&self, inputs: &Wiring) -> Result<(), ParamError> {
        self.port(inputs.0.keys())?;
        let slots =
            self.template.matches(KNOWLEDGE).count() == 1 && self.template.contains(QUESTION);
        let message = format!("must hold `{QUESTION}`, and `{KNOWLEDGE}` exactly once");
        ParamError::ensure(slots, "template", message)?;
        let leaks = self.retrieve == Retrieve::Question && self.order == Order::ShuffledRest;
        let message = "puts the core first, which gives the gold answer away; with \
                       `retrieve: question`, use `ranked` or `shuffled`";
        ParamError::ensure(!leaks, "order", message)?;
        let message = "must be at least `hops`, to hold a whole path";
        ParamError::ensure(self.size >= self.hops, "size", message)
    }
}

impl Run for Context {
    fn run(&self, job: &Job) -> Result<()> {
        let Dataset { questions, mut triples } =
            Dataset::read(job.input(self.port(job.inputs().keys())?)?)?;
        for question in &questions {
            triples.entry(question.table.clone()).or_default();
        }
        for pattern in &self.support_relations {
            if !triples.values().flatten().any(|triple| triple.relation.contains(pattern)) {
                job.warn(format!("`support_relations` has `{pattern}`, which no relation holds"));
            }
        }
        let sources: BTreeMap<_, _> = triples
            .iter()
            .map(|(table, all)| (table, knowledge::of(all, table.is_some())))
            .collect();
        let mut draw = Vec::from_iter(0..questions.len());
        if self.sample.is_some() {
            draw.shuffle(&mut self.rng(0));
        }
        let wanted = self.sample.unwrap_or(questions.len());
        let (mut kept, mut omitted) = (Vec::new(), Vec::new());
        for number in draw {
            let question = &questions[number];
            let (source, all) = (&*sources[&question.table], &triples[&question.table]);
            match self.subgraph(question, source, all, self.rng(number + 1)) {
                Ok(subgraph) => kept.push(subgraph),
                Err(reason) => omitted.push((question, reason)),
            }
            job.progress(kept.len() as u64, wanted as u64, String::new);
            if kept.len() == wanted {
                break;
            }
        }
        self.summarise(job, questions.len(), &kept, &omitted)?;
        write_rows(job.out(), &PROMPTS, kept.iter().map(|one| self.prompt(one)).collect())?;
        write_rows(job.out(), &CONTEXTS, kept.iter().map(Subgraph::to_row).collect())?;
        let omitted = omitted.iter().map(|(one, reason)| row![&*one.id, &*one.text, reason.name()]);
        write_rows(job.out(), &OMITTED, omitted.collect())
    }
}

impl Context {
    fn port<'a>(&self, ports: impl Iterator<Item = &'a String>) -> Result<&'a str, ParamError> {
        let ports = Vec::from_iter(ports.map(String::as_str));
        let fault = |message: String| ParamError::at(["set"], message);
        match (self.set.as_deref(), &ports[..]) {
            (_, []) => Err(ParamError::new("connect a set of questions under `inputs`")),
            (None, [only]) => Ok(only),
            (None, _) => Err(fault(format!("name one of the inputs: {}", ports.join(", ")))),
            (Some(set), _) => ports.iter().find(|port| **port == set).copied().ok_or_else(|| {
                fault(format!("there is no input `{set}`; {}", suggestion(set, &ports)))
            }),
        }
    }

    /// Each question has a stream of its own, so its prompt is the same in every sample.
    fn rng(&self, stream: usize) -> ChaCha8Rng {
        let mut rng = ChaCha8Rng::seed_from_u64(self.seed);
        rng.set_stream(stream as u64);
        rng
    }

    fn subgraph(
        &self,
        question: &Question,
        source: &dyn Knowledge,
        all: &[Triple],
        mut rng: ChaCha8Rng,
    ) -> Result<Subgraph, SkipReason> {
        let whole = source.core(question, self.hops)?;
        let (first, mut around) = match self.retrieve {
            Retrieve::Gold => {
                let core = whole.within(self.size);
                let mut around = source.neighbourhood(question, &core, self.hops);
                // A triple cut from the core stays out, or it would crowd out the neighbours.
                around.retain(|neighbour| !whole.triples.contains(&neighbour.triple));
                (core, around)
            }
            Retrieve::Question => {
                let open = Question { answers: Vec::new(), ..question.clone() };
                (Vec::new(), source.neighbourhood(&open, &[], self.hops))
            }
        };
        // A table's cells tie in reading order, so that rows stay together.
        if question.table.is_none() {
            around.shuffle(&mut rng);
        }
        let chosen = Vec::from_iter(chain(first, knowledge::rank(around)).take(self.size));
        let ranked: Vec<_> = chosen.iter().map(|triple| all[*triple].clone()).collect();

        let rules = Rules {
            hops: self.hops,
            neighbours: self.neighbours,
            support_size: self.support_size,
            support_relations: self.support_relations.clone(),
        };
        let core_ranks = Vec::from_iter(chosen.iter().positions(|own| whole.triples.contains(own)));
        let support_ranks = if core_ranks.is_empty() {
            Vec::new()
        } else {
            let prompt = knowledge::of(&ranked, question.table.is_some());
            rules.support(&*prompt, &ranked, question, &core_ranks)
        };
        let mut ranks = Vec::from_iter(0..ranked.len());
        match self.order {
            Order::Ranked => {}
            Order::ShuffledRest => ranks[core_ranks.len()..].shuffle(&mut rng),
            Order::Shuffled => ranks.shuffle(&mut rng),
        }
        let places =
            |of: &[usize]| (0..ranks.len()).filter(|at| of.contains(&ranks[*at])).collect();
        Ok(Subgraph {
            question: question.clone(),
            triples: ranks.iter().map(|rank| ranked[*rank].clone()).collect(),
            core: places(&core_ranks),
            support: places(&support_ranks),
            core_cut: core_ranks.len() < whole.triples.len(),
            rules,
        })
    }

    fn prompt(&self, subgraph: &Subgraph) -> Vec<Cell> {
        let lines = subgraph.lines();
        let (prompt, spans) = linearise(&self.template, &lines, &subgraph.question.text);
        let (starts, ends): (Vec<_>, Vec<_>) = spans.iter().map(|at| (at.start, at.end)).unzip();
        let id = subgraph.question.id.as_str();
        row![id, self.system.as_str(), prompt, self.reply_start.as_str(), starts, ends, lines]
    }

    fn summarise(
        &self,
        job: &Job,
        questions: usize,
        kept: &[Subgraph],
        omitted: &[(&Question, SkipReason)],
    ) -> Result<()> {
        let drawn = kept.len() + omitted.len();
        let count = |reason| omitted.iter().filter(|(_, why)| *why == reason).count();
        let reasons = SkipReason::ALL.into_iter().filter(|reason| count(*reason) > 0);
        let reasons = reasons.map(|why| format!("{} {}", count(why), why.name())).join(", ");
        ensure!(!kept.is_empty(), "none of the {drawn} questions has a core: {reasons}");
        if !omitted.is_empty() {
            let left = omitted.len();
            job.warn(format!(
                "left out {left} of {drawn} questions ({reasons}); see omitted.parquet"
            ));
        }
        if let Some(sample) = self.sample.filter(|sample| kept.len() < *sample) {
            job.warn(format!("the set gives only {} prompts, not {sample}", kept.len()));
        }
        let cut = kept.iter().filter(|subgraph| subgraph.core_cut).count();
        if cut > 0 {
            job.warn(match self.retrieve {
                Retrieve::Gold => {
                    format!("{cut} prompts hold only part of a core of over {} triples", self.size)
                }
                Retrieve::Question => {
                    format!("{cut} prompts lack a part of their core, or all of it")
                }
            });
        }
        let counts = chain!([questions, drawn], SkipReason::ALL.map(count), [kept.len(), cut]);
        write_rows(job.out(), &SUMMARY, vec![counts.map(Cell::from).collect()])
    }
}
