//! The `detector.train` kind.

use std::collections::BTreeMap;
use std::fs;

use anyhow::{Context, Result};
use arrow_schema::DataType;
use forust_ml::GradientBooster;
use forust_ml::sampler::SampleMethod;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use waymark_kind::{Job, Kind, Output, ParamError, Port, Run, Wiring, columns, suggestion};
use waymark_table::{Cell, Table};

use super::columns::{extended, score_cell, score_column, write_extended};
use super::cross_validation::{self, CrossValidation, Validator};
use super::model::{Detector, FORMAT, Model};
use super::split::{Split, balancing_weights, take};
use super::trees;
use super::vectors::{self, Vectors};
use crate::filter::Filter;
use crate::inference::groups::{Group, Selection, check_columns};
use crate::inference::output::{self, BY, CONFIDENCE, NOTE, StatsTable, estimate_cells};
use crate::inference::scores::{
    AUC, CONTRASTS, CURVES, Evaluation, Evaluator, POSITIVES, Score, check_scores, column_of,
    default_resamples, ranking, values_of,
};
use crate::params::{List, default_confidence, refuse, whole, yes};
use crate::stats::logistic::Logistic;

const DETECTOR: &str = "detector.json";
const SPLIT: &str = "split.parquet";
const METRICS: Output = Output::table(
    "metrics.parquet",
    "One row for each group and feature set or baseline, judged on the test part.",
    columns![
        BY,
        "score": string = "The name of the feature set or baseline.",
        "trained": bool = "True for a feature set.",
        "n_train": int64 = "The rows of the training part.",
        "n": int64 = "The test rows that have the score.",
        POSITIVES,
        AUC,
        "auc_low": float64 = "The lower end of its interval.",
        "auc_high": float64 = "The upper end.",
        "threshold": float64 = "0.5 for a feature set. For a baseline, the best by F1 on the training part.",
        "f1": float64 = "The F1 of calling rows at or above it positive, with a bootstrap interval.",
        "f1_low": float64 = "The lower end of its interval.",
        "f1_high": float64 = "The upper end.",
        "macro_f1": float64 = "The mean of the two classes' F1.",
        "precision": float64 = "The share of rows called positive that are. Null if none is called so.",
        "recall": float64 = "The share of positive rows that are called so.",
        CONFIDENCE,
        NOTE,
    ],
);

/// Trains boosted trees or a logistic regression to predict a flag from each named set of columns,
/// and judges them and any baselines on the same held-out rows.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Train {
    /// The rows to keep, as in `table.summary`.
    #[serde(default, rename = "where")]
    filter: Filter,
    /// The columns to group by. Each group is analysed alone.
    #[serde(default)]
    by: List<String>,
    /// The column to predict: true or false, or 1 or 0.
    label: String,
    /// The columns of each feature set, by its name. The trees learn where a null belongs.
    features: BTreeMap<String, List<String>>,
    /// The sets that get a logistic regression in the place of trees. Their columns may hold lists
    /// of numbers, such as hidden states.
    #[serde(default, skip_serializing_if = "<[_]>::is_empty")]
    linear: List<String>,
    /// The weight of half the squared coefficients of the standardised features, beside the sum of
    /// the log losses. Left out, it is the number of features.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("exclusiveMinimum" = 0))]
    penalty: Option<f64>,
    /// Columns to judge as scores just as they are, written as in `stats.roc`.
    #[serde(default)]
    baselines: List<String>,
    /// The share of each class that is held out, after a shuffle.
    #[serde(default = "hundredths::<20>")]
    #[schemars(extend("exclusiveMinimum" = 0, "exclusiveMaximum" = 1))]
    test_share: f64,
    /// Whether to weight the training rows so that the two classes count equally.
    #[serde(default = "yes")]
    balance: bool,
    /// The number of trees.
    #[serde(default = "whole::<200>")]
    #[schemars(range(min = 1))]
    trees: usize,
    /// Their greatest depth.
    #[serde(default = "whole::<5>")]
    #[schemars(range(min = 1, max = 32))]
    depth: usize,
    /// The learning rate.
    #[serde(default = "hundredths::<10>")]
    #[schemars(extend("exclusiveMinimum" = 0, "maximum" = 1))]
    rate: f64,
    /// The chance that a tree sees a training row.
    #[serde(default = "hundredths::<80>")]
    #[schemars(extend("exclusiveMinimum" = 0, "maximum" = 1))]
    subsample: f64,
    /// The most bins that a feature is cut into, at its quantiles. Trees split between bins.
    #[serde(default = "whole::<256>")]
    #[schemars(range(min = 2, max = 32_768))]
    bins: usize,
    /// The bootstrap's number of resamples.
    #[serde(default = "default_resamples")]
    #[schemars(range(min = 100, max = 1_000_000))]
    resamples: usize,
    /// The seed of the split, the subsamples and the bootstrap.
    #[serde(default)]
    seed: u64,
    /// The confidence level of the intervals.
    #[serde(default = "default_confidence")]
    #[schemars(extend("exclusiveMinimum" = 0, "exclusiveMaximum" = 1))]
    confidence: f64,
    /// Also evaluates by repeated cross-validation, which tests on every row. There, each baseline
    /// is negated if its AUC on a fold's training part is below 0.5.
    #[serde(skip_serializing_if = "Option::is_none")]
    cross_validation: Option<CrossValidation>,
}

