//! One task's block of the result, in register tiles of a few rows by one panel.

use std::ops::Range;
use std::slice;

use sinew_ops_cpu::internal::{CACHE_LINE, prefetch_to_write};
use sinew_ops_cpu::toolkit::{Simd, SimdBase, SimdInt, lanes, read_ahead, store};
use sinew_ops_cpu::vectorize;

use super::packed::Packed;
use super::rows::{Levels, Rows};
use crate::kernels::dot::{Dot, Sums, centre, line, tile_vectors, with_dot};
use crate::kernels::parts::Finisher;

/// The rows of a tile with VNNI. Without, a product takes more registers, and a tile has fewer.
pub(super) const MAX_ROWS: usize = 6;

pub(super) struct Block<'a> {
    pub(super) rows: &'a Rows,
    pub(super) packed: &'a Packed,
    /// They start at a panel.
    pub(super) columns: Range<usize>,
    pub(super) finisher: Finisher<'a>,
}

impl Block<'_> {
    /// Writes the block's part of up to [`MAX_ROWS`] rows, of which `first_row` is a multiple.
    pub(super) fn run(&self, first_row: usize, out: &mut [&mut [f32]]) {
        with_dot!(dot => self.choose_tile(dot, first_row, out));
        // In a tile, the bookkeeping of this and of the epilogue would cost an eighth of the product.
        let weight_sums = &self.packed.sums[self.columns.start..];
        vectorize!(_ => for (out, &Levels { step, low }) in out.iter_mut().zip(&self.rows.levels[first_row..]) {
            out.iter_mut().zip(weight_sums).for_each(|(y, &sum)| *y = *y * step + sum as f32 * low);
        });
        self.finisher.apply(first_row, out);
    }

    #[inline(always)]
    fn choose_tile<S: Simd, const VNNI: bool>(&self, dot: Dot<S, VNNI>, row: usize, out: &mut [&mut [f32]]) {
        if const { tile_vectors::<S>() == 4 && VNNI } {
            self.strip::<S, VNNI, false, MAX_ROWS, 4>(dot, row, out);
        } else if const { tile_vectors::<S>() == 4 } {
            self.strip::<S, VNNI, false, { MAX_ROWS / 3 }, 4>(dot, row, out);
        } else if VNNI {
            self.strip::<S, VNNI, false, MAX_ROWS, 2>(dot, row, out);
        } else if self.packed.has_headroom {
            self.strip::<S, VNNI, true, { MAX_ROWS / 2 }, 2>(dot, row, out);
        } else {
            self.strip::<S, VNNI, false, { MAX_ROWS / 2 }, 2>(dot, row, out);
        }
    }

    #[inline(always)]
    fn strip<S: Simd, const VNNI: bool, const HEADROOM: bool, const R: usize, const V: usize>(
        &self,
        dot: Dot<S, VNNI>,
        first_row: usize,
        out: &mut [&mut [f32]],
    ) {
        let (depth, panel) = (self.packed.depth, V * lanes::<S>());
        assert_eq!(panel, self.packed.panel, "the weight was packed for this instruction set");
        dot.vectorize(
            #[inline(always)]
            || {
                for column in self.columns.clone().step_by(panel) {
                    let weights = &self.packed.words[column * depth / 4..][..panel * depth / 4];
                    let mut starts = [S::i32s::splat(dot.simd, 0); V];
                    if cfg!(target_arch = "aarch64") {
                        starts = line::<S, V>(dot.simd, &self.packed.sums[column..]).map(|sums| sums * centre());
                    }
                    for (nth, out) in out.chunks_mut(R).enumerate() {
                        let row = first_row + nth * R;
                        let bytes = &self.rows.bytes[row * depth..][..R * depth];
                        self.prefetch(row, column, panel, out);
                        // SAFETY: the slices have those lengths, and the depth is a multiple of eight.
                        let sums = unsafe { multiply::<S, VNNI, HEADROOM, R, V>(dot, starts, bytes, weights, depth) };
                        put(dot.simd, &sums, column - self.columns.start, out);
                    }
                }
            },
        );
    }

    /// Asks for the output and the residual of a tile, so that they arrive while its sums are made.
    #[inline(always)]
    fn prefetch(&self, first_row: usize, first_column: usize, width: usize, out: &[&mut [f32]]) {
        for (out, row) in out.iter().zip(first_row..) {
            for column in (0..width.div_ceil(CACHE_LINE)).map(|line| first_column + line * CACHE_LINE) {
                prefetch_to_write(out.as_ptr().wrapping_add(column - self.columns.start));
                self.finisher.prefetch(row, column);
            }
        }
    }
}

/// Writes a tile's sums from `column` on, as far as the rows of `out` reach.
#[inline(always)]
fn put<S: Simd, const R: usize, const V: usize>(simd: S, sums: &Sums<S, R, V>, column: usize, out: &mut [&mut [f32]]) {
    for (sums, out) in sums.iter().zip(out) {
        let out = &mut out[column..];
        if let Some(whole) = out.get_mut(..V * lanes::<S>()) {
            for (sum, out) in sums.iter().zip(whole.chunks_exact_mut(lanes::<S>())) {
                store(simd, sum.to_float::<S::f32s>(), out);
            }
        } else {
            for (sum, out) in sums.iter().zip(out.chunks_mut(lanes::<S>())) {
                store(simd, sum.to_float::<S::f32s>(), out);
            }
        }
    }
}

/// # Safety
/// `bytes` has `R` rows of `depth`, which is a multiple of eight, and `weights` has just `V` vectors for each four of that.
#[inline(always)]
unsafe fn multiply<S: Simd, const VNNI: bool, const HEADROOM: bool, const R: usize, const V: usize>(
    dot: Dot<S, VNNI>,
    starts: [S::i32s; V],
    bytes: &[u8],
    weights: &[i32],
    depth: usize,
) -> Sums<S, R, V> {
    let (simd, width) = (dot.simd, V * lanes::<S>());
    let rows: [*const u8; R] = std::array::from_fn(|row| bytes.as_ptr().wrapping_add(row * depth));
    let mut sums = [starts; R];
    if VNNI {
        for (word, line) in weights.chunks_exact(width).enumerate() {
            read_ahead::<S, _>(line);
            // SAFETY: the caller's promise.
            unsafe { dot.add_line::<false, R, V>(&mut sums, &rows, 4 * word, line.as_ptr()) };
        }
        return sums;
    }
    for octet in 0..depth / 8 {
        // SAFETY: the caller's promise.
        let lines = unsafe { slice::from_raw_parts(weights.as_ptr().add(2 * octet * width), 2 * width) };
        let (first, second) = (line::<S, V>(simd, lines), line::<S, V>(simd, &lines[width..]));
        for (sums, row) in sums.iter_mut().zip(rows) {
            // Read as a pair, the two words would pass through a general register on their way.
            // SAFETY: the caller's promise.
            let word = |at: usize| unsafe { row.add(8 * octet + at).cast::<i32>().read_unaligned() };
            let x = [S::i32s::splat(simd, word(0)), S::i32s::splat(simd, word(4))];
            for vector in 0..V {
                sums[vector] = dot.octets::<HEADROOM>(sums[vector], x, [first[vector], second[vector]]);
            }
        }
    }
    sums
}
