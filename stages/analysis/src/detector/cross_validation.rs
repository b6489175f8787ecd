//! Repeated cross-validation of a detector's feature sets and baselines.

use std::collections::BTreeMap;

use anyhow::Result;
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use waymark_kind::{Job, Output, ParamError, Wiring, columns};
use waymark_table::{Cell, Table};

use super::columns::score_cell;
use super::split::take;
use crate::inference::groups::Group;
use crate::inference::output::{BY, CONFIDENCE, NOTE, StatsTable, estimate_cells};
use crate::inference::scores::{POSITIVES, SCORE, Score, ranking};
use crate::params::{refuse, whole};
use crate::stats::folds::{assign, corrected_mean};
use crate::stats::ranking::{STRATA, adjusted_auc, strata};
use crate::stats::{Estimate, Sample};

const ROWS: (&str, &str) = columns!["n": int64 = "The rows that have a label."][0];

pub const METRICS: Output = Output::table(
    "cv_metrics.parquet",
    "With `cross_validation`: one row for each group and feature set or baseline.",
    columns![
        BY,
        SCORE,
        "trained": bool = "True for a feature set.",
        ROWS,
        POSITIVES,
        "flipped": float64 = "The share of folds whose training part turned a baseline round.",
        "auc": float64 = "The mean AUC of the folds, with Nadeau and Bengio's interval.",
        "auc_low": float64 = "The lower end of its interval.",
        "auc_high": float64 = "The upper end.",
        "adjusted_auc": float64 = "The same within strata of `confounder`. Null without one.",
        "adjusted_auc_low": float64 = "The lower end of its interval.",
        "adjusted_auc_high": float64 = "The upper end.",
        CONFIDENCE,
        NOTE,
    ],
);
pub const CONTRASTS: Output = Output::table(
    "cv_contrasts.parquet",
    "With `cross_validation`: each score against each other one, on the rows that have both.",
    columns![
        BY,
        SCORE,
        "versus": string = "The other score's name.",
        ROWS,
        "difference": float64 = "The first's AUC minus the other's, paired by fold.",
        "difference_low": float64 = "The lower end of its interval.",
        "difference_high": float64 = "The upper end.",
        "adjusted_difference": float64 = "The same within strata of `confounder`.",
        "adjusted_difference_low": float64 = "The lower end of its interval.",
        "adjusted_difference_high": float64 = "The upper end.",
        CONFIDENCE,
        NOTE,
    ],
);
pub const SCORES: Output = Output::table(
    "cv_scores.parquet",
    "With `cross_validation`: each row's scores while it was held out.",
    columns![
        BY,
        "repeat": int64 = "The repeat, from 0.",
        "fold": int64 = "The fold that holds the row, from 0.",
        SCORE,
        "row": int64 = "The row's position in the input, from 0.",
        "value": float64 = "A feature set's probability, or a baseline as the training part turned it.",
    ],
);

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CrossValidation {
    /// The number of folds. Each has about the same share of each class.
    #[serde(default = "whole::<5>")]
    #[schemars(range(min = 2, max = 100))]
    folds: usize,
    /// How many times the rows are dealt into folds. With few, the intervals' widths are noisy.
    #[serde(default = "whole::<10>")]
    #[schemars(range(min = 1, max = 100))]
    repeats: usize,
    /// A column, such as the question, whose equal values stay in one fold.
    group: Option<String>,
    /// A column of numbers, such as the answer's length, to hold fixed in `adjusted_auc`.
    pub confounder: Option<String>,
    /// The most strata of `confounder`: one for each value if that is enough, and else quantiles.
    #[serde(default = "whole::<STRATA>")]
    #[schemars(range(min = 2))]
    strata: usize,
}

impl CrossValidation {
    pub fn check(&self, inputs: &Wiring, label: &str) -> Result<(), ParamError> {
        for (field, name) in [("group", &self.group), ("confounder", &self.confounder)] {
            let Some(name) = name else { continue };
            refuse(name == label, field, "must not be the label")?;
            inputs.require_column("table", name, [field])?;
        }
        Ok(())
    }

    /// The training and test rows of each fold of each repeat, as positions in `group`.
    fn splits(
        &self,
        table: &Table,
        group: &Group,
        labels: &[f64],
        seed: u64,
    ) -> Result<Vec<[Vec<usize>; 2]>> {
        let column = self.group.as_ref().map(|name| table.column(name)).transpose()?;
        let (mut known, mut counts, mut rows) = (BTreeMap::new(), Vec::new(), Vec::new());
        for row in (0..labels.len()).filter(|&row| !labels[row].is_nan()) {
            let key =
                column.map(|at| &table.rows[group.rows[row]][at]).filter(|key| **key != Cell::Null);
            let unit = key.map_or(counts.len(), |key| *known.entry(key).or_insert(counts.len()));
            counts.resize(counts.len().max(unit + 1), [0; 2]);
            counts[unit][labels[row] as usize] += 1;
            rows.push((row, unit));
        }
        let (mut splits, mut rng) = (Vec::new(), ChaCha8Rng::seed_from_u64(seed));
        // Streams 0 and 1 are those of the bootstrap and of the single split.
        rng.set_stream(2);
        for _ in 0..self.repeats {
            let folds = assign(&counts, self.folds, &mut rng);
            splits.extend((0..self.folds).map(|fold| {
                let part = |test| {
                    rows.iter()
                        .filter(|row| (folds[row.1] == fold) == test)
                        .map(|row| row.0)
                        .collect()
                };
                [part(false), part(true)]
            }));
        }
        Ok(splits)
    }
}

