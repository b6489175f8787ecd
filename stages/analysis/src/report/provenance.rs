//! The part of a report that tells how its results were made.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result};
use serde_json::Value;
use waymark_kind::{JobInfo, StageInfo, StudyInfo, write_via};

use super::document::{Block, Grid, HTML, MARKDOWN, Slot};
use super::{dag, html, markdown, undecided};
use crate::format::{count, cut, duration};

pub const HEADINGS: [&str; 2] = ["Pipeline", "Provenance"];
const RECORD: &str = "provenance.json";
/// The most jobs of a stage, and warnings, that the page lists.
const HTML_ROWS: usize = 200;
/// The same for Markdown, since GitHub takes 65,536 characters in a pull request.
const MARKDOWN_ROWS: usize = 6;

/// Fills the slots of the report in `folder`, and writes the uncut record beside it.
pub fn present(folder: &Path, study: &StudyInfo) -> Result<()> {
    // The files may be read-only, or linked to the store, so they are replaced and not edited.
    let replace = |path: &Path, text: &str| {
        write_via(folder, path, false, |file| Ok(file.write_all(text.as_bytes())?))
    };
    let fill = |file: &str, write: fn(&[Block]) -> String, most: usize| {
        let path = folder.join(file);
        let page =
            fs::read_to_string(&path).with_context(|| format!("cannot read {}", path.display()))?;
        let page = undecided::fill(&page, study, write).unwrap_or(page);
        let page = page.replacen(Slot::Study.marker(), &write(&[byline(study)]), 1);
        replace(&path, &page.replacen(Slot::Provenance.marker(), &write(&sections(study, most)), 1))
    };
    fill(HTML, html::blocks, HTML_ROWS)?;
    fill(MARKDOWN, markdown::blocks, MARKDOWN_ROWS)?;
    replace(&folder.join(RECORD), &(serde_json::to_string_pretty(study)? + "\n"))
}

fn jobs(study: &StudyInfo) -> impl Iterator<Item = &JobInfo> + Clone {
    study.stages.iter().flat_map(|stage| &stage.jobs)
}

fn byline(study: &StudyInfo) -> Block {
    let mut parts = vec![format!("Study {}", study.name)];
    parts.extend(study.profile.as_ref().map(|profile| format!("profile {profile}")));
    parts.push(count(jobs(study).count(), "job"));
    parts.push(format!("{} of job time", duration(jobs(study).map(|job| job.seconds).sum())));
    parts.push(format!("Waymark {}", distinct(jobs(study).map(|job| job.waymark.clone()))));
    let warnings = jobs(study).map(|job| job.warnings.len()).sum();
    parts.extend((warnings > 0).then(|| format!("{} below", count(warnings, "warning"))));
    Block::Note(parts.join(" · "))
}

fn sections(study: &StudyInfo, most: usize) -> Vec<Block> {
    let mut blocks = vec![
        Block::Heading(HEADINGS[0].into()),
        Block::Diagram { svg: dag::svg(&study.stages), mermaid: dag::mermaid(&study.stages) },
        Block::Heading(HEADINGS[1].into()),
    ];
    let warnings = warnings(study, most);
    if !warnings.is_empty() {
        blocks.extend([Block::Subheading("Warnings".into()), Block::Bullets(warnings)]);
    }

    let stages = study.stages.iter().map(|stage| {
        let all = |fact: fn(&JobInfo) -> String| distinct(stage.jobs.iter().map(fact));
        vec![
            stage.name.clone(),
            stage.kind.clone(),
            all(|job| job.kind_version.to_string()),
            stage.jobs.len().to_string(),
            duration(stage.jobs.iter().map(|job| job.seconds).sum()),
            all(|job| job.device.clone()),
        ]
    });
    let stages = grid(["Stage", "Kind", "Version", "Jobs", "Job time", "Device"], stages);
    blocks.extend([Block::Subheading("Stages".into()), stages]);

    blocks.push(Block::Subheading("Parameters and keys".into()));
    let params = settings(&Value::Object(study.params.clone()));
    if !params.is_empty() {
        let summary = format!("The study: {}", count(params.len(), "parameter"));
        let rows = params.into_iter().map(|(name, value)| vec![name, value]);
        blocks.push(Block::Fold(summary, vec![grid(["Parameter", "Value"], rows)]));
    }
    blocks.extend(
        study.stages.iter().filter(|stage| !stage.jobs.is_empty()).map(|stage| detail(stage, most)),
    );
    blocks.push(Block::Note(format!("Every job's full key and parameters are in {RECORD}.")));
    blocks
}

