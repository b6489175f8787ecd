//! From a table's rows to the points that a plot draws.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};
use waymark_table::{Cell, Table};

use super::marks::PALETTE;
use super::{Band, Plot, Shape};
use crate::stats::Sample;
use crate::tables::{finite, pick, positions, refuse_slip, telling_column};
use crate::words::{count, label, percent};

/// Lines outnumber colours, since they have dashes too.
const MOST_LINES: usize = 48;
const MOST_CATEGORIES: usize = 300;
const MOST_DOTS: usize = 10_000;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Point {
    /// A value, or the position of a category.
    pub x: f64,
    pub y: f64,
    pub band: Option<(f64, f64)>,
}

/// The points of one `y` column in one group of rows. In a heat map, one row of cells.
pub struct Series {
    /// The group's values, in words.
    pub group: String,
    /// The group's place among those of the whole table, so that a filter does not change colours.
    pub rank: usize,
    /// The position of the column in `y`.
    pub column: usize,
    pub points: Vec<Point>,
}

#[derive(Default)]
pub struct Data {
    pub series: Vec<Series>,
    /// The labels of x, if it is not a scale.
    pub categories: Option<Vec<String>>,
    /// How rows became points, for the caption.
    pub method: Option<String>,
    /// What could not be drawn.
    pub left_out: Option<String>,
}

/// One value to plot.
struct Reading<'a> {
    x: f64,
    y: f64,
    row: &'a [Cell],
}

/// The distinct keys and their positions. Text keeps the order of the table, as `small`, `medium`,
/// `large` should; anything else is sorted.
fn ranks(keys: impl Iterator<Item = Vec<Cell>>) -> BTreeMap<Vec<Cell>, usize> {
    let mut ranks = BTreeMap::new();
    for key in keys {
        let next = ranks.len();
        ranks.entry(key).or_insert(next);
    }
    if ranks.keys().flatten().all(|cell| cell.as_str().is_none()) {
        ranks.values_mut().enumerate().for_each(|(rank, slot)| *slot = rank);
    }
    ranks
}

fn labels(ranks: &BTreeMap<Vec<Cell>, usize>) -> Vec<String> {
    let mut labels = vec![String::new(); ranks.len()];
    for (key, &rank) in ranks {
        labels[rank] = key.iter().map(label).collect::<Vec<_>>().join(", ");
    }
    labels
}

