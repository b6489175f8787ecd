//! Text as the commands print it.

use std::io::Write;

/// Prints a line on standard error. A closed one must not end a week's run.
pub fn say(line: &str) {
    let _ = std::io::stderr().write_all(format!("{line}\n").as_bytes());
}

/// A time at the precision that a person cares for: `0.4s`, `12s`, `3m 05s`, `2h 10m`.
pub fn duration(seconds: f64) -> String {
    let whole = seconds.round() as u64;
    match whole {
        _ if seconds < 9.95 => format!("{seconds:.1}s"),
        ..60 => format!("{whole}s"),
        60..3600 => format!("{}m {:02}s", whole / 60, whole % 60),
        _ => format!("{}h {:02}m", whole / 3600, whole % 3600 / 60),
    }
}

/// `1 job`, `2 jobs`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Writes `rows` with their columns lined up.
pub fn columns(out: &mut dyn Write, indent: &str, rows: &[Vec<String>]) -> std::io::Result<()> {
    let mut widths = vec![0; rows.iter().map(Vec::len).max().unwrap_or(0)];
    for row in rows {
        widths
            .iter_mut()
            .zip(row)
            .for_each(|(width, cell)| *width = cell.chars().count().max(*width).min(200));
    }
    rows.iter().try_for_each(|row| {
        let cells: Vec<_> =
            row.iter().zip(&widths).map(|(cell, width)| format!("{cell:width$}")).collect();
        writeln!(out, "{indent}{}", cells.join("  ").trim_end())
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn durations_round_up_into_the_next_unit() {
        let shown = [0.04, 9.96, 59.6, 185.0, 7830.0].map(super::duration);
        assert_eq!(shown, ["0.0s", "10s", "1m 00s", "3m 05s", "2h 10m"]);
    }
}
