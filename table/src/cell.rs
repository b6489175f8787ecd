//! One value of a table, and conversions to and from Arrow arrays.

use std::cmp::Ordering;
use std::fmt;
use std::sync::Arc;

use anyhow::{Result, bail};
use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int64Type, UInt64Type};
use arrow_array::{
    Array, ArrayRef, ArrowPrimitiveType, BooleanArray, Float64Array, Int64Array, ListArray,
    NullArray, StringArray, make_array,
};
use arrow_buffer::{NullBuffer, OffsetBuffer};
use arrow_cast::display::ArrayFormatter;
use arrow_schema::DataType;
use serde_json::Value;

/// One value of a table. Cells have a total order in which `1` equals `1.0`.
#[derive(Debug, Clone)]
pub enum Cell {
    /// A missing value.
    Null,
    /// True or false.
    Bool(bool),
    /// A whole number.
    Int(i64),
    /// A number.
    Float(f64),
    /// Text.
    Text(String),
    /// A list of values.
    List(Vec<Cell>),
}

impl Cell {
    /// The value as a number. True is 1, so that the mean of a flag is a rate.
    pub fn as_f64(&self) -> Option<f64> {
        match self {
            Self::Bool(value) => Some(u8::from(*value).into()),
            Self::Int(value) => Some(*value as f64),
            Self::Float(value) => Some(*value),
            _ => None,
        }
    }

    /// The value, if it is text.
    pub fn as_str(&self) -> Option<&str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }

    /// The value as JSON, in which a number that is not finite is null.
    pub fn to_json(&self) -> Value {
        match self {
            Self::Null => Value::Null,
            Self::Bool(value) => (*value).into(),
            Self::Int(value) => (*value).into(),
            Self::Float(value) => (*value).into(),
            Self::Text(text) => text.as_str().into(),
            Self::List(items) => items.iter().map(Self::to_json).collect(),
        }
    }

    fn rank(&self) -> u8 {
        match self {
            Self::Null => 0,
            Self::Bool(_) => 1,
            Self::Int(_) | Self::Float(_) => 2,
            Self::Text(_) => 3,
            Self::List(_) => 4,
        }
    }
}

impl Ord for Cell {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        let numbers = |a: f64, b: f64| a.partial_cmp(&b).unwrap_or(a.is_nan().cmp(&b.is_nan()));
        match (self, other) {
            (Self::Bool(a), Self::Bool(b)) => a.cmp(b),
            (Self::Int(a), Self::Int(b)) => a.cmp(b),
            (Self::Float(a), Self::Float(b)) => numbers(*a, *b),
            (Self::Int(a), Self::Float(b)) => {
                numbers(*a as f64, *b).then(i128::from(*a).cmp(&(*b as i128)))
            }
            (Self::Float(_), Self::Int(_)) => other.cmp(self).reverse(),
            (Self::Text(a), Self::Text(b)) => a.cmp(b),
            (Self::List(a), Self::List(b)) => a.cmp(b),
            _ => self.rank().cmp(&other.rank()),
        }
    }
}

impl PartialOrd for Cell {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Cell {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Cell {}

impl fmt::Display for Cell {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => Ok(()),
            Self::Bool(value) => value.fmt(f),
            Self::Int(value) => value.fmt(f),
            Self::Float(value) => value.fmt(f),
            Self::Text(text) => text.fmt(f),
            Self::List(_) => self.to_json().fmt(f),
        }
    }
}

/// A row of [`Cell`]s from values of any types that convert, as in `row![3, "name", Some(0.5)]`.
#[macro_export]
macro_rules! row {
    ($($value:expr),* $(,)?) => { vec![$($crate::Cell::from($value)),*] };
}

macro_rules! cell_from {
    ($($source:ty => $make:expr,)*) => {$(
        impl From<$source> for Cell {
            fn from(value: $source) -> Self {
                $make(value)
            }
        }
    )*};
}