impl Data {
    pub fn of(plot: &Plot, table: &Table, rows: &[&[Cell]]) -> Result<Self> {
        let (groups, values) = match plot.shape {
            Shape::Heatmap => (&plot.y[..], &plot.color[..]),
            Shape::Histogram => (&plot.color[..], std::slice::from_ref(&plot.x)),
            _ => (&plot.color[..], &plot.y[..]),
        };
        let (x, group_at, value_at) =
            (table.column(&plot.x)?, positions(table, groups)?, positions(table, values)?);
        let bounds = positions(table, plot.bounds.as_ref().map_or(&[][..], |bounds| bounds))?;
        let scaled = plot.x_log || plot.x_limits != [None; 2] || !plot.x_lines.is_empty();
        let discrete = match plot.shape {
            Shape::Bar | Shape::Heatmap => true,
            Shape::Histogram => false,
            _ => !scaled && rows.iter().any(|row| matches!(row[x], Cell::Text(_) | Cell::Bool(_))),
        };
        if discrete && matches!(plot.shape, Shape::Line | Shape::Scatter) {
            refuse_slip(table, x)?;
        }
        let categories = discrete.then(|| ranks(rows.iter().map(|row| pick(row, &[x]))));
        let found = categories.as_ref().map_or(0, BTreeMap::len);
        ensure!(
            found <= MOST_CATEGORIES,
            "`{}` has {found} values; {MOST_CATEGORIES} fit an axis",
            plot.x
        );
        let group_ranks = ranks(table.rows.iter().map(|row| pick(row, &group_at)));

        let (mut readings, mut skipped) = (BTreeMap::<(usize, usize), Vec<Reading>>::new(), 0);
        let log_values = plot.y_log && plot.shape != Shape::Histogram;
        for &row in rows {
            let x = match &categories {
                Some(categories) => Some(categories[&row[x..=x]] as f64),
                None => finite(&row[x], table, x)?.filter(|x| !plot.x_log || *x > 0.0),
            };
            let rank = group_ranks[&pick(row, &group_at)];
            for (column, &at) in value_at.iter().enumerate() {
                // A zero counts in its mean even on a log axis, or the mean would be too high.
                let drawable = |y: &f64| !(log_values && plot.shape == Shape::Scatter) || *y > 0.0;
                match x.zip(finite(&row[at], table, at)?.filter(drawable)) {
                    Some((x, y)) => {
                        readings.entry((rank, column)).or_default().push(Reading { x, y, row })
                    }
                    None => skipped += 1,
                }
            }
        }
        let most = match plot.shape {
            Shape::Heatmap => MOST_CATEGORIES,
            Shape::Line => MOST_LINES,
            _ => PALETTE.len(),
        };
        let found = readings.len();
        ensure!(
            found <= most,
            "it has {found} series, and {most} can be told apart; narrow `where`"
        );

        let mut all: Vec<_> = readings.values_mut().map(Vec::as_mut_slice).collect();
        let (points, method) = match plot.shape {
            Shape::Scatter => dots(&all),
            Shape::Histogram => bins(plot, &all),
            _ => means(plot, table, &bounds, &mut all)?,
        };
        let (names, mut series) = (labels(&group_ranks), Vec::new());
        for (&(rank, column), mut points) in readings.keys().zip(points) {
            if log_values {
                skipped += points.extract_if(.., |point| point.y <= 0.0).count();
            }
            let group = names[rank].clone();
            series.extend((!points.is_empty()).then_some(Series { group, rank, column, points }));
        }
        let cause = if plot.x_log || log_values {
            "null, not finite or not above 0"
        } else {
            "null or not finite"
        };
        let left_out =
            (skipped > 0).then(|| format!("{} left out as {cause}", count(skipped, "value")));
        Ok(Self { series, categories: categories.as_ref().map(labels), method, left_out })
    }
}

/// Each series' points, and how they were made.
type Reduced = (Vec<Vec<Point>>, Option<String>);

fn dots(series: &[&mut [Reading]]) -> Reduced {
    let total: usize = series.iter().map(|readings| readings.len()).sum();
    let share = MOST_DOTS as f64 / total as f64;
    // Multiples of the golden ratio sample evenly without keeping step with a sweep's period.
    let kept = |index: usize| (index as f64 * 0.618_033_988_749_895).fract() < share;
    let thin = |readings: &&mut [Reading]| {
        let readings = readings.iter().enumerate().filter(|(index, _)| kept(*index));
        readings.map(|(_, &Reading { x, y, .. })| Point { x, y, band: None }).collect::<Vec<_>>()
    };
    let points: Vec<_> = series.iter().map(thin).collect();
    let shown: usize = points.iter().map(Vec::len).sum();
    (points, (shown < total).then(|| format!("An even sample of {shown} of {total} points.")))
}

