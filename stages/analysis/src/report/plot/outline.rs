//! The passes over a plot's table: a first for its categories, series and panels, and then others
//! for its values.

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use anyhow::{Result, ensure};
use waymark_table::Cell;

use super::reduce::Reading;
use super::spec::{Plot, Shape};
use crate::format::label;
use crate::source::{NEXT, Row, Source};
use crate::tables::{finite, key_of, positions};

pub const MAX_CATEGORIES: usize = 300;
const MAX_PANELS: usize = 24;
/// How many rows are searched for two that a plot averages, though they have one seed.
const SEARCHED: usize = 200_000;

/// A series' rank, column and panel.
pub type Key = (usize, usize, usize);

/// The distinct values of some columns, with their positions.
pub struct Ranks {
    columns: Vec<usize>,
    pub ranks: BTreeMap<Vec<Cell>, usize>,
}

impl Ranks {
    fn new(source: &Source, columns: &[String]) -> Result<Self> {
        Ok(Self { columns: positions(&source.header, columns)?, ranks: BTreeMap::new() })
    }

    /// Adds the values in `row`, and gives their position in order of appearance.
    fn add(&mut self, row: &[Cell]) -> usize {
        let (key, next) = (key_of(row, &self.columns), self.ranks.len());
        let known = self.ranks.get(&*key).copied();
        known.unwrap_or_else(|| *self.ranks.entry(key.into_owned()).or_insert(next))
    }

    /// Text keeps the order of the table, as `small`, `medium`, `large` should; anything else is
    /// sorted. Gives the new position for each old one.
    fn sort(&mut self) -> Vec<usize> {
        let mut moved: Vec<_> = (0..self.ranks.len()).collect();
        if self.ranks.keys().flatten().all(|cell| cell.as_str().is_none()) {
            self.ranks
                .values_mut()
                .enumerate()
                .for_each(|(rank, slot)| moved[std::mem::replace(slot, rank)] = rank);
        }
        moved
    }

    fn of(&self, row: &[Cell]) -> usize {
        self.ranks[&*key_of(row, &self.columns)]
    }

    pub fn labels(&self, name: impl Fn(&[Cell]) -> String) -> Vec<String> {
        let mut labels = vec![String::new(); self.ranks.len()];
        self.ranks.iter().for_each(|(key, &rank)| labels[rank] = name(key));
        labels
    }
}

pub fn values_of(key: &[Cell]) -> String {
    key.iter().map(label).collect::<Vec<_>>().join(", ")
}

/// What a first pass over the rows has found of a plot's categories, series and panels.
pub struct Outline<'a> {
    pub plot: &'a Plot,
    source: &'a Source,
    /// The columns that name things, and those that hold numbers.
    keys: Vec<String>,
    numbers: Vec<String>,
    /// The position of x, and those of the columns that are plotted.
    x: usize,
    values: Vec<usize>,
    pub categories: Option<Ranks>,
    pub groups: Ranks,
    pub panels: Ranks,
    /// The rows of each group in each panel.
    pub sizes: BTreeMap<(usize, usize), usize>,
    pub warning: Option<String>,
}

impl<'a> Outline<'a> {
    pub fn of(plot: &'a Plot, source: &'a Source) -> Result<Self> {
        let x = std::slice::from_ref(&plot.x);
        let (group_names, values) = match plot.shape {
            Shape::Heatmap => (&plot.y[..], &plot.color[..]),
            Shape::Histogram => (&plot.color[..], x),
            _ => (&plot.color[..], &plot.y[..]),
        };
        let scaled =
            plot.x_log || plot.medians || plot.x_limits != [None; 2] || !plot.x_lines.is_empty();
        let discrete = match plot.shape {
            Shape::Bar | Shape::Heatmap => true,
            Shape::Histogram | Shape::Roc => false,
            _ => {
                !scaled
                    && !source.data_type(&plot.x).map(|own| own.is_numeric() || own.is_null())?
            }
        };
        if discrete && matches!(plot.shape, Shape::Line | Shape::Scatter) {
            source.refuse_mistyped_number(&plot.x)?;
        }
        let (named_x, scaled_x) = if discrete { (x, &[][..]) } else { (&[][..], x) };
        let keys = [group_names, &plot.facet, named_x].concat();
        let numbers =
            [values, scaled_x, plot.bounds.as_ref().map_or(&[][..], |bounds| bounds)].concat();

        let mut categories = discrete.then(|| Ranks::new(source, x)).transpose()?;
        let (mut groups, mut panels) =
            (Ranks::new(source, group_names)?, Ranks::new(source, &plot.facet)?);
        let mut sizes = BTreeMap::new();
        let warning = source.scan(&plot.filter, &keys, &numbers, |row| {
            // Rows that are left out count too, so that a filter does not change colours.
            if row.kept || groups.ranks.len() < SEARCHED {
                let group = groups.add(row.cells);
                if row.kept {
                    *sizes.entry((group, panels.add(row.cells))).or_insert(0) += 1;
                    if let Some(categories) = &mut categories {
                        categories.add(row.cells);
                    }
                }
            }
            let found = categories.as_ref().map_or(0, |own| own.ranks.len());
            Ok(if found.max(sizes.len()) > SEARCHED {
                ControlFlow::Break(())
            } else {
                ControlFlow::Continue(())
            })
        })?;
        let many = |found: usize| {
            if found > SEARCHED { format!("over {SEARCHED}") } else { found.to_string() }
        };
        let found = categories.as_ref().map_or(0, |own| own.ranks.len());
        ensure!(
            found <= MAX_CATEGORIES,
            "`{}` has {} values; {MAX_CATEGORIES} fit an axis",
            plot.x,
            many(found)
        );
        let found = panels.ranks.len();
        ensure!(
            found <= MAX_PANELS,
            "it has {} panels, and {MAX_PANELS} fit; narrow `where`",
            many(found)
        );
        ensure!(sizes.len() <= SEARCHED, "it has {} series; narrow `where`", many(sizes.len()));

        categories.iter_mut().for_each(|own| drop(own.sort()));
        let (group_moves, panel_moves) = (groups.sort(), panels.sort());
        let sizes = sizes
            .into_iter()
            .map(|((group, panel), size)| ((group_moves[group], panel_moves[panel]), size))
            .collect();
        let (x, values) = (source.header.column(&plot.x)?, positions(&source.header, values)?);
        Ok(Self {
            plot,
            source,
            keys,
            numbers,
            x,
            values,
            categories,
            groups,
            panels,
            sizes,
            warning,
        })
    }