cell_from! {
    bool => Cell::Bool,
    i64 => Cell::Int,
    i32 => |value| Cell::Int(i64::from(value)),
    u32 => |value| Cell::Int(i64::from(value)),
    u64 => |value: u64| i64::try_from(value).map_or_else(|_| Cell::Text(value.to_string()), Cell::Int),
    usize => |value| Cell::from(value as u64),
    f64 => Cell::Float,
    String => Cell::Text,
    &str => |value| Cell::Text(String::from(value)),
}

impl<T: Into<Cell>> From<Option<T>> for Cell {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

impl<T: Into<Cell>> From<Vec<T>> for Cell {
    fn from(items: Vec<T>) -> Self {
        Self::List(items.into_iter().map(Into::into).collect())
    }
}

/// A JSON map becomes its text.
impl From<&Value> for Cell {
    fn from(value: &Value) -> Self {
        match value {
            Value::Null => Self::Null,
            Value::Bool(value) => Self::Bool(*value),
            Value::Number(number) if number.is_u64() => number.as_u64().into(),
            Value::Number(number) => number.as_i64().map_or(number.as_f64().into(), Self::Int),
            Value::String(text) => Self::Text(text.clone()),
            Value::Array(items) => Self::List(items.iter().map(Self::from).collect()),
            Value::Object(_) => Self::Text(value.to_string()),
        }
    }
}

/// The values of an array. Dates, structs and other values that have no cell become text, as do
/// whole numbers past 2^63, which are ids.
pub fn cells(array: &dyn Array) -> Result<Vec<Cell>> {
    fn numbers<T: ArrowPrimitiveType<Native: Into<Cell>>>(array: &dyn Array) -> Result<Vec<Cell>> {
        let wide = arrow_cast::cast(array, &T::DATA_TYPE)?;
        Ok(wide.as_primitive::<T>().iter().map(Cell::from).collect())
    }
    fn lists(items: impl Iterator<Item = Option<ArrayRef>>) -> Result<Vec<Cell>> {
        items.map(|item| Ok(item.map(|item| cells(&item)).transpose()?.into())).collect()
    }
    Ok(match array.data_type() {
        DataType::Null => vec![Cell::Null; array.len()],
        DataType::Boolean => array.as_boolean().iter().map(Cell::from).collect(),
        DataType::UInt64 => numbers::<UInt64Type>(array)?,
        data if data.is_integer() => numbers::<Int64Type>(array)?,
        data if data.is_floating() => numbers::<Float64Type>(array)?,
        DataType::Decimal128(..) => numbers::<Float64Type>(array)?,
        DataType::Utf8 => array.as_string::<i32>().iter().map(Cell::from).collect(),
        DataType::List(_) => lists(array.as_list::<i32>().iter())?,
        DataType::LargeList(_) => lists(array.as_list::<i64>().iter())?,
        DataType::FixedSizeList(..) => lists(array.as_fixed_size_list().iter())?,
        DataType::Dictionary(_, values) => cells(&arrow_cast::cast(array, values)?)?,
        // Named zones would need a database of them, and the instant is the same in UTC.
        DataType::Timestamp(unit, Some(zone)) if &**zone != "+00:00" => {
            let in_utc = DataType::Timestamp(*unit, Some("+00:00".into()));
            cells(&make_array(array.to_data().into_builder().data_type(in_utc).build()?))?
        }
        _ => {
            let format = ArrayFormatter::try_new(array, &Default::default())?;
            let text = |row| array.is_valid(row).then(|| format.value(row).to_string()).into();
            (0..array.len()).map(text).collect()
        }
    })
}

/// [`cells`], but with a decimal that no number holds as text, so that no two values become one.
pub fn exact_cells(array: &dyn Array) -> Result<Vec<Cell>> {
    if !matches!(array.data_type(), DataType::Decimal128(..)) {
        return cells(array);
    }
    let exact = |text: &str| {
        let text = if text.contains('.') {
            text.trim_end_matches('0').trim_end_matches('.')
        } else {
            text
        };
        let float =
            || text.parse().ok().filter(|value: &f64| value.to_string() == text).map(Cell::Float);
        text.parse().ok().map(Cell::Int).or_else(float).unwrap_or_else(|| text.into())
    };
    let texts = arrow_cast::cast(array, &DataType::Utf8)?;
    Ok(texts.as_string::<i32>().iter().map(|text| text.map(exact).into()).collect())
}

/// The narrowest type that holds all the cells that it has been given.
#[derive(Debug, Clone, Default)]
pub(crate) struct CellType {
    flags: bool,
    integers: bool,
    /// Whether some integer is one that a float cannot hold.
    long_integers: bool,
    floats: bool,
    text: bool,
    items: Option<Box<CellType>>,
}

impl CellType {
    pub const TEXT: Self = Self {
        flags: false,
        integers: false,
        long_integers: false,
        floats: false,
        text: true,
        items: None,
    };

