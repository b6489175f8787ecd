//! The matrix product.
//!
//! A tile of the result is summed in registers, over the whole depth and in order, and is then
//! added to its place once. So no entry depends on how the work was cut up.

use std::ops::Range;

use pulp::{Arch, Simd, WithSimd};
use rayon::prelude::*;

use crate::matrix::{LINE, Matrix, Target, View};
use crate::packed::{Packed, Panels};

/// The rows of a tile. With two vectors a row, its sums fill 12 of AVX2's 16 registers.
const TILE_ROWS: usize = 6;
/// The floats of the left-hand side that are worked on at once, which L2 holds with room to spare.
const BLOCK_FLOATS: usize = 40 << 10;
/// The multiplications that are worth waking another thread for.
const WORTH_SHARING: usize = 4 << 20;

impl Packed {
    /// Writes the outputs for each row of `x` to `y`. A row's do not depend on the other rows.
    pub fn apply(&self, x: &[f32], y: &mut [f32]) {
        let rows = x.len() / self.depth;
        assert_eq!(y.len(), rows * self.columns, "the outputs of {rows} rows");
        let target = Target { values: y, stride: self.columns };
        write_product(target, View::new(x, rows, self.depth), self.whole());
    }
}

/// `target += left x right`
pub fn add_product(target: Target, left: View, right: Panels) {
    multiply(target, left, right, true);
}

/// `target = left x right`, where `left` has at least one column.
pub fn write_product(target: Target, left: View, right: Panels) {
    assert!(left.columns > 0);
    multiply(target, left, right, false);
}

fn multiply(target: Target, left: View, right: Panels, adds: bool) {
    let Some(product) = Product::checked(target, left, right, adds) else { return };
    let shares = (left.rows * right.depth * right.columns / WORTH_SHARING).max(1);
    let shares = if shares > 1 { shares.min(rayon::current_num_threads()) } else { 1 };
    let width = right.columns.div_ceil(shares).next_multiple_of(2 * LINE);
    let share = |index: usize| {
        let columns = index * width..right.columns.min((index + 1) * width);
        Arch::new().dispatch(Share { product: &product, columns });
    };
    if shares == 1 { share(0) } else { (0..shares).into_par_iter().for_each(share) }
}

/// A product whose every entry lies within its slice.
struct Product<'a> {
    target: *mut f32,
    stride: usize,
    left: View<'a>,
    right: Panels<'a>,
    /// Whether it is added to the target, or replaces it.
    adds: bool,
}

// SAFETY: each thread writes its own columns of the target, which is borrowed for the product.
unsafe impl Sync for Product<'_> {}

impl<'a> Product<'a> {
    /// None if there is nothing to add.
    fn checked(target: Target<'a>, left: View<'a>, right: Panels<'a>, adds: bool) -> Option<Self> {
        assert_eq!(left.columns, right.depth);
        let [row, step, column] = [left.rows, right.depth, right.columns].map(|n| n.checked_sub(1));
        let (row, step, column) = (row?, step?, column?);
        assert!(row * left.row_stride + step * left.column_stride < left.values.len());
        assert!(column / LINE * right.stride + right.depth * LINE <= right.values.len());
        assert!(column < target.stride && row * target.stride + column < target.values.len());
        Some(Self { target: target.values.as_mut_ptr(), stride: target.stride, left, right, adds })
    }
}

/// One thread's columns of a product. They start at a panel's edge.
struct Share<'a> {
    product: &'a Product<'a>,
    columns: Range<usize>,
}

impl WithSimd for Share<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        match S::F32_LANES {
            16 => self.run::<S, 1, 2>(simd),
            8 => self.run::<S, 2, 2>(simd),
            4 => self.run::<S, 4, 4>(simd),
            _ => self.run::<S, LINE, LINE>(simd),
        }
    }
}

