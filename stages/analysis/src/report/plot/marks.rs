//! Lines, bars, dots and histograms.

use super::axis::Axis;
use super::frame::{Card, Frame};
use super::series::{Data, Point, Series};
use super::{Plot, Shape};
use crate::report::svg::{Ink, MUTED, Svg, TEXT, Xy};

/// Blue and orange come first, as the pair that most kinds of colour blindness tell apart.
pub const PALETTE: [Ink; 12] = [
    Ink("series1", "#2670c9"),
    Ink("series2", "#d9661f"),
    Ink("series3", "#16916f"),
    Ink("series4", "#b04fa8"),
    Ink("series5", "#a88600"),
    Ink("series6", "#2a9fba"),
    Ink("series7", "#c4404f"),
    Ink("series8", "#6e7781"),
    Ink("series9", "#6f52d4"),
    Ink("series10", "#6b9420"),
    Ink("series11", "#96603a"),
    Ink("series12", "#e0709f"),
];
const DASHES: [&str; 5] = ["none", "7 4", "2 3", "9 3 2 3", "14 5"];

/// How a series is told from the others.
#[derive(Clone, Copy)]
struct Pen {
    ink: Ink,
    dash: &'static str,
}

impl Pen {
    fn new(color: usize, dash: usize) -> Self {
        let dash = DASHES[(dash + color / PALETTE.len()) % DASHES.len()];
        Self { ink: PALETTE[color % PALETTE.len()], dash }
    }

    fn line(self) -> String {
        self.ink.dashed(2.0, self.dash)
    }
}

pub fn draw(plot: &Plot, data: &Data) -> String {
    let mut card = Card::new(&plot.title());
    let pens = legend(plot, &data.series, &mut card);

    let points = || data.series.iter().flat_map(|series| &series.points);
    let xs = points().map(|point| point.x).chain(plot.x_lines.iter().copied());
    let x = match &data.categories {
        Some(labels) => Axis::categories(labels),
        None => Axis::scale(
            xs,
            plot.x_limits,
            plot.x_log,
            if plot.shape == Shape::Line { 0.0 } else { 0.03 },
        ),
    };
    let bands = points().flat_map(|point| point.band).flat_map(|(low, high)| [low, high]);
    // A bar starts at 0, or on a log axis far enough below the least value to be seen.
    let base = points().map(|point| if plot.y_log { point.y / 2.0 } else { 0.0 });
    let base = base.filter(|_| matches!(plot.shape, Shape::Bar | Shape::Histogram));
    let ys =
        points().map(|point| point.y).chain(bands).chain(base).chain(plot.y_lines.iter().copied());
    let y = Axis::scale(ys, plot.y_limits, plot.y_log, 0.04);
    let y_label = match &plot.y[..] {
        [] => "share of rows",
        [only] => only,
        _ => "",
    };
    let x_label = plot.x_label.as_ref().unwrap_or(&plot.x);
    let mut frame = card.frame((x, x_label), (y, plot.y_label.as_deref().unwrap_or(y_label)), 0.0);

    // Areas are cut at the axes. Dots lie over them, whole, even on the edge.
    let (mut areas, mut lines, mut dots) = (Svg::default(), Svg::default(), Svg::default());
    let crowd = points().count();
    for (index, (Series { points, .. }, pen)) in data.series.iter().zip(pens).enumerate() {
        let places = points.iter().map(|point| frame.at(point.x, point.y));
        let visible =
            points.iter().filter(|point| frame.x.holds(point.x) && frame.y.holds(point.y));
        let visible = visible.map(|point| frame.at(point.x, point.y));
        match plot.shape {
            Shape::Line => {
                band(&mut areas, &frame, points, pen);
                lines.path(places, &pen.line());
                if points.len() <= 12 {
                    visible.for_each(|at| dots.dot(at, 3.0, &pen.ink.fill()));
                }
            }
            Shape::Bar => bars(&mut areas, &frame, points, pen, (index, data.series.len())),
            Shape::Histogram => {
                let foot = |point: &Point| (frame.x_at(point.x), frame.bottom_right.1);
                let ends = (points.first().map(foot), points.last().map(foot));
                let outline: Vec<_> = ends.0.into_iter().chain(places).chain(ends.1).collect();
                areas.path(outline.iter().copied(), &pen.ink.tint(0.22));
                areas.path(outline, &pen.ink.dashed(1.5, pen.dash));
            }
            Shape::Scatter | Shape::Heatmap | Shape::Network => {
                let (radius, opacity) = if crowd > 500 { (1.8, 0.45) } else { (3.0, 0.7) };
                visible.for_each(|at| dots.dot(at, radius, &pen.ink.tint(opacity)));
            }
        }
    }
    let ((left, top), (right, bottom)) = (frame.top_left, frame.bottom_right);
    let rule = MUTED.dashed(1.2, "4 4");
    for &x in plot.x_lines.iter().filter(|x| frame.x.holds(**x)) {
        dots.path([(frame.x_at(x), top), (frame.x_at(x), bottom)], &rule);
    }
    for &y in plot.y_lines.iter().filter(|y| frame.y.holds(**y)) {
        dots.path([(left, frame.y_at(y)), (right, frame.y_at(y))], &rule);
    }
    for (layer, spill) in [(areas, 0.0), (lines, 1.0), (dots, 4.0)] {
        frame.svg.clipped((left - spill, top - spill), (right + spill, bottom + spill), layer);
    }
    frame.finish()
}

