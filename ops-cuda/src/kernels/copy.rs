//! Ops that only move elements.

use sinew_ops_core::extend::Meta;
use sinew_ops_core::internal::Layout;
use sinew_ops_core::internal::primitives::{Compact, Concat, Pad};
use sinew_ops_core::{Result, Tensor};

use super::program::{Place, Walk, assign};
use super::{Gpu, Outputs, around, one};
use crate::launch;
use crate::toolkit::{Grid, Source};

static SOURCE: Source = Source::new("copy.cu", include_str!("copy.cu"));

/// The largest type that one instruction moves and whose size divides all these sizes and addresses, with its size.
pub(super) fn unit(multiples: impl IntoIterator<Item = u64>) -> (&'static str, usize) {
    match multiples.into_iter().fold(16, |bits, multiple| bits | multiple).trailing_zeros() {
        0 => ("u8", 1),
        1 => ("u16", 2),
        2 => ("u32", 4),
        3 => ("u64", 8),
        _ => ("uint4", 16),
    }
}

pub(super) fn compact(_: &Compact, gpu: Gpu, inputs: &[&Tensor], _: &[Meta]) -> Outputs {
    one(copy(gpu, inputs[0])?)
}

/// The elements of `x` in new memory, in row-major order.
pub(super) fn copy(gpu: Gpu, x: &Tensor) -> Result<Tensor> {
    let (y, source) = (gpu.empty(x.meta())?, [Place::of(gpu, x, x.shape())?]);
    let axes: Vec<_> = Walk::new(&source, x.shape(), 0..x.rank()).axes_of(0).collect();
    // A change between NCHW and NHWC is a stack of transposes too.
    if let [(columns @ 8.., stride), (rows @ 8.., 1), ref stack @ ..] = axes[..]
        && stack.len() <= 1
    {
        let (matrices, matrix_stride) = stack.first().copied().unwrap_or((1, 0));
        let kernel = gpu.kernel(&SOURCE, format_args!("transpose<{}>", unit([x.dtype().size() as u64]).0))?;
        let grid = Grid::new([matrices * rows.div_ceil(32) * columns.div_ceil(32), 1, 1], [32, 8, 1]);
        // SAFETY: these axes are all of `x`, and `y` is new and has as many elements.
        unsafe { launch!(kernel, grid, &y, x, rows, columns, stride, matrix_stride)? };
    } else {
        let [source] = source;
        // SAFETY: `y` is new, and has the shape of `x`.
        unsafe { assign(gpu, Place::of(gpu, &y, x.shape())?, source, x.shape(), x.dtype())? };
    }
    Ok(y)
}

pub(super) fn pad(op: &Pad, gpu: Gpu, inputs: &[&Tensor], _: &[Meta]) -> Outputs {
    let (x, y) = (inputs[0], Tensor::full(&op.shape, op.value, inputs[0].dtype(), gpu.device())?);
    if !x.is_empty() {
        let window = Place::window(gpu, &y, op.window.within(&Layout::row_major(&op.shape)))?;
        // SAFETY: `y` is new, and the window lies in it and has the shape of `x`.
        unsafe { assign(gpu, window, Place::of(gpu, x, x.shape())?, x.shape(), x.dtype())? };
    }
    one(y)
}

pub(super) fn concat(op: &Concat, gpu: Gpu, inputs: &[&Tensor], outputs: &[Meta]) -> Outputs {
    let (y, mut window, mut pieces) = (gpu.empty(&outputs[0])?, Layout::row_major(&outputs[0].shape), Vec::new());
    let ([rows, size, inner], bytes) = (around(y.shape(), op.axis), y.dtype().size());
    for x in inputs.iter().filter(|x| !x.is_empty()) {
        let width = x.shape()[op.axis] * inner;
        if x.stored()?.layout.is_row_major(x.shape()) {
            let to = gpu.address(&y)? + (window.offset * bytes) as u64;
            let (from, row_bytes) = (gpu.address(x)?, width * bytes);
            let leads_here =
                |last: &&mut Piece| [last.from, last.to].map(|at| at + last.row_bytes as u64) == [from, to];
            // The sequences of a batch are often views that still follow each other.
            match pieces.last_mut().filter(|last| rows == 1 && leads_here(last)) {
                Some(last) => last.row_bytes += row_bytes,
                None => pieces.push(Piece { from, to, rows, row_bytes, to_pitch: size * inner * bytes }),
            }
        } else {
            let (target, source) = (Place::window(gpu, &y, window.clone())?, Place::of(gpu, x, x.shape())?);
            // SAFETY: `y` is new, and the window is the part of it that has the shape of `x`.
            unsafe { assign(gpu, target, source, x.shape(), x.dtype())? };
        }
        window.offset += width;
    }
    // SAFETY: each piece is whole inputs, and its own columns of `y`.
    unsafe { copy_pieces(gpu, &pieces)? };
    one(y)
}

/// Rows of bytes that follow each other at `from`, and go `to_pitch` apart at `to`.
pub(crate) struct Piece {
    pub(crate) from: u64,
    pub(crate) to: u64,
    pub(crate) rows: usize,
    pub(crate) row_bytes: usize,
    pub(crate) to_pitch: usize,
}

/// Makes many copies with few launches.
///
/// # Safety
/// Each piece lies in live memory on both sides, and its target may be written and overlaps nothing else.
pub(crate) unsafe fn copy_pieces(gpu: Gpu, pieces: &[Piece]) -> Result<()> {
    const PER_LAUNCH: usize = 32;
    for pieces in pieces.chunks(PER_LAUNCH) {
        let (name, size) = unit(pieces.iter().flat_map(|it| [it.from, it.to, it.row_bytes as u64, it.to_pitch as u64]));
        let mut table = [[0; 5]; PER_LAUNCH];
        for (row, piece) in table.iter_mut().zip(pieces) {
            let [row_units, to_pitch] = [piece.row_bytes, piece.to_pitch].map(|bytes| (bytes / size) as u64);
            *row = [piece.from, piece.to, piece.rows as u64 * row_units, row_units, to_pitch];
        }
        // Sized for the mean, so that small pieces beside a large one don't start a host of idle blocks.
        let mean = table.iter().map(|row| row[2] as usize).sum::<usize>().div_ceil(pieces.len());
        let kernel = gpu.kernel(&SOURCE, format_args!("copy_pieces<{name}>"))?;
        // SAFETY: the caller vouches for the pieces, and the unit divides all their sizes and addresses.
        unsafe { launch!(kernel, Grid::for_each(mean).repeated(pieces.len()), table.as_flattened())? };
    }
    Ok(())
}
