//! Products of small matrices, in register tiles. Nothing is packed, since that would cost as much as a short sequence.

use std::ops::Range;

use crate::toolkit::{Simd, SimdBase, SimdFloat, for_vectors, lanes, load, prefetch_all, splat, store};

/// The most vectors in a row of a tile.
pub(super) const TILE_VECTORS: usize = 3;

/// A matrix whose rows are contiguous.
#[derive(Clone, Copy)]
pub(super) struct Rows<'a> {
    pub(super) data: &'a [f32],
    pub(super) stride: usize,
}

impl<'a> Rows<'a> {
    #[inline(always)]
    pub(super) fn new(data: &'a [f32], stride: usize) -> Self {
        Self { data, stride }
    }

    /// The rows from `first` on, which must exist.
    #[inline(always)]
    pub(super) fn skip(self, first: usize) -> Self {
        Self { data: &self.data[first * self.stride..], ..self }
    }

    #[inline(always)]
    pub(super) fn row(self, row: usize, width: usize) -> &'a [f32] {
        &self.data[row * self.stride..][..width]
    }

    /// Asks for `rows`, which lie too far apart for the processor to foresee them.
    #[inline(always)]
    pub(super) fn prefetch(self, rows: Range<usize>, width: usize) {
        for row in rows {
            prefetch_all(self.row(row, width));
        }
    }

    /// The first `rows` rows and `width` columns, as a left factor.
    #[inline(always)]
    pub(super) fn left(self, rows: usize, width: usize) -> Left<'a> {
        Left { data: self.data, rows, row_step: self.stride, depth: width, depth_step: 1 }
    }

    /// Writes `rows` times `factor` to the rows of `to`, which are `stride` apart.
    #[inline(always)]
    pub(super) fn copy<S: Simd>(self, simd: S, rows: Range<usize>, width: usize, factor: f32, to: (&mut [f32], usize)) {
        let (to, stride) = to;
        for (nth, row) in rows.enumerate() {
            let (from, to) = (self.row(row, width), &mut to[nth * stride..][..width]);
            for_vectors(
                simd,
                width,
                #[inline(always)]
                |at| store(simd, load(simd, &from[at.clone()], 0.0) * factor, &mut to[at]),
            );
        }
    }
}

/// The left factor of a product. It is read a number at a time, so any layout will do.
#[derive(Clone, Copy)]
pub(super) struct Left<'a> {
    data: &'a [f32],
    rows: usize,
    row_step: usize,
    depth: usize,
    depth_step: usize,
}

impl Left<'_> {
    #[inline(always)]
    pub(super) fn transposed(self) -> Self {
        Self { rows: self.depth, row_step: self.depth_step, depth: self.rows, depth_step: self.row_step, ..self }
    }
}

/// How a product multiplies, and what becomes of its sums.
pub(super) trait Arithmetic: Copy {
    fn mul_add<S: Simd>(simd: S, left: S::f32s, right: S::f32s, sums: S::f32s) -> S::f32s;

    /// The result for a vector of `sums` from this `column` on, which takes the place of `before`.
    fn result<S: Simd>(self, simd: S, sums: S::f32s, column: usize, before: &[f32]) -> S::f32s;
}

/// A product in `f32`, and what becomes of the numbers that were in the result.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Write {
    Over,
    Add,
}

impl Arithmetic for Write {
    #[inline(always)]
    fn mul_add<S: Simd>(_: S, left: S::f32s, right: S::f32s, sums: S::f32s) -> S::f32s {
        left.mul_add(right, sums)
    }

    #[inline(always)]
    fn result<S: Simd>(self, simd: S, sums: S::f32s, _: usize, before: &[f32]) -> S::f32s {
        if self == Self::Add { sums + load(simd, before, 0.0) } else { sums }
    }
}

/// Cuts `range` into parts of at most [`TILE_VECTORS`] vectors.
#[inline(always)]
pub(super) fn tile_columns<S: Simd>(mut range: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    std::iter::from_fn(move || {
        // A part of one vector is slow, so four are halved.
        let vectors = if range.len().div_ceil(lanes::<S>()) == 4 { 2 } else { TILE_VECTORS };
        let part = range.start..range.end.min(range.start + vectors * lanes::<S>());
        range.start = part.end;
        (!part.is_empty()).then_some(part)
    })
}

