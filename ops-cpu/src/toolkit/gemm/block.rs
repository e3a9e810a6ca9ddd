//! One thread's share of a product, in blocks that fit the caches.

use std::ops::Range;
use std::slice;

use sinew_ops_core::Result;
use sinew_ops_core::fusion::{Activation, Epilogue};
use smallvec::SmallVec;

use super::band::{Band, Location, MAX_STRIPS, bands};
use super::grid::Grid;
use super::method::Method;
use super::packed::pack;
use super::row::panels_at_once;
use super::tile::{Tile, padded, vectors_per_row};
use super::upcoming::Upcoming;
use super::{Left, Product, Right, TILE_ROWS, panel_width};
use crate::toolkit::activation::{activate, floor};
use crate::toolkit::{Isa, Scratch};

/// The longest stretch of the inner axis that is summed in registers.
pub(super) const MAX_DEPTH: usize = 1152;

/// A rectangle of the result, and where the whole result lies.
pub(super) struct Block {
    pub(super) rows: Range<usize>,
    pub(super) columns: Range<usize>,
    pub(super) out: *mut f32,
    pub(super) out_stride: usize,
}

/// The part of the right operand that one pass over a block reads.
struct Slab<'a> {
    /// From the block's first column on.
    data: &'a [f32],
    /// How far each column moves that.
    column_step: usize,
    /// The lines of a panel that earlier passes have read.
    skipped: usize,
    /// The distance between lines, unless they are packed.
    line_step: Option<usize>,
}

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

    /// # Safety
    /// The shapes were checked, and the block lies in the output. Its columns start at a panel and end at one or at
    /// the last column. Nothing else touches it meanwhile. The method is the product's own, and for dots the right
    /// operand is a matrix with contiguous columns.
    pub(super) unsafe fn compute(&self, method: Method, block: &Block) -> Result<()> {
        let (inner, depth) = (self.left.shape()[1], self.depth());
        let evenly_spaced = |row| if method == Method::Dots { 1 } else { self.left.evenly_spaced(row) };
        let copied = self.copied_left(block.columns.len());
        let strips_len = if copied.is_some() { depth * MAX_STRIPS * TILE_ROWS } else { 0 };
        let panels_len = if method == Method::Packing { depth * padded(block.columns.len()) } else { 0 };
        let mut scratch = Scratch::new(panels_len + strips_len)?;
        let (panels, strips) = scratch.split_at_mut(panels_len);
        let mut left = Location::default();
        let mut start = 0;
        while start < inner.max(1) {
            let pass = start..inner.min(start + depth);
            let epilogue = if pass.end == inner { self.epilogue } else { Epilogue::new() };
            let slab = self.slab(method, &pass, &block.columns, panels);
            let mut upcoming = self.upcoming(method, block.rows.len(), &pass, &block.columns);
            for band in bands(block.rows.clone(), evenly_spaced) {
                match copied {
                    Some(matrix) => left.copy(matrix, band, pass.clone(), strips),
                    None => left.find(&self.left, band, pass.clone()),
                }
                let origin = Tile {
                    rows: band.height,
                    columns: 0,
                    left: &left.pieces,
                    left_step: left.step,
                    in_pairs: self.in_pairs,
                    panel: std::ptr::null(),
                    panel_step: 0,
                    out: block.out,
                    out_stride: block.out_stride,
                    accumulate: self.accumulate || start > 0,
                    scale: epilogue.scale.map(<[_]>::as_ptr),
                    bias: epilogue.bias.map(<[_]>::as_ptr),
                    residual: epilogue.residual.map(|all| (all.as_ptr(), self.residual_stride)),
                    floor: floor(epilogue.activation).unwrap_or(f32::NEG_INFINITY),
                };
                // SAFETY: the band lies in the block; the operands and terms have the product's checked shapes.
                unsafe {
                    block.multiply(method, band, &origin, left.strip_distance, &slab, &mut upcoming);
                    block.activate(band, epilogue.activation);
                }
            }
            start += depth;
        }
        Ok(())
    }

    /// Finds what a pass reads of some `columns`, or packs it in `scratch`.
    #[inline]
    fn slab<'a>(
        &'a self,
        method: Method,
        pass: &Range<usize>,
        columns: &Range<usize>,
        scratch: &'a mut [f32],
    ) -> Slab<'a> {
        let packed = |data, column_step| Slab { data, column_step, skipped: 0, line_step: None };
        let part = match self.right {
            Right::Packed(panels) => {
                let inner = panels.shape[0];
                return Slab { skipped: pass.start, ..packed(&panels.data[columns.start * inner..], inner) };
            }
            Right::Halves(halves) => {
                halves.pack(pass, columns, scratch);
                return packed(scratch, pass.len());
            }
            Right::Matrix(_) if pass.is_empty() => return packed(&[], 0),
            Right::Matrix(matrix) => matrix.rows(pass.start, pass.len()).columns(columns.start, columns.len()),
        };
        match method {
            Method::InPlace => Slab { line_step: Some(part.row_stride), ..packed(part.data, 1) },
            Method::Dots => Slab { line_step: Some(part.column_stride), ..packed(part.data, part.column_stride) },
            Method::Packing | Method::Packed => {
                pack(part, &mut scratch[..pass.len() * padded(columns.len())]);
                packed(scratch, pass.len())
            }
        }
    }
}

impl Block {
    /// Runs the tiles of a band. `origin` has its left operand, and the output and terms of the whole result.
    ///
    /// # Safety
    /// As for [`Product::compute`], and the band, `origin` and the slab are those of one of its passes.
    #[inline]
    unsafe fn multiply(
        &self,
        method: Method,
        band: Band,
        origin: &Tile<'_>,
        strip_distance: usize,
        slab: &Slab<'_>,
        upcoming: &mut Upcoming,
    ) {
        let width = if method == Method::Dots { vectors_per_row(Isa::current().lanes()) } else { panel_width() };
        let along_row = panels_at_once(self.rows.len());
        let panel_distance = width * slab.column_step;
        let mut done = 0;
        while done < self.columns.len() {
            let left = self.columns.len() - done;
            let columns = width.min(left);
            let panel_step = slab.line_step.unwrap_or_else(|| padded(columns));
            let panel = slab.data[done * slab.column_step + slab.skipped * panel_step..].as_ptr();
            let first = Tile { columns, panel, panel_step, ..origin.moved(band.first_row, self.columns.start + done) };
            // SAFETY: the caller's promise; the tiles end by the block's last column.
            done += unsafe {
                if method == Method::Dots {
                    first.run_as_dots();
                    columns
                } else if along_row > 1 && left >= along_row * width {
                    first.run_along_row(panel_distance);
                    along_row * width
                } else {
                    // The width is a power of two, and a division would be a large part of a small product.
                    let panels = (left >> width.trailing_zeros()).max(1);
                    Grid { first, strips: band.strips, strip_distance, panels, panel_distance }.run(upcoming);
                    panels * columns
                }
            };
        }
    }

    /// Applies an activation that the tiles leave out.
    ///
    /// # Safety
    /// The band lies in the block and has been written. Nothing else touches the block.
    #[inline]
    unsafe fn activate(&self, band: Band, activation: Activation) {
        if floor(activation).is_none() {
            // SAFETY: these are distinct rows of the block.
            let written = |row| unsafe {
                slice::from_raw_parts_mut(self.out.add(row * self.out_stride + self.columns.start), self.columns.len())
            };
            activate(activation, &mut band.rows().map(written).collect::<SmallVec<[_; MAX_STRIPS * TILE_ROWS]>>());
        }
    }
}
