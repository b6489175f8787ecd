//! A manifest expanded into jobs, each checked against its kind.

mod axes;
mod choice;
mod environment;
mod expand;
mod graph;
mod inputs;
mod job;
mod matrix;
mod policy;
mod replicates;
mod request;
mod requirements;
mod shape;
mod warnings;

pub(crate) use axes::Point;
pub(crate) use choice::{Choice, Chosen};
pub use job::{Job, JobId, Stage};
pub(crate) use job::{Source, stacks};
use replicates::Replicates;
pub(crate) use replicates::jobs_behind;
pub(crate) use request::{Request, Requests};
use waymark_kind::{Entry, Registry, suggestion};

use crate::error::UsageError;
use crate::manifest::{Manifest, ManifestError};

/// What results have added to a plan.
#[derive(Default)]
pub(crate) struct Growth {
    /// The replicates that are asked for, each by the job of that name.
    pub asked: Vec<(String, Request)>,
    pub chosen: Chosen,
}

/// Every job of a study.
pub struct Plan {
    /// What it was expanded from.
    pub manifest: Manifest,
    /// The stages, each after those that it reads.
    pub stages: Vec<Stage>,
    /// The jobs, stage by stage.
    pub jobs: Vec<Job>,
    /// What is allowed in the manifest, but is probably not what was meant.
    pub warnings: Vec<ManifestError>,
}

impl std::fmt::Debug for Plan {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_list().entries(self.jobs.iter().map(|job| &job.name)).finish()
    }
}

impl Plan {
    /// Expands `manifest`, finding every fault that can be known before a job runs.
    pub fn expand(manifest: Manifest, registry: &'static Registry) -> Result<Self, ManifestError> {
        Self::expand_with(manifest, &by_name(registry.iter()), Entry::configure, &Growth::default())
    }

    /// Like [`expand`](Self::expand), but leaves parameters such as `device: auto` unresolved, and
    /// so starts no worker and asks no server. The plan is good for its faults and its shape, and
    /// not for keys.
    pub fn check(manifest: Manifest, registry: &'static Registry) -> Result<Self, ManifestError> {
        Self::expand_with(manifest, &by_name(registry.iter()), Entry::read, &Growth::default())
    }

    /// The plan of the same manifest, with `growth`.
    pub(crate) fn with(&self, growth: &Growth) -> Result<Self, ManifestError> {
        let kinds = by_name(self.stages.iter().map(|stage| stage.kind));
        Self::expand_with(self.manifest.clone(), &kinds, Entry::configure, growth)
    }

    fn expand_with(
        mut manifest: Manifest,
        kinds: &shape::Kinds,
        configure: expand::Configure,
        Growth { asked, chosen }: &Growth,
    ) -> Result<Self, ManifestError> {
        environment::add_stages(&mut manifest).map_err(|fault| manifest.sources.report(fault))?;
        let report = |fault| manifest.sources.report(fault);
        let replicates = Replicates::read(&manifest).map_err(report)?;
        let count = asked.iter().filter_map(|(_, request)| request.replicates).max().unwrap_or(0);
        let shapes =
            shape::shapes(&manifest, kinds, replicates.as_ref().map(|own| (own, count)), chosen)
                .map_err(report)?;
        let warnings = warnings::all(&manifest, &shapes).map_err(report)?;
        let mut warnings: Vec<_> = warnings.into_iter().map(report).collect();
        let (mut stages, mut jobs) =
            expand::expand(&manifest, shapes, replicates.as_ref(), configure).map_err(report)?;
        if let Some(replicates) = replicates {
            replicates.keep_only(asked, &mut stages, &mut jobs);
            if !stages.iter().any(|stage| stage.may_grow) {
                let why = format!(
                    "no `claims` stage gathers `{}`, so it gains no values",
                    replicates.axis
                );
                warnings.push(report(manifest.replicates.span.fault(why)));
            }
        }
        Ok(Self { manifest, stages, jobs, warnings })
    }

    /// The stage of `job`.
    pub fn stage_of(&self, job: JobId) -> &Stage {
        &self.stages[self.jobs[job].stage]
    }

    /// The jobs that `name` stands for: all of a stage's, or those of `stage[axis=value,...]`,
    /// in which axes may come in any order or be left out.
    pub fn find(&self, name: &str) -> Result<Vec<JobId>, UsageError> {
        let (stage, filter) = name.split_once('[').unwrap_or((name, "]"));
        let stage = self.stages.iter().find(|own| own.name == stage).ok_or_else(|| {
            let hint = suggestion(stage, self.stages.iter().map(|stage| &stage.name));
            UsageError(format!("the study has no stage `{stage}`; {hint}"))
        })?;
        if stage.waits {
            let (name, first) = (&stage.name, self.stages[self.awaited_by(stage)[0]].name.as_str());
            return Err(UsageError(format!(
                "`{name}` has no jobs until `{first}` has run and chosen them"
            )));
        }
        if let Some(job) = stage.jobs.clone().find(|job| self.jobs[*job].name == name) {
            return Ok(vec![job]);
        }
        let wanted = filter.strip_suffix(']').unwrap_or(filter).split(',').map(str::trim);
        let wanted: Vec<_> =
            wanted.filter(|pair| !pair.is_empty()).map(|pair| pair.split_once('=')).collect();
        let fits = |job: &JobId| {
            let points = self.points(*job);
            wanted
                .iter()
                .all(|pair| points.iter().any(|(axis, point)| *pair == Some((axis, &point.label))))
        };
        let found: Vec<_> = stage.jobs.clone().filter(fits).collect();
        if found.is_empty() {
            let hint = suggestion(name, self.jobs[stage.jobs.clone()].iter().map(|job| &job.name));
            return Err(UsageError(format!("the study has no job `{name}`; {hint}")));
        }
        Ok(found)
    }

