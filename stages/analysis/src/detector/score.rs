//! The `detector.score` kind.

use anyhow::{Context, Result};
use arrow_schema::DataType;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use waymark_kind::{
    Job, Kind, Output, ParamError, Port, Run, TABLE, Wiring, columns, parse, suggestion,
};
use waymark_table::{Cell, Table};

use super::columns::{extended, score_column, write_extended};
use super::model::Detector;
use super::vectors;
use crate::filter::Filter;
use crate::format::{assignments, count};
use crate::inference::groups::Selection;
use crate::params::{List, refuse_repeats};

const SCORED: &str = "scored.parquet";

type Sets = std::collections::BTreeMap<String, Vec<String>>;

/// Scores new rows with a trained detector. They need no label.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Apply {
    /// The rows to keep, as in `table.summary`.
    #[serde(default, rename = "where")]
    filter: Filter,
    /// The feature sets to use. By default, all that the detector has.
    #[serde(default)]
    sets: List<String>,
}

/// The detector's feature sets, if a stage of this study trains it.
fn planned(inputs: &Wiring) -> Option<Sets> {
    parse(inputs.get("detector")?.params.get("features")?).ok()
}

impl Apply {
    /// The names and columns of the sets to use, among `all`.
    fn chosen<'a>(&self, all: &'a Sets) -> Result<Vec<(&'a String, &'a Vec<String>)>, ParamError> {
        if self.sets.is_empty() {
            return Ok(all.iter().collect());
        }
        let find = |set: &String| {
            all.get_key_value(set).ok_or_else(|| {
                let hint = suggestion(set, all.keys());
                ParamError::at(["sets"], format!("the detector has no set `{set}`; {hint}"))
            })
        };
        self.sets.iter().map(find).collect()
    }
}

impl Kind for Apply {
    const NAME: &'static str = "detector.score";
    const VERSION: u32 = 1;
    const INPUTS: &'static [Port] = &[
        Port::new("detector", "detector", "A `detector.train` stage, or its `detector.json`."),
        Port::new("table", TABLE, "Rows with the detector's features and `by` columns."),
    ];
    const OUTPUTS: &'static [Output] = &[Output::table(
        SCORED,
        "The rows that `where` keeps, in their order.",
        columns!["*": any = "The input's columns, and `score_SET` for each feature set: a probability."],
    )];

    fn check(&self, inputs: &Wiring) -> Result<(), ParamError> {
        refuse_repeats("sets", &self.sets)?;
        if let Some(all) = planned(inputs) {
            let mut features = self.chosen(&all)?.into_iter().flat_map(|set| set.1);
            features.try_for_each(|name| inputs.require_column("table", name, ["sets"]))?;
        }
        self.filter.check(inputs, "table")
    }

    fn columns(&self, _file: &str, inputs: &Wiring) -> Option<Vec<String>> {
        let sets = match self.sets.is_empty() {
            true => planned(inputs)?.into_keys().collect(),
            false => self.sets.to_vec(),
        };
        let added: Vec<_> = sets.iter().map(|set| score_column(set)).collect();
        Some(extended(inputs.columns("table")?, &added))
    }
}

impl Run for Apply {
    fn run(&self, job: &Job) -> Result<()> {
        let Detector { by, features, linear, models, .. } = Detector::read(job.input("detector")?)?;
        let (sets, table) = (self.chosen(&features)?, Table::read(job.input("table")?)?);
        let (linear, trees): (Vec<_>, Vec<_>) =
            sets.iter().copied().partition(|set| linear.contains(set.0));
        let numbers: Vec<_> = trees.iter().flat_map(|set| set.1).map(String::as_str).collect();
        for name in by.iter().chain(sets.iter().flat_map(|set| set.1)) {
            table.column(name).context("input `table` lacks a column that the detector reads")?;
        }

        let (mut added, mut unscored) = (vec![None; table.rows.len()], Vec::new());
        let selection = Selection { filter: &self.filter, by: &by, numbers, label: None };
        for group in selection.of(&table, job)? {
            let fits = |key: &[serde_json::Value]| {
                key.iter().map(Cell::from).eq(group.key.iter().cloned())
            };
            let model = models.iter().find(|model| fits(&model.group));
            let vectors =
                vectors::read(linear.iter().map(|(set, own)| (*set, &own[..])), &table, &group)?;
            let scores = sets.iter().map(|(set, own)| {
                model.map(|model| model.predict(set, own, &group, &vectors)).transpose()
            });
            let scores = scores.collect::<Result<Vec<_>>>()?;
            for (at, &row) in group.rows.iter().enumerate() {
                let cells = scores.iter().map(|set| set.as_ref().map(|set| set[at]).into());
                added[row] = Some(cells.collect());
            }
            unscored.extend(model.is_none().then_some(group));
        }
        if let Some(first) = unscored.first() {
            let rows = count(unscored.iter().map(|group| group.rows.len()).sum(), "row");
            let cause = match by.is_empty() {
                true => "had too few rows to be trained".to_owned(),
                false => format!("was not trained on {}", assignments(&by, &first.key)),
            };
            job.warn(format!("the scores of {rows} are null: the detector {cause}"));
        }
        let columns: Vec<_> =
            sets.iter().map(|set| (score_column(set.0), DataType::Float64)).collect();
        write_extended(table, added, &columns, &job.out().join(SCORED))
    }
}
