//! The `activations.probe` kind.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;
use waymark_kind::{Kind, Output, ParamError, Port, TABLE, Wiring, columns};

use crate::generate::with_input_columns;

/// Fits a linear probe from hidden states to a label, and scores it by cross-validation, beside the
/// same probe on shuffled labels.
///
/// The probe is ridge regression on standardised states. For classes, it regresses on their
/// indicators and takes the largest.
#[derive(Debug, Clone, SmartDefault, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct LinearProbe {
    /// The column to predict. Rows in which it is null are left out.
    #[default("label")]
    pub label: String,
    /// Whether the labels are classes. Left out, they are unless they are numbers.
    pub classify: Option<bool>,
    /// The columns whose every combination gets a probe of its own.
    #[default(["epoch", "layer", "position"].map(String::from).into())]
    pub by: Vec<String>,
    /// A column whose rows of one value stay in one fold, so that none is tested on its like.
    pub group: Option<String>,
    /// The number of folds.
    #[default(5)]
    #[schemars(range(min = 2, max = 1000))]
    pub folds: u32,
    /// The weight of the squared coefficients, beside the sum of squared errors.
    #[default(1.0)]
    #[schemars(extend("exclusiveMinimum" = 0))]
    pub penalty: f64,
    /// The seed of the folds and of the shuffle.
    pub seed: u64,
}

impl LinearProbe {
    /// The output's columns. It fails if a name of `by` clashes.
    pub fn output_columns(&self) -> Result<Vec<String>, ParamError> {
        let own = Vec::from_iter(Self::OUTPUTS[0].column_names());
        with_input_columns("activations", &[], &self.by, &own).map_err(|fault| fault.under("by"))
    }
}

impl Kind for LinearProbe {
    const NAME: &'static str = "activations.probe";
    const VERSION: u32 = 1;
    const INPUTS: &'static [Port] = &[Port::new(
        "activations",
        TABLE,
        "Rows with a list of numbers as their `state`, as `model.activations` writes them.",
    )
    .needs(&["state"])];
    const OUTPUTS: &'static [Output] = &[Output::table(
        "probes.parquet",
        "One row a probe, in the order of `by`.",
        columns![
            "*": any = "The columns of `by`.",
            "rows": int64 = "The rows that have a label.",
            "metric": string = "`accuracy` for classes, and else `r2`.",
            "score": float64 =
                "The metric of every row's prediction by the probe that did not see its fold; null if the numbers are all equal.",
            "control": float64 = "The same, with the labels shuffled between the rows.",
            "selectivity": float64 = "`score` less `control`.",
        ],
    )];

    fn check(&self, inputs: &Wiring) -> Result<(), ParamError> {
        let by = self.by.iter().map(|column| ("by", column));
        let group = self.group.iter().map(|column| ("group", column));
        for (name, column) in by.chain(group).chain([("label", &self.label)]) {
            inputs.require_column("activations", column, [name])?;
        }
        self.output_columns().map(drop)
    }

    fn columns(&self, _file: &str, _inputs: &Wiring) -> Option<Vec<String>> {
        self.output_columns().ok()
    }
}
