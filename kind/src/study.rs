//! The study around a job, as a [`Presenter`](crate::Presenter) sees it.

use serde::Serialize;
use serde_json::{Map, Value};

/// A study, cut down to the stages that lead to the presented job.
#[derive(Debug, Clone, Default, Serialize)]
pub struct StudyInfo {
    /// The `study:` name.
    pub name: String,
    /// The profile in use.
    pub profile: Option<String>,
    /// The parameters, after the profile and `--set`.
    pub params: Map<String, Value>,
    /// The stages, each after those that it reads.
    pub stages: Vec<StageInfo>,
}

/// A stage of a study.
#[derive(Debug, Clone, Default, Serialize)]
pub struct StageInfo {
    /// Its name.
    pub name: String,
    /// Its kind.
    pub kind: String,
    /// The names of the stages that it reads.
    pub reads: Vec<String>,
    /// Its finished jobs.
    pub jobs: Vec<JobInfo>,
}

/// The provenance of a finished job.
#[derive(Debug, Clone, Default, Serialize)]
pub struct JobInfo {
    /// Its name, such as `graph[seed=0]`.
    pub name: String,
    /// Its key, in hexadecimal.
    pub key: String,
    /// The parameters in its key.
    pub params: Value,
    /// The version of its kind.
    pub kind_version: u32,
    /// The version of Waymark that ran it.
    pub waymark: String,
    /// The device that it ran on.
    pub device: String,
    /// The threads that it had.
    pub threads: usize,
    /// How long it ran.
    pub seconds: f64,
    /// What it warned of.
    pub warnings: Vec<String>,
}
