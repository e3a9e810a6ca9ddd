//! The register tile: a few rows of the output by one panel.

use std::ops::Range;
use std::slice;

use super::upcoming::Lines;
use crate::toolkit::{CACHE_LINE, Isa, Simd, SimdFloat, lanes, load, prefetch_to_write, read_ahead, splat, store};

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

#[derive(Clone, Copy)]
pub(super) struct Tile<'a> {
    pub(super) rows: usize,
    pub(super) columns: usize,
    pub(super) left: &'a [Piece],
    /// The distance between a row's elements in a piece.
    pub(super) left_step: usize,
    /// As in [`Product`](super::Product).
    #[cfg_attr(not(target_arch = "x86_64"), expect(dead_code))]
    pub(super) in_pairs: bool,
    /// One line of `padded(columns)` elements for each element of the pieces.
    pub(super) panel: *const f32,
    /// The distance between the panel's lines.
    pub(super) panel_step: usize,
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
    /// The tile that lies so many rows and columns further on in the output and its terms.
    #[inline(always)]
    pub(super) fn moved(&self, rows: usize, columns: usize) -> Self {
        Self {
            out: self.out.wrapping_add(rows * self.out_stride + columns),
            scale: self.scale.map(|first| first.wrapping_add(columns)),
            bias: self.bias.map(|first| first.wrapping_add(columns)),
            residual: self.residual.map(|(first, stride)| (first.wrapping_add(rows * stride + columns), stride)),
            ..*self
        }
    }

    /// The sums, with the rows of each piece moved by `left_offset`.
    ///
    /// # Safety
    /// The tile has `ROWS` rows, and its columns need `VECTORS` vectors. Each pointer is valid for all that its field
    /// describes. `PAIRS` is set only for AVX-512 with dot products of `bf16`.
    #[inline(always)]
    pub(super) unsafe fn multiply<
        S: Simd,
        const PAIRS: bool,
        const ROWS: usize,
        const VECTORS: usize,
        const PREFETCH: bool,
    >(
        &self,
        simd: S,
        left_offset: usize,
        mut ahead: Lines,
    ) -> [[S::f32s; VECTORS]; ROWS] {
        // The output's memory arrives while the sums are made.
        for row in 0..ROWS {
            for line in 0..(VECTORS * lanes::<S>()).div_ceil(CACHE_LINE) {
                prefetch_to_write(self.out.wrapping_add(row * self.out_stride + line * CACHE_LINE));
            }
        }
        let mut sums = [[splat(simd, 0.0); VECTORS]; ROWS];
        let mut panel = self.panel;
        for &piece in self.left {
            let mut at = left_offset;
            for _ in 0..piece.len {
                let mut line = [splat(simd, 0.0); VECTORS];
                for (nth, vector) in line.iter_mut().enumerate() {
                    // SAFETY: the panel has a line for this element.
                    *vector = unsafe { read(simd, panel, nth * lanes::<S>()..(nth + 1) * lanes::<S>()) };
                }
                if ROWS == 1 {
                    // SAFETY: as above.
                    read_ahead::<S, _>(unsafe { slice::from_raw_parts(panel, VECTORS * lanes::<S>()) });
                }
                panel = panel.wrapping_add(self.panel_step);
                for (sums, row) in sums.iter_mut().zip(&piece.rows) {
                    // SAFETY: the piece's rows have `len` elements, `left_step` apart.
                    let factor = splat(simd, unsafe { row.add(at).read() });
                    for (sum, &vector) in sums.iter_mut().zip(&line) {
                        *sum = match PAIRS {
                            // SAFETY: the caller's promise.
                            #[cfg(target_arch = "x86_64")]
                            true => unsafe { super::pairs::add_dots::<S>(*sum, factor, vector) },
                            _ => factor.mul_add(vector, *sum),
                        };
                    }
                }
                // A single row that reads ahead has no bandwidth to spare.
                if PREFETCH && (ROWS > 1 || lanes::<S>() < 16) {
                    ahead.fetch_next();
                }
                at = opaque(at + self.left_step);
            }
        }
        sums
    }

    /// Writes the results. The scale and the bias move by `vector_stride` from one row of `sums` to the next.
    ///
    /// # Safety
    /// As for [`multiply`](Self::multiply), and nothing else touches the output meanwhile.
    #[inline(always)]
    pub(super) unsafe fn finish<S: Simd, const ROWS: usize, const VECTORS: usize>(
        &self,
        simd: S,
        mut sums: [[S::f32s; VECTORS]; ROWS],
        vector_stride: usize,
    ) {
        let last = self.columns - (VECTORS - 1) * lanes::<S>();
        let len = |vector: usize| if vector + 1 < VECTORS { lanes::<S>() } else { last };
        macro_rules! apply {
            ($operator:tt, $term:expr) => {
                if let Some((first, stride)) = $term {
                    for (row, sums) in sums.iter_mut().enumerate() {
                        for (vector, sum) in sums.iter_mut().enumerate() {
                            // SAFETY: each term has the tile's rows and columns.
                            *sum $operator unsafe { read(simd, first.add(row * stride + vector * lanes::<S>()), 0..len(vector)) };
                        }
                    }
                }
            };
        }
        apply!(+=, self.accumulate.then_some((self.out.cast_const(), self.out_stride)));
        apply!(*=, self.scale.map(|first| (first, vector_stride)));
        apply!(+=, self.bias.map(|first| (first, vector_stride)));
        apply!(+=, self.residual);
        let floor = splat(simd, self.floor);
        let (out, stride) = (self.out, self.out_stride);
        for (row, sums) in sums.iter().enumerate() {
            for (vector, &sum) in sums.iter().enumerate() {
                // SAFETY: the output has the tile's rows and columns, and is this tile's alone.
                let to = unsafe {
                    let first = out.add(row * stride + vector * lanes::<S>());
                    std::hint::assert_unchecked(!first.is_null());
                    slice::from_raw_parts_mut(first, len(vector))
                };
                store(simd, crate::toolkit::math::at_least::<S>(sum, floor), to);
            }
        }
    }
}

/// `index`, of which the compiler then knows nothing. It would otherwise advance a pointer for each row instead.
#[inline(always)]
fn opaque(index: usize) -> usize {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: there is no instruction.
    unsafe {
        let same;
        std::arch::asm!("/* {} */", inout(reg) index => same, options(pure, nomem, nostack, preserves_flags));
        same
    }
    #[cfg(not(target_arch = "x86_64"))]
    index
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
