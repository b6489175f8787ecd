//! Each job's key, and whether the store has it. Nothing runs here.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use rayon::prelude::*;
use waymark_kind::suggestion;

use crate::content::Digest;
use crate::fingerprint::Fingerprinter;
use crate::key::{Key, Material};
use crate::plan::{JobId, Plan, Source, stacks};
use crate::run::RunOptions;
use crate::store::{Presence, Record, Store};

/// Looking up fewer files than this takes less time than waking a thread to do it.
pub(crate) const FILES_WORTH_A_THREAD: usize = 16;

/// Where a job stands.
#[derive(Debug, Clone)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the fields say what they are")]
pub enum State {
    /// The store has its outputs.
    Cached { key: Key, record: Arc<Record> },
    /// It must run. If `damaged`, it ran before, and its outputs are missing or changed.
    Due { key: Key, damaged: bool },
    /// Its key is not known until the job `on` has run.
    Waiting { on: JobId },
    /// An input cannot be had, and so it will fail.
    Broken { why: String },
}

impl State {
    /// The job's key, if it is known.
    pub fn key(&self) -> Option<Key> {
        match self {
            Self::Cached { key, .. } | Self::Due { key, .. } => Some(*key),
            _ => None,
        }
    }

    /// The job's record, if it is up to date.
    pub fn record(&self) -> Option<&Arc<Record>> {
        if let Self::Cached { record, .. } = self { Some(record) } else { None }
    }
}

/// Where every job of a plan stands.
pub struct Survey {
    /// The state of each job.
    pub states: Vec<State>,
    paths: HashMap<PathBuf, Result<Digest, String>>,
}

impl Survey {
    /// Surveys `plan`, treating the jobs that `force` names as if the store lacked them.
    pub fn take(plan: &Plan, store: &Store, force: &[String]) -> Result<Self> {
        let forced = plan.marked(force)?;
        let sources = plan.jobs.iter().flat_map(|job| &job.inputs);
        let paths: HashSet<_> = sources
            .filter_map(
                |(_, source)| if let Source::Path(path) = source { Some(path) } else { None },
            )
            .collect();
        let users = user_files(plan, store);
        let hash = |path: &PathBuf| {
            users.take(path).map(|found| found.digest).map_err(|why| format!("{why:#}"))
        };
        let paths = paths.into_par_iter().map(|path| (path.clone(), hash(path))).collect();

        let mut survey = Self { states: vec![State::Waiting { on: 0 }; plan.jobs.len()], paths };
        let least = if store.remote().is_some() { 1 } else { FILES_WORTH_A_THREAD };
        for wave in waves(plan) {
            let look = |job: &JobId| survey.state(plan, store, *job, forced[*job]);
            let states: Vec<_> =
                store.widely(|| wave.par_iter().with_min_len(least).map(look).collect());
            wave.into_iter().zip(states).for_each(|(job, state)| survey.states[job] = state);
        }
        Ok(survey)
    }

    /// Surveys `plan` for a run. A job that ran elsewhere must run here too, if one that is due
    /// reads a file of it that cannot be had.
    pub(crate) fn for_run(plan: &Plan, store: &Store, options: &RunOptions) -> Result<Self> {
        loop {
            store.note_losses();
            let survey = Self::take(plan, store, &options.force)?;
            if store.has_borrowed() {
                let needed = options.needed(plan)?;
                let due =
                    |job: &JobId| needed[*job] && matches!(survey.states[*job], State::Due { .. });
                let reads: HashSet<_> =
                    (0..needed.len()).filter(due).flat_map(|job| reads(plan, job)).collect();
                let check = |(parent, file): (JobId, Option<&str>)| {
                    if let Some(record) = survey.states[parent].record() {
                        store.check_supply(record, file);
                    }
                };
                store.widely(|| reads.into_par_iter().for_each(check));
            }
            if !store.has_new_losses() {
                return Ok(survey);
            }
        }
    }