/// Gives each series its pen, and draws the key to them.
fn legend(plot: &Plot, series: &[Series], card: &mut Card) -> Vec<Pen> {
    let swatch = |svg: &mut Svg, (x, y): Xy, pen: &Pen| match plot.shape {
        Shape::Line => svg.path([(x, y), (x + 20.0, y)], &pen.line()),
        Shape::Scatter => svg.dot((x + 14.0, y), 4.0, &pen.ink.fill()),
        _ => svg.rect((x + 8.0, y - 6.0), (x + 20.0, y + 6.0), 2.0, &pen.ink.fill()),
    };
    let (grouped, several) = (!plot.color.is_empty(), plot.y.len() > 1);
    let mut groups: Vec<_> =
        series.iter().map(|series| (series.rank, series.group.clone())).collect();
    groups.dedup();
    let keep_ranks = groups.iter().all(|(rank, _)| *rank < PALETTE.len());
    let color = |rank: usize| {
        if keep_ranks { rank } else { groups.partition_point(|group| group.0 < rank) }
    };
    let heading = plot.color.join(", ");

    if grouped && (!several || (plot.shape == Shape::Line && groups.len() <= PALETTE.len())) {
        let entries = groups.iter().map(|(rank, name)| (Pen::new(color(*rank), 0), name.clone()));
        card.legend(&heading, &entries.collect::<Vec<_>>(), swatch);
        if several {
            let columns = plot.y.iter().enumerate();
            let entries =
                columns.map(|(at, name)| (Pen { ink: MUTED, ..Pen::new(0, at) }, name.clone()));
            card.legend("", &entries.collect::<Vec<_>>(), swatch);
        }
        return series.iter().map(|series| Pen::new(color(series.rank), series.column)).collect();
    }
    let pens: Vec<_> = (0..series.len()).map(|index| Pen::new(index, 0)).collect();
    if several {
        let name = |series: &Series| match grouped {
            true => format!("{}: {}", series.group, plot.y[series.column]),
            false => plot.y[series.column].clone(),
        };
        card.legend(
            &heading,
            &pens.iter().copied().zip(series.iter().map(name)).collect::<Vec<_>>(),
            swatch,
        );
    }
    pens
}

/// Shades each run of points that have a band. A run of one is a whisker.
fn band(svg: &mut Svg, frame: &Frame, points: &[Point], pen: Pen) {
    for run in points.split(|point| point.band.is_none()).filter(|run| !run.is_empty()) {
        let ends = run.iter().filter_map(|point| Some((point.x, point.band?)));
        let upper = ends.clone().map(|(x, (_, high))| frame.at(x, high));
        let outline = upper.chain(ends.rev().map(|(x, (low, _))| frame.at(x, low)));
        svg.path(outline, &if run.len() == 1 { pen.ink.stroke(1.5) } else { pen.ink.tint(0.17) });
    }
}

/// Draws the bars of the series that is at `index` among `count`.
fn bars(svg: &mut Svg, frame: &Frame, points: &[Point], pen: Pen, (index, count): (usize, usize)) {
    let width = ((frame.x_at(1.0) - frame.x_at(0.0)) * 0.8 / count as f64).min(56.0);
    for point in points {
        let x = frame.x_at(point.x) + (index as f64 - (count - 1) as f64 / 2.0) * width;
        let half = width * 0.46;
        svg.rect(
            (x - half, frame.y_at(0.0)),
            (x + half, frame.y_at(point.y)),
            0.0,
            &pen.ink.tint(0.85),
        );
        if let Some((low, high)) = point.band {
            let (low, high, cap) = (frame.y_at(low), frame.y_at(high), (half / 2.0).min(4.0));
            let whisker =
                [(-cap, low), (cap, low), (0.0, low), (0.0, high), (-cap, high), (cap, high)];
            svg.path(whisker.map(|(across, y)| (x + across, y)), &TEXT.stroke(1.2));
        }
    }
}
