//! The `stats.roc` kind.

use anyhow::Result;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use waymark_kind::{Job, Kind, Output, ParamError, Port, Run, Wiring, columns};

use super::groups::{Selection, check_columns};
use super::output::{self, BY, CONFIDENCE, NOTE, StatsTable, estimate_cells};
use super::scores::{
    AUC, CONTRASTS, CURVES, Evaluator, POSITIVES, SCORE, Score, check_scores, column_of,
    default_resamples, values_of,
};
use crate::filter::Filter;
use crate::params::{List, default_confidence, refuse};

const AREAS: Output = Output::table(
    "auc.parquet",
    "One row for each group and score.",
    columns![
        BY,
        SCORE,
        "n": int64 = "The rows that have the score and a label.",
        POSITIVES,
        AUC,
        "auc_low": float64 = "The lower end of its interval.",
        "auc_high": float64 = "The upper end.",
        CONFIDENCE,
        NOTE,
    ],
);

/// Measures how well columns of scores predict a flag: ROC curves, their areas, and the
/// differences between those, with bootstrap intervals.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Roc {
    /// The rows to keep, as in `table.summary`.
    #[serde(default, rename = "where")]
    filter: Filter,
    /// The columns to group by. Each group is analysed alone.
    #[serde(default)]
    by: List<String>,
    /// The column to predict: true or false, or 1 or 0.
    label: String,
    /// The columns of scores, which are high where the label is true. Write `-name` for one that
    /// is low there.
    scores: List<String>,
    /// The bootstrap's number of resamples.
    #[serde(default = "default_resamples")]
    #[schemars(range(min = 100, max = 1_000_000))]
    resamples: usize,
    /// The bootstrap's seed.
    #[serde(default)]
    seed: u64,
    /// The confidence level of the intervals.
    #[serde(default = "default_confidence")]
    #[schemars(extend("exclusiveMinimum" = 0, "exclusiveMaximum" = 1))]
    confidence: f64,
}

impl Kind for Roc {
    const NAME: &'static str = "stats.roc";
    const VERSION: u32 = 1;
    const INPUTS: &'static [Port] = output::INPUT;
    const OUTPUTS: &'static [Output] = &[AREAS, CURVES, CONTRASTS];

    fn check(&self, inputs: &Wiring) -> Result<(), ParamError> {
        check_columns(inputs, "label", &[&self.label])?;
        refuse(self.scores.is_empty(), "scores", "must not be empty")?;
        check_scores(inputs, "scores", &self.scores)?;
        output::check(self, &self.filter, &self.by, inputs)
    }

    fn columns(&self, file: &str, _inputs: &Wiring) -> Option<Vec<String>> {
        output::header(Self::OUTPUTS, file, &self.by)
    }
}

impl Run for Roc {
    fn run(&self, job: &Job) -> Result<()> {
        let Self { filter, by, label, .. } = self;
        let numbers = self.scores.iter().map(|score| column_of(score)).chain([&**label]).collect();
        let groups = Selection { filter, by, numbers, label: Some(label) }.read(job)?;
        let mut evaluator = Evaluator::new(label, by, self.resamples, self.seed, self.confidence);
        let mut areas = StatsTable::new(AREAS, by);
        for (done, group) in (1..).zip(&groups) {
            let scores = self.scores.iter().map(|name| Score {
                name,
                values: values_of(name, group),
                threshold: None,
            });
            let scores: Vec<_> = scores.collect();
            for (score, evaluated) in
                scores.iter().zip(evaluator.group(&group.key, group.column(label), &scores))
            {
                let end = [self.confidence.into(), evaluated.note.into()];
                areas.push(
                    &group.key,
                    &[
                        &[score.name.into()],
                        &evaluated.counts,
                        &estimate_cells(evaluated.auc),
                        &end,
                    ],
                );
            }
            job.progress(done, groups.len() as u64, String::new);
        }
        areas.warn(job)?;
        areas.write(job)?;
        evaluator.write(job)
    }
}