    pub fn add(&mut self, cell: &Cell) {
        match cell {
            Cell::Null => {}
            Cell::Bool(_) => self.flags = true,
            Cell::Int(value) => {
                self.integers = true;
                self.long_integers |= *value as f64 as i128 != i128::from(*value);
            }
            Cell::Float(_) => self.floats = true,
            Cell::Text(_) => self.text = true,
            Cell::List(items) => {
                let known = self.items.get_or_insert_default();
                items.iter().for_each(|item| known.add(item));
            }
        }
    }

    pub fn data_type(&self) -> Result<DataType> {
        let numbers = self.integers || self.floats;
        Ok(match self {
            Self { items: Some(_), .. } if numbers || self.flags || self.text => {
                bail!("it mixes lists and single values")
            }
            Self { items: Some(items), .. } => DataType::new_list(items.data_type()?, true),
            Self { text: true, .. } | Self { floats: true, long_integers: true, .. } => {
                DataType::Utf8
            }
            Self { flags: true, .. } if numbers => DataType::Utf8,
            Self { flags: true, .. } => DataType::Boolean,
            Self { floats: true, .. } => DataType::Float64,
            Self { integers: true, .. } => DataType::Int64,
            _ => DataType::Null,
        })
    }
}

/// An array of the narrowest type that holds every value. Mixed scalars become text.
pub fn to_array<'a>(values: impl IntoIterator<Item = &'a Cell>) -> Result<ArrayRef> {
    let values: Vec<&Cell> = values.into_iter().collect();
    let (mut known, each) = (CellType::default(), values.iter());
    values.iter().for_each(|cell| known.add(cell));
    Ok(match known.data_type()? {
        DataType::Null => Arc::new(NullArray::new(values.len())),
        DataType::Boolean => Arc::new(
            each.map(|cell| cell.as_f64().map(|flag| flag > 0.0)).collect::<BooleanArray>(),
        ),
        DataType::Int64 => {
            let int = |cell: &&Cell| if let Cell::Int(value) = cell { Some(*value) } else { None };
            Arc::new(each.map(int).collect::<Int64Array>())
        }
        DataType::Float64 => Arc::new(each.map(|cell| cell.as_f64()).collect::<Float64Array>()),
        DataType::List(field) => {
            let lists =
                each.map(|cell| if let Cell::List(items) = cell { &items[..] } else { &[] });
            let items = to_array(lists.clone().flatten().collect::<Vec<_>>())?;
            let offsets = OffsetBuffer::from_lengths(lists.map(<[Cell]>::len));
            let valid: NullBuffer = values.iter().map(|cell| cell.rank() != 0).collect();
            Arc::new(ListArray::try_new(field, offsets, items, Some(valid))?)
        }
        _ => {
            let text = |cell: &&Cell| (cell.rank() != 0).then(|| cell.to_string());
            Arc::new(each.map(text).collect::<StringArray>())
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_in_a_named_zone_is_read_in_utc() {
        let times =
            arrow_array::TimestampSecondArray::from(vec![86_400]).with_timezone("Europe/Oslo");
        assert_eq!(cells(&times).unwrap(), ["1970-01-02T00:00:00Z".into()]);
    }
}
