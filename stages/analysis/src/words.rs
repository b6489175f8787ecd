//! Numbers and lists as people read them.

use waymark_table::Cell;

/// `value` to `digits` significant digits, but with its whole part in full.
pub fn number(value: f64, digits: usize) -> String {
    let trim = |text: &str| match text.contains('.') {
        true => text.trim_end_matches('0').trim_end_matches('.').to_owned(),
        false => text.to_owned(),
    };
    if value == 0.0 || !value.is_finite() {
        return (value + 0.0).to_string();
    }
    let magnitude = value.abs().log10().floor() as i32;
    if (-4..12).contains(&magnitude) {
        let decimals = (digits as i32 - 1 - magnitude).max(0) as usize;
        return trim(&format!("{value:.decimals$}"));
    }
    let text = format!("{value:.*e}", digits - 1);
    let (mantissa, exponent) = text.split_once('e').expect("the format has an exponent");
    format!("{}e{exponent}", trim(mantissa))
}

/// A value as a label. Seven digits hide the noise of single precision.
pub fn label(cell: &Cell) -> String {
    match cell {
        Cell::Null => "null".to_owned(),
        Cell::Float(value) => number(*value, 7),
        other => other.to_string(),
    }
}

/// A value in a message, where text must be told from a number.
pub fn quoted(cell: &Cell) -> String {
    cell.as_str().map_or_else(|| label(cell), |text| format!("{:?}", cut(text, 40)))
}

/// As in `seed=0, epoch=4`.
pub fn assignments<'a>(names: &[String], cells: impl IntoIterator<Item = &'a Cell>) -> String {
    let pairs = names.iter().zip(cells).map(|(name, cell)| format!("{name}={}", label(cell)));
    pairs.collect::<Vec<_>>().join(", ")
}

/// As in `3 seeds`.
pub fn count(n: usize, noun: &str) -> String {
    format!("{n} {noun}{}", if n == 1 { "" } else { "s" })
}

/// As in `95%`.
pub fn percent(share: f64) -> String {
    format!("{}%", number(share * 100.0, 6))
}

/// `text` in at most `most` characters.
pub fn cut(text: &str, most: usize) -> String {
    if text.chars().nth(most).is_none() {
        return text.to_owned();
    }
    text.chars().take(most.saturating_sub(1)).chain(['…']).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_keep_their_whole_part_and_lose_their_noise() {
        let values = [0.1 + 0.2, -0.0, 225_808.4, 0.99996, 1.5e-7, -2e15, 100.0, f64::NAN];
        let expected = ["0.3", "0", "225808", "1", "1.5e-7", "-2e15", "100", "NaN"];
        assert_eq!(values.map(|value| number(value, 4)), expected);
    }
}
