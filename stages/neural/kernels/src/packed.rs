//! The right-hand side of a matrix product, laid out in the order that the product reads it.

use std::ops::Range;

use crate::matrix::{LINE, Matrix, View};
use crate::simd::vectorised;

/// A weight matrix, laid out for fast products.
#[derive(Debug, Default)]
pub struct Packed {
    /// A row for each panel: [`LINE`] columns, from the matrix's top to its bottom.
    panels: Matrix,
    pub(crate) depth: usize,
    pub(crate) columns: usize,
}

/// Part of a [`Packed`].
#[derive(Clone, Copy)]
pub struct Panels<'a> {
    pub values: &'a [f32],
    pub stride: usize,
    pub depth: usize,
    pub columns: usize,
}

impl Packed {
    /// The layer whose `weight` has a row for each of its `outputs`, as PyTorch keeps it.
    pub fn new(weight: &[f32], outputs: usize, inputs: usize) -> Self {
        Self::within(View::new(weight, outputs, inputs).transposed(), Matrix::lasting)
    }

    pub(crate) fn of(matrix: View) -> Self {
        Self::within(matrix, Matrix::unfilled)
    }

    fn within(matrix: View, allocate: fn(usize, usize) -> Matrix) -> Self {
        let (depth, columns) = (matrix.rows, matrix.columns);
        let mut panels = allocate(columns.div_ceil(LINE), depth * LINE);
        vectorised! {
            for panel in 0..panels.rows {
                let part = matrix.columns(panel * LINE..columns.min((panel + 1) * LINE));
                fill(panels.row_mut(panel).as_chunks_mut().0, part);
            }
        }
        Self { panels, depth, columns }
    }

    /// Copies one column of the matrix to `to`.
    pub(crate) fn column(&self, column: usize, to: &mut [f32]) {
        let lines = self.panels.row(column / LINE).as_chunks::<LINE>().0;
        to.iter_mut().zip(lines).for_each(|(to, line)| *to = line[column % LINE]);
    }

    pub(crate) fn whole(&self) -> Panels<'_> {
        self.part(0..self.depth, self.columns)
    }

    /// The first `columns` of `rows`.
    pub(crate) fn part(&self, rows: Range<usize>, columns: usize) -> Panels<'_> {
        assert!(rows.end <= self.depth && columns <= self.columns.next_multiple_of(LINE));
        let values = &self.panels.values()[rows.start * LINE..];
        Panels { values, stride: self.panels.columns, depth: rows.len(), columns }
    }
}

#[inline(always)]
fn fill(panel: &mut [[f32; LINE]], part: View) {
    if part.columns < LINE {
        panel.fill([0.0; LINE]);
    }
    if part.column_stride == 1 {
        for (row, line) in panel.iter_mut().enumerate() {
            let source = &part.values[row * part.row_stride..][..part.columns];
            match source.try_into() {
                Ok(whole) => *line = whole,
                Err(_) => line[..source.len()].copy_from_slice(source),
            }
        }
        return;
    }
    assert_eq!(part.row_stride, 1);
    // A block of the panel at a time, so that it stays in L1.
    for (stretch, first) in panel.chunks_mut(128).zip((0..).step_by(128)) {
        for column in 0..part.columns.min(LINE) {
            let source = &part.values[column * part.column_stride + first..][..stretch.len()];
            for (line, value) in stretch.iter_mut().zip(source) {
                line[column] = *value;
            }
        }
    }
}
