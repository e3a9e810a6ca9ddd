//! A few strips of the left operand, and where one pass finds their elements.

use std::ops::Range;

use smallvec::{SmallVec, smallvec};

use super::block::MAX_DEPTH;
use super::tile::Piece;
use super::{Gathered, Left, Matrix, Patches, TILE_ROWS};

/// The most strips in a band. Their results are still in the cache when they are activated.
pub(super) const MAX_STRIPS: usize = 8;

static ZEROS: [f32; MAX_DEPTH] = [0.0; MAX_DEPTH];

/// Equally high strips that follow each other.
#[derive(Clone, Copy)]
pub(super) struct Band {
    pub(super) first_row: usize,
    pub(super) strips: usize,
    pub(super) height: usize,
}

/// Where a band lies in a pass.
#[derive(Default)]
pub(super) struct Location {
    /// Those of the first strip.
    pub(super) pieces: SmallVec<[Piece; 9]>,
    /// The distance between a row's elements in a piece.
    pub(super) step: usize,
    pub(super) strip_distance: usize,
}

/// Cuts `rows` into bands, given how many rows from each on are `evenly_spaced`. A strip of fewer than four rows has too
/// few sums to hide their latency, so the last two share evenly.
#[inline]
pub(super) fn bands(mut rows: Range<usize>, evenly_spaced: impl Fn(usize) -> usize) -> impl Iterator<Item = Band> {
    std::iter::from_fn(move || {
        let left = rows.len();
        let whole = if left.is_multiple_of(TILE_ROWS) { left } else { left.saturating_sub(4) } / TILE_ROWS;
        let (strips, height) = match whole {
            0 if left > TILE_ROWS => (1, left.div_ceil(2)),
            0 => (1, left),
            _ => (whole.min(evenly_spaced(rows.start) / TILE_ROWS).clamp(1, MAX_STRIPS), TILE_ROWS),
        };
        let band = Band { first_row: rows.start, strips, height };
        rows.start = band.rows().end;
        (height > 0).then_some(band)
    })
}

impl Band {
    #[inline]
    pub(super) fn rows(self) -> Range<usize> {
        self.first_row..self.first_row + self.strips * self.height
    }
}

impl Location {
    /// Finds a band in `left`. If it has several strips, its rows are evenly spaced.
    #[inline]
    pub(super) fn find(&mut self, left: &Left<'_>, band: Band, pass: Range<usize>) {
        self.pieces.clear();
        match left {
            _ if pass.is_empty() => {}
            Left::Matrix(matrix) => {
                let corner = band.first_row * matrix.row_stride + pass.start * matrix.column_stride;
                let rows =
                    std::array::from_fn(|row| matrix.data.as_ptr().wrapping_add(corner + row * matrix.row_stride));
                self.pieces.push(Piece { rows, len: pass.len() });
                self.step = matrix.column_stride;
                self.strip_distance = band.height * matrix.row_stride;
            }
            Left::Gathered(gathered) => self.gather(gathered, band.rows(), pass),
            Left::Patches(patches) => self.find_patches(patches, band, pass),
        }
    }

    /// Copies a band of a `matrix` with contiguous columns to `scratch`, strip by strip, and finds it there.
    pub(super) fn copy(&mut self, matrix: &Matrix<'_>, band: Band, pass: Range<usize>, scratch: &mut [f32]) {
        let depth = pass.len();
        let copies = &mut scratch.as_chunks_mut::<TILE_ROWS>().0[..band.strips * depth];
        for (nth, column) in pass.enumerate() {
            let column = &matrix.data[column * matrix.column_stride + band.first_row..][..band.rows().len()];
            match column.as_chunks() {
                (strips, []) => {
                    for (strip, cells) in strips.iter().enumerate() {
                        copies[strip * depth + nth] = *cells;
                    }
                }
                _ => copies[nth].iter_mut().zip(column).for_each(|(to, from)| *to = *from),
            }
        }
        self.pieces.clear();
        self.pieces.push(Piece { rows: std::array::from_fn(|row| scratch.as_ptr().wrapping_add(row)), len: depth });
        self.step = TILE_ROWS;
        self.strip_distance = depth * TILE_ROWS;
    }

    #[inline]
    fn find_patches(&mut self, patches: &Patches<'_>, band: Band, pass: Range<usize>) {
        let Patches { data, rows: down, columns: across } = patches;
        let (mut starts, mut count) = ([data.as_ptr(); TILE_ROWS], 0);
        down.for_each_run(band.first_row..band.first_row + band.height, |offset, len| {
            for (row, start) in starts[count..count + len].iter_mut().enumerate() {
                *start = start.wrapping_add(offset + row * down.step());
            }
            count += len;
        });
        across.for_each_run(pass, |offset, len| {
            self.pieces.push(Piece { rows: starts.map(|start| start.wrapping_add(offset)), len });
        });
        self.step = across.step();
        self.strip_distance = band.height * down.step();
    }

    fn gather(&mut self, left: &Gathered<'_>, rows: Range<usize>, pass: Range<usize>) {
        let len = left.segment_len;
        let segments = pass.start / len..pass.end.div_ceil(len);
        let part = |segment: usize| pass.start.saturating_sub(segment * len)..len.min(pass.end - segment * len);
        let zeros = |segment| Piece { rows: [ZEROS.as_ptr(); TILE_ROWS], len: part(segment).len() };
        self.pieces.extend(segments.clone().map(zeros));
        let mut starts: SmallVec<[usize; 16]> = smallvec![Gathered::ZEROS; left.segments];
        for (position, row) in rows.enumerate() {
            (left.locate)(row, &mut starts);
            for (piece, segment) in self.pieces.iter_mut().zip(segments.clone()) {
                if starts[segment] != Gathered::ZEROS {
                    piece.rows[position] = left.data[starts[segment]..][part(segment)].as_ptr();
                }
            }
        }
        self.step = 1;
    }
}
