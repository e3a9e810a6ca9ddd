//! How a product reads its right operand, and how it is cut into tasks.

use super::cuts::Cuts;
use super::row::panels_at_once;
use super::tile::padded;
use super::{Left, Matrix, Product, Right, TILE_ROWS, panel_width};
use crate::settings::SETTINGS;
use crate::toolkit::{CACHE_LINE, Isa};

/// With so many multiplications, starting a task is a small part of it.
const TASK_WORK: usize = 2_000_000;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Method {
    /// Tiles read panels that were packed beforehand.
    Packed,
    /// Each task packs its own panels just before it uses them.
    Packing,
    /// Tiles read the rows where they lie, since packing would cost more than it saves.
    InPlace,
    /// Each output is a dot product with a contiguous column. Only this method sums in an order of its own.
    Dots,
}

impl Product<'_> {
    pub(super) fn method(&self) -> Method {
        let matrix = match self.right {
            Right::Halves(_) => return Method::Packing,
            _ if self.takes_dots() => return Method::Dots,
            Right::Packed(_) => return Method::Packed,
            Right::Matrix(matrix) => matrix,
        };
        // Tiles read whole vectors, and ignore the lanes past the last column.
        let end = matrix.rows.saturating_sub(1) * matrix.row_stride + padded(matrix.columns);
        let is_readable = (matrix.column_stride == 1 || matrix.columns == 1) && end <= matrix.data.len();
        let is_cheap = self.left.shape()[0] <= 3 * TILE_ROWS || end <= 4096;
        if is_readable && is_cheap { Method::InPlace } else { Method::Packing }
    }

    /// Whether dot products are faster than tiles that are mostly padding. The number of rows has no say.
    pub(crate) fn takes_dots(&self) -> bool {
        let ([inner, columns], lanes) = (self.right.shape(), Isa::current().lanes());
        if 4 * columns > 3 * lanes || self.in_pairs {
            return false;
        }
        let run = match self.left {
            Left::Matrix(matrix) if matrix.column_stride == 1 => inner,
            Left::Gathered(gathered) => gathered.segment_len,
            Left::Patches(patches) if patches.columns.step() == 1 => patches.columns.run_len(),
            _ => 0,
        };
        // In multiply-adds of vectors, of which adding up the lanes of a sum costs about eight.
        run > 0 && 4 * columns * (inner / run * run.div_ceil(lanes) + 8) < 5 * inner
    }

    /// A left operand with contiguous columns, if a block of so many `columns` repays copying its strips. Where they lie,
    /// their cache lines are so far apart that they compete for a few of the cache's sets.
    #[inline]
    pub(super) fn copied_left(&self, columns: usize) -> Option<&Matrix<'_>> {
        let Left::Matrix(matrix) = &self.left else { return None };
        let is_transposed = matrix.row_stride == 1 && matrix.column_stride > 4 * CACHE_LINE;
        (is_transposed && matrix.columns > 0 && columns >= 4 * panel_width()).then_some(matrix)
    }

    /// Whether each thread reads the whole right operand, and keeps to the rows that it has in the ops before and after.
    /// Fetching what another core wrote costs about twice as much as fetching a weight.
    pub(super) fn keeps_rows(&self, threads: usize) -> bool {
        let ([rows, inner], columns) = (self.left.shape(), self.right.shape()[1]);
        let written = rows.saturating_mul(inner + columns);
        let weights = (inner * columns).saturating_mul(threads - 1);
        threads > 1 && rows >= 4 * TILE_ROWS * threads && written >= weights / 2
    }

    /// `None` if the threads should pack first, together.
    pub(super) fn cuts(&self, method: Method, threads: usize) -> Option<Cuts> {
        let ([rows, inner], columns, width) = (self.left.shape(), self.right.shape()[1], panel_width());
        if threads == 1 && columns <= width {
            return Some(Cuts::WHOLE);
        }
        let (strips, panels, depth) = (rows.div_ceil(TILE_ROWS), columns.div_ceil(width), self.depth());
        // A block of panels stays in the second-level cache, beside the rows that pass through.
        let cached = (SETTINGS.cache * 3 / 4 - (128 << 10)) / size_of::<f32>();
        let across = panels.div_ceil((cached / (depth * width)).max(1));
        // With few rows, fetching a large right operand is much of the work. Then each panel is read once and in
        // order, while the next is on its way.
        let streams = match method {
            _ if self.copied_left(columns).is_some() => false,
            Method::Packed => inner * columns > 1 << 17 && strips <= 36,
            Method::Packing => inner * columns > 1 << 16 && rows * depth <= cached,
            Method::InPlace | Method::Dots => false,
        };
        let groups = panels.div_ceil(panels_at_once(rows));
        // Threads that share a panel each fetch it, which eight strips repay.
        let is_uneven = streams && !panels.is_multiple_of(threads) && strips * panels.min(threads) >= 8 * threads;
        match method {
            Method::Packed | Method::InPlace if self.keeps_rows(threads) => {
                let tasks = (rows.saturating_mul(inner * columns) / (threads * TASK_WORK)).clamp(4, 32);
                let down = tasks.div_ceil(across).min(strips / (2 * threads));
                Some(Cuts::Grid { shares: threads, down, across })
            }
            _ if is_uneven && (panels >= 4 * threads || matches!(self.right, Right::Halves(_))) => {
                Some(Cuts::Even { shares: threads })
            }
            _ if streams && (threads == 1 || panels >= 4 * threads) => Some(Cuts::new(1, groups)),
            _ if threads == 1 => Some(Cuts::new(1, across)),
            Method::Packed if streams && panels >= 2 * threads => Some(Cuts::new(1, groups)),
            Method::Packing if columns.is_multiple_of(threads * width) || panels >= 6 * threads || strips == 1 => {
                Some(Cuts::new(1, across.max(2 * threads).next_multiple_of(threads).min(panels)))
            }
            Method::Packing if matches!(self.right, Right::Matrix(_)) => None,
            // Each block of rows packs its panels again, which eight strips repay.
            Method::Packing => Some(Cuts::new((2 * threads).div_ceil(panels).min(strips.div_ceil(8)), panels)),
            _ => {
                let down = (16 * threads).div_ceil(across).min(strips.div_ceil(2));
                Some(Cuts::new(down, across.max((4 * threads).div_ceil(down).min(groups.max(threads))).min(panels)))
            }
        }
    }
}
