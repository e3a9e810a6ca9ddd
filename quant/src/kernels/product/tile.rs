//! The register tile: a few output pixels by one panel of output channels.

use std::slice;

use sinew_ops_cpu::internal::prefetch;
use sinew_ops_cpu::toolkit::{Simd, lanes};

use super::ending::finish_pixel;
use crate::kernels::bytes::{load, widen};
use crate::kernels::dot::tile_vectors;
use crate::kernels::dot::{Dot, Sums, line, with_dot};
use crate::kernels::finisher::Finisher;

/// The words of a cache line.
pub(super) const LINE_WORDS: usize = 16;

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
    pub(super) finisher: Option<Finisher>,
    /// The channels of an output pixel.
    pub(super) stride: usize,
    /// The bytes of an output element.
    pub(super) size: usize,
}

pub(super) struct Tile<'a> {
    pub(super) panel: &'a Panel<'a>,
    /// The corner of each pixel's window.
    pub(super) windows: [*const u8; TILE_ROWS],
    /// From here on, it fetches a cache line for each word of a sum. Any address will do.
    pub(super) ahead: *const i32,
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
        with_dot!(dot => unsafe { self.choose_rows(dot, rows) });
    }

    #[inline(always)]
    unsafe fn choose_rows<S: Simd, const VNNI: bool>(&self, dot: Dot<S, VNNI>, rows: usize) {
        // SAFETY: as in `run`.
        unsafe {
            match rows {
                TILE_ROWS => self.choose_vectors::<S, VNNI, TILE_ROWS>(dot),
                3 => self.choose_vectors::<S, VNNI, 3>(dot),
                _ => self.choose_vectors::<S, VNNI, 1>(dot),
            }
        }
    }

    #[inline(always)]
    unsafe fn choose_vectors<S: Simd, const VNNI: bool, const R: usize>(&self, dot: Dot<S, VNNI>) {
        let vectors = self.panel.columns.div_ceil(lanes::<S>());
        // SAFETY: as in `run`.
        unsafe {
            if const { tile_vectors::<S>() == 4 } {
                match vectors {
                    4 => return self.compute::<S, VNNI, R, 4>(dot),
                    3 => return self.compute::<S, VNNI, R, 3>(dot),
                    _ => {}
                }
            }
            if vectors == 2 { self.compute::<S, VNNI, R, 2>(dot) } else { self.compute::<S, VNNI, R, 1>(dot) }
        }
    }

    #[inline(always)]
    unsafe fn compute<S: Simd, const VNNI: bool, const R: usize, const V: usize>(&self, dot: Dot<S, VNNI>) {
        dot.vectorize(
            #[inline(always)]
            // SAFETY: as in `run`; the sizes are the tile's.
            || unsafe {
                let (starts, depthwise) = ([line::<S, V>(dot.simd, self.panel.starts); R], self.panel.depthwise);
                let sums = if depthwise { self.sum_channels(dot, starts) } else { self.sum_words(dot, starts) };
                self.finish(dot.simd, sums);
            },
        );
    }

    #[inline(always)]
    unsafe fn sum_words<S: Simd, const VNNI: bool, const R: usize, const V: usize>(
        &self,
        dot: Dot<S, VNNI>,
        mut sums: Sums<S, R, V>,
    ) -> Sums<S, R, V> {
        let (panel, width, mut ahead) = (self.panel, V * lanes::<S>(), self.ahead);
        let mut weights = panel.weights[..panel.run_offsets.len() * panel.words_per_run * width].as_ptr();
        for &offset in panel.run_offsets {
            for word in 0..panel.words_per_run {
                prefetch(ahead.cast());
                // SAFETY: the slice above has a line for each turn of this loop, and the caller vouches for the runs.
                unsafe { dot.add_line::<false, R, V>(&mut sums, &self.windows, offset + 4 * word, weights) };
                (weights, ahead) = (weights.wrapping_add(width), ahead.wrapping_add(LINE_WORDS));
            }
        }
        sums
    }

    #[inline(always)]
    unsafe fn sum_channels<S: Simd, const VNNI: bool, const R: usize, const V: usize>(
        &self,
        dot: Dot<S, VNNI>,
        mut sums: Sums<S, R, V>,
    ) -> Sums<S, R, V> {
        let (simd, width) = (dot.simd, V * lanes::<S>());
        for (&offset, weights) in self.panel.run_offsets.iter().zip(self.panel.weights.chunks_exact(width)) {
            let line = line::<S, V>(simd, weights);
            for (sums, window) in sums.iter_mut().zip(&self.windows) {
                // SAFETY: the caller vouches for a full panel of bytes at each run.
                let bytes = unsafe { slice::from_raw_parts(window.add(offset), tile_vectors::<S>() * lanes::<S>()) };
                // Loading three quarters takes so many steps that this loop would stay one, with the sums in memory.
                let x = widen::<S, V>(if V == 3 { load::<S, 4>(simd, bytes) } else { load::<S, V>(simd, bytes) });
                for vector in 0..V {
                    sums[vector] = dot.densest(sums[vector], x[vector], line[vector]);
                }
            }
        }
        sums
    }

    #[inline(always)]
    unsafe fn finish<S: Simd, const R: usize, const V: usize>(&self, simd: S, sums: Sums<S, R, V>) {
        let &Panel { columns, stride, size, factors, finisher, .. } = self.panel;
        let (factors, finisher, residual, out) = (&factors[..V * lanes::<S>()], finisher, self.residual, self.out);
        // A loop would index the sums, and so move them from registers to memory.
        macro_rules! finish_rows {
            ($($row:literal)+) => {$(
                if let Some(&sums) = sums.get($row) {
                    // SAFETY: the caller vouches for this part of the output.
                    let to = unsafe { slice::from_raw_parts_mut(out.add($row * stride * size), columns * size) };
                    let residual = residual.map(|residual| &residual[$row * stride..]);
                    finish_pixel(simd, sums, factors, finisher.as_ref(), residual, to);
                }
            )+};
        }
        const { assert!(R <= 6) };
        finish_rows!(0 1 2 3 4 5);
    }
}
