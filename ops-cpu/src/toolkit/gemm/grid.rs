//! Tiles of one size, computed in one call. With a short inner axis, a call for each would cost as much as its sums.

use super::TILE_ROWS;
use super::tile::{Tile, vectors_per_row};
use super::upcoming::{Lines, Upcoming};
use crate::toolkit::{Isa, Simd, lanes};

pub(super) struct Grid<'a> {
    /// The tile at the top left.
    pub(super) first: Tile<'a>,
    pub(super) strips: usize,
    /// From the left operand's rows in one strip to those in the next.
    pub(super) strip_distance: usize,
    pub(super) panels: usize,
    pub(super) panel_distance: usize,
}

impl Grid<'_> {
    /// # Safety
    /// The tiles have from 1 to `TILE_ROWS` rows and from 1 to `panel_width()` columns. Each pointer of each tile is
    /// valid for all that its field describes, and nothing else touches the output meanwhile. They are in pairs only
    /// if [`Isa::has_bf16_dot`].
    #[inline]
    pub(super) unsafe fn run(&self, upcoming: &mut Upcoming) {
        // SAFETY: the caller's promise.
        unsafe {
            match Isa::current() {
                #[cfg(target_arch = "x86_64")]
                Isa::Avx512(simd) if self.first.in_pairs => self.choose_rows::<_, true>(simd, upcoming),
                #[cfg(target_arch = "x86_64")]
                Isa::Avx512(simd) => self.choose_rows::<_, false>(simd, upcoming),
                #[cfg(target_arch = "x86_64")]
                Isa::Avx2(simd) => self.choose_rows::<_, false>(simd, upcoming),
                Isa::Baseline(simd) => self.choose_rows::<_, false>(simd, upcoming),
            }
        }
    }

    #[inline(always)]
    unsafe fn choose_rows<S: Simd, const PAIRS: bool>(&self, simd: S, upcoming: &mut Upcoming) {
        // SAFETY: as in `run`.
        unsafe {
            match self.first.rows {
                1 => self.choose_vectors::<S, PAIRS, 1>(simd, upcoming),
                2 => self.choose_vectors::<S, PAIRS, 2>(simd, upcoming),
                3 => self.choose_vectors::<S, PAIRS, 3>(simd, upcoming),
                4 => self.choose_vectors::<S, PAIRS, 4>(simd, upcoming),
                5 => self.choose_vectors::<S, PAIRS, 5>(simd, upcoming),
                _ => self.choose_vectors::<S, PAIRS, TILE_ROWS>(simd, upcoming),
            }
        }
    }

    #[inline(always)]
    unsafe fn choose_vectors<S: Simd, const PAIRS: bool, const ROWS: usize>(&self, simd: S, upcoming: &mut Upcoming) {
        let vectors = self.first.columns.div_ceil(lanes::<S>());
        // SAFETY: as in `run`.
        unsafe {
            if const { vectors_per_row(lanes::<S>()) == 4 } {
                match vectors {
                    4 => return self.compute::<S, PAIRS, ROWS, 4>(simd, upcoming),
                    3 => return self.compute::<S, PAIRS, ROWS, 3>(simd, upcoming),
                    _ => {}
                }
            }
            match vectors {
                2 => self.compute::<S, PAIRS, ROWS, 2>(simd, upcoming),
                _ => self.compute::<S, PAIRS, ROWS, 1>(simd, upcoming),
            }
        }
    }

    #[inline(always)]
    unsafe fn compute<S: Simd, const PAIRS: bool, const ROWS: usize, const VECTORS: usize>(
        &self,
        simd: S,
        upcoming: &mut Upcoming,
    ) {
        let width = VECTORS * lanes::<S>();
        simd.vectorize(
            #[inline(always)]
            || {
                for strip in 0..self.strips {
                    let left_offset = strip * self.strip_distance;
                    let mut tile = self.first.moved(strip * ROWS, 0);
                    for _ in 0..self.panels {
                        // SAFETY: as in `run`; the sizes are the tiles'.
                        unsafe { one::<S, PAIRS, ROWS, VECTORS>(simd, &tile, left_offset, upcoming.take()) };
                        tile = Tile { panel: tile.panel.wrapping_add(self.panel_distance), ..tile.moved(0, width) };
                    }
                }
            },
        );
    }
}

/// # Safety
/// As for [`Tile::finish`].
#[inline(always)]
unsafe fn one<S: Simd, const PAIRS: bool, const ROWS: usize, const VECTORS: usize>(
    simd: S,
    tile: &Tile<'_>,
    left_offset: usize,
    ahead: Option<Lines>,
) {
    // With two vectors a prefetch is a larger part of each step, so only the tiles that need it have one.
    let prefetches = VECTORS == 4 || (const { VECTORS == 2 && lanes::<S>() == 8 } && ahead.is_some());
    let ahead = ahead.unwrap_or(Lines { next: tile.panel, step: 0 });
    let width = VECTORS * lanes::<S>();
    // SAFETY: the caller's promise.
    unsafe {
        let sums = match prefetches {
            true => tile.multiply::<S, PAIRS, ROWS, VECTORS, true>(simd, left_offset, ahead),
            false => tile.multiply::<S, PAIRS, ROWS, VECTORS, false>(simd, left_offset, ahead),
        };
        // The usual tile gets code of its own, in which no load or store asks whether its vector is whole.
        match ROWS == TILE_ROWS && tile.columns == width {
            true => Tile { columns: width, ..*tile }.finish(simd, sums, 0),
            false => tile.finish(simd, sums, 0),
        }
    }
}
