//! The second pass over a manifest: a job for each point of each stage.

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::{Value, json};
use waymark_kind::{Configured, Entry, ParamError, Wire, Wiring};

use super::axes::{Point, Sweep, values};
use super::inputs::{Input, Target, output_file, user_path};
use super::job::{Job, JobId, Source, Stage, prune, stacks};
use super::policy::Policy;
use super::replicates::Replicates;
use super::request::requests_file;
use super::shape::{Known, Shape};
use crate::command::{self, COMMAND};
use crate::key::canonical;
use crate::limits;
use crate::manifest::{Checked, Data, Manifest, Node, Scope, entries, measure};

/// How a kind reads a job's `with:`.
pub(super) type Configure = fn(&Entry, &Value) -> Result<Box<dyn Configured>, ParamError>;

pub(super) fn expand(
    manifest: &Manifest,
    shapes: Vec<Shape>,
    replicates: Option<&Replicates>,
    configure: Configure,
) -> Checked<(Vec<Stage>, Vec<Job>)> {
    check_weight(manifest, &shapes)?;
    let (stages, jobs) = (Vec::with_capacity(shapes.len()), Vec::with_capacity(shapes.len()));
    let mut expander = Expander { manifest, configure, stages, jobs, wirings: HashMap::new() };
    // For each stage, whether the axis of replicates is its own or that of a stage before it.
    let mut downstream: Vec<bool> = Vec::with_capacity(shapes.len());
    for shape in shapes {
        let swept = replicates.is_some_and(|own| shape.sweep.axis(&own.axis).is_some());
        downstream.push(swept || shape.reads().any(|read| downstream[read]));
        let may_grow =
            !swept && downstream.ends_with(&[true]) && requests_file(shape.kind).is_some();
        let (first, replicates) = (expander.jobs.len(), replicates.filter(|_| may_grow));
        for number in (0..shape.sweep.size()).filter(|_| shape.known != Known::Not) {
            let points = shape.sweep.points(number);
            if !shape.subset.has(&points) {
                continue;
            }
            let name = job_name(&shape.spec.name, &points);
            let job = expander
                .job(&shape, &name, number, &points, replicates)
                .map_err(|fault| fault.of(&name))?;
            expander.jobs.extend(job);
        }
        if expander.jobs.len() == first && shape.known == Known::Fully {
            let why = "no combination of its axes is left, so it has no job";
            return Err(shape.spec.span.fault(why).of(&shape.spec.name));
        }
        let reads = shape.reads().collect::<std::collections::BTreeSet<_>>().into_iter().collect();
        let (name, jobs) = (shape.spec.name.clone(), first..expander.jobs.len());
        expander.stages.push(Stage {
            name,
            kind: shape.kind,
            reads,
            jobs,
            sweep: shape.sweep,
            may_grow,
            choices: shape.choices,
            waits: shape.known != Known::Fully,
        });
    }
    let Expander { mut stages, mut jobs, .. } = expander;
    if stages.iter().any(|stage| stage.waits) {
        // Their jobs were made from examples, only to be checked.
        let keep: Vec<_> = jobs.iter().map(|job| !stages[job.stage].waits).collect();
        prune(&mut stages, &mut jobs, &keep);
    }
    Ok((stages, jobs))
}

fn job_name(stage: &str, points: &[(&str, &Point)]) -> String {
    let pairs: Vec<_> =
        points.iter().map(|(axis, point)| format!("{axis}={}", point.label)).collect();
    if pairs.is_empty() { stage.to_owned() } else { format!("{stage}[{}]", pairs.join(",")) }
}

