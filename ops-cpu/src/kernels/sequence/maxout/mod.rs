//! The dense maxout layer: a product over windows where they lie, reduced while its pieces are in the nearest cache.

mod gradients;
mod input_gradient;
mod weight_gradient;

use std::sync::Arc;

use sinew_ops_core::extend::Meta;
use sinew_ops_core::primitives::Maxout;
use sinew_ops_core::{Result, Tensor};

pub(crate) use gradients::backward;

use super::first_max::first_max;
use super::seq2col::Neighbours;
use super::{serves, try_for_each};
use crate::kernels::Outputs;
use crate::toolkit::gemm::{Gathered, Left, Matrix, Packed, Product, TILE_ROWS};
use crate::toolkit::{Buffer, derived_on_reuse, rows_per_task};
use crate::vectorize;

/// The weight with its columns piece by piece, so that the pieces of an output meet in one lane.
fn pack_by_piece(weight: &Tensor) -> Result<Arc<Packed>> {
    #[derive(PartialEq)]
    struct ByPiece;
    let pack = || Packed::new(Matrix::of(&weight.transpose(0, 1)?.flatten(0, 1)?)?.t());
    derived_on_reuse(weight, ByPiece, pack)?.map_or_else(|| pack().map(Arc::new), Ok)
}

pub(crate) fn forward(op: &Maxout, inputs: &[&Tensor], outputs: &[Meta]) -> Outputs {
    if !serves(inputs[0]) {
        return Ok(None);
    }
    let (x, weight, bias) = (inputs[0].contiguous()?, inputs[1], inputs[2].t()?.contiguous()?);
    let (width, units) = (x.shape()[1], weight.shape()[0]);
    let (x, bias, neighbours) = (x.as_slice::<f32>()?, bias.as_slice::<f32>()?, Neighbours::new(&op.windows));
    let (mut y, mut which) = (Buffer::<f32>::new(outputs[0].len())?, Buffer::<i32>::new(outputs[0].len())?);
    let rows_each = rows_per_task(weight.len() / 16).next_multiple_of(4 * TILE_ROWS);
    let weight = pack_by_piece(weight)?;
    let tasks = y.chunks_mut(rows_each * units).zip(which.chunks_mut(rows_each * units)).enumerate();
    try_for_each(tasks, |(task, (y, which))| {
        let locate = |row: usize, starts: &mut [usize]| {
            for (place, start) in starts.iter_mut().enumerate() {
                *start = neighbours.seen_by(task * rows_each + row, place).map_or(Gathered::ZEROS, |row| row * width);
            }
        };
        let (rows, segments) = (y.len() / units, neighbours.span());
        let windows: Left<'_> = match neighbours.unbroken(task * rows_each, rows) {
            // Such windows are the overlapping rows of a plain matrix.
            Some(first) => Matrix::new(&x[first * width..], [rows, segments * width], [width, 1]).into(),
            None => Gathered { data: x, rows, segments, segment_len: width, locate: &locate }.into(),
        };
        let mut pieces = Buffer::new(rows * bias.len())?;
        Product::new(windows, &*weight).bias(bias).run(&mut pieces, bias.len())?;
        let results = y.chunks_exact_mut(units).zip(which.chunks_exact_mut(units));
        vectorize!(_ => for (pieces, (y, which)) in pieces.chunks_exact(bias.len()).zip(results) {
            first_max(pieces, y, which);
        });
        Ok(())
    })?;
    Ok(Some(vec![y.into_tensor(&outputs[0].shape)?, which.into_tensor(&outputs[1].shape)?]))
}
