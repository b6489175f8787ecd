//! Stacking the tables of a sweep into one.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use arrow_array::{RecordBatch, UInt32Array, new_null_array};
use arrow_schema::{DataType, Field, Schema};

use crate::{Cell, Writer, batches, cells, to_array};

/// Streams the Parquet files of `parts` into `out`, one below the other. Each part's cells fill
/// the new leading columns `labels`. A column that a part lacks is null there.
pub fn stack(labels: &[String], parts: &[(Vec<Cell>, PathBuf)], out: &Path) -> Result<()> {
    let values = (0..labels.len()).map(|index| to_array(parts.iter().map(|part| &part.0[index])));
    let values = values.collect::<Result<Vec<_>>>()?;
    let label_types = values.iter().map(|array| array.data_type().clone());
    let mut columns: Vec<(String, DataType)> = labels.iter().cloned().zip(label_types).collect();
    for (_, path) in parts {
        for field in batches(path, &[])?.schema().fields() {
            match columns.iter().position(|(name, _)| name == field.name()) {
                Some(index) if index < labels.len() => {}
                Some(index) => columns[index].1 = widest(&columns[index].1, field)?,
                None => columns.push((field.name().clone(), field.data_type().clone())),
            }
        }
    }
    let fields = columns.iter().map(|(name, data)| Field::new(name, data.clone(), true));
    let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));

    let mut writer = Writer::create(out, schema.clone())?;
    for (index, (own, path)) in parts.iter().enumerate() {
        for batch in batches(path, &[])? {
            let batch = batch?;
            let repeated = UInt32Array::from_value(index.try_into()?, batch.num_rows());
            let mut arrays = Vec::new();
            for ((name, values), own) in labels.iter().zip(&values).zip(own) {
                if let Some(existing) = batch.column_by_name(name) {
                    ensure!(
                        cells(existing)?.iter().all(|cell| cell.to_string() == own.to_string()),
                        "the table has a column `{name}` whose values are not the axis's; rename the axis"
                    );
                }
                arrays.push(arrow_select::take::take(values, &repeated, None)?);
            }
            for (name, data) in &columns[labels.len()..] {
                arrays.push(match batch.column_by_name(name) {
                    Some(array) => arrow_cast::cast(array, data).context(name.clone())?,
                    None => new_null_array(data, batch.num_rows()),
                });
            }
            writer.write(&RecordBatch::try_new(schema.clone(), arrays)?)?;
        }
    }
    writer.finish()
}

/// A type that holds the values of both `known` and `field`.
fn widest(known: &DataType, field: &Field) -> Result<DataType> {
    Ok(match (known, field.data_type()) {
        (a, b) if a == b => a.clone(),
        (DataType::Null, other) | (other, DataType::Null) => other.clone(),
        (a, b) if a.is_integer() && b.is_integer() => DataType::Int64,
        (a, b) if a.is_numeric() && b.is_numeric() => DataType::Float64,
        (a, b) if a.is_string() && b.is_string() => DataType::Utf8,
        (DataType::List(a), DataType::List(b)) => {
            DataType::new_list(widest(a.data_type(), b)?, true)
        }
        (a, b) => bail!("column `{}` holds {a} in one table and {b} in another", field.name()),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Table;

    fn stacked(label: &str, tables: [Table; 2]) -> Result<Table> {
        let folder = tempfile::tempdir()?;
        let mut parts = Vec::new();
        for (seed, table) in tables.iter().enumerate() {
            let path = folder.path().join(seed.to_string());
            table.write(&path)?;
            parts.push((vec![seed.into()], path));
        }
        stack(&[label.to_owned()], &parts, &folder.path().join("all"))?;
        Table::read(&folder.path().join("all"))
    }

    #[test]
    fn columns_are_united_and_widened() {
        let first = Table::of_row([("x", 1.into()), ("walk", vec![1, 2].into())]);
        let second = Table::of_row([("note", "b".into()), ("x", 0.5.into())]);
        let all = stacked("seed", [first, second]).unwrap();
        assert_eq!(all.columns, ["seed", "x", "walk", "note"]);
        assert_eq!(all.rows[0], [0.into(), 1.0.into(), vec![1, 2].into(), Cell::Null]);
        assert_eq!(all.rows[1], [1.into(), 0.5.into(), Cell::Null, "b".into()]);
    }

    #[test]
    fn a_column_named_as_the_axis_must_agree_with_it() {
        let table = |seed: i32| Table::of_row([("seed", seed.into())]);
        assert_eq!(stacked("seed", [table(0), table(1)]).unwrap().columns, ["seed"]);
        let error = stacked("seed", [table(0), table(7)]).unwrap_err();
        assert!(error.to_string().contains("rename the axis"));
    }
}