    /// The state of `job`, given those of its parents.
    fn state(&self, plan: &Plan, store: &Store, job: JobId, forced: bool) -> State {
        if let Some(on) =
            plan.jobs[job].parents().find(|parent| self.states[*parent].record().is_none())
        {
            return State::Waiting { on };
        }
        match self.material(plan, job).map(|material| material.key()) {
            Ok(key) if forced => State::Due { key, damaged: false },
            Ok(key) => match store.look_up(key) {
                Presence::Intact(record) => State::Cached { key, record },
                presence => State::Due { key, damaged: matches!(presence, Presence::Damaged) },
            },
            Err(why) => State::Broken { why: format!("{why:#}") },
        }
    }

    /// The key material of `job`, less the inputs that wait on other jobs.
    pub(crate) fn material(&self, plan: &Plan, job: JobId) -> Result<Material> {
        let of_path = |path: &Path| self.paths[path].clone().map_err(|why| anyhow!(why));
        material(plan, job, |parent| self.states[parent].record().cloned(), of_path)
    }
}

/// The outputs that `job` reads: each parent, with the file or none for all.
pub(crate) fn reads(plan: &Plan, job: JobId) -> impl Iterator<Item = (JobId, Option<&str>)> {
    plan.jobs[job].inputs.iter().flat_map(|(_, source)| {
        let (jobs, file) = match source {
            Source::Path(_) => (&[][..], None),
            Source::Job { job, file } => (std::slice::from_ref(job), file.as_deref()),
            Source::Gathered { jobs, file, .. } => (&jobs[..], file.as_deref()),
        };
        jobs.iter().map(move |job| (*job, file))
    })
}

/// The jobs in groups, each of which reads only the groups before it.
fn waves(plan: &Plan) -> Vec<Vec<JobId>> {
    let (mut waves, mut depths) = (Vec::new(), Vec::with_capacity(plan.stages.len()));
    for stage in &plan.stages {
        let depth = stage.reads.iter().map(|read| depths[*read] + 1).max().unwrap_or(0);
        depths.push(depth);
        waves.resize_with(waves.len().max(depth + 1), Vec::new);
        waves[depth].extend(stage.jobs.clone());
    }
    waves
}

/// Hashes a user's inputs. A folder that holds the study does not count what the study writes.
pub(crate) fn user_files(plan: &Plan, store: &Store) -> Fingerprinter {
    let mut ignore = vec![store.root().to_owned(), plan.manifest.results()];
    ignore.extend(store.remote().and_then(|remote| remote.folder()).map(Path::to_owned));
    Fingerprinter { ignore: Some(ignore), ..store.fingerprinter() }
}

/// The key material of `job`, less the inputs from jobs that have no `record`.
pub(crate) fn material(
    plan: &Plan,
    job: JobId,
    record: impl Fn(JobId) -> Option<Arc<Record>>,
    mut of_path: impl FnMut(&Path) -> Result<Digest>,
) -> Result<Material> {
    let of_job = |parent, file: &Option<String>| {
        record(parent).map(|record| part(plan, parent, &record, file.as_deref())).transpose()
    };
    let mut inputs = BTreeMap::new();
    for (port, source) in &plan.jobs[job].inputs {
        let digest = match source {
            Source::Path(path) => of_path(path).map(Some),
            Source::Job { job, file } => of_job(*job, file),
            Source::Gathered { jobs, over, file } => {
                let parts: Result<Option<Vec<_>>> =
                    jobs.iter().map(|job| of_job(*job, file)).collect();
                let axes: Vec<_> = over.0.iter().map(|axis| (&axis.name, &axis.points)).collect();
                // Laid out in folders, the file keeps its name, which the job can see.
                let layout = (!stacks(file.as_deref())).then_some([file]);
                parts.map(|parts| Some(Digest::of("waymark gather", &(axes, layout, parts?))))
            }
        };
        inputs.extend(
            digest.with_context(|| format!("input `{port}`"))?.map(|digest| (port.clone(), digest)),
        );
    }
    let (kind, params) = (plan.stage_of(job).kind, plan.jobs[job].params.clone());
    Ok(Material { kind: kind.name.to_owned(), version: kind.version, params, inputs })
}

/// The hash of `file` among the outputs of `job`, or of them all.
fn part(plan: &Plan, job: JobId, record: &Record, file: Option<&str>) -> Result<Digest> {
    let Some(file) = file else { return Ok(record.digest) };
    record.tree.digest_at(file).with_context(|| {
        format!("{} wrote no `{file}`; {}", plan.jobs[job].name, suggestion(file, record.files()))
    })
}
