//! A right operand in `bf16` or `f16`, which is widened as it is packed and never whole.

use std::ops::Range;

use sinew_ops_core::{bf16, f16};

use super::tile::{padded, panel_width};
use crate::toolkit::half::{Half, widen_all};
use crate::toolkit::transpose::square;
use crate::toolkit::{Simd, lanes, prefetch};
use crate::vectorize;

/// A borrowed matrix of half-precision floats whose columns follow each other, as the rows of a weight do.
#[derive(Clone, Copy)]
pub struct Halves<'a> {
    elements: Elements<'a>,
    pub(super) shape: [usize; 2],
}

#[derive(Clone, Copy)]
enum Elements<'a> {
    Bf16(&'a [bf16]),
    F16(&'a [f16]),
}

impl<'a> Halves<'a> {
    /// The transpose of a `weight` that has rows of so many `inputs`.
    ///
    /// # Panics
    /// If there are no inputs, or the last row is not whole.
    pub fn of_bf16(weight: &'a [bf16], inputs: usize) -> Self {
        Self::new(Elements::Bf16(weight), weight.len(), inputs)
    }

    /// The same in `f16`.
    pub fn of_f16(weight: &'a [f16], inputs: usize) -> Self {
        Self::new(Elements::F16(weight), weight.len(), inputs)
    }

    fn new(elements: Elements<'a>, len: usize, inputs: usize) -> Self {
        assert!(inputs > 0 && len.is_multiple_of(inputs), "{len} elements are not rows of {inputs}");
        Self { elements, shape: [inputs, len / inputs] }
    }

    /// Where a column starts, for prefetching.
    pub(super) fn address(&self, column: usize) -> *const f32 {
        let first: *const u16 = match self.elements {
            Elements::Bf16(all) => all.as_ptr().cast(),
            Elements::F16(all) => all.as_ptr().cast(),
        };
        first.wrapping_add(column * self.shape[0]).cast()
    }

    /// Writes the panels of some `rows` and `columns` to the start of `panels`.
    pub(super) fn pack(&self, rows: &Range<usize>, columns: &Range<usize>, panels: &mut [f32]) {
        let (height, full) = (self.shape[0], panel_width());
        for (first, panel) in columns.clone().step_by(full).zip(panels.chunks_mut(rows.len() * full)) {
            let (corner, size) = (first * height + rows.start, [full.min(columns.end - first), rows.len()]);
            match self.elements {
                Elements::Bf16(all) => vectorize!(simd => pack_panel(simd, &all[corner..], height, size, panel)),
                Elements::F16(all) => vectorize!(simd => pack_panel(simd, &all[corner..], height, size, panel)),
            }
        }
    }
}

/// Packs so many `columns` and `rows`, a square at a time. The columns lie `stride` apart in `from`.
#[inline(always)]
fn pack_panel<S: Simd, H: Half>(simd: S, from: &[H], stride: usize, [columns, rows]: [usize; 2], panel: &mut [f32]) {
    let (side, width) = (lanes::<S>(), padded(columns));
    let panel = &mut panel[..rows * width];
    for column in (0..columns).step_by(side) {
        for row in (0..rows).step_by(side) {
            let (from, to) = (&from[column * stride + row..], &mut panel[row * width + column..]);
            match [side.min(columns - column), side.min(rows - row)] {
                size if size == [side, side] => pack_square(simd, from, stride, [side, side], to, width),
                size => pack_square(simd, from, stride, size, to, width),
            }
        }
    }
}

/// Writes `rows` whole vectors, `width` apart, with zeros past the last of the `columns`.
#[inline(always)]
fn pack_square<S: Simd, H: Half>(
    simd: S,
    from: &[H],
    stride: usize,
    [columns, rows]: [usize; 2],
    to: &mut [f32],
    width: usize,
) {
    let side = lanes::<S>();
    let mut stage = [[0.0; 16]; 16];
    for (nth, line) in stage[..columns].iter_mut().enumerate() {
        let halves = &from[nth * stride..][..rows];
        // The processor doesn't foresee so many short streams.
        prefetch(halves.as_ptr().wrapping_add(side * stride).cast());
        widen_all(simd, halves, &mut line[..rows]);
    }
    let to = &mut to[..(rows - 1) * width + side];
    // SAFETY: the stage holds the largest square, and `to` was just cut to its transpose.
    unsafe { square(simd, stage.as_flattened(), 16, to, width, [side, rows]) };
}
