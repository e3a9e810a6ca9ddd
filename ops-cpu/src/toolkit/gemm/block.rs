//! One thread's share of a product, in blocks that fit the caches.

use std::ops::Range;
use std::slice;

use sinew_ops_core::fusion::Epilogue;
use smallvec::{SmallVec, smallvec};

use super::method::Method;
use super::packed::pack;
use super::row::panels_at_once;
use super::tile::{Piece, Tile, padded, vectors_per_row};
use super::{Gathered, Left, Patches, Product, Right, TILE_ROWS, panel_width};
use crate::toolkit::activation::{activate, floor};
use crate::toolkit::{CACHE_LINE, Isa};

/// The longest stretch of the inner axis that is summed in registers.
pub(super) const MAX_DEPTH: usize = 1152;

static ZEROS: [f32; MAX_DEPTH] = [0.0; MAX_DEPTH];

impl Product<'_> {
    /// How much of the inner axis one pass covers. Passes are equally long.
    pub(super) fn depth(&self) -> usize {
        let inner = self.left.shape()[1].max(1);
        // A transposed left operand takes a cache line per element, and the next rows need those lines again.
        let most = match self.left {
            Left::Matrix(matrix) if matrix.column_stride > 1 => 256,
            Left::Patches(patches) if patches.columns.step() > 1 => 256,
            _ => MAX_DEPTH,
        };
        if inner <= most { inner } else { inner.div_ceil(inner.div_ceil(most)) }
    }

    /// Computes a rectangle of the output. Packing needs `scratch` for one pass over `columns`.
    ///
    /// # Safety
    /// The shapes were checked, the ranges lie in the output, and `columns` starts at a panel and ends at one or at
    /// the last column. Nothing else touches this rectangle of `out` meanwhile. The method is the product's own,
    /// and for dots the right operand is a matrix with contiguous columns.
    pub(super) unsafe fn block(
        &self,
        method: Method,
        rows: Range<usize>,
        columns: Range<usize>,
        (out, out_stride): (*mut f32, usize),
        scratch: &mut [f32],
    ) {
        let (inner, depth) = (self.left.shape()[1], self.depth());
        let width = if method == Method::Dots { vectors_per_row(Isa::current().lanes()) } else { panel_width() };
        let long_width = if method == Method::Dots { width } else { panels_at_once(rows.len()) * width };
        let residual_stride = self.residual_stride;
        let (mut pieces, mut start) = (SmallVec::new(), 0);
        while start < inner.max(1) {
            let pass = start..inner.min(start + depth);
            let epilogue = if pass.end == inner { self.epilogue } else { Epilogue::new() };
            let floor = floor(epilogue.activation);
            // This pass's part of the block's first column, how far each column moves that, the lines to skip from
            // there, and the distance between lines unless they are packed.
            let (first, column_step, skipped, line_step) = match (self.right, method) {
                (Right::Packed(packed), _) => (&packed.data[columns.start * inner..], inner, start, None),
                _ if pass.is_empty() => (&[][..], 0, 0, None),
                (Right::Matrix(matrix), _) => {
                    let part = matrix.rows(start, pass.len()).columns(columns.start, columns.len());
                    match method {
                        Method::InPlace => (part.data, 1, 0, Some(part.row_stride)),
                        Method::Dots => (part.data, part.column_stride, 0, Some(part.column_stride)),
                        Method::Packing | Method::Packed => {
                            let scratch = &mut scratch[..pass.len() * padded(columns.len())];
                            pack(part, scratch);
                            (&*scratch, pass.len(), 0, None)
                        }
                    }
                }
            };
            let mut upcoming = self.upcoming(method, rows.len(), &pass, &columns);
            for strip in strips(rows.clone()) {
                let row = strip.start;
                let left_step = self.locate(strip.clone(), pass.clone(), &mut pieces);
                let mut column = columns.start;
                while column < columns.end {
                    let is_long = long_width > width && columns.end - column >= long_width;
                    let count = width.min(columns.end - column);
                    let panel_step = line_step.unwrap_or_else(|| padded(count));
                    let panel = first[(column - columns.start) * column_step + skipped * panel_step..].as_ptr();
                    let tile = Tile {
                        rows: strip.len(),
                        columns: count,
                        left: &pieces,
                        left_step,
                        panel,
                        panel_step,
                        upcoming: upcoming.next().unwrap_or((panel, 0)),
                        out: out.wrapping_add(row * out_stride + column),
                        out_stride,
                        accumulate: self.accumulate || start > 0,
                        scale: epilogue.scale.map(|scale| scale[column..].as_ptr()),
                        bias: epilogue.bias.map(|bias| bias[column..].as_ptr()),
                        residual: epilogue
                            .residual
                            .map(|all| (all[row * residual_stride + column..].as_ptr(), residual_stride)),
                        floor: floor.unwrap_or(f32::NEG_INFINITY),
                    };
                    // SAFETY: the tiles lie in the rectangle; the operands and terms have the product's checked shapes.
                    unsafe {
                        match method {
                            Method::Dots => tile.run_as_dots(),
                            _ if is_long => tile.run_along_row(width * column_step),
                            _ => tile.run(),
                        }
                    };
                    column += if is_long { long_width } else { width };
                }
                if floor.is_none() {
                    // SAFETY: these are distinct rows of the rectangle, which the tiles have just written.
                    let written = |row| unsafe {
                        slice::from_raw_parts_mut(out.add(row * out_stride + columns.start), columns.len())
                    };
                    activate(epilogue.activation, &mut strip.map(written).collect::<SmallVec<[_; TILE_ROWS]>>());
                }
            }
            start += depth;
        }
    }

    /// What each tile of a pass asks for, so that the part of the right operand that comes next is in the cache by
    /// then. Packed matrices that follow each other gain likewise.
    #[inline]
    fn upcoming(
        &self,
        method: Method,
        rows: usize,
        pass: &Range<usize>,
        columns: &Range<usize>,
    ) -> impl Iterator<Item = (*const f32, usize)> + use<> {
        let ([inner, all_columns], pass_len) = (self.right.shape(), pass.len() * padded(columns.len()));
        // The row and column at which the next pass starts.
        let next = if pass.end < inner { [pass.end, columns.start] } else { [0, columns.end] };
        let stretch = pass.len() * CACHE_LINE;
        // Where it lies, how much of it the tiles divide among them, the share of each, and a tile's step.
        let (first, len, share, step) = match self.right {
            // A narrow panel is fetched in the time of one tile, faster than memory delivers. So up to four share it.
            Right::Packed(packed) if panel_width() <= CACHE_LINE && columns.len() <= panel_width() => {
                let first = columns.start * inner + pass.end * padded(columns.len());
                let step = CACHE_LINE.div_ceil(rows.div_ceil(TILE_ROWS).min(4));
                (packed.data.as_ptr().wrapping_add(first), pass_len, pass.len() * step, step)
            }
            _ if panel_width() <= CACHE_LINE => (std::ptr::null(), 0, 0, 0),
            Right::Packed(packed) if pass.len() == inner || columns.len() <= panel_width() => {
                let first = columns.start * inner + pass.end * padded(columns.len());
                (packed.data.as_ptr().wrapping_add(first), pass_len, stretch, CACHE_LINE)
            }
            Right::Matrix(matrix) if method == Method::Packing && next[1] < all_columns => {
                let first = matrix.data[next[0] * matrix.row_stride + next[1] * matrix.column_stride..].as_ptr();
                match [matrix.row_stride, matrix.column_stride] {
                    [down, 1] => (first, columns.len(), CACHE_LINE, down),
                    [1, across] if across == pass.len() => (first, pass_len, stretch, CACHE_LINE),
                    _ => (first, 0, 0, 0),
                }
            }
            _ => (std::ptr::null(), 0, 0, 0),
        };
        (0..)
            .map(move |tile| tile * share)
            .take_while(move |&at| at < len)
            .map(move |at| (first.wrapping_add(at), step))
    }

    /// Finds the part of some rows of the left operand that a pass reads. Returns the step between its elements.
    #[inline]
    fn locate(&self, rows: Range<usize>, pass: Range<usize>, pieces: &mut SmallVec<[Piece; 9]>) -> usize {
        pieces.clear();
        match self.left {
            _ if pass.is_empty() => 0,
            Left::Matrix(matrix) => {
                let first = matrix.data.as_ptr().wrapping_add(pass.start * matrix.column_stride);
                let rows = std::array::from_fn(|row| first.wrapping_add((rows.start + row) * matrix.row_stride));
                pieces.push(Piece { rows, len: pass.len() });
                matrix.column_stride
            }
            Left::Gathered(gathered) => {
                gather(&gathered, rows, pass, pieces);
                1
            }
            Left::Patches(Patches { data, rows: down, columns: across }) => {
                let (mut starts, mut count) = ([data.as_ptr(); TILE_ROWS], 0);
                down.for_each_run(rows, |offset, len| {
                    for (row, start) in starts[count..count + len].iter_mut().enumerate() {
                        *start = start.wrapping_add(offset + row * down.step());
                    }
                    count += len;
                });
                across.for_each_run(pass, |offset, len| {
                    pieces.push(Piece { rows: starts.map(|start| start.wrapping_add(offset)), len });
                });
                across.step()
            }
        }
    }
}