    /// The one job and the file, if any, that `JOB[/file]` names.
    pub fn find_file<'a>(&self, text: &'a str) -> Result<(JobId, Option<&'a str>), UsageError> {
        let (name, file) = split_target(text);
        match self.find(name)?[..] {
            [job] => Ok((job, file)),
            ref jobs => {
                let (count, first) = (jobs.len(), &self.jobs[jobs[0]].name);
                Err(UsageError(format!("`{name}` is {count} jobs; name one, such as `{first}`")))
            }
        }
    }

    /// For each job, whether one of `names` stands for it.
    pub(crate) fn marked(&self, names: &[String]) -> Result<Vec<bool>, UsageError> {
        let mut marked = vec![false; self.jobs.len()];
        for name in names.iter().filter(|name| self.waiting(name).is_none()) {
            self.find(name)?.into_iter().for_each(|job| marked[job] = true);
        }
        Ok(marked)
    }

    /// The jobs that `targets` or `also` name, with all that they read. No targets means every job.
    pub fn needed(&self, targets: &[String], also: &[String]) -> Result<Vec<JobId>, UsageError> {
        if targets.is_empty() {
            return Ok((0..self.jobs.len()).collect());
        }
        let named = targets.iter().chain(also).map(|name| match self.waiting(name) {
            Some(stage) => Ok(self
                .awaited_by(stage)
                .into_iter()
                .flat_map(|own| self.stages[own].jobs.clone())
                .collect()),
            None => self.find(name),
        });
        Ok(self.with_ancestors(named.collect::<Result<Vec<_>, _>>()?.concat()))
    }

    /// The stage that `name` is, or is a job of, if it [waits](Stage::waits).
    fn waiting(&self, name: &str) -> Option<&Stage> {
        self.stages.iter().find(|stage| stage.waits && name.split('[').next() == Some(&stage.name))
    }

    /// The positions of the stages that are to choose values for `stage`, and can do so now.
    pub fn awaited_by(&self, stage: &Stage) -> Vec<usize> {
        let edges = graph::of(self.stages.iter().map(|stage| stage.reads.iter().copied()));
        let before = graph::reachable(&edges, stage.reads.clone());
        let waiting =
            before.into_iter().map(|own| &self.stages[own]).chain([stage]).filter(|own| own.waits);
        let choosers = waiting.flat_map(|own| &own.choices).map(|choice| choice.stage);
        let ready = choosers.filter(|chooser| !self.stages[*chooser].waits);
        Vec::from_iter(std::collections::BTreeSet::from_iter(ready))
    }

    /// `jobs` and all that they read or were chosen by, in the plan's order.
    pub(crate) fn with_ancestors(&self, jobs: Vec<JobId>) -> Vec<JobId> {
        let choosers = |job: &Job| {
            let choices = self.stages[job.stage].choices.iter();
            choices.flat_map(|choice| self.stages[choice.stage].jobs.clone())
        };
        let edges = self.jobs.iter().map(|job| job.parents().chain(choosers(job)));
        graph::reachable(&graph::of(edges), jobs)
    }

    /// Each axis of `job`, with its value.
    pub(crate) fn points(&self, job: JobId) -> Vec<(&str, &Point)> {
        self.stage_of(job).sweep.points(self.jobs[job].point)
    }

    /// The folder of `job` below the study's results, such as `graph/seed=0`.
    pub(crate) fn folder_of(&self, job: JobId) -> String {
        let stage = self.stage_of(job);
        let folders = stage.sweep.folders(self.jobs[job].point);
        folders.fold(stage.name.clone(), |path, folder| path + "/" + &folder)
    }
}

/// The job and the file, if any, in `JOB[/file]`.
pub fn split_target(text: &str) -> (&str, Option<&str>) {
    // A `/` between the brackets belongs to an axis's value.
    let swept = text.find('[').is_some_and(|open| text.find('/').is_none_or(|slash| open < slash));
    let from = if swept { text.find("]/").unwrap_or(text.len()) } else { 0 };
    let (name, file) = text.split_at(text[from..].find('/').map_or(text.len(), |at| from + at));
    (name, Some(file.trim_matches('/')).filter(|file| !file.is_empty()))
}

fn by_name(kinds: impl Iterator<Item = &'static Entry>) -> shape::Kinds {
    kinds.map(|kind| (kind.name, kind)).collect()
}
