//! `waymark index`. It reads what the store has, and runs nothing.

use std::ffi::OsString;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::{Args, FromArgMatches, ValueHint};
use waymark_analysis::index::{self, Document, StudyStatus};
use waymark_engine::{CacheStatus, UsageError, is_presented, shown_at, write_atomically};
use waymark_kind::Registry;
use waymark_table::Table;

use crate::args::{Run, Work};
use crate::layout::{columns, say};

const CLAIMS: &str = "claims.parquet";

#[derive(Args)]
pub struct Index {
    /// The studies' manifests
    #[arg(required = true, value_name = "FILE", value_hint = ValueHint::FilePath)]
    files: Vec<PathBuf>,
    /// Where to write index.html and index.md [default: results/ beside the first manifest]
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    out: Option<PathBuf>,
    /// In this Markdown file, rewrite the tables from `<!-- claims: STUDY -->` to `<!-- end -->`
    #[arg(long, value_name = "DOC", value_hint = ValueHint::FilePath)]
    update: Option<PathBuf>,
    /// The flags that `waymark run` was given, such as --store, --profile, --set and stages
    #[arg(last = true, value_name = "RUN FLAGS")]
    flags: Vec<String>,
}

impl Index {
    pub fn run(self, registry: &'static Registry, out: &mut dyn Write) -> Result<ExitCode> {
        let document = self.update.as_deref().map(Document::read).transpose();
        let document = document.map_err(|why| UsageError(format!("{why:#}")))?;
        let mut studies = Vec::<StudyStatus>::new();
        for file in &self.files {
            let mut study = StudyStatus::default();
            let work;
            (work, study.overrides) = run_flags(file, &self.flags)?;
            study.name = file.file_stem().unwrap_or_default().to_string_lossy().into_owned();
            // A study that cannot be read must not hide the others.
            if let Err(why) = read_store(&mut study, &work, registry) {
                (study.jobs, study.stale_claims) = (0, true);
                study.errors.push(format!("{why:#}"));
            }
            if studies.iter().any(|other| other.name == study.name) {
                let (file, name) = (file.display(), study.name);
                return Err(UsageError(format!("{file} is a second study named `{name}`")).into());
            }
            studies.push(study);
        }

        let folder = self.out.unwrap_or_else(|| self.files[0].with_file_name("results"));
        let real = fs::create_dir_all(&folder).and_then(|()| folder.canonicalize());
        let real = real.with_context(|| format!("cannot write in {}", folder.display()))?;
        replace(&folder.join("index.html"), &index::html(&studies, &real))?;
        replace(&folder.join("index.md"), &index::markdown(&studies))?;
        if let Some((path, document)) = self.update.zip(document) {
            let (text, notes) = document.updated(&studies);
            text.map_or(Ok(()), |text| replace(&path, &text))?;
            notes.iter().for_each(|note| say(&format!("{}: {note}", path.display())));
        }

        let rows: Vec<_> = studies.iter().map(|study| study.summary().to_vec()).collect();
        let written = columns(out, "", &rows).and_then(|()| out.flush());
        for study in &studies {
            study.errors.iter().for_each(|error| say(&format!("error: {}: {error}", study.name)));
        }
        say(&format!("index: {}", folder.join("index.html").display()));
        // A closed pipe must not turn a changed verdict into a success.
        if studies.iter().any(|study| !study.errors.is_empty()) {
            return Ok(ExitCode::FAILURE);
        }
        Ok(written.map(|()| ExitCode::SUCCESS)?)
    }
}

/// Fills in `study` from the stored results of `work`.
fn read_store(study: &mut StudyStatus, work: &Work, registry: &'static Registry) -> Result<()> {
    let (plan, store) = work.study.open(registry)?;
    study.name.clone_from(&plan.manifest.study);
    let (options, states) = (work.options(), CacheStatus::take(&plan, &store, &[])?.states);
    let needed = plan.needed(&options.targets, &options.force)?;
    study.jobs = needed.len();
    study.stale = needed.iter().filter(|job| states[**job].record().is_none()).count();
    for (id, job) in plan.jobs.iter().enumerate() {
        let stage = plan.stage_of(id);
        let judges = stage.kind.outputs.iter().any(|output| output.path == CLAIMS);
        let Some(record) = states[id].record() else {
            study.stale_claims |= judges;
            continue;
        };
        let unmet = record.provenance.unmet.iter();
        study.errors.extend(unmet.map(|text| format!("{}: {text}", job.name)));
        if judges {
            let axes = job.name[stage.name.len()..].trim_matches(['[', ']']);
            store.fetch(record, Some(CLAIMS))?;
            let table = Table::read(&store.place(record, Some(CLAIMS)))?;
            study.add_claims(&table, axes).context(job.name.clone())?;
        }
        let page = record.files().find(|file| file.ends_with(".html"));
        if let Some(page) = page.filter(|_| stage.kind.present.is_some()) {
            store.fetch(record, Some(page))?;
            // After a run with other parameters, `results/` shows that run's report.
            let path = match is_presented(&plan, &store, &states, id) {
                true => shown_at(&plan, id).join(page),
                false => store.place(record, Some(page)),
            };
            study.reports.push((job.name.clone(), path));
        }
    }
    Ok(())
}

/// Parses `flags` as `run` does, and also returns its `--profile` and `--set` as typed.
fn run_flags(file: &Path, flags: &[String]) -> Result<(Work, String)> {
    let line = ["run".into(), OsString::from(file)].into_iter().chain(flags.iter().map(Into::into));
    let matches = Run::augment_args(clap::Command::new("run")).try_get_matches_from(line);
    let matches = matches.map_err(|why| {
        let text = why.to_string();
        let first = text.lines().next().unwrap_or_default().trim_start_matches("error: ");
        UsageError(format!("in the flags for `run`: {first}"))
    })?;
    let typed = ["profile", "set"].into_iter().flat_map(|flag| {
        let values = matches.get_raw(flag).into_iter().flatten();
        values.map(move |value| format!("--{flag} {}", value.display()))
    });
    Ok((Run::from_arg_matches(&matches)?.work, typed.collect::<Vec<_>>().join(" ")))
}

/// Replaces the text of `file`, or of the file that it links to, and keeps its permissions.
fn replace(file: &Path, text: &str) -> Result<()> {
    write_atomically(&file.canonicalize().unwrap_or_else(|_| file.to_owned()), |new| {
        if let Ok(old) = file.metadata() {
            new.set_permissions(old.permissions())?;
        }
        Ok(new.write_all(text.as_bytes())?)
    })
}