/// Refuses large parameters repeated over many jobs, judging each stage by its largest values.
fn check_weight(manifest: &Manifest, shapes: &[Shape]) -> Checked<()> {
    let (mut total, mut spent) = (0usize, 0);
    for shape @ Shape { spec, sweep, .. } in shapes.iter().filter(|own| own.known != Known::Not) {
        let heaviest = sweep.0.iter().map(|axis| (axis.name.as_str(), &axis.heaviest().value));
        let scope = Scope { params: &manifest.params, axes: &heaviest.collect::<Vec<_>>() };
        let (with, _) = fill(shape, &scope, &mut spent).map_err(|fault| fault.of(&spec.name))?;
        let weight = measure(&with).0 + spec.run.text("").map_or(0, str::len);
        total = total.saturating_add(weight.saturating_mul(sweep.size()));
        if total > limits::PLAN_WEIGHT {
            let why = "the parameters of all jobs together are past the limit of 1 GiB";
            return Err(spec.span.fault(why).of(&spec.name));
        }
    }
    Ok(())
}

struct Expander<'a> {
    manifest: &'a Manifest,
    configure: Configure,
    stages: Vec<Stage>,
    jobs: Vec<Job>,
    /// The inputs of each job that has declared outputs, from which its columns follow.
    wirings: HashMap<JobId, Wiring>,
}

impl Expander<'_> {
    /// The job at `points`, unless a stage that it reads has none there.
    fn job(
        &mut self,
        shape: &Shape,
        name: &str,
        point: usize,
        points: &[(&str, &Point)],
        replicates: Option<&Replicates>,
    ) -> Checked<Option<Job>> {
        let scope = Scope { params: &self.manifest.params, axes: &values(points) };
        let mut inputs = Vec::with_capacity(shape.inputs.len());
        for (input, over) in shape.inputs.iter().zip(&shape.gathered) {
            let Some(source) = self.source(input, over, &scope, points)? else { return Ok(None) };
            inputs.push((input.name.clone(), source));
        }

        let (with, written) = fill(shape, &scope, &mut 0)?;
        let located = |error: ParamError| written.fault(&error);
        let mut with = parameters(shape, with, &scope)?;
        if let Some(replicates) = replicates {
            with["replicates"] = json!(replicates);
        }
        let configured = loop {
            match (self.configure)(shape.kind, &with) {
                Err(error) if self.manifest.retype_setting(&mut with, &error.path) => {}
                other => break other.map_err(located)?,
            }
        };

        let mut wiring = Wiring::default();
        for (input, (name, source)) in shape.inputs.iter().zip(&inputs) {
            wiring.0.insert(name.clone(), self.wire(input, source)?);
        }
        configured.check(&wiring).map_err(located)?;
        if !shape.kind.outputs.is_empty() {
            self.wirings.insert(self.jobs.len(), wiring);
        }

        let params = Arc::new(canonical(configured.params(), shape.kind.not_in_key));
        let policy = Policy::read(shape.spec, &scope)?;
        Ok(Some(Job {
            name: name.to_owned(),
            stage: self.stages.len(),
            point,
            configured,
            params,
            inputs,
            policy,
        }))
    }

    fn source(
        &self,
        input: &Input,
        over: &Sweep,
        scope: &Scope,
        points: &[(&str, &Point)],
    ) -> Checked<Option<Source>> {
        let (stage, file) = match &input.target {
            Target::Path(node) => {
                return Ok(Some(Source::Path(user_path(self.manifest, scope, node)?)));
            }
            Target::Stage { stage, file } => (&self.stages[*stage], file),
        };
        let file = output_file(input, file.as_ref(), scope, stage.kind)?;
        let job_at = |more: &[(&str, &Point)]| {
            let label = |name: &str| {
                Some(&*more.iter().chain(points).find(|(axis, _)| *axis == name)?.1.label)
            };
            let number = stage.sweep.number(label).expect("joined axes keep only shared values");
            let Some(job) = stage.job_at(&self.jobs, number) else { return Ok(None) };
            let withheld = file.as_ref().and_then(|file| self.jobs[job].configured.withholds(file));
            withheld.map_or(Ok(Some(job)), |why| Err(input.span.fault(why)))
        };
        if over.0.is_empty() {
            return Ok(job_at(&[])?.map(|job| Source::Job { job, file }));
        }
        if input.port.data != waymark_kind::ANY && !stacks(file.as_deref()) {
            let (name, data) = (&input.name, input.port.data);
            return Err(input.span.fault(format!(
                "input `{name}` takes one {data}, and only Parquet tables are gathered into one"
            )));
        }
        let (mut jobs, mut points) = (Vec::new(), Vec::new());
        for number in 0..over.size() {
            if let Some(job) = job_at(&over.points(number))? {
                jobs.push(job);
                points.push(number);
            }
        }
        let over = over.trimmed(&mut points);
        Ok((!jobs.is_empty()).then_some(Source::Gathered { jobs, points, over, file }))
    }

    /// What can be known of `source` now, checked against the columns that its port needs.
    fn wire(&self, input: &Input, source: &Source) -> Checked<Wire> {
        let kind = |job: JobId| Some(self.stages[self.jobs[job].stage].kind.name);
        let columns = |job: JobId, file: &Option<String>| {
            let configured: &dyn Configured = &*self.jobs[job].configured;
            configured.columns(file.as_ref()?, self.wirings.get(&job)?)
        };
        let wire = match source {
            Source::Path(_) => Wire::default(),
            Source::Job { job, file } => Wire {
                kind: kind(*job),
                params: self.jobs[*job].params.clone(),
                columns: columns(*job, file),
            },
            Source::Gathered { jobs, over, file, .. } => {
                let labels: indexmap::IndexSet<_> = over.columns().into_iter().collect();
                let all = jobs.iter().try_fold(labels, |mut all, job| {
                    all.extend(columns(*job, file)?);
                    Some(all)
                });
                Wire { kind: kind(jobs[0]), columns: all.map(Vec::from_iter), ..Wire::default() }
            }
        };
        if let Some(known) = &wire.columns
            && let Some(column) =
                input.port.columns.iter().find(|name| !known.iter().any(|own| own == *name))
        {
            let (name, known) = (&input.name, known.join("`, `"));
            return Err(input.span.fault(format!(
                "input `{name}` needs a table with a column `{column}`; this one has `{known}`"
            )));
        }
        Ok(wire)
    }
}

