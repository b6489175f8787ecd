//! Inferring the type of a column of text.

use crate::cell::{Cell, CellType};

/// What spreadsheets, R and pandas write for a missing number.
const MISSING: &[&str] = &["", "na", "n/a", "#n/a", "null", "none", "-"];

/// A number whose comma may be a decimal point or may mark thousands.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct AmbiguousNumber {
    /// Its position in the column.
    pub row: usize,
    /// The cause, and how to fix it.
    pub message: String,
}

/// Types a column as a whole: as booleans or numbers if every value is one, else as text. An
/// empty value is null. Decimal commas are read unless the file's `separator` is a comma.
pub fn typed_column(values: Vec<String>, separator: char) -> Result<Vec<Cell>, AmbiguousNumber> {
    let mut guess = Guess::new(separator);
    values.iter().enumerate().for_each(|(row, text)| guess.add(text, row));
    let (notation, _) = guess.finish(false)?;
    Ok(values.into_iter().map(|text| notation.cell(text)).collect())
}

/// Whether `text` is a number only if its comma is a decimal point.
pub(crate) fn has_decimal_comma(text: &str) -> bool {
    text.contains(',') && number(text, ',', '.').is_some() && number(text, '.', ',').is_none()
}

/// How the values of a column are written.
#[derive(Clone, Copy)]
pub(crate) enum Notation {
    DecimalPoint,
    DecimalComma,
    Flag,
    Text,
}

impl Notation {
    /// The value, unless `text` is none in this notation.
    fn read(self, text: &str) -> Option<Cell> {
        let value = match self {
            Self::DecimalPoint => number(text, '.', ','),
            Self::DecimalComma => number(text, ',', '.'),
            Self::Flag => text.to_ascii_lowercase().parse().ok().map(Cell::Bool),
            Self::Text => return None,
        };
        value.or_else(|| means_missing(text).then_some(Cell::Null))
    }

    pub fn cell(self, text: String) -> Cell {
        self.read(&text).unwrap_or_else(|| (!text.is_empty()).then_some(text).into())
    }
}

/// What the values of a column have shown of its type so far.
#[derive(Clone)]
pub(crate) struct Guess {
    /// The type in each of [`Self::NOTATIONS`], as long as every value fits it.
    types: [Option<CellType>; 3],
    blank: bool,
    has_comma: bool,
    /// The first value that is one number with a decimal point and another with a decimal comma.
    ambiguous: Option<AmbiguousNumber>,
}

impl Guess {
    const NOTATIONS: [Notation; 3] =
        [Notation::DecimalPoint, Notation::DecimalComma, Notation::Flag];

    pub fn new(separator: char) -> Self {
        let types = [true, separator != ',', true].map(|open| open.then(CellType::default));
        Self { types, blank: true, has_comma: false, ambiguous: None }
    }

    pub fn add(&mut self, text: &str, row: usize) {
        self.blank &= text.is_empty();
        self.has_comma |= text.contains(',');
        let cells: [_; 3] = std::array::from_fn(|at| {
            let mut known = self.types[at].take()?;
            let cell = Self::NOTATIONS[at].read(text)?;
            known.add(&cell);
            self.types[at] = Some(known);
            Some(cell)
        });
        if let ([Some(one), Some(other), _], None) = (&cells, &self.ambiguous)
            && one != other
        {
            let message = format!(
                "`{text}` could be {one} or {other}; write numbers with a decimal point and no \
                 thousands separator"
            );
            self.ambiguous = Some(AmbiguousNumber { row, message });
        }
    }

    pub fn is_blank(&self) -> bool {
        self.blank
    }

    /// The column's notation, in a file whose other columns may have `decimal_commas`. Beside
    /// those, `1.200` may well be twelve hundred.
    pub fn finish(self, decimal_commas: bool) -> Result<(Notation, CellType), AmbiguousNumber> {
        let holds = |known: &CellType| {
            known.data_type().is_ok_and(|own| !own.is_null() && !own.is_string())
        };
        let mut types = self.types.map(|known| known.filter(holds));
        types[1].take_if(|_| !(decimal_commas || self.has_comma));
        if let ([Some(_), Some(_), _], Some(fault)) = (&types, self.ambiguous) {
            return Err(fault);
        }
        let mut fitting = Self::NOTATIONS.into_iter().zip(types);
        let text = if self.blank { CellType::default() } else { CellType::TEXT };
        Ok(fitting
            .find_map(|(notation, known)| Some((notation, known?)))
            .unwrap_or((Notation::Text, text)))
    }
}

fn means_missing(text: &str) -> bool {
    MISSING.iter().any(|word| text.eq_ignore_ascii_case(word))
}

/// Whether a cell is a number, or would have been read as one in a column of numbers.
pub(crate) fn is_numeric(cell: &Cell) -> bool {
    match cell {
        Cell::Text(text) => number(text, '.', ',').or_else(|| number(text, ',', '.')).is_some(),
        other => matches!(other, Cell::Int(_) | Cell::Float(_)),
    }
}

/// Whether a cell is null, or would have been read as null in a column of numbers.
pub(crate) fn is_missing(cell: &Cell) -> bool {
    *cell == Cell::Null || cell.as_str().is_some_and(means_missing)
}

fn number(text: &str, point: char, thousands: char) -> Option<Cell> {
    if let (Ok(value), true) = (text.parse(), text.starts_with(|c| ('1'..='9').contains(&c))) {
        return Some(Cell::Int(value));
    }
    // The commonest case, which needs no copy.
    if let (Some((whole, _)), '.') = (text.split_once('.'), point)
        && !(whole.len() > 1 && whole.starts_with('0'))
        && text.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.')
    {
        return text.parse().ok().map(Cell::Float);
    }
    let (sign, digits) = match text.strip_prefix(['-', '−']) {
        Some(rest) => ("-", rest),
        None => ("", text.strip_prefix('+').unwrap_or(text)),
    };
    let (whole, fraction) = digits.split_at(digits.find(point).unwrap_or(digits.len()));
    let groups: Vec<&str> = whole.split([thousands, '\u{A0}', '\u{202F}']).collect();
    let grouped = (1..=3).contains(&groups[0].len()) && groups[1..].iter().all(|g| g.len() == 3);
    let whole = groups.concat();
    // `007` is a code, and reading it as 7 would lose that.
    let padded = whole.starts_with('0') && whole[1..].starts_with(|c: char| c.is_ascii_digit());
    if (groups.len() > 1 && !grouped) || padded || whole.starts_with(['+', '-']) {
        return None;
    }
    let plain = format!("{sign}{whole}{}", fraction.replacen(point, ".", 1));
    if fraction.is_empty() && whole.bytes().all(|byte| byte.is_ascii_digit()) {
        // One that is too long for an integer is an id, whose last digits a float would drop.
        let is_telephone = text.starts_with('+') && whole.len() > 8;
        return plain.parse().ok().filter(|_| !is_telephone).map(Cell::Int);
    }
    // No program writes a number as `12345e6` or `1e999`, but a short hash may look so.
    let value: f64 = plain.parse().ok()?;
    let is_hash = plain.split_once(['e', 'E']).is_some_and(|(mantissa, exponent)| {
        let digits = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
        digits(mantissa) && digits(exponent) && (mantissa.len() > 3 || value.is_infinite())
    });
    (!is_hash).then_some(Cell::Float(value))
}
