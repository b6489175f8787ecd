//! Heat maps.

use super::Plot;
use super::axis::Axis;
use super::frame::{Card, TICK};
use super::series::Data;
use crate::report::svg::{Anchor, Font, Ink, TEXT};
use crate::words::aligned;

/// Nine even steps of viridis (van der Walt and Smith, CC0), whose lightness rises steadily.
const VIRIDIS: [u32; 9] =
    [0x440154, 0x472d7b, 0x3b528b, 0x2c728e, 0x21918c, 0x28ae80, 0x5ec962, 0xaddc30, 0xfde725];

/// The paint for a value that is `share` of the way up the scale.
fn shade(share: f64) -> String {
    let place = share.clamp(0.0, 1.0) * (VIRIDIS.len() - 1) as f64;
    let below = (place as usize).min(VIRIDIS.len() - 2);
    let [red, green, blue] = [16, 8, 0].map(|shift| {
        let [from, to] = [below, below + 1].map(|stop| f64::from(VIRIDIS[stop] >> shift & 0xff));
        (from + (to - from) * (place - below as f64)).round() as u8
    });
    format!(r##"fill="#{red:02x}{green:02x}{blue:02x}" shape-rendering="crispEdges""##)
}

pub fn draw(plot: &Plot, data: &Data) -> String {
    let values = || data.series.iter().flat_map(|row| &row.points).map(|point| point.y);
    let scale = Axis::scale(values(), plot.color_limits, false, 0.0);
    let widest = scale.ticks.iter().map(|(_, text)| TICK.width(text)).fold(0.0, f64::max);
    // The first row is on top, as in a table.
    let rows: Vec<_> = data.series.iter().rev().map(|row| row.group.clone()).collect();
    let x = Axis::categories(data.categories.as_deref().unwrap_or_default());
    let mut frame = Card::new(&plot.title()).frame(
        (x, plot.x_label.as_ref().unwrap_or(&plot.x)),
        (Axis::categories(&rows), plot.y_label.as_ref().unwrap_or(&plot.y[0])),
        widest + 42.0,
    );

    let font = Font { size: 11.0, ..TICK };
    let (width, height) = (frame.x_at(1.0) - frame.x_at(0.0), frame.y_at(0.0) - frame.y_at(1.0));
    let figure = aligned(values(), 3);
    let roomy = height >= 14.0 && values().all(|value| font.width(&figure(value)) + 4.0 <= width);
    for (y, row) in data.series.iter().rev().enumerate() {
        for point in &row.points {
            let (x, y, share) = (point.x, y as f64, scale.share(point.y));
            frame.svg.rect(
                frame.at(x - 0.5, y - 0.5),
                frame.at(x + 0.5, y + 0.5),
                0.0,
                &shade(share),
            );
            if roomy {
                let ink = Ink("cell", if share < 0.55 { "#ffffff" } else { TEXT.1 });
                frame.svg.text(
                    frame.at(x, y),
                    Anchor::Middle,
                    Font { ink, ..font },
                    &figure(point.y),
                );
            }
        }
    }

    const STEPS: u32 = 64;
    let (top, (left, bottom)) = (frame.top_left.1, frame.bottom_right);
    let level = |share: f64| bottom - share * (bottom - top);
    for step in 0..STEPS {
        let [from, to] = [step, step + 1].map(|step| f64::from(step) / f64::from(STEPS));
        frame.svg.rect(
            (left + 12.0, level(from)),
            (left + 23.0, level(to)),
            0.0,
            &shade((from + to) / 2.0),
        );
    }
    for (value, text) in &scale.ticks {
        frame.svg.text((left + 28.0, level(scale.share(*value))), Anchor::Start, TICK, text);
    }
    let (at, name) = ((left + widest + 40.0, level(0.5)), TICK.fit(&plot.color[0], bottom - top));
    frame.svg.turned_text(at, -90.0, Anchor::Middle, TICK, &name);
    frame.finish()
}