/// Each series as the outline of its histogram.
fn bins(plot: &Plot, series: &[&mut [Reading]]) -> Reduced {
    let warp = |x: f64| if plot.x_log { x.log10() } else { x };
    let unwarp = |x: f64| if plot.x_log { 10f64.powf(x) } else { x };
    let all: Sample =
        series.iter().flat_map(|readings| readings.iter().map(|each| warp(each.x))).collect();
    let Some((min, max)) = all.range() else { return Reduced::default() };
    let rice = (2.0 * (all.n() as f64 / series.len() as f64).cbrt()).ceil() as usize;
    // Counts get a bin each, or bins would hold one count and two by turns.
    let whole =
        !plot.x_log && series.iter().all(|each| each.iter().all(|each| each.x.fract() == 0.0));
    let (low, high, n) = match plot.bins {
        None if whole => {
            let width = ((max - min + 1.0) / 60.0).ceil();
            let n = ((max - min + 1.0) / width).ceil();
            (min - 0.5, min - 0.5 + n * width, n as usize)
        }
        _ if min == max => (min - 0.5, max + 0.5, 1),
        bins => {
            let [low, high] = plot.x_limits.map(|end| end.map(warp));
            let (low, high) = (low.unwrap_or(min).max(min), high.unwrap_or(max).min(max));
            let (low, high) = if low < high { (low, high) } else { (min, max) };
            (low, high, bins.unwrap_or(rice.clamp(5, 60)))
        }
    };
    let outline = |readings: &&mut [Reading]| {
        let mut counts = vec![0usize; n];
        for x in readings.iter().map(|each| warp(each.x)).filter(|x| (low..=high).contains(x)) {
            counts[(((x - low) / (high - low) * n as f64) as usize).min(n - 1)] += 1;
        }
        let edge = |bin: usize| unwarp(low + (high - low) * bin as f64 / n as f64);
        let corners = counts.iter().enumerate().flat_map(|(bin, &count)| {
            let y = count as f64 / readings.len() as f64;
            [bin, bin + 1].map(|bin| Point { x: edge(bin), y, band: None })
        });
        corners.collect()
    };
    let method = format!("{} in {}.", count(all.n() as usize, "value"), count(n, "bin"));
    (series.iter().map(outline).collect(), Some(method))
}

fn means(
    plot: &Plot,
    table: &Table,
    bounds: &[usize],
    series: &mut [&mut [Reading]],
) -> Result<Reduced> {
    let seed = table.column("seed").ok();
    let (mut sizes, mut mixed, mut reduced) = (BTreeSet::new(), None, Vec::new());
    for readings in series {
        readings.sort_by(|a, b| a.x.total_cmp(&b.x));
        let mut points = Vec::new();
        for group in readings.chunk_by(|a, b| a.x == b.x) {
            sizes.insert(group.len());
            let mut seen = BTreeMap::new();
            let twins = group.iter().find_map(|each| {
                Some((seen.insert(seed.map(|at| &each.row[at]), each.row)?, each.row))
            });
            mixed = mixed.or(twins.map(|(a, b)| telling_column(table, a, b)));

            let sample: Sample = group.iter().map(|each| each.y).collect();
            let y = sample.mean().unwrap_or_default();
            let band = match (bounds, plot.band) {
                (&[low, high], _) => {
                    ensure!(
                        group.len() == 1,
                        "`bounds` needs one row a point; narrow `where` or add `color`"
                    );
                    let end = |at: usize| finite(&group[0].row[at], table, at);
                    end(low)?.zip(end(high)?)
                }
                (_, Band::Interval) => sample.interval(plot.confidence),
                (_, Band::Range) => sample.range().filter(|_| group.len() > 1),
                (_, Band::Sd) => sample.sd().map(|sd| (y - sd, y + sd)),
                (_, Band::None) => None,
            };
            points.push(Point { x: group[0].x, y, band });
        }
        reduced.push(points);
    }

    let (&least, &most) = sizes.first().zip(sizes.last()).unwrap_or((&1, &1));
    let size = if least == most { most.to_string() } else { format!("{least} to {most}") };
    // Saying what the rows differ in exposes a forgotten `where` or `color`.
    let unit = match mixed {
        None => "seeds".to_owned(),
        Some(Some(column))
            if !plot.y.iter().chain(plot.color.iter()).any(|shown| shown == column) =>
        {
            format!("rows that differ in {column}")
        }
        Some(_) => "rows".to_owned(),
    };
    let band = match plot.band {
        _ if plot.shape == Shape::Heatmap => String::new(),
        Band::Interval => format!(", with its {} interval", percent(plot.confidence)),
        Band::Range => ", with their range".to_owned(),
        Band::Sd => ", with one standard deviation either way".to_owned(),
        Band::None => String::new(),
    };
    let given = plot
        .bounds
        .as_ref()
        .map(|[low, high]| format!("Intervals are the columns {low} and {high}."));
    Ok((reduced, given.or((most > 1).then(|| format!("Mean of {size} {unit}{band}.")))))
}