fn hundredths<const N: u32>() -> f64 {
    f64::from(N) / 100.0
}

impl Kind for Train {
    const NAME: &'static str = "detector.train";
    const VERSION: u32 = 1;
    const INPUTS: &'static [Port] = output::INPUT;
    const OUTPUTS: &'static [Output] = &[
        METRICS,
        CURVES,
        CONTRASTS,
        Output::table(
            SPLIT,
            "The rows that `where` keeps, in their order.",
            columns![
                "*": any = "The input's columns.",
                "part": string = "`train` or `test`. Null with no label, or in a group with too few rows.",
                "*": any = "`score_SET` for each feature set: the probability that the label is true.",
            ],
        ),
        Output::new(DETECTOR, "detector", "The trees and regressions, for `detector.score`."),
        cross_validation::METRICS,
        cross_validation::CONTRASTS,
        cross_validation::SCORES,
    ];

    fn check(&self, inputs: &Wiring) -> Result<(), ParamError> {
        check_columns(inputs, "label", &[&self.label])?;
        refuse(self.features.is_empty(), "features", "name a set, as in `{both: [x, y]}`")?;
        for (set, columns) in &self.features {
            let leaks = refuse(columns.contains(&self.label), set, "holds the label itself");
            leaks.and(check_columns(inputs, set, columns)).map_err(|e| e.under("features"))?;
            let message = format!("`{set}` is the name of a feature set too; rename the set");
            refuse(self.baselines.contains(set), "baselines", message)?;
        }
        if let Some(set) = self.linear.iter().find(|set| !self.features.contains_key(*set)) {
            let hint = suggestion(set, self.features.keys());
            refuse(true, "linear", format!("`features` has no set `{set}`; {hint}"))?;
        }
        check_scores(inputs, "baselines", &self.baselines)?;
        if let Some(settings) = &self.cross_validation {
            settings.check(inputs, &self.label).map_err(|error| error.under("cross_validation"))?;
        }
        output::check(self, &self.filter, &self.by, inputs)
    }

    fn withholds(&self, file: &str) -> Option<String> {
        let withheld = file.starts_with("cv_") && self.cross_validation.is_none();
        withheld.then(|| "it is written only with `cross_validation`".to_owned())
    }

    fn columns(&self, file: &str, inputs: &Wiring) -> Option<Vec<String>> {
        if file != SPLIT {
            return output::header(Self::OUTPUTS, file, &self.by);
        }
        let added: Vec<_> = self.added().into_iter().map(|column| column.0).collect();
        Some(extended(inputs.columns("table")?, &added))
    }
}

impl Train {
    /// The columns that `split.parquet` adds.
    fn added(&self) -> Vec<(String, DataType)> {
        let scores = self.features.keys().map(|set| (score_column(set), DataType::Float64));
        [("part".to_owned(), DataType::Utf8)].into_iter().chain(scores).collect()
    }

    fn fit(&self, group: &Group, vectors: &Vectors, train: &[usize], job: &Job) -> Result<Model> {
        let labels = take(group.column(&self.label), train);
        let weights =
            if self.balance { balancing_weights(&labels) } else { vec![1.0; train.len()] };
        let (mut boosters, mut regressions) = (BTreeMap::new(), BTreeMap::new());
        for (done, (set, features)) in (0..).zip(&self.features) {
            job.progress(done, self.features.len() as u64, || set.clone());
            if let Some(all) = vectors.get(set.as_str()) {
                let rows = Vec::from_iter(train.iter().map(|row| &all[*row][..]));
                let penalty = self.penalty.unwrap_or(rows[0].len() as f64);
                regressions.insert(set.clone(), Logistic::fit(&rows, &labels, &weights, penalty));
                continue;
            }
            // Without a sample method, `subsample` would be ignored.
            let mut booster = GradientBooster::default()
                .set_iterations(self.trees)
                .set_max_depth(self.depth)
                .set_learning_rate(self.rate as f32)
                .set_sample_method(SampleMethod::Random)
                .set_subsample(self.subsample as f32)
                .set_nbins(self.bins.try_into()?)
                .set_seed(self.seed)
                .set_parallel(false);
            trees::fit(&mut booster, (group, train), features, (&labels, &weights))
                .with_context(|| format!("feature set `{set}`"))?;
            boosters.insert(set.clone(), booster);
        }
        Ok(Model { group: group.key.iter().map(Cell::to_json).collect(), boosters, regressions })
    }