/// The rows of each tile. One of fewer than four has too few sums to hide their latency, so the last two share evenly.
#[inline]
fn strips(mut rows: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    std::iter::from_fn(move || {
        let left = rows.len();
        let height = if left > TILE_ROWS && left < TILE_ROWS + 4 { left.div_ceil(2) } else { left.min(TILE_ROWS) };
        rows.start += height;
        (height > 0).then_some(rows.start - height..rows.start)
    })
}

fn gather(left: &Gathered<'_>, rows: Range<usize>, pass: Range<usize>, pieces: &mut SmallVec<[Piece; 9]>) {
    let len = left.segment_len;
    let segments = pass.start / len..pass.end.div_ceil(len);
    let part = |segment: usize| pass.start.saturating_sub(segment * len)..len.min(pass.end - segment * len);
    pieces
        .extend(segments.clone().map(|segment| Piece { rows: [ZEROS.as_ptr(); TILE_ROWS], len: part(segment).len() }));
    let mut starts: SmallVec<[usize; 16]> = smallvec![Gathered::ZEROS; left.segments];
    for (position, row) in rows.enumerate() {
        (left.locate)(row, &mut starts);
        for ((piece, segment), &start) in pieces.iter_mut().zip(segments.clone()).zip(&starts[segments.clone()]) {
            if start != Gathered::ZEROS {
                piece.rows[position] = left.data[start..][part(segment)].as_ptr();
            }
        }
    }
}