/// Writes `left · right` to `out`, whose rows are `columns` long. That is a whole number of vectors.
///
/// # Panics
/// If a factor is empty, or a slice is too short.
#[inline(always)]
pub(super) fn multiply<S: Simd, A: Arithmetic>(
    simd: S,
    left: Left,
    right: Rows,
    out: &mut [f32],
    columns: usize,
    how: A,
) {
    assert!(left.rows > 0 && left.depth > 0 && columns.is_multiple_of(lanes::<S>()));
    let last = |count: usize, step: usize| (count - 1).saturating_mul(step);
    assert!(last(left.rows, left.row_step).saturating_add(last(left.depth, left.depth_step)) < left.data.len());
    assert!(last(left.depth, right.stride).saturating_add(columns) <= right.data.len());
    for part in tile_columns::<S>(0..columns) {
        let right = Rows::new(&right.data[part.start..], right.stride);
        let out = Target { rows: out, stride: columns, first_column: part.start };
        // SAFETY: the assertions cover all of both factors, and the part lies within `columns`.
        unsafe {
            match part.len() / lanes::<S>() {
                1 => tiles::<S, A, 8, 1>(simd, left, right, out, how),
                2 => tiles::<S, A, 4, 2>(simd, left, right, out, how),
                // A fourth row would take the last of AVX2's registers, and the compiler then spills.
                _ if const { lanes::<S>() < 16 } => tiles::<S, A, 3, TILE_VECTORS>(simd, left, right, out, how),
                _ => tiles::<S, A, 4, TILE_VECTORS>(simd, left, right, out, how),
            }
        }
    }
}

/// Where a part of a product's columns goes.
struct Target<'a> {
    rows: &'a mut [f32],
    stride: usize,
    first_column: usize,
}

/// The first `VECTORS` vectors of each row of the product. It is a function of its own, so that it has all the
/// registers.
///
/// # Safety
/// `left` lies in its slice, and `right` has `left.depth` rows of `VECTORS` vectors.
#[inline(never)]
unsafe fn tiles<S: Simd, A: Arithmetic, const ROWS: usize, const VECTORS: usize>(
    simd: S,
    left: Left,
    right: Rows,
    out: Target,
    how: A,
) {
    simd.vectorize(
        #[inline(always)]
        move || {
            for first in (0..left.rows).step_by(ROWS) {
                // SAFETY: the caller's promise.
                let sums = unsafe { tile::<S, A, ROWS, VECTORS>(simd, left, first, right) };
                for (row, sums) in (first..).zip(sums) {
                    if row < left.rows {
                        write_row(simd, sums, &mut out.rows[row * out.stride..], out.first_column, how);
                    }
                }
            }
        },
    );
}

/// The rows of the product from `first` on. Those past the end repeat the last.
///
/// # Safety
/// As for [`tiles`].
#[inline(always)]
unsafe fn tile<S: Simd, A: Arithmetic, const ROWS: usize, const VECTORS: usize>(
    simd: S,
    left: Left,
    first: usize,
    right: Rows,
) -> [[S::f32s; VECTORS]; ROWS] {
    let mut rows = [left.data.as_ptr(); ROWS];
    for (nth, row) in rows.iter_mut().enumerate() {
        *row = row.wrapping_add((first + nth).min(left.rows - 1) * left.row_step);
    }
    let mut sums = [[splat(simd, 0.0); VECTORS]; ROWS];
    let (mut line, mut at) = (right.data.as_ptr(), 0usize);
    for _ in 0..left.depth {
        // SAFETY: `right` has this row, which also rules out the null pointer that each load would test for.
        let elements = unsafe {
            std::hint::assert_unchecked(!line.is_null());
            std::slice::from_raw_parts(line, VECTORS * lanes::<S>())
        };
        let mut vectors = [splat(simd, 0.0); VECTORS];
        for (nth, vector) in vectors.iter_mut().enumerate() {
            *vector = S::f32s::from_slice(simd, &elements[nth * lanes::<S>()..][..lanes::<S>()]);
        }
        for (sums, row) in sums.iter_mut().zip(rows) {
            // SAFETY: the row is one of `left`'s, and `at` is one of its `depth` steps.
            let factor = splat(simd, unsafe { row.add(at).read() });
            for (sum, vector) in sums.iter_mut().zip(vectors) {
                *sum = A::mul_add(simd, factor, vector, *sum);
            }
        }
        line = line.wrapping_add(right.stride);
        at = at.wrapping_add(left.depth_step);
    }
    sums
}

#[inline(always)]
fn write_row<S: Simd, const VECTORS: usize>(
    simd: S,
    sums: [S::f32s; VECTORS],
    row: &mut [f32],
    first_column: usize,
    how: impl Arithmetic,
) {
    let out = &mut row[first_column..][..VECTORS * lanes::<S>()];
    for (nth, sums) in sums.into_iter().enumerate() {
        let out = &mut out[nth * lanes::<S>()..][..lanes::<S>()];
        store(simd, how.result(simd, sums, first_column + nth * lanes::<S>(), out), out);
    }
}