impl Share<'_> {
    /// A panel is `NARROW` vectors wide, and a tile `WIDE` while that many columns are left.
    #[inline(always)]
    fn run<S: Simd, const NARROW: usize, const WIDE: usize>(&self, simd: S) {
        assert!(NARROW * S::F32_LANES == LINE && (WIDE == NARROW || WIDE == 2 * NARROW));
        let whole = self.product.left;
        let block = (BLOCK_FLOATS / whole.columns).max(48);
        let block = whole.rows.div_ceil(whole.rows.div_ceil(block)).next_multiple_of(TILE_ROWS);
        for first in (0..whole.rows).step_by(block) {
            let mut left = whole.rows(first..whole.rows.min(first + block));
            let nearer;
            if left.row_stride == 1 && left.columns * left.column_stride > 2 * BLOCK_FLOATS {
                // At this stride, columns evict one another from the cache; an odd stride does not.
                nearer = narrowed(left.transposed(), (left.rows.div_ceil(LINE) | 1) * LINE);
                left = nearer.view().columns(0..left.rows).transposed();
            }
            let mut column = self.columns.start;
            while column < self.columns.end {
                column += if WIDE > NARROW && self.columns.end - column > LINE {
                    self.strip::<S, WIDE>(simd, left, first, column)
                } else {
                    self.strip::<S, NARROW>(simd, left, first, column)
                };
            }
        }
    }

    /// The tiles of `left`, which starts at row `first`, from `column`. Gives their width.
    #[inline(always)]
    fn strip<S: Simd, const VECTORS: usize>(
        &self,
        simd: S,
        left: View,
        first: usize,
        column: usize,
    ) -> usize {
        let (Product { target, stride, right, adds, .. }, width) =
            (self.product, VECTORS * S::F32_LANES);
        let panel = right.values[column / LINE * right.stride..].as_ptr();
        // Each tile fetches its share of the next strip's panels.
        let fetched = width * size_of::<f32>() / left.rows.div_ceil(TILE_ROWS);
        let next = panel.wrapping_add(width / LINE * right.stride).cast::<i8>();
        for row in (0..left.rows).step_by(TILE_ROWS) {
            let tile = Tile {
                target: target.wrapping_add((first + row) * stride + column),
                stride: *stride,
                adds: *adds,
                columns: width.min(self.columns.end - column),
                left: left.rows(row..left.rows),
                panel,
                panel_stride: right.stride,
                ahead: next.wrapping_add(row / TILE_ROWS * fetched * left.columns),
                fetched,
            };
            // SAFETY: `Product::checked` saw that these rows and panels are within their slices.
            unsafe {
                match left.rows - row {
                    1 => tile.add::<S, 1, VECTORS>(simd),
                    2 => tile.add::<S, 2, VECTORS>(simd),
                    3 => tile.add::<S, 3, VECTORS>(simd),
                    4 => tile.add::<S, 4, VECTORS>(simd),
                    5 => tile.add::<S, 5, VECTORS>(simd),
                    _ => tile.add::<S, TILE_ROWS, VECTORS>(simd),
                }
            }
        }
        width
    }
}

/// A copy of `rows`, `stride` apart.
fn narrowed(rows: View, stride: usize) -> Matrix {
    let mut copy = Matrix::unfilled(rows.rows, stride);
    for (index, row) in copy.each_mut().enumerate() {
        row[..rows.columns]
            .copy_from_slice(&rows.values[index * rows.row_stride..][..rows.columns]);
    }
    copy
}

struct Tile<'a> {
    target: *mut f32,
    stride: usize,
    adds: bool,
    columns: usize,
    left: View<'a>,
    panel: *const f32,
    panel_stride: usize,
    /// Memory to bring into the cache, `fetched` bytes a step. It is never read.
    ahead: *const i8,
    fetched: usize,
}

