//! Where one study stands.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use clap::{CommandFactory, FromArgMatches};
use waymark_engine::{Survey, UsageError, is_presented, shown_at};
use waymark_kind::Registry;
use waymark_table::Table;

use super::claims::Claim;
use crate::args::{Cli, Command, Work};
use crate::layout::counted;

const CLAIMS: &str = "claims.parquet";

#[derive(Default)]
pub struct Standing {
    pub name: String,
    /// The profile and the values that were asked for, as typed. Empty at the defaults.
    pub overrides: String,
    /// How many jobs it has: none if it cannot be read.
    jobs: usize,
    /// How many of them are not up to date.
    due: usize,
    /// The claims of the jobs that are up to date.
    pub claims: Vec<Claim>,
    /// Whether it makes claims that are not among those.
    pub claims_due: bool,
    /// The jobs that present a page, and where each page is.
    pub reports: Vec<(String, PathBuf)>,
    /// The verdicts that are not as expected, or why it cannot be read.
    pub faults: Vec<String>,
}

impl Standing {
    /// The study as `waymark run FILE FLAGS` leaves it. A fault of one study hides no other.
    pub fn of(file: &Path, flags: &[String], registry: &'static Registry) -> Result<Self> {
        let (work, overrides) = as_run(file, flags)?;
        let name = file.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        let mut study = Self { name, overrides, ..Self::default() };
        if let Err(why) = study.survey(&work, registry) {
            (study.jobs, study.claims_due) = (0, true);
            study.faults.push(format!("{why:#}"));
        }
        Ok(study)
    }

    fn survey(&mut self, work: &Work, registry: &'static Registry) -> Result<()> {
        let (plan, store) = (work.study.plan(registry)?, work.study.place.store()?);
        (self.name, self.jobs) = (plan.manifest.study.clone(), plan.jobs.len());
        let states = Survey::take(&plan, &store, &[])?.states;
        for (id, job) in plan.jobs.iter().enumerate() {
            let stage = plan.stage_of(id);
            let judges = stage.kind.outputs.iter().any(|output| output.path == CLAIMS);
            let Some(record) = states[id].record() else {
                self.due += 1;
                self.claims_due |= judges;
                continue;
            };
            let unmet = record.provenance.unmet.iter();
            self.faults.extend(unmet.map(|text| format!("{}: {text}", job.name)));
            if judges {
                let axes = job.name[stage.name.len()..].trim_matches(['[', ']']);
                store.fetch(record, Some(CLAIMS))?;
                let table = Table::read(&store.place(record, Some(CLAIMS)))?;
                self.claims.extend(Claim::all(&table, axes).context(job.name.clone())?);
            }
            let page = record.files().find(|file| file.ends_with(".html"));
            if let Some(page) = page.filter(|_| stage.kind.present.is_some()) {
                store.fetch(record, Some(page))?;
                // After a run with other parameters, `results/` shows that run's report.
                let path = match is_presented(&plan, &store, &states, id) {
                    true => shown_at(&plan, id).join(page),
                    false => store.place(record, Some(page)),
                };
                self.reports.push((job.name.clone(), path));
            }
        }
        Ok(())
    }

    pub fn state(&self) -> String {
        match (self.jobs, self.due) {
            (0, _) => "cannot be read".to_owned(),
            _ if !self.faults.is_empty() => "not as expected".to_owned(),
            (_, 0) => "up to date".to_owned(),
            (jobs, due) => format!("{due} of {} still to run", counted(jobs, "job")),
        }
    }

    /// As in `2 reproduced, 1 inconclusive`.
    pub fn tally(&self) -> String {
        let verdicts = ["reproduced", "not reproduced", "inconclusive", "not judged"];
        let counts = verdicts.into_iter().filter_map(|verdict| {
            let count = self.claims.iter().filter(|claim| claim.verdict == verdict).count();
            (count > 0).then(|| format!("{count} {verdict}"))
        });
        match (self.claims.is_empty(), self.claims_due) {
            (true, true) => "no verdicts yet".to_owned(),
            (true, false) => "no claims".to_owned(),
            _ => counts.collect::<Vec<_>>().join(", "),
        }
    }
}

/// Reads `flags` as `run` does, so that the two cannot disagree, and also gives its overrides.
fn as_run(file: &Path, flags: &[String]) -> Result<(Work, String)> {
    let line = ["waymark".into(), "run".into(), OsString::from(file)];
    let matches =
        Cli::command().try_get_matches_from(line.into_iter().chain(flags.iter().map(Into::into)));
    let matches = matches.map_err(|why| {
        let text = why.to_string();
        let first = text.lines().next().unwrap_or_default().trim_start_matches("error: ");
        UsageError(format!("in the flags for `run`: {first}"))
    })?;
    let (Command::Run { work, .. }, Some((_, given))) =
        (Cli::from_arg_matches(&matches)?.command, matches.subcommand())
    else {
        bail!("the flags are not those of `run`");
    };
    let typed = ["profile", "set"].into_iter().flat_map(|flag| {
        let values = given.get_raw(flag).into_iter().flatten();
        values.map(move |value| format!("--{flag} {}", value.display()))
    });
    Ok((work, typed.collect::<Vec<_>>().join(" ")))
}
