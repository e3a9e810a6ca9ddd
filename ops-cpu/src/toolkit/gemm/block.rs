//! One thread's share of a product, in blocks that fit the caches.

use std::ops::Range;

use smallvec::{SmallVec, smallvec};

use super::packed::pack;
use super::tile::{Piece, Tile, padded};
use super::{Gathered, Left, Patches, Product, Right, TILE_ROWS, panel_width};
use crate::toolkit::CACHE_LINE;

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
        inner.div_ceil(inner.div_ceil(most))
    }

    /// Computes a rectangle of the output. An unpacked right operand needs `scratch` for one pass over `columns`.
    ///
    /// # Safety
    /// The shapes were checked, the ranges lie in the output, and `columns` starts at a panel and ends at one or at
    /// the last column. Nothing else touches this rectangle of `out` meanwhile.
    pub(super) unsafe fn block(
        &self,
        rows: Range<usize>,
        columns: Range<usize>,
        (out, out_stride): (*mut f32, usize),
        scratch: &mut [f32],
    ) {
        let (inner, depth, width) = (self.left.shape()[1], self.depth(), panel_width());
        let mut pieces = SmallVec::new();
        for start in (0..inner.max(1)).step_by(depth) {
            let pass = start..inner.min(start + depth);
            let last_pass = pass.end == inner;
            // The panels, how many lines each has, and the first line and column of this block in them.
            let (panels, lines, first_line, first_column) = match self.right {
                Right::Packed(packed) => (packed.data, inner, start, 0),
                Right::Matrix(_) if pass.is_empty() => (&[][..], 0, 0, columns.start),
                Right::Matrix(matrix) => {
                    let scratch = &mut scratch[..pass.len() * padded(columns.len())];
                    pack(matrix.rows(start, pass.len()).columns(columns.start, columns.len()), scratch);
                    (&*scratch, pass.len(), 0, columns.start)
                }
            };
            // Packed panels that are read in the order of memory are fetched one pass ahead, which hides the wait for
            // them behind the strips after the first. Matrices that follow each other gain likewise.
            let streams = matches!(self.right, Right::Packed(_)) && (pass.len() == inner || columns.len() <= width);
            let pass_len = pass.len() * padded(columns.len());
            let next = (columns.start - first_column) * lines + first_line * padded(columns.len()) + pass_len;
            let mut upcoming =
                (next..next + if streams { pass_len } else { 0 }).step_by((pass.len() * CACHE_LINE).max(1));
            for row in rows.clone().step_by(TILE_ROWS) {
                let strip = row..rows.end.min(row + TILE_ROWS);
                let left_step = self.locate(strip.clone(), pass.clone(), &mut pieces);
                for column in columns.clone().step_by(width) {
                    let count = width.min(columns.end - column);
                    let residual = self.residual.filter(|_| last_pass);
                    let panel = panels[(column - first_column) * lines + first_line * padded(count)..].as_ptr();
                    let tile = Tile {
                        rows: strip.len(),
                        columns: count,
                        left: &pieces,
                        left_step,
                        panel,
                        upcoming: upcoming.next().map_or(panel, |at| panels.as_ptr().wrapping_add(at)),
                        out: out.wrapping_add(row * out_stride + column),
                        out_stride,
                        accumulate: self.accumulate || start > 0,
                        scale: self.scale.filter(|_| last_pass).map(|scale| scale[column..].as_ptr()),
                        bias: self.bias.filter(|_| last_pass).map(|bias| bias[column..].as_ptr()),
                        residual: residual.map(|m| (m.data[row * m.row_stride + column..].as_ptr(), m.row_stride)),
                        relu: self.relu && last_pass,
                    };
                    // SAFETY: the tile lies in the rectangle; the operands and terms have the product's checked shapes.
                    unsafe { tile.run() };
                }
            }
        }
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
