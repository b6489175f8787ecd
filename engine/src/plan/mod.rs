//! A manifest expanded into jobs, each checked against its kind.

mod axes;
mod jobs;
mod links;
mod order;
mod policy;
mod shape;

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

pub(crate) use axes::Sweep;
pub(crate) use policy::Policy;
use serde_json::Value;
use waymark_kind::{Configured, Entry, Registry, suggestion};

use crate::UsageError;
use crate::manifest::{Manifest, ManifestError};

/// A job's position in [`Plan::jobs`]. A job comes after all that it reads.
pub type JobId = usize;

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

/// A stage and its jobs.
pub struct Stage {
    /// Its name in the manifest.
    pub name: String,
    /// Its kind.
    pub kind: &'static Entry,
    /// The positions in [`Plan::stages`] of the stages that it reads.
    pub reads: Vec<usize>,
    /// Its jobs.
    pub jobs: Range<JobId>,
    pub(crate) sweep: Sweep,
}

/// A stage at one point of its sweep.
pub struct Job {
    /// Its name, such as `graph[seed=0]`.
    pub name: String,
    /// Its stage's position in [`Plan::stages`].
    pub stage: usize,
    pub(crate) configured: Box<dyn Configured>,
    /// The parameters that go into its key.
    pub(crate) params: Arc<Value>,
    pub(crate) inputs: Vec<(String, Source)>,
    pub(crate) policy: Policy,
}

/// Where an input comes from. `file` is a path among a job's outputs, or none for all of them.
pub(crate) enum Source {
    /// A user's file or folder.
    Path(PathBuf),
    Job {
        job: JobId,
        file: Option<String>,
    },
    /// One job for each combination of `over`, in its order.
    Gathered {
        jobs: Vec<JobId>,
        over: Sweep,
        file: Option<String>,
    },
}

/// Whether gathering `file` stacks it into one table. Anything else is laid out in folders.
pub(crate) fn stacks(file: Option<&str>) -> bool {
    file.is_some_and(|file| file.ends_with(".parquet"))
}

impl Job {
    /// The jobs that it reads, perhaps with repeats.
    pub fn parents(&self) -> impl Iterator<Item = JobId> {
        let of_source = |source| match source {
            &Source::Path(_) => &[],
            Source::Job { job, .. } => std::slice::from_ref(job),
            Source::Gathered { jobs, .. } => jobs,
        };
        self.inputs.iter().flat_map(move |(_, source)| of_source(source)).copied()
    }
}

impl Plan {
    /// Expands `manifest`, finding every fault that can be known before a job runs.
    pub fn expand(manifest: Manifest, registry: &'static Registry) -> Result<Self, ManifestError> {
        let report = |fault| manifest.sources.report(fault);
        let shapes = shape::shapes(&manifest, registry).map_err(report)?;
        let idle = shape::idle_axes(&shapes).map_err(report)?;
        let warnings = idle.into_iter().rev().take(10).map(report).collect();
        let (stages, jobs) = jobs::expand(&manifest, shapes).map_err(report)?;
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
        if let Some(job) = stage.jobs.clone().find(|job| self.jobs[*job].name == name) {
            return Ok(vec![job]);
        }
        let wanted = filter.strip_suffix(']').unwrap_or(filter).split(',').map(str::trim);
        let wanted: Vec<_> =
            wanted.filter(|pair| !pair.is_empty()).map(|pair| pair.split_once('=')).collect();
        let fits = |job: &JobId| {
            let points = stage.sweep.points(job - stage.jobs.start);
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
        // A `/` between the brackets belongs to an axis's value.
        let swept =
            text.find('[').is_some_and(|open| text.find('/').is_none_or(|slash| open < slash));
        let from = if swept { text.find("]/").unwrap_or(text.len()) } else { 0 };
        let (name, file) = text.split_at(text[from..].find('/').map_or(text.len(), |at| from + at));
        let file = Some(file.trim_matches('/')).filter(|file| !file.is_empty());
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
        for name in names {
            self.find(name)?.into_iter().for_each(|job| marked[job] = true);
        }
        Ok(marked)
    }

    pub(crate) fn with_ancestors(&self, mut marked: Vec<bool>) -> Vec<bool> {
        for (id, job) in self.jobs.iter().enumerate().rev() {
            if marked[id] {
                job.parents().for_each(|parent| marked[parent] = true);
            }
        }
        marked
    }

    /// The folder of `job` below the study's results, such as `graph/seed=0`.
    pub(crate) fn folder_of(&self, job: JobId) -> String {
        let stage = self.stage_of(job);
        let folders = stage.sweep.folders(job - stage.jobs.start);
        folders.fold(stage.name.clone(), |path, folder| path + "/" + &folder)
    }
}
