//! A plot as the manifest declares it.

mod axis;
mod check;
mod frame;
mod heatmap;
mod legend;
mod marks;
mod network;
mod reduce;
mod series;

use anyhow::Result;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use waymark_table::Table;

use self::series::Data;
use super::document::Figure;
use crate::filter::Filter;
use crate::params::{List, default_confidence, is_default};

/// The ends of an axis. One that is null follows the data.
type Limits = [Option<f64>; 2];

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Plot {
    /// The name of its file under `plots/`: letters, digits, `-` and `_`. By default, its title.
    id: Option<String>,
    /// Its heading. By default, what it shows.
    title: Option<String>,
    /// How the rows are drawn.
    #[serde(default, rename = "type")]
    shape: Shape,
    /// The input to plot. It may be left out when the stage has one besides claims.
    pub table: Option<String>,
    /// The rows to keep, as in `table.summary`.
    #[serde(default, rename = "where")]
    filter: Filter,
    /// The column on the horizontal axis.
    x: String,
    /// The column on the vertical axis, or several, each as its own series.
    #[serde(default)]
    y: List<String>,
    /// The columns that split the rows into series. In a heat map, the column of values.
    #[serde(default)]
    color: List<String>,
    /// The columns that split the rows into panels, side by side.
    #[serde(default, skip_serializing_if = "List::is_empty")]
    facet: List<String>,
    /// Whether the panels have the same axes.
    #[serde(default, skip_serializing_if = "is_default")]
    facet_scales: Scales,
    /// What a line's band or a bar's whisker shows of the rows that share an x.
    #[serde(default)]
    band: Band,
    /// The confidence level of `band: interval`.
    #[serde(default = "default_confidence")]
    #[schemars(extend("exclusiveMinimum" = 0, "exclusiveMaximum" = 1))]
    confidence: f64,
    /// Two columns that hold the band's ends already, such as `[low, high]` of a summary.
    bounds: Option<[String; 2]>,
    /// In a network, the two columns that hold the x and y at which a row's line ends.
    #[serde(skip_serializing_if = "Option::is_none")]
    ends: Option<[String; 2]>,
    /// In a network, a column that makes a line an arrow where it is above 0, and sets its width.
    #[serde(skip_serializing_if = "Option::is_none")]
    highlight: Option<String>,
    /// The number of a histogram's bins. By default, from the number of rows.
    #[schemars(range(min = 1, max = 1000))]
    bins: Option<usize>,
    /// The horizontal axis's label. By default, its column.
    x_label: Option<String>,
    /// The vertical axis's label. By default, its column.
    y_label: Option<String>,
    /// Whether the horizontal axis is logarithmic.
    #[serde(default)]
    x_log: bool,
    /// Whether the vertical axis is logarithmic.
    #[serde(default)]
    y_log: bool,
    /// The horizontal axis's ends, as `[low, high]`. One that is null follows the data.
    #[serde(default)]
    x_limits: Limits,
    /// The vertical axis's ends.
    #[serde(default)]
    y_limits: Limits,
    /// The ends of a heat map's colour scale.
    #[serde(default)]
    color_limits: Limits,
    /// The value, such as 0, either side of which a heat map has different hues.
    #[serde(skip_serializing_if = "Option::is_none")]
    color_center: Option<f64>,
    /// Whether to mark medians: each series' in a histogram, and in a scatter plot those of all
    /// its rows, which make four quadrants.
    #[serde(default, skip_serializing_if = "is_default")]
    medians: bool,
    /// Values of x to mark with a dashed line.
    #[serde(default)]
    x_lines: List<f64>,
    /// Values of y to mark with a dashed line, such as a chance level.
    #[serde(default)]
    y_lines: List<f64>,
    /// Words to put under it.
    #[serde(default)]
    caption: String,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Shape {
    /// The mean at each x, joined up, with a band.
    #[default]
    Line,
    /// The mean at each x as a bar, with a whisker.
    Bar,
    /// A dot for each row.
    Scatter,
    /// The mean of `color` at each x and y.
    Heatmap,
    /// The share of each series' rows in equal bins of x.
    Histogram,
    /// A line for each row that has `ends`, and a dot for each other row, with no axes.
    Network,
    /// A ROC curve through each series' rows, with the diagonal.
    Roc,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Scales {
    /// Every panel has the same axes, bins and colour scale.
    #[default]
    Shared,
    /// Each panel's follow its own rows.
    Free,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Band {
    /// The Student t interval of the mean.
    #[default]
    Interval,
    /// The least to the greatest value.
    Range,
    /// One standard deviation either way.
    Sd,
    /// Nothing.
    None,
}

/// Each plot's `id`, or else one made from its title and kept apart from the others by a number.
pub fn ids(plots: &[Plot]) -> Vec<String> {
    let mut taken: Vec<_> =
        plots.iter().flat_map(|plot| &plot.id).map(|id| id.to_lowercase()).collect();
    let mut invent = |plot: &Plot| {
        let title = plot.title().to_lowercase();
        let words =
            title.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
        let stem: String = words.take(8).collect::<Vec<_>>().join("-").chars().take(80).collect();
        let stem = if stem.is_empty() { "plot".to_owned() } else { stem };
        let mut choices = [stem.clone()].into_iter().chain((2..).map(|n| format!("{stem}-{n}")));
        let id = choices.find(|id| !taken.contains(id)).expect("the choices never end");
        taken.push(id.clone());
        id
    };
    plots.iter().map(|plot| plot.id.clone().unwrap_or_else(|| invent(plot))).collect()
}

impl Plot {
    fn title(&self) -> String {
        let (x, y) = (&self.x, self.y.join(", "));
        self.title.clone().unwrap_or_else(|| match self.shape {
            Shape::Line | Shape::Bar => format!("{y} by {x}"),
            Shape::Scatter => format!("{y} against {x}"),
            Shape::Heatmap => format!("{} by {x} and {y}", self.color.concat()),
            Shape::Histogram => format!("distribution of {x}"),
            Shape::Roc => "ROC curve".to_owned(),
            Shape::Network => "network".to_owned(),
        })
    }

    /// Draws the plot. One with no rows is an empty card and a warning, since a short run may not
    /// reach the epoch that it names.
    pub fn figure(&self, id: &str, table: &Table, warn: &dyn Fn(&str)) -> Result<Figure> {
        let (rows, complaint) = self.filter.select(table)?;
        let (svg, wide, method, left_out) = if self.shape == Shape::Network {
            let (svg, left_out) = network::draw(self, table, &rows)?;
            (svg, false, None, left_out)
        } else {
            let data = Data::of(self, table, &rows)?;
            let svg = match self.shape {
                _ if data.series.is_empty() => frame::empty(&self.title()),
                Shape::Heatmap => heatmap::draw(self, &data),
                _ => marks::draw(self, &data),
            };
            (svg, data.panels.len() > 1 && !data.series.is_empty(), data.method, data.left_out)
        };
        let mut caption = vec![self.caption.trim().to_owned()];
        caption.extend((!self.filter.is_empty()).then(|| format!("Where {}.", self.filter)));
        caption.extend(method);
        for fault in complaint.iter().chain(&left_out) {
            warn(fault);
            caption.push(format!("Note: {fault}."));
        }
        let caption = caption.join(" ").trim().to_owned();
        Ok(Figure { file: format!("{id}.svg"), title: self.title(), svg, wide, caption })
    }
}
