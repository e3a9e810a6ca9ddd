//! A right operand in `bf16` or `f16`, which is widened as it is packed and never whole.

use std::ops::Range;

use sinew_ops_core::{bf16, f16};

use super::tile::{padded, panel_width};
use crate::toolkit::half::{Half, widen_all};
use crate::toolkit::{Simd, transpose};
use crate::vectorize;

/// The columns and rows that are widened at a time. They stay in the first-level cache until they are transposed.
const STAGE: [usize; 2] = [16, 128];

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
        let mut stage = [[0.0; STAGE[1]]; STAGE[0]];
        for (first, panel) in columns.clone().step_by(full).zip(panels.chunks_mut(rows.len() * full)) {
            let count = full.min(columns.end - first);
            let width = padded(count);
            if width > count {
                panel[..rows.len() * width].fill(0.0);
            }
            for column in (0..count).step_by(STAGE[0]) {
                let stage = &mut stage[..STAGE[0].min(count - column)];
                for row in (0..rows.len()).step_by(STAGE[1]) {
                    let corner = (first + column) * height + rows.start + row;
                    let len = STAGE[1].min(rows.len() - row);
                    match self.elements {
                        Elements::Bf16(all) => vectorize!(simd => fill(simd, &all[corner..], height, len, stage)),
                        Elements::F16(all) => vectorize!(simd => fill(simd, &all[corner..], height, len, stage)),
                    }
                    let to = &mut panel[row * width + column..];
                    transpose(stage.as_flattened(), STAGE[1], to, width, [stage.len(), len]);
                }
            }
        }
    }
}

/// Widens `len` elements into each line of `stage`, from places that lie `stride` apart.
#[inline(always)]
fn fill<S: Simd, H: Half>(simd: S, from: &[H], stride: usize, len: usize, stage: &mut [[f32; STAGE[1]]]) {
    for (nth, line) in stage.iter_mut().enumerate() {
        widen_all(simd, &from[nth * stride..][..len], &mut line[..len]);
    }
}