/// Each stage's warnings, with those that several jobs gave said once.
fn warnings(study: &StudyInfo, most: usize) -> Vec<String> {
    let mut lines = Vec::new();
    for stage in &study.stages {
        let mut givers = BTreeMap::<&str, Vec<&str>>::new();
        for job in &stage.jobs {
            job.warnings
                .iter()
                .for_each(|warning| givers.entry(warning).or_default().push(&job.name));
        }
        let line = |(warning, jobs): (&&str, &Vec<&str>)| match jobs[..] {
            [job] => format!("{job}: {warning}"),
            _ => format!("{} ({}): {warning}", stage.name, count(jobs.len(), "job")),
        };
        lines.extend(givers.iter().take(most).map(line));
        if givers.len() > most {
            lines.push(format!("{}: {} more in {RECORD}", stage.name, givers.len() - most));
        }
    }
    lines
}

/// The parameters that a stage's jobs share, and then each job with those that it has alone.
fn detail(stage: &StageInfo, most: usize) -> Block {
    let each: Vec<_> = stage.jobs.iter().map(|job| settings(&job.params)).collect();
    let mut shared = each[0].clone();
    shared.retain(|name, value| each.iter().all(|own| own.get(name) == Some(value)));
    let rows = stage.jobs.iter().zip(&each).take(most).map(|(job, own)| {
        let own = own.iter().filter(|(name, _)| !shared.contains_key(*name));
        vec![
            job.name.clone(),
            job.key.chars().take(12).chain(['…']).collect(),
            duration(job.seconds),
            job.device.clone(),
            job.threads.to_string(),
            own.map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>().join(", "),
        ]
    });
    let mut blocks =
        vec![grid(["Job", "Key", "Time", "Device", "Threads", "Own parameters"], rows)];
    if stage.jobs.len() > most {
        blocks.push(Block::Note(format!("The first {most} of {} jobs.", stage.jobs.len())));
    }
    if !shared.is_empty() {
        blocks.push(grid(
            ["Parameter", "Value"],
            shared.into_iter().map(|(name, value)| vec![name, value]),
        ));
    }
    Block::Fold(format!("{}: {}", stage.name, count(stage.jobs.len(), "job")), blocks)
}

/// The leaves of nested maps, under dotted names.
fn settings(params: &Value) -> BTreeMap<String, String> {
    let mut found = BTreeMap::new();
    for (name, value) in params.as_object().into_iter().flatten() {
        match value {
            Value::Null => {}
            Value::Object(_) => {
                found.extend(
                    settings(value)
                        .into_iter()
                        .map(|(inner, text)| (format!("{name}.{inner}"), text)),
                );
            }
            Value::String(text) => found.extend([(name.clone(), cut(text, 200))]),
            _ => found.extend([(name.clone(), cut(&value.to_string(), 200))]),
        }
    }
    found
}

/// A table, less the columns that are empty in every row.
fn grid<const N: usize>(header: [&str; N], rows: impl Iterator<Item = Vec<String>>) -> Block {
    let rows: Vec<_> = rows.collect();
    let kept: Vec<_> =
        (0..N).filter(|&at| at == 0 || rows.iter().any(|row| !row[at].is_empty())).collect();
    Block::Grid(Grid {
        header: kept.iter().map(|&at| header[at].to_owned()).collect(),
        rows: rows.iter().map(|row| kept.iter().map(|&at| row[at].clone()).collect()).collect(),
    })
}

fn distinct(values: impl Iterator<Item = String>) -> String {
    values.collect::<BTreeSet<_>>().into_iter().collect::<Vec<_>>().join(", ")
}
