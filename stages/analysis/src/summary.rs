//! The `table.summary` kind.

use std::collections::BTreeMap;

use anyhow::{Result, bail};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use waymark_kind::{Job, Kind, Output, ParamError, Port, Run, TABLE, Wiring, columns};
use waymark_table::{Cell, Table, Writer, conform};

use crate::filter::Filter;
use crate::format::count;
use crate::inference::groups::check_columns;
use crate::inference::output::{self, BY};
use crate::params::{List, default_confidence};
use crate::source::{NEXT, Source};
use crate::stats::Sample;
use crate::tables::{finite, key_of, positions};

const COLUMNS: &[(&str, &str)] = columns![
    BY,
    "metric": string = "The name of the column that the row summarises.",
    "n": int64 = "The values counted.",
    "missing": int64 = "The values left out as null, NaN or infinite.",
    "mean": float64 = "Their mean.",
    "sd": float64 = "Their standard deviation, with n - 1 degrees of freedom. Null for one value.",
    "low": float64 = "The lower end of the mean's Student t interval. Null for one value.",
    "high": float64 = "The upper end of that interval.",
    "min": float64 = "The least value.",
    "max": float64 = "The greatest value.",
];

/// Filters a table, groups its rows, and gives each group's mean with a Student t interval.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Summary {
    /// The rows to keep. By column: a value, a list, or a map of `in`, `not`, `at_least`,
    /// `at_most`, `above` and `below`.
    #[serde(default, rename = "where")]
    filter: Filter,
    /// The columns to group by. With none, the table is one group.
    #[serde(default)]
    by: List<String>,
    /// The columns to summarise. True counts as 1, so the mean of a flag is a rate.
    values: List<String>,
    /// The confidence level of the interval.
    #[serde(default = "default_confidence")]
    #[schemars(extend("exclusiveMinimum" = 0, "exclusiveMaximum" = 1))]
    confidence: f64,
}

impl Kind for Summary {
    const NAME: &'static str = "table.summary";
    const VERSION: u32 = 2;
    const INPUTS: &'static [Port] =
        &[Port::new("table", TABLE, "The table to summarise: Parquet, CSV or JSONL.")];
    const OUTPUTS: &'static [Output] =
        &[Output::table("summary.parquet", "One row for each group and value column.", COLUMNS)];

    fn check(&self, inputs: &Wiring) -> Result<(), ParamError> {
        check_columns(inputs, "values", &self.values)?;
        output::check(self, &self.filter, &self.by, inputs)
    }

    fn columns(&self, file: &str, _inputs: &Wiring) -> Option<Vec<String>> {
        output::header(Self::OUTPUTS, file, &self.by)
    }
}

struct Group {
    /// The number of its first row.
    first: usize,
    rows: u64,
    /// One for each of `values`.
    samples: Vec<Sample>,
}

impl Run for Summary {
    fn run(&self, job: &Job) -> Result<()> {
        let source = Source::open(job, "table")?;
        let (by, values) =
            (positions(&source.header, &self.by)?, positions(&source.header, &self.values)?);
        let mut groups = BTreeMap::<Vec<Cell>, Group>::new();
        let warning = source.scan(&self.filter, &self.by, &self.values, |row| {
            if row.kept {
                let empty = || Group {
                    first: row.number,
                    rows: 0,
                    samples: vec![Sample::default(); values.len()],
                };
                let key = key_of(row.cells, &by);
                let group = match groups.get_mut(&*key) {
                    Some(group) => group,
                    None => groups.entry(key.into_owned()).or_insert_with(empty),
                };
                group.rows += 1;
                for (sample, &column) in group.samples.iter_mut().zip(&values) {
                    finite(&row.cells[column], row.part, column)?
                        .into_iter()
                        .for_each(|value| sample.add(value));
                }
            }
            NEXT
        });
        match warning.map_err(|error| source.locate(error))? {
            Some(warning) if groups.is_empty() => bail!(warning),
            Some(warning) => job.warn(warning),
            None => {}
        }
        for (index, name) in self.values.iter().enumerate() {
            let missing: u64 =
                groups.values().map(|group| group.rows - group.samples[index].n()).sum();
            if missing > 0 {
                let rows = count(missing as usize, "row");
                job.warn(format!("`{name}` is null or not finite in {rows}, counted in `missing`"));
            }
        }

        let (mut figures, mut firsts) =
            (Table::new(COLUMNS[1..].iter().map(|column| column.0)), Vec::new());
        for Group { first, rows, samples } in groups.into_values() {
            for (name, sample) in self.values.iter().zip(samples) {
                let (low, high) = sample.interval(self.confidence).unzip();
                let (min, max) = sample.range().unzip();
                let (n, mean, sd) = (sample.n(), sample.mean(), sample.sd());
                figures.rows.push(waymark_table::row![
                    name.as_str(),
                    n,
                    rows - n,
                    mean,
                    sd,
                    low,
                    high,
                    min,
                    max
                ]);
                firsts.push(first.try_into()?);
            }
        }
        // The groups are named by their first rows' own values, which so keep their types.
        let keys = (!self.by.is_empty()).then(|| source.rows_at(firsts, &self.by)).transpose()?;
        let keys = self
            .by
            .iter()
            .filter_map(|name| Some((&**name, keys.as_ref()?.column_by_name(name)?.clone())));
        let arrays = figures.to_batch()?.columns().to_vec();
        let summary = conform(
            &Self::OUTPUTS[0],
            keys.chain(figures.columns.iter().map(String::as_str).zip(arrays)),
        )?;
        Writer::write_all(job.out().join(Self::OUTPUTS[0].path), &summary)
    }
}
