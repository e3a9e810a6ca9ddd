//! The register tile: a few rows of the output by one panel.

use std::ops::Range;
use std::slice;

use crate::toolkit::{CACHE_LINE, Isa, Simd, SimdFloat, lanes, load, prefetch, prefetch_to_write, splat, store};

/// The rows of a full tile. Work that is split by rows does best in multiples of this.
pub const TILE_ROWS: usize = 6;

/// The columns of a full tile on the current instruction set.
#[inline]
pub fn panel_width() -> usize {
    let lanes = Isa::current().lanes();
    lanes * vectors_per_row(lanes)
}

/// AVX-512 and NEON have registers for 24 sums, and AVX2 for 12.
pub(super) const fn vectors_per_row(lanes: usize) -> usize {
    if lanes == 16 || cfg!(target_arch = "aarch64") { 4 } else { 2 }
}

/// `columns`, rounded up to whole vectors.
#[inline]
pub(super) fn padded(columns: usize) -> usize {
    let lanes = Isa::current().lanes();
    (columns + lanes - 1) & !(lanes - 1)
}

/// A stretch of the inner axis along which each of the tile's rows is evenly spaced.
#[derive(Clone, Copy)]
pub(super) struct Piece {
    pub(super) rows: [*const f32; TILE_ROWS],
    pub(super) len: usize,
}

pub(super) struct Tile<'a> {
    pub(super) rows: usize,
    pub(super) columns: usize,
    pub(super) left: &'a [Piece],
    /// The distance between a row's elements in a piece.
    pub(super) left_step: usize,
    /// One line of `padded(columns)` elements for each element of the pieces.
    pub(super) panel: *const f32,
    /// The distance between the panel's lines.
    pub(super) panel_step: usize,
    /// Memory that will be read later, at any address, and the distance between its cache lines. Each line of the
    /// panel asks for one of them.
    pub(super) upcoming: (*const f32, usize),
    pub(super) out: *mut f32,
    pub(super) out_stride: usize,
    /// Whether the output's content is added.
    pub(super) accumulate: bool,
    pub(super) scale: Option<*const f32>,
    pub(super) bias: Option<*const f32>,
    /// The first element and the row stride.
    pub(super) residual: Option<(*const f32, usize)>,
    /// What lower results are raised to.
    pub(super) floor: f32,
}

