//! The register tile: a few output pixels by one panel of output channels.

use std::slice;

use sinew_ops_cpu::toolkit::{self, Bytes, Isa, Simd, SimdBase, SimdInt, SimdIntWiden, lanes, splat};

use super::plan::tile_vectors;
use crate::kernels::bytes::{load, store_words, widen};
use crate::kernels::finisher::Finisher;

/// The pixels of a full tile.
pub(super) const TILE_ROWS: usize = 6;

/// What the tiles of one panel share.
pub(super) struct Panel<'a> {
    /// How many output channels it has.
    pub(super) columns: usize,
    /// One line of whole vectors for each word of each run.
    pub(super) weights: &'a [i32],
    pub(super) run_offsets: &'a [usize],
    pub(super) words_per_run: usize,
    /// Whether each column reads a byte of its own, and not the words that all share.
    pub(super) depthwise: bool,
    /// What the sums start at, in whole vectors.
    pub(super) starts: &'a [i32],
    /// What takes them to steps of the output, in whole vectors.
    pub(super) factors: &'a [f32],
    /// `None` stores the sums as they are.
    pub(super) finisher: Option<&'a Finisher>,
    /// The channels of an output pixel.
    pub(super) stride: usize,
    /// The bytes of an output element.
    pub(super) size: usize,
}

pub(super) struct Tile<'a> {
    pub(super) panel: &'a Panel<'a>,
    /// The corner of each pixel's window.
    pub(super) windows: [*const u8; TILE_ROWS],
    /// The residual, from the first column of the first pixel on.
    pub(super) residual: Option<&'a [u8]>,
    /// The same place in the output.
    pub(super) out: *mut u8,
}

impl Tile<'_> {
    /// How many of `pixels` the next tile takes.
    pub(super) fn rows(pixels: usize) -> usize {
        match pixels {
            TILE_ROWS.. => TILE_ROWS,
            3.. => 3,
            _ => 1,
        }
    }

    /// # Safety
    /// `rows` came from [`Self::rows`], and the panel was packed for the current instruction set. Each run of that many
    /// windows can be read, as whole words or, if depthwise, for the width of a full panel. The output has that many
    /// pixels of the panel's columns, which nothing else touches meanwhile.
    #[inline]
    pub(super) unsafe fn run(&self, rows: usize) {
        // SAFETY: the caller's promise.
        unsafe {
            match Isa::current() {
                #[cfg(target_arch = "x86_64")]
                Isa::Avx512(simd) => self.choose_rows(simd, rows),
                #[cfg(target_arch = "x86_64")]
                Isa::Avx2(simd) => self.choose_rows(simd, rows),
                Isa::Baseline(simd) => self.choose_rows(simd, rows),
            }
        }
    }

    #[inline(always)]
    unsafe fn choose_rows<S: Simd>(&self, simd: S, rows: usize) {
        // SAFETY: as in `run`.
        unsafe {
            match rows {
                TILE_ROWS => self.choose_vectors::<S, TILE_ROWS>(simd),
                3 => self.choose_vectors::<S, 3>(simd),
                _ => self.choose_vectors::<S, 1>(simd),
            }
        }
    }

    #[inline(always)]
    unsafe fn choose_vectors<S: Simd, const R: usize>(&self, simd: S) {
        let vectors = self.panel.columns.div_ceil(lanes::<S>());
        // SAFETY: as in `run`.
        unsafe {
            if const { tile_vectors::<S>() == 4 } {
                match vectors {
                    4 => return self.compute::<S, R, 4>(simd),
                    3 => return self.compute::<S, R, 3>(simd),
                    _ => {}
                }
            }
            if vectors == 2 { self.compute::<S, R, 2>(simd) } else { self.compute::<S, R, 1>(simd) }
        }
    }

    #[inline(always)]
    unsafe fn compute<S: Simd, const R: usize, const V: usize>(&self, simd: S) {
        simd.vectorize(
            #[inline(always)]
            // SAFETY: as in `run`; the sizes are the tile's.
            || unsafe {
                let starts = [line::<S, V>(simd, self.panel.starts); R];
                let depthwise = self.panel.depthwise;
                self.finish(
                    simd,
                    if depthwise { self.sum_channels(simd, starts) } else { self.sum_words(simd, starts) },
                );
            },
        );
    }

    #[inline(always)]
    unsafe fn sum_words<S: Simd, const R: usize, const V: usize>(
        &self,
        simd: S,
        mut sums: [[S::i32s; V]; R],
    ) -> [[S::i32s; V]; R] {
        let (panel, width) = (self.panel, V * lanes::<S>());
        let mut weights = panel.weights[..panel.run_offsets.len() * panel.words_per_run * width].as_ptr();
        for &offset in panel.run_offsets {
            for word in 0..panel.words_per_run {
                // SAFETY: the slice above has a line for each turn of this loop, and the caller vouches for the runs.
                unsafe {
                    let line = line::<S, V>(simd, slice::from_raw_parts(weights, width));
                    weights = weights.add(width);
                    for (sums, window) in sums.iter_mut().zip(&self.windows) {
                        let x = S::i32s::splat(simd, window.add(offset + 4 * word).cast::<i32>().read_unaligned());
                        for (sum, &weight) in sums.iter_mut().zip(&line) {
                            *sum = dot(simd, *sum, x, weight);
                        }
                    }
                }
            }
        }
        sums
    }

    #[inline(always)]
    unsafe fn sum_channels<S: Simd, const R: usize, const V: usize>(
        &self,
        simd: S,
        mut sums: [[S::i32s; V]; R],
    ) -> [[S::i32s; V]; R] {
        let width = V * lanes::<S>();
        for (&offset, weights) in self.panel.run_offsets.iter().zip(self.panel.weights.chunks_exact(width)) {
            let line = line::<S, V>(simd, weights);
            for (sums, window) in sums.iter_mut().zip(&self.windows) {
                // SAFETY: the caller vouches for a full panel of bytes at each run.
                let x = widen::<S, V>(load::<S, V>(simd, unsafe { slice::from_raw_parts(window.add(offset), width) }));
                for vector in 0..V {
                    sums[vector] = dot(simd, sums[vector], x[vector], line[vector]);
                }
            }
        }
        sums
    }

    #[inline(always)]
    unsafe fn finish<S: Simd, const R: usize, const V: usize>(&self, simd: S, sums: [[S::i32s; V]; R]) {
        let &Panel { columns, stride, size, factors, finisher, .. } = self.panel;
        let (factors, finisher, residual, out) =
            (&factors[..V * lanes::<S>()], finisher.copied(), self.residual, self.out);
        // A loop would index the sums, and so move them from registers to memory.
        macro_rules! finish_rows {
            ($($row:literal)+) => {$(
                if let Some(&sums) = sums.get($row) {
                    // SAFETY: the caller vouches for this part of the output.
                    let to = unsafe { slice::from_raw_parts_mut(out.add($row * stride * size), columns * size) };
                    let residual = residual.map(|residual| &residual[$row * stride..]);
                    finish_row(simd, sums, factors, finisher.as_ref(), residual, to);
                }
            )+};
        }
        const { assert!(R <= 6) };
        finish_rows!(0 1 2 3 4 5);
    }
}

