//! Fetching the part of the right operand that comes next, while tiles multiply this one.

use std::ops::Range;

use super::method::Method;
use super::tile::padded;
use super::{Product, Right, TILE_ROWS, panel_width};
use crate::toolkit::{CACHE_LINE, prefetch};

/// Evenly spaced cache lines, at any address. Each line of a tile's panel asks for one.
#[derive(Clone, Copy)]
pub(super) struct Lines {
    pub(super) next: *const f32,
    pub(super) step: usize,
}

impl Lines {
    #[inline(always)]
    pub(super) fn fetch_next(&mut self) {
        prefetch(self.next);
        self.next = self.next.wrapping_add(self.step);
    }
}

/// The memory that the tiles of a pass divide among them.
pub(super) struct Upcoming {
    /// Those of the next tile.
    lines: Lines,
    /// How far each tile moves their start, and how far is left to go.
    share: usize,
    len: usize,
}

impl Upcoming {
    const NOTHING: Self = Self { lines: Lines { next: std::ptr::null(), step: 0 }, share: 0, len: 0 };

    #[inline(always)]
    pub(super) fn take(&mut self) -> Option<Lines> {
        if self.len == 0 {
            return None;
        }
        let lines = self.lines;
        self.lines.next = lines.next.wrapping_add(self.share);
        self.len = self.len.saturating_sub(self.share);
        Some(lines)
    }
}

impl Product<'_> {
    /// What follows this pass over a block of so many `rows`. Packed matrices that follow each other gain likewise.
    #[inline]
    pub(super) fn upcoming(
        &self,
        method: Method,
        rows: usize,
        pass: &Range<usize>,
        columns: &Range<usize>,
    ) -> Upcoming {
        let [inner, all_columns] = self.right.shape();
        let is_narrow = panel_width() <= CACHE_LINE;
        let is_one_panel = columns.len() <= panel_width();
        // A narrow panel is fetched in the time of one tile, faster than memory delivers. So up to four share it.
        let step = if is_narrow { CACHE_LINE.div_ceil(rows.div_ceil(TILE_ROWS).clamp(1, 4)) } else { CACHE_LINE };
        let contiguous = |next| Upcoming {
            lines: Lines { next, step },
            share: pass.len() * step,
            len: pass.len() * padded(columns.len()),
        };
        let [next_row, next_column] = if pass.end < inner { [pass.end, columns.start] } else { [0, columns.end] };
        match self.right {
            Right::Packed(packed) if is_one_panel || pass.len() == inner => {
                contiguous(packed.data.as_ptr().wrapping_add(columns.start * inner + pass.end * padded(columns.len())))
            }
            Right::Matrix(matrix) if method == Method::Packing && next_column < all_columns => {
                let next = matrix
                    .data
                    .as_ptr()
                    .wrapping_add(next_row * matrix.row_stride + next_column * matrix.column_stride);
                match [matrix.row_stride, matrix.column_stride] {
                    [step, 1] => Upcoming { lines: Lines { next, step }, share: CACHE_LINE, len: columns.len() },
                    [1, across] if across == pass.len() => contiguous(next),
                    _ => Upcoming::NOTHING,
                }
            }
            // The columns of the next block follow each other, so each pass over this one takes its part of them.
            Right::Halves(halves) if columns.end < all_columns => {
                let whole = contiguous(halves.address(columns.end).wrapping_add(pass.start * columns.len() / 2));
                Upcoming { len: whole.len / 2, ..whole }
            }
            _ => Upcoming::NOTHING,
        }
    }
}
