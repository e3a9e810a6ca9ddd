//! Some tiles by some output channels: the two transforms, and the products between them.

use std::ops::Range;

use sinew_ops_cpu::internal::prefetch;
use sinew_ops_cpu::toolkit::{Simd, SimdBase, lanes};
use sinew_ops_cpu::vectorize;

use super::{PLACES, Winograd};
use crate::kernels::dot::tile_vectors;
use crate::kernels::dot::{Dot, put, with_dot};
use crate::kernels::product::plan::Plan;
use crate::kernels::product::tile::{LINE_WORDS, TILE_ROWS};

/// The words that hold the channels of one place of a transformed patch.
fn place_len(plan: &Plan) -> usize {
    plan.image[1].div_ceil(2).next_multiple_of(plan.packing.lanes)
}

/// The words that a cell of so many tiles works in.
pub(super) fn scratch_len(plan: &Plan, tiles: usize) -> usize {
    tiles * PLACES * (place_len(plan) + plan.packing.panel)
}

impl Winograd<'_> {
    /// # Safety
    /// The ranges lie in the output, and nothing else touches this cell of it.
    pub(super) unsafe fn cell(&self, tiles: Range<usize>, channels: Range<usize>, scratch: &mut [i32]) {
        let (patch_len, panel) = (PLACES * place_len(self.plan), self.plan.packing.panel);
        let (patches, products) = scratch.split_at_mut(tiles.len() * patch_len);
        for (tile, patch) in tiles.clone().zip(patches.chunks_exact_mut(patch_len)) {
            vectorize!(simd => self.transform_input(simd, tile, patch, products));
        }
        for first in channels.clone().step_by(panel) {
            let channels = first..channels.end.min(first + panel);
            let panel = Panel { all: self, tiles: tiles.clone(), channels, patches };
            // SAFETY: the caller's promise.
            with_dot!(dot => unsafe { panel.choose_vectors(dot, products) });
        }
    }
}

/// The part of a cell that one register tile spans.
struct Panel<'a> {
    all: &'a Winograd<'a>,
    tiles: Range<usize>,
    channels: Range<usize>,
    /// Transformed, one for each tile.
    patches: &'a [i32],
}

impl Panel<'_> {
    unsafe fn choose_vectors<S: Simd, const VNNI: bool>(&self, dot: Dot<S, VNNI>, products: &mut [i32]) {
        let vectors = self.channels.len().div_ceil(lanes::<S>());
        // SAFETY: as in `cell`.
        unsafe {
            if const { tile_vectors::<S>() == 4 } {
                match vectors {
                    4 => return self.run::<S, VNNI, 4>(dot, products),
                    3 => return self.run::<S, VNNI, 3>(dot, products),
                    _ => {}
                }
            }
            if vectors == 2 { self.run::<S, VNNI, 2>(dot, products) } else { self.run::<S, VNNI, 1>(dot, products) }
        }
    }

    unsafe fn run<S: Simd, const VNNI: bool, const V: usize>(&self, dot: Dot<S, VNNI>, products: &mut [i32]) {
        let (width, depth) = (V * lanes::<S>(), self.all.plan.image[1].div_ceil(2));
        let (weights, place_len) =
            (&self.all.weights[self.channels.start * PLACES * depth..], place_len(self.all.plan));
        for (place, weights) in weights.chunks_exact(depth * width).take(PLACES).enumerate() {
            let mut done = 0;
            while done < self.tiles.len() {
                let patches = &self.patches[(done * PLACES + place) * place_len..];
                let (rows, to) = ((patches, PLACES * place_len), &mut products[(done * PLACES + place) * width..]);
                // Each register tile fetches a part of the weights that come next.
                let ahead = weights.as_ptr().wrapping_add(weights.len() + done / TILE_ROWS * depth * 2 * LINE_WORDS);
                let weights = (weights, ahead);
                done += match self.tiles.len() - done {
                    TILE_ROWS.. => multiply::<S, VNNI, TILE_ROWS, V>(dot, rows, weights, to),
                    4.. => multiply::<S, VNNI, 4, V>(dot, rows, weights, to),
                    _ => multiply::<S, VNNI, 1, V>(dot, rows, weights, to),
                };
            }
        }
        for (tile, products) in self.tiles.clone().zip(products.chunks_exact_mut(PLACES * width)) {
            dot.simd.vectorize(
                #[inline(always)]
                // SAFETY: as in `cell`.
                || unsafe { self.all.transform_output::<S, V>(dot.simd, tile, &self.channels, products) },
            );
        }
    }
}

/// Multiplies one place of `R` patches, which lie `stride` words apart, by its weights. Returns `R`.
/// Meanwhile it fetches two cache lines from `ahead` for each line of weights.
#[inline(always)]
fn multiply<S: Simd, const VNNI: bool, const R: usize, const V: usize>(
    dot: Dot<S, VNNI>,
    (patches, stride): (&[i32], usize),
    (weights, ahead): (&[i32], *const i32),
    to: &mut [i32],
) -> usize {
    dot.vectorize(
        #[inline(always)]
        || {
            let (width, mut sums) = (V * lanes::<S>(), [[S::i32s::splat(dot.simd, 0); V]; R]);
            let (lines, to) = (weights.chunks_exact(width), &mut to[..((R - 1) * PLACES + 1) * width]);
            let rows: [*const u8; R] =
                std::array::from_fn(|row| patches[row * stride..][..lines.len()].as_ptr().cast());
            for (word, line) in lines.enumerate() {
                (0..2).for_each(|line| prefetch(ahead.wrapping_add((2 * word + line) * LINE_WORDS).cast()));
                // SAFETY: slicing checked that each row has a word for each line.
                unsafe { dot.add_line::<true, R, V>(&mut sums, &rows, 4 * word, line.as_ptr()) };
            }
            for (row, sums) in sums.iter().enumerate() {
                for (vector, sum) in sums.iter().enumerate() {
                    put::<S>(*sum, &mut to[row * PLACES * width + vector * lanes::<S>()..]);
                }
            }
        },
    );
    R
}