    /// The feature sets' scores and then the baselines', for all the group's rows.
    fn scores(
        &self,
        group: &Group,
        vectors: &Vectors,
        train: &[usize],
        model: Option<&Model>,
    ) -> Result<Vec<Score<'_>>> {
        let trained = self.features.iter().map(|(name, features)| {
            let values =
                model.map(|model| model.predict(name, features, group, vectors)).transpose()?;
            let values = values.unwrap_or_else(|| vec![f64::NAN; group.rows.len()]);
            Ok(Score { name, values, threshold: model.map(|_| 0.5) })
        });
        let labels = take(group.column(&self.label), train);
        let plain = self.baselines.iter().map(|name| {
            let values = values_of(name, group);
            let ranking = ranking(&take(&values, train), &labels);
            Score { name, values, threshold: ranking.counts().and_then(|all| all.best_threshold()) }
        });
        trained.chain(plain.map(Ok)).collect()
    }

    fn metrics(&self, score: &Score, n_train: usize, evaluated: Evaluation) -> Vec<Cell> {
        let names =
            [score.name.into(), self.features.contains_key(score.name).into(), n_train.into()];
        let calls =
            evaluated.confusion.map(|at| [Some(at.macro_f1()), at.precision(), Some(at.recall())]);
        let untuned = || format!("`{}` has too few training values for a threshold", score.name);
        let note = evaluated.note.or_else(|| score.threshold.is_none().then(untuned));
        [
            &names[..],
            &evaluated.counts,
            &estimate_cells(evaluated.auc),
            &[score.threshold.into()],
            &estimate_cells(evaluated.f1),
            &calls.unwrap_or_default().map(Cell::from),
            &[self.confidence.into(), note.into()],
        ]
        .concat()
    }
}

impl Run for Train {
    fn run(&self, job: &Job) -> Result<()> {
        let Self { filter, by, label, .. } = self;
        let table = Table::read(job.input("table")?)?;
        let sets = self.features.iter().map(|(set, columns)| (set, &columns[..]));
        let (linear, trees): (Vec<_>, Vec<_>) = sets.partition(|set| self.linear.contains(set.0));
        let features = trees.iter().flat_map(|set| set.1).chain([label]);
        let baselines = self.baselines.iter().map(|score| column_of(score));
        let confounder = self.cross_validation.iter().flat_map(|settings| &settings.confounder);
        let numbers = features.chain(confounder).map(String::as_str).chain(baselines).collect();
        let names = self.features.keys().map(|set| (set.as_str(), true));
        let names: Vec<_> =
            names.chain(self.baselines.iter().map(|name| (&**name, false))).collect();
        let mut validator = (self.cross_validation.as_ref())
            .map(|settings| Validator::new(settings, label, by, self.seed, self.confidence));

        let mut evaluator = Evaluator::new(label, by, self.resamples, self.seed, self.confidence);
        let (mut metrics, mut models) = (StatsTable::new(METRICS, by), Vec::new());
        let mut added = vec![None; table.rows.len()];
        for group in (Selection { filter, by, numbers, label: Some(label) }).of(&table, job)? {
            let vectors = &vectors::read(linear.iter().copied(), &table, &group)?;
            if let Some(validator) = &mut validator {
                validator.group(&table, &group, &names, |train| {
                    self.scores(
                        &group,
                        vectors,
                        train,
                        Some(&self.fit(&group, vectors, train, job)?),
                    )
                })?;
            }
            let split = Split::stratified(label, group.column(label), self.test_share, self.seed);
            let too_few = split.as_ref().err().cloned();
            let Split { train, test } = split.unwrap_or_default();
            let model =
                too_few.is_none().then(|| self.fit(&group, vectors, &train, job)).transpose()?;
            let mut scores = self.scores(&group, vectors, &train, model.as_ref())?;
            models.extend(model);

            for (at, &row) in group.rows.iter().enumerate() {
                let parts = [("train", &train), ("test", &test)];
                let part = parts.into_iter().find(|part| part.1.binary_search(&at).is_ok());
                let own =
                    scores[..self.features.len()].iter().map(|set| score_cell(set.values[at]));
                added[row] =
                    Some([part.map(|part| part.0).into()].into_iter().chain(own).collect());
            }
            scores.iter_mut().for_each(|score| score.values = take(&score.values, &test));
            let evaluated = evaluator.group(&group.key, &take(group.column(label), &test), &scores);
            for (score, mut evaluated) in scores.iter().zip(evaluated) {
                evaluated.note = too_few.clone().or(evaluated.note);
                metrics.push(&group.key, &[&self.metrics(score, train.len(), evaluated)]);
            }
        }

        metrics.warn(job)?;
        metrics.write(job)?;
        evaluator.write(job)?;
        validator.map_or(Ok(()), |validator| validator.write(job))?;
        write_extended(table, added, &self.added(), &job.out().join(SPLIT))?;
        let features = self.features.iter().map(|(set, own)| (set.clone(), own.to_vec())).collect();
        let detector = Detector {
            format: FORMAT,
            label: label.clone(),
            by: by.to_vec(),
            features,
            linear: self.linear.to_vec(),
            models,
        };
        Ok(fs::write(job.out().join(DETECTOR), serde_json::to_string(&detector)? + "\n")?)
    }
}
