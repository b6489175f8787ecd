//! A fitted detector, and the file that holds it.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use forust_ml::GradientBooster;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use waymark_table::open_text;

use super::trees::{self, is_valid};
use super::vectors::Vectors;
use crate::inference::groups::Group;
use crate::stats::logistic::Logistic;

pub const FORMAT: u32 = 1;

/// The content of `detector.json`.
#[derive(Serialize, Deserialize)]
pub struct Detector {
    pub format: u32,
    pub label: String,
    pub by: Vec<String>,
    /// Each set's columns, in the order in which its trees number them.
    pub features: BTreeMap<String, Vec<String>>,
    /// The sets that have regressions in the place of trees.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub linear: Vec<String>,
    /// One for each group that had enough rows.
    pub models: Vec<Model>,
}

#[derive(Serialize, Deserialize)]
pub struct Model {
    /// The group's values of `by`.
    pub group: Vec<Value>,
    /// By feature set.
    pub boosters: BTreeMap<String, GradientBooster>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub regressions: BTreeMap<String, Logistic>,
}

impl Detector {
    pub fn read(path: &Path) -> Result<Self> {
        let mut text = String::new();
        open_text(path)?.read_to_string(&mut text)?;
        Self::parse(&text).with_context(|| {
            format!("{} is not a detector as `detector.train` writes it", path.display())
        })
    }

    fn parse(text: &str) -> Result<Self> {
        #[derive(Deserialize)]
        struct Head {
            format: u32,
        }
        let Head { format } = serde_json::from_str(text)?;
        ensure!(format == FORMAT, "it has format {format}, and this version reads {FORMAT}");
        let detector: Self = serde_json::from_str(text)?;
        for (set, columns) in &detector.features {
            for model in &detector.models {
                let linear = detector.linear.contains(set);
                ensure!(
                    linear == model.regressions.contains_key(set),
                    "`linear` is wrong about `{set}`"
                );
                let valid = linear
                    || model.boosters.get(set).is_some_and(|own| is_valid(own, columns.len()));
                ensure!(valid, "the trees of `{set}` do not fit its features");
            }
        }
        Ok(detector)
    }
}

impl Model {
    /// The probability that the label is true, for each row of `group`, by the `features` of `set`.
    pub fn predict(
        &self,
        set: &str,
        features: &[String],
        group: &Group,
        vectors: &Vectors,
    ) -> Result<Vec<f64>> {
        let Some(regression) = self.regressions.get(set) else {
            return Ok(trees::predict(&self.boosters[set], group, features));
        };
        let predict = |row: &Vec<f64>| {
            let (found, wanted) = (row.len(), regression.terms.len());
            ensure!(
                found == wanted,
                "the set `{set}` has {found} numbers a row, and had {wanted} in training"
            );
            Ok(regression.probability(row))
        };
        vectors[set].iter().map(predict).collect()
    }
}
