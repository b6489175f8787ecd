//! What surrounds a plot's marks: the title, legend, axes and their labels.

use super::axis::Axis;
use crate::report::svg::{AXIS, Anchor, Font, GRID, MUTED, Svg, TEXT, Xy};

/// Narrow enough that its text can be read when it is shrunk to fit a phone.
const WIDTH: f64 = 500.0;
/// The width of a row of panels, which takes a whole row of the page.
const WIDE: f64 = 1020.0;
const HEIGHT: f64 = 235.0;
const MARGIN: f64 = 16.0;
const TITLE: Font = Font { size: 15.0, ink: TEXT, bold: true };
const LABEL: Font = Font { size: 13.0, ink: TEXT, bold: false };
pub const TICK: Font = Font { size: 12.0, ink: MUTED, bold: false };

/// A picture that is being filled from the top.
pub struct Card {
    svg: Svg,
    title: String,
    width: f64,
    used: f64,
}

/// A card with its axes drawn.
pub struct Frame {
    pub svg: Svg,
    pub x: Axis,
    pub y: Axis,
    pub top_left: Xy,
    pub bottom_right: Xy,
    title: String,
    height: f64,
}

pub fn empty(title: &str) -> String {
    let mut card = Card::new(title);
    card.svg.text((WIDTH / 2.0, card.used + 50.0), Anchor::Middle, TICK, "No data to plot");
    card.svg.finish((WIDTH, card.used + 110.0), title)
}

impl Card {
    pub fn new(title: &str) -> Self {
        Self::headed(title, TITLE, WIDTH, MARGIN)
    }

    /// A card with room for `panels` panels, or for one plot if there are none.
    pub fn for_panels(title: &str, panels: usize) -> Self {
        Self::headed(title, TITLE, if panels > 1 { WIDE } else { WIDTH }, MARGIN)
    }

    fn headed(title: &str, font: Font, width: f64, used: f64) -> Self {
        let mut card = Self { svg: Svg::default(), title: title.to_owned(), width, used };
        for line in font.wrap(title, width - 2.0 * MARGIN) {
            card.svg.text((MARGIN, card.used + 8.0), Anchor::Start, font, &line);
            card.used += 20.0;
        }
        card.used += 4.0;
        card
    }

    /// Adds a line, or several, of `entries` after `heading`. `swatch` draws each entry's sign, 20
    /// wide, from the middle of its left edge.
    pub fn legend<T>(
        &mut self,
        heading: &str,
        entries: &[(T, String)],
        swatch: impl Fn(&mut Svg, Xy, &T),
    ) {
        let (mut x, font) = (MARGIN, Font { ink: TEXT, ..TICK });
        if !heading.is_empty() {
            let heading = TICK.fit(heading, 200.0);
            self.svg.text((x, self.used + 8.0), Anchor::Start, TICK, &heading);
            x += TICK.width(&heading) + 10.0;
        }
        for (sign, name) in entries {
            let name = font.fit(name, self.width - 2.0 * MARGIN - 26.0);
            let width = 26.0 + font.width(&name);
            if x + width > self.width - MARGIN && x > MARGIN {
                (x, self.used) = (MARGIN, self.used + 18.0);
            }
            swatch(&mut self.svg, (x, self.used + 8.0), sign);
            self.svg.text((x + 26.0, self.used + 8.0), Anchor::Start, font, &name);
            x += width + 12.0;
        }
        self.used += 18.0;
    }

    /// Ends the card with a panel for each of `names`, which `draw` gets by its position. With no
    /// names, the card itself is the one panel.
    pub fn panels(mut self, names: &[String], draw: impl Fn(Self, usize) -> Frame) -> String {
        if names.is_empty() {
            let frame = draw(self, 0);
            return frame.svg.finish((WIDTH, frame.height), &frame.title);
        }
        let across = if names.len() == 4 { 2 } else { names.len().min(3) };
        let (width, font) = (self.width / across as f64, Font { bold: true, ..LABEL });
        for (row, names) in names.chunks(across).enumerate() {
            let top = self.used;
            for (column, name) in names.iter().enumerate() {
                // One line each, so that the axes of a row are level.
                let card = Self::headed(&font.fit(name, width - 2.0 * MARGIN), font, width, 6.0);
                let frame = draw(Self { used: 20.0, ..card }, row * across + column);
                self.svg.moved((column as f64 * width, top), frame.svg);
                self.used = self.used.max(top + frame.height);
            }
        }
        self.svg.finish((self.width, self.used), &self.title)
    }