/// The test rows of one fold.
struct Fold {
    labels: Vec<f64>,
    strata: Option<Vec<f64>>,
    /// By score: its values, and whether they were negated.
    scores: Vec<(Vec<f64>, bool)>,
}

impl Fold {
    /// The AUC and the adjusted AUC of the score `own`, on the rows that have `other` too.
    fn areas(&self, own: usize, other: usize) -> [Option<f64>; 2] {
        let pairs = self.scores[own].0.iter().zip(&self.scores[other].0);
        let values: Vec<f64> =
            pairs.map(|(&own, other)| if other.is_nan() { f64::NAN } else { own }).collect();
        [
            ranking(&values, &self.labels).counts().map(|counts| counts.auc()),
            self.strata.as_ref().and_then(|strata| adjusted_auc(&values, &self.labels, strata)),
        ]
    }
}

/// Cross-validates group by group, and keeps the three tables.
pub struct Validator<'a> {
    settings: &'a CrossValidation,
    label: &'a str,
    seed: u64,
    confidence: f64,
    tables: [StatsTable<'a>; 3],
}

impl<'a> Validator<'a> {
    pub fn new(
        settings: &'a CrossValidation,
        label: &'a str,
        by: &'a [String],
        seed: u64,
        confidence: f64,
    ) -> Self {
        let tables = [METRICS, CONTRASTS, SCORES].map(|output| StatsTable::new(output, by));
        Self { settings, label, seed, confidence, tables }
    }

    /// `names` has each score's name and whether it is trained. Given training rows, `fit` returns
    /// those scores for all the group's rows.
    pub fn group<'s>(
        &mut self,
        table: &Table,
        group: &Group,
        names: &[(&str, bool)],
        fit: impl Fn(&[usize]) -> Result<Vec<Score<'s>>>,
    ) -> Result<()> {
        let (settings, labels, key) = (self.settings, group.column(self.label), &group.key);
        let [metrics, contrasts, held_out] = &mut self.tables;
        let strata =
            settings.confounder.as_ref().map(|name| strata(group.column(name), settings.strata));
        let splits = settings.splits(table, group, labels, self.seed)?;
        let has_both = |rows: &[usize]| {
            [0.0, 1.0].iter().all(|class| rows.iter().any(|&row| labels[row] == *class))
        };
        let usable = splits.iter().all(|[_, test]| has_both(test));

        let mut folds = Vec::new();
        for (index, [train, test]) in splits.iter().enumerate().filter(|_| usable) {
            let mut scores = Vec::new();
            for (score, &(name, trained)) in fit(train)?.iter().zip(names) {
                let learned = ranking(&take(&score.values, train), &take(labels, train));
                let flipped = !trained && learned.counts().is_some_and(|counts| counts.auc() < 0.5);
                let sign = if flipped { -1.0 } else { 1.0 };
                let values: Vec<f64> = test.iter().map(|&row| sign * score.values[row]).collect();
                let place =
                    [(index / settings.folds).into(), (index % settings.folds).into(), name.into()];
                for (&row, &value) in test.iter().zip(&values) {
                    held_out.push(key, &[&place, &[group.rows[row].into(), score_cell(value)]]);
                }
                scores.push((values, flipped));
            }
            let strata = strata.as_ref().map(|strata| take(strata, test));
            folds.push(Fold { labels: take(labels, test), strata, scores });
        }

        // The cells from the plain estimate on. A figure that some fold lacks is null.
        let summarise = |figures: &dyn Fn(&Fold) -> [Option<f64>; 2]| {
            let figures: Vec<_> = folds.iter().map(figures).collect();
            let [plain, adjusted]: [Option<Estimate>; 2] = [0, 1].map(|at| {
                let sample: Option<Sample> = figures.iter().map(|fold| fold[at]).collect();
                corrected_mean(&sample?, settings.folds, self.confidence)
            });
            let cause = match (plain, adjusted, &settings.confounder) {
                _ if !usable => Some(format!(
                    "too few rows for each of {} folds to hold both classes of `{}`",
                    settings.folds, self.label
                )),
                (None, ..) => Some("a fold has no scores for one of the classes".to_owned()),
                (_, None, Some(name)) => {
                    Some(format!("in a fold, no stratum of `{name}` holds both classes"))
                }
                _ => None,
            };
            [
                &estimate_cells(plain)[..],
                &estimate_cells(adjusted),
                &[self.confidence.into(), cause.into()],
            ]
            .concat()
        };
        let [negatives, positives] =
            [0.0, 1.0].map(|class| labels.iter().filter(|label| **label == class).count());
        let n = Cell::from(negatives + positives);
        for (a, &(name, trained)) in names.iter().enumerate() {
            let flips = folds.iter().filter(|fold| fold.scores[a].1).count();
            let flipped = (usable && !trained).then(|| flips as f64 / folds.len() as f64);
            let start = [name.into(), trained.into(), n.clone(), positives.into(), flipped.into()];
            metrics.push(key, &[&start, &summarise(&|fold| fold.areas(a, a))]);
            for (b, &(versus, _)) in names.iter().enumerate().filter(|(b, _)| *b != a) {
                let differences = |fold: &Fold| {
                    let (own, other) = (fold.areas(a, b), fold.areas(b, a));
                    [0, 1].map(|at| Some(own[at]? - other[at]?))
                };
                contrasts.push(
                    key,
                    &[&[name.into(), versus.into(), n.clone()], &summarise(&differences)],
                );
            }
        }
        Ok(())
    }

    pub fn write(self, job: &Job) -> Result<()> {
        self.tables[0].warn(job)?;
        self.tables.into_iter().try_for_each(|table| table.write(job))
    }
}