#[inline(always)]
fn finish_row<S: Simd, const V: usize>(
    simd: S,
    sums: [S::i32s; V],
    factors: &[f32],
    finisher: Option<&Finisher>,
    residual: Option<&[u8]>,
    to: &mut [u8],
) {
    let Some(finisher) = finisher else { return store_words(simd, sums, to) };
    let mut steps = [splat(simd, 0.0); V];
    for vector in 0..V {
        steps[vector] =
            sums[vector].to_float::<S::f32s>() * toolkit::load(simd, &factors[vector * lanes::<S>()..], 0.0);
    }
    finisher.finish(simd, steps, residual, to);
}

#[inline(always)]
fn line<S: Simd, const V: usize>(simd: S, words: &[i32]) -> [S::i32s; V] {
    let mut line = [S::i32s::splat(simd, 0); V];
    for (at, vector) in line.iter_mut().enumerate() {
        *vector = S::i32s::from_slice(simd, &words[at * lanes::<S>()..][..lanes::<S>()]);
    }
    line
}

/// Adds to each lane of `sum` the dot product of that word of `x` and of `weight`. It wraps, and never saturates.
#[inline(always)]
fn dot<S: Simd>(simd: S, sum: S::i32s, x: S::i32s, weight: S::i32s) -> S::i32s {
    match simd.level() {
        // SAFETY: the token proves AVX-512 with VNNI, whose vectors are the 512 bits that are copied.
        #[cfg(target_arch = "x86_64")]
        fearless_simd::Level::Avx512(_) => unsafe {
            use std::mem::transmute_copy as same_bits;
            same_bits(&std::arch::x86_64::_mm512_dpbusd_epi32(same_bits(&sum), same_bits(&x), same_bits(&weight)))
        },
        _ => sum + x.bitcast::<S::i16s>().pairwise_dot_product(weight.bitcast::<S::i16s>()),
    }
}