    /// Ends the card with a square that has no axes. `draw` gets its centre and side.
    pub fn square(mut self, draw: impl FnOnce(&mut Svg, Xy, f64)) -> String {
        let side = WIDTH - 4.0 * MARGIN;
        draw(&mut self.svg, (WIDTH / 2.0, self.used + MARGIN + side / 2.0), side);
        self.svg.finish((WIDTH, self.used + side + 2.0 * MARGIN), &self.title)
    }

    /// Draws the axes, and leaves `spare` room to their right.
    pub fn frame(
        self,
        (x, x_label): (Axis, &str),
        (y, y_label): (Axis, &str),
        spare: f64,
    ) -> Frame {
        let y_ticks: Vec<_> =
            y.ticks.iter().map(|(at, text)| (*at, TICK.fit(text, 130.0))).collect();
        let widest = y_ticks.iter().map(|(_, text)| TICK.width(text)).fold(0.0, f64::max);
        let left = MARGIN + widest + if y_label.is_empty() { 8.0 } else { 28.0 };
        let height =
            if y.discrete { (y_ticks.len() as f64 * 16.0).clamp(HEIGHT, 480.0) } else { HEIGHT };
        let (top, right) = (self.used + 12.0, self.width - MARGIN - 8.0 - spare);
        let bottom = top + height;
        let (top_left, bottom_right) = ((left, top), (right, bottom));
        let mut frame =
            Frame { svg: self.svg, x, y, top_left, bottom_right, title: self.title, height: 0.0 };

        let stride = (y_ticks.len() as f64 * 14.0 / height).ceil().max(1.0) as usize;
        for (value, text) in y_ticks.iter().step_by(stride) {
            let at = frame.y_at(*value);
            if !frame.y.discrete {
                frame.svg.path([(left, at), (right, at)], &GRID.stroke(1.0));
            }
            frame.svg.text((left - 8.0, at), Anchor::End, TICK, text);
        }
        if !frame.y.discrete {
            frame.svg.path([(left, bottom), (right, bottom)], &AXIS.stroke(1.0));
        }
        let below = bottom + frame.x_ticks() + 12.0;
        let (x_label, y_label) =
            (LABEL.fit(x_label, right - left), LABEL.fit(y_label, height + 30.0));
        frame.svg.text(((left + right) / 2.0, below), Anchor::Middle, LABEL, &x_label);
        frame.svg.turned_text(
            (MARGIN + 6.0, top + height / 2.0),
            -90.0,
            Anchor::Middle,
            LABEL,
            &y_label,
        );
        Frame { height: below + MARGIN + 2.0, ..frame }
    }
}

impl Frame {
    pub fn x_at(&self, value: f64) -> f64 {
        self.top_left.0 + self.x.share(value) * (self.bottom_right.0 - self.top_left.0)
    }

    pub fn y_at(&self, value: f64) -> f64 {
        self.bottom_right.1 - self.y.share(value) * (self.bottom_right.1 - self.top_left.1)
    }

    pub fn at(&self, x: f64, y: f64) -> Xy {
        (self.x_at(x), self.y_at(y))
    }

    /// Draws the ticks of x and gives their depth. Crowded numbers are thinned; crowded names lean.
    fn x_ticks(&mut self) -> f64 {
        let ticks: Vec<_> =
            self.x.ticks.iter().map(|(at, text)| (self.x_at(*at), TICK.fit(text, 140.0))).collect();
        let span = self.bottom_right.0 - self.top_left.0;
        let room = ticks.windows(2).map(|pair| pair[1].0 - pair[0].0).fold(span, f64::min);
        let widest = ticks.iter().map(|(_, text)| TICK.width(text)).fold(0.0, f64::max);
        let named = self.x.discrete && ticks.iter().any(|(_, text)| text.parse::<f64>().is_err());
        let lean = named && widest + 6.0 > room;
        let stride = (if lean { 17.0 } else { widest + 6.0 } / room).ceil().max(1.0) as usize;
        let bottom = self.bottom_right.1;
        for (x, text) in ticks.iter().step_by(stride) {
            self.svg.path([(*x, bottom), (*x, bottom + 4.0)], &AXIS.stroke(1.0));
            if lean {
                let text = TICK.fit(text, (x - 4.0) * 1.41);
                self.svg.turned_text((*x, bottom + 11.0), -45.0, Anchor::End, TICK, &text);
            } else {
                self.svg.text((*x, bottom + 14.0), Anchor::Middle, TICK, text);
            }
        }
        if lean { 16.0 + widest * 0.71 } else { 22.0 }
    }
}
