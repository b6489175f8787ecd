//! Matrices, and views of their parts.

use std::cell::RefCell;
use std::ops::Range;
use std::slice::{ChunksExact, ChunksExactMut};

/// The floats in a cache line.
pub const LINE: usize = 16;

/// Buffers of up to 2^20 floats are reused.
const SIZE_CLASSES: usize = 21;
/// The floats that a thread's spare buffers of one size may hold.
const SPARE_FLOATS: usize = 2 << 20;

thread_local! {
    /// Buffers of dropped matrices, by the power of two of their length. The last is the likeliest
    /// to be in the processor's cache.
    static SPARE: RefCell<[Vec<Vec<f32>>; SIZE_CLASSES]> = RefCell::default();
}

/// Rows of floats, of which the first starts a cache line.
#[derive(Debug, Default)]
pub struct Matrix {
    room: Vec<f32>,
    start: usize,
    pub rows: usize,
    pub columns: usize,
}

impl Drop for Matrix {
    fn drop(&mut self) {
        let (length, room) = (self.room.len(), std::mem::take(&mut self.room));
        let _ = SPARE.try_with(|spare| {
            if length.is_power_of_two()
                && let Some(class) = spare.borrow_mut().get_mut(length.ilog2() as usize)
                && class.len() * length < SPARE_FLOATS
            {
                class.push(room);
            }
        });
    }
}

impl Clone for Matrix {
    fn clone(&self) -> Self {
        Self::of(self.values(), self.columns)
    }
}

impl Matrix {
    pub fn zeros(rows: usize, columns: usize) -> Self {
        let mut matrix = Self::unfilled(rows, columns);
        matrix.values_mut().fill(0.0);
        matrix
    }

    /// A matrix of any values, for a caller that writes every entry that it will read.
    pub fn unfilled(rows: usize, columns: usize) -> Self {
        let length = (rows * columns + LINE).next_power_of_two();
        let spare = SPARE.with_borrow_mut(|spare| spare.get_mut(length.ilog2() as usize)?.pop());
        Self::within(spare.unwrap_or_else(|| vec![0.0; length]), rows, columns)
    }

    /// A matrix of zeros that takes no more memory than it needs, for one that is kept for long.
    pub fn lasting(rows: usize, columns: usize) -> Self {
        Self::within(vec![0.0; rows * columns + LINE], rows, columns)
    }

    fn within(room: Vec<f32>, rows: usize, columns: usize) -> Self {
        let start = room.as_ptr().addr().wrapping_neg() / size_of::<f32>() % LINE;
        Self { room, start, rows, columns }
    }

    /// The rows at `places` of `values`, whose rows have `columns`.
    pub fn gather(
        values: &[f32],
        columns: usize,
        places: impl ExactSizeIterator<Item = usize>,
    ) -> Self {
        let mut gathered = Self::unfilled(places.len(), columns);
        for (row, place) in gathered.each_mut().zip(places) {
            row.copy_from_slice(&values[place * columns..][..columns]);
        }
        gathered
    }

    /// A copy of `values`, in rows of `columns`.
    pub fn of(values: &[f32], columns: usize) -> Self {
        let mut copy = Self::unfilled(values.len() / columns, columns);
        copy.values_mut().copy_from_slice(values);
        copy
    }

    #[inline(always)]
    pub fn values(&self) -> &[f32] {
        &self.room[self.start..][..self.rows * self.columns]
    }

    #[inline(always)]
    pub fn values_mut(&mut self) -> &mut [f32] {
        &mut self.room[self.start..][..self.rows * self.columns]
    }

    #[inline(always)]
    pub fn row(&self, row: usize) -> &[f32] {
        &self.values()[row * self.columns..][..self.columns]
    }

    #[inline(always)]
    pub fn row_mut(&mut self, row: usize) -> &mut [f32] {
        let columns = self.columns;
        &mut self.values_mut()[row * columns..][..columns]
    }

    #[inline(always)]
    pub fn each(&self) -> ChunksExact<'_, f32> {
        self.values().chunks_exact(self.columns)
    }

    #[inline(always)]
    pub fn each_mut(&mut self) -> ChunksExactMut<'_, f32> {
        let columns = self.columns;
        self.values_mut().chunks_exact_mut(columns)
    }

    pub fn view(&self) -> View<'_> {
        View::new(self.values(), self.rows, self.columns)
    }

    /// The place of a product whose first entry belongs at `row` and `column`.
    pub fn at(&mut self, row: usize, column: usize) -> Target<'_> {
        let stride = self.columns;
        Target { values: &mut self.values_mut()[row * stride + column..], stride }
    }
}

/// Part of a matrix, perhaps transposed.
#[derive(Debug, Clone, Copy)]
pub struct View<'a> {
    pub values: &'a [f32],
    pub rows: usize,
    pub columns: usize,
    pub row_stride: usize,
    pub column_stride: usize,
}

impl<'a> View<'a> {
    pub fn new(values: &'a [f32], rows: usize, columns: usize) -> Self {
        assert_eq!(values.len(), rows * columns, "a matrix of {rows} x {columns}");
        Self { values, rows, columns, row_stride: columns, column_stride: 1 }
    }

    pub fn transposed(self) -> Self {
        let Self { values, rows, columns, row_stride, column_stride } = self;
        Self {
            values,
            rows: columns,
            columns: rows,
            row_stride: column_stride,
            column_stride: row_stride,
        }
    }

    pub fn rows(self, range: Range<usize>) -> Self {
        assert!(range.end <= self.rows);
        // A view of no columns has no values to skip.
        let values = self.values.get(range.start * self.row_stride..).unwrap_or_default();
        Self { values, rows: range.len(), ..self }
    }

    pub fn columns(self, range: Range<usize>) -> Self {
        self.transposed().rows(range).transposed()
    }
}

/// Rows, `stride` apart, that receive a product.
pub struct Target<'a> {
    pub values: &'a mut [f32],
    pub stride: usize,
}