impl Tile<'_> {
    /// # Safety
    /// `left` and `target` must have `ROWS` rows, and the panels that `VECTORS` span must exist.
    #[inline(always)]
    #[allow(clippy::needless_range_loop, reason = "the loops must unroll into registers")]
    unsafe fn add<S: Simd, const ROWS: usize, const VECTORS: usize>(&self, simd: S) {
        let (left, zero) = (&self.left, simd.splat_f32s(0.0));
        let (mut values, mut panel, mut ahead) = (left.values.as_ptr(), self.panel, self.ahead);
        let mut sums = [[zero; VECTORS]; ROWS];
        for _ in 0..left.columns {
            let mut line = [zero; VECTORS];
            for vector in 0..VECTORS {
                let column = vector * S::F32_LANES;
                let at = column / LINE * self.panel_stride + column % LINE;
                // SAFETY: the caller's promise.
                line[vector] = unsafe { panel.add(at).cast::<S::f32s>().read_unaligned() };
            }
            for row in 0..ROWS {
                // SAFETY: the caller's promise.
                let factor = simd.splat_f32s(unsafe { *values.add(row * left.row_stride) });
                for vector in 0..VECTORS {
                    sums[row][vector] = simd.mul_add_f32s(factor, line[vector], sums[row][vector]);
                }
            }
            prefetch(ahead);
            ahead = ahead.wrapping_add(self.fetched);
            (values, panel) = (values.wrapping_add(left.column_stride), panel.wrapping_add(LINE));
        }
        if self.columns == VECTORS * S::F32_LANES {
            for row in 0..ROWS {
                for vector in 0..VECTORS {
                    // SAFETY: the caller's promise, as the target has all these columns.
                    unsafe {
                        let at = self.target.add(row * self.stride).cast::<S::f32s>().add(vector);
                        at.write_unaligned(match self.adds {
                            true => simd.add_f32s(at.read_unaligned(), sums[row][vector]),
                            false => sums[row][vector],
                        });
                    }
                }
            }
            return;
        }
        // A copy, so that taking an address does not keep the sums out of registers.
        let spilled = std::hint::black_box(sums);
        for row in 0..ROWS {
            // SAFETY: the caller's promise.
            let target = unsafe {
                std::slice::from_raw_parts_mut(self.target.add(row * self.stride), self.columns)
            };
            if !self.adds {
                target.fill(0.0);
            }
            crate::simd::add(target, pulp::bytemuck::cast_slice(&spilled[row]));
        }
    }
}

#[inline(always)]
fn prefetch(_address: *const i8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch is a hint, and any address will do.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(_address);
    }
}

#[cfg(test)]
mod tests {
    use rand::{Rng, SeedableRng};
    use rand_chacha::ChaCha8Rng;

    use super::*;

    fn random(rows: usize, columns: usize, generator: &mut ChaCha8Rng) -> Matrix {
        let mut matrix = Matrix::zeros(rows, columns);
        matrix.values_mut().fill_with(|| generator.random_range(-1.0..1.0));
        matrix
    }

    /// Each shape of tile gives the very bits of the textbook loop, and touches nothing else.
    #[test]
    fn a_product_is_the_sum_in_order() {
        let generator = &mut ChaCha8Rng::seed_from_u64(0);
        for case in 0..400 {
            let most = if case < 4 { 280..340 } else { 0..50 };
            let [rows, depth, columns] = [(); 3].map(|()| generator.random_range(most.clone()));
            let mut either_way = |rows, columns, turned| match turned {
                true => (random(columns + 1, rows + 2, generator), true),
                false => (random(rows + 2, columns + 1, generator), false),
            };
            let both =
                [either_way(rows, depth, case & 1 > 0), either_way(depth, columns, case & 2 > 0)];
            let [left, right] = [&both[0], &both[1]].map(|(matrix, turned)| {
                let view = if *turned { matrix.view().transposed() } else { matrix.view() };
                view.rows(2..view.rows).columns(1..view.columns)
            });
            let (before, packed) = (random(rows + 2, columns + 3, generator), Packed::of(right));

            let entry = |of: View, row, column: usize| {
                of.values[row * of.row_stride + column * of.column_stride]
            };
            let mut expected = before.clone();
            for (row, column) in (0..rows).flat_map(|row| (0..columns).map(move |at| (row, at))) {
                expected.row_mut(row + 1)[column + 2] += (0..depth).fold(0.0, |sum, step| {
                    entry(left, row, step).mul_add(entry(right, step, column), sum)
                });
            }
            let (mut found, mut wide) = (before.clone(), before.clone());
            add_product(found.at(1, 2), left, packed.whole());
            assert_eq!(found.values(), expected.values(), "{rows} x {depth} x {columns}");
            // Tiles of two panels, as AVX-512 has, whatever this processor is.
            if let Some(product) = &Product::checked(wide.at(1, 2), left, packed.whole(), true) {
                Share { product, columns: 0..columns }.run::<_, LINE, 32>(pulp::Scalar);
            }
            assert_eq!(wide.values(), expected.values(), "{rows} x {depth} x {columns}");
        }
    }
}