impl Tile<'_> {
    /// # Safety
    /// The tile has from 1 to `TILE_ROWS` rows and from 1 to `panel_width()` columns. Each pointer is valid for all
    /// that its field describes, and nothing else touches the output meanwhile.
    #[inline]
    pub(super) unsafe fn run(&self) {
        // SAFETY: the caller's promise.
        unsafe {
            match Isa::current() {
                #[cfg(target_arch = "x86_64")]
                Isa::Avx512(simd) => self.choose_rows(simd),
                #[cfg(target_arch = "x86_64")]
                Isa::Avx2(simd) => self.choose_rows(simd),
                Isa::Baseline(simd) => self.choose_rows(simd),
            }
        }
    }

    #[inline(always)]
    unsafe fn choose_rows<S: Simd>(&self, simd: S) {
        // SAFETY: as in `run`.
        unsafe {
            match self.rows {
                1 => self.choose_vectors::<S, 1>(simd),
                2 => self.choose_vectors::<S, 2>(simd),
                3 => self.choose_vectors::<S, 3>(simd),
                4 => self.choose_vectors::<S, 4>(simd),
                5 => self.choose_vectors::<S, 5>(simd),
                _ => self.choose_vectors::<S, TILE_ROWS>(simd),
            }
        }
    }

    #[inline(always)]
    unsafe fn choose_vectors<S: Simd, const ROWS: usize>(&self, simd: S) {
        let vectors = self.columns.div_ceil(lanes::<S>());
        // SAFETY: as in `run`.
        unsafe {
            if const { vectors_per_row(lanes::<S>()) == 4 } {
                match vectors {
                    4 => return self.compute::<S, ROWS, 4>(simd),
                    3 => return self.compute::<S, ROWS, 3>(simd),
                    _ => {}
                }
            }
            if vectors == 2 { self.compute::<S, ROWS, 2>(simd) } else { self.compute::<S, ROWS, 1>(simd) }
        }
    }

    #[inline(always)]
    unsafe fn compute<S: Simd, const ROWS: usize, const VECTORS: usize>(&self, simd: S) {
        simd.vectorize(
            #[inline(always)]
            // SAFETY: as in `run`; the sizes are the tile's.
            || unsafe {
                // With two vectors a prefetch is a larger part of each step, so only the tiles that need it have one.
                let prefetches = VECTORS == 4 || (const { VECTORS == 2 && lanes::<S>() == 8 } && self.upcoming.1 > 0);
                let sums = match prefetches {
                    true => self.multiply::<S, ROWS, VECTORS, true>(simd),
                    false => self.multiply::<S, ROWS, VECTORS, false>(simd),
                };
                self.finish(simd, sums, 0)
            },
        );
    }

    #[inline(always)]
    unsafe fn multiply<S: Simd, const ROWS: usize, const VECTORS: usize, const PREFETCH: bool>(
        &self,
        simd: S,
    ) -> [[S::f32s; VECTORS]; ROWS] {
        // The output's memory arrives while the sums are made.
        for row in 0..ROWS {
            for line in 0..(VECTORS * lanes::<S>()).div_ceil(CACHE_LINE) {
                prefetch_to_write(self.out.wrapping_add(row * self.out_stride + line * CACHE_LINE));
            }
        }
        let (mut sums, mut panel, mut upcoming) = ([[splat(simd, 0.0); VECTORS]; ROWS], self.panel, self.upcoming.0);
        for &piece in self.left {
            let mut at = 0;
            for _ in 0..piece.len {
                let mut line = [splat(simd, 0.0); VECTORS];
                for (nth, vector) in line.iter_mut().enumerate() {
                    // SAFETY: the panel has a line for this element.
                    *vector = unsafe { read(simd, panel, nth * lanes::<S>()..(nth + 1) * lanes::<S>()) };
                }
                panel = panel.wrapping_add(self.panel_step);
                for (sums, row) in sums.iter_mut().zip(&piece.rows) {
                    // SAFETY: the piece's rows have `len` elements, `left_step` apart.
                    let factor = splat(simd, unsafe { row.add(at).read() });
                    for (sum, &vector) in sums.iter_mut().zip(&line) {
                        *sum = factor.mul_add(vector, *sum);
                    }
                }
                if PREFETCH {
                    prefetch(upcoming);
                    upcoming = upcoming.wrapping_add(self.upcoming.1);
                }
                at += self.left_step;
            }
        }
        sums
    }

    /// The scale and the bias move by `vector_stride` from one row of `sums` to the next.
    #[inline(always)]
    pub(super) unsafe fn finish<S: Simd, const ROWS: usize, const VECTORS: usize>(
        &self,
        simd: S,
        mut sums: [[S::f32s; VECTORS]; ROWS],
        vector_stride: usize,
    ) {
        let last = self.columns - (VECTORS - 1) * lanes::<S>();
        let len = |vector: usize| if vector + 1 < VECTORS { lanes::<S>() } else { last };
        let previous = self.accumulate.then_some((self.out.cast_const(), self.out_stride));
        let strided = |first| (first, vector_stride);
        let terms = [previous, self.scale.map(strided), self.bias.map(strided), self.residual];
        for (position, term) in terms.into_iter().enumerate() {
            let Some((first, stride)) = term else { continue };
            for (row, sums) in sums.iter_mut().enumerate() {
                for (vector, sum) in sums.iter_mut().enumerate() {
                    // SAFETY: each term has the tile's rows and columns.
                    let term =
                        unsafe { slice::from_raw_parts(first.add(row * stride + vector * lanes::<S>()), len(vector)) };
                    let term = load(simd, term, 0.0);
                    *sum = if position == 1 { *sum * term } else { *sum + term };
                }
            }
        }
        let floor = splat(simd, self.floor);
        let (out, stride) = (self.out, self.out_stride);
        for (row, sums) in sums.iter().enumerate() {
            for (vector, &sum) in sums.iter().enumerate() {
                // SAFETY: the output has the tile's rows and columns, and is this tile's alone.
                let to =
                    unsafe { slice::from_raw_parts_mut(out.add(row * stride + vector * lanes::<S>()), len(vector)) };
                store(simd, crate::toolkit::math::at_least::<S>(sum, floor), to);
            }
        }
    }
}

/// # Safety
/// `first` is valid for the elements `at`.
#[inline(always)]
pub(crate) unsafe fn read<S: Simd>(simd: S, first: *const f32, at: Range<usize>) -> S::f32s {
    // SAFETY: the caller's promise, which also rules out the null pointer that the load would otherwise test for.
    let cells = unsafe {
        std::hint::assert_unchecked(!first.is_null());
        slice::from_raw_parts(first.add(at.start), at.end - at.start)
    };
    load(simd, cells, 0.0)
}