/// A job's `with:`, and where each part of it was written. A command gets its own as it is.
fn fill(shape: &Shape, scope: &Scope, spent: &mut usize) -> Checked<(Value, Node)> {
    match shape.kind.name {
        COMMAND => Ok((scope.fill(&shape.spec.with, spent)?, shape.spec.with.clone())),
        _ => entries::write_out(&shape.spec.with, scope, spent),
    }
}

/// What the kind's parameter struct is read from.
fn parameters(shape: &Shape, with: Value, scope: &Scope) -> Checked<Value> {
    let (spec, run) = (shape.spec, &shape.spec.run);
    if !with.is_object() {
        return Err(spec.with.span.fault(format!("`with` must be a map, found {with}")));
    }
    match (shape.kind.name == COMMAND, run.is_null()) {
        (false, true) => Ok(with),
        (false, false) => Err(run.span.fault("only a stage of kind `command` has `run`")),
        (true, true) => Err(spec.span.fault("a command needs `run`, its shell script")),
        (true, false) => {
            // `run: true` and `run: false` name programs.
            let script = match run.data {
                Data::Bool(program) => program.to_string(),
                _ => run.text("`run`")?.to_owned(),
            };
            if let Some(name) = command::script::expects_pasting(&script, scope.names()) {
                let variable = name.to_ascii_uppercase();
                return Err(run.span.fault(format!(
                    "nothing is pasted into `run`: add `with: {{{name}: \"${{{name}}}\"}}` and use \"$WITH_{variable}\""
                )));
            }
            Ok(json!({"run": script, "with": with}))
        }
    }
}