    /// Visits each value of the rows that are kept, with its reading unless it cannot be drawn.
    pub fn scan(
        &self,
        more: &[String],
        mut visit: impl FnMut(Key, Option<Reading>, &Row) -> Result<ControlFlow<()>>,
    ) -> Result<()> {
        let Self { plot, x, .. } = *self;
        // A zero counts in its mean even on a log axis, or the mean would be too high.
        let drawable = |y: &f64| !(plot.y_log && plot.shape == Shape::Scatter) || *y > 0.0;
        let scanned =
            self.source.scan(&plot.filter, &self.keys, &[&self.numbers, more].concat(), |row| {
                if !row.kept {
                    return NEXT;
                }
                let x = match &self.categories {
                    Some(categories) => Some(categories.of(row.cells) as f64),
                    None => finite(&row.cells[x], row.part, x)?.filter(|x| !plot.x_log || *x > 0.0),
                };
                let (rank, panel) = (self.groups.of(row.cells), self.panels.of(row.cells));
                for (column, &at) in self.values.iter().enumerate() {
                    let reading = x.zip(finite(&row.cells[at], row.part, at)?.filter(drawable));
                    if visit(
                        (rank, column, panel),
                        reading.map(|(x, y)| Reading { x: x + 0.0, y }),
                        &row,
                    )?
                    .is_break()
                    {
                        return Ok(ControlFlow::Break(()));
                    }
                }
                NEXT
            });
        scanned.map(drop)
    }

    /// What the rows that share an x are. Saying what they differ in exposes a forgotten `where` or `color`.
    pub fn unit(&self) -> Result<String> {
        let seed = self.source.header.column("seed").ok();
        let (mut seen, mut twins) = (BTreeMap::new(), None);
        self.scan(
            Vec::from_iter(seed.map(|_| "seed".to_owned())).as_slice(),
            |key, reading, row| {
                let point =
                    reading.map(|own| (key, own.x.to_bits(), seed.map(|at| row.cells[at].clone())));
                twins = point
                    .and_then(|point| seen.insert(point, row.number))
                    .map(|first| (first, row.number));
                Ok(if twins.is_some() || seen.len() > SEARCHED {
                    ControlFlow::Break(())
                } else {
                    ControlFlow::Continue(())
                })
            },
        )?;
        let Some((a, b)) = twins else {
            return Ok(if seen.len() > SEARCHED { "rows" } else { "seeds" }.to_owned());
        };
        let is_shown =
            |column: &String| self.plot.y.contains(column) || self.plot.color.contains(column);
        let column = self.source.differing_column(a, b)?.filter(|column| !is_shown(column));
        Ok(column
            .map_or_else(|| "rows".to_owned(), |column| format!("rows that differ in {column}")))
    }

    /// A column in which the rows of two readings differ.
    pub fn difference(&self, pair: [Reading; 2]) -> Result<String> {
        let mut rows = [None; 2];
        self.scan(&[], |_, reading, row| {
            rows.iter_mut()
                .zip(pair)
                .filter(|(_, own)| reading == Some(*own))
                .for_each(|(slot, _)| *slot = slot.or(Some(row.number)));
            NEXT
        })?;
        let [a, b] = rows.map(Option::unwrap_or_default);
        Ok(self.source.differing_column(a, b)?.unwrap_or_default())
    }
}
