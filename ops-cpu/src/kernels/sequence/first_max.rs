//! The maximum of each column of a few rows, and where it is.

use sinew_ops_core::Tensor;
use sinew_ops_core::extend::Meta;
use sinew_ops_core::internal::primitives::SequenceArgMax;

use super::serves;
use crate::kernels::{Outputs, one};
use crate::toolkit::{Buffer, for_each_chunk, rows_per_task};
use crate::vectorize;

/// Finds the first maximum, or the first NaN, down each column of `rows`, which are as wide as `best`.
#[inline(always)]
fn first_max(rows: &[f32], best: &mut [f32], which: &mut [i64]) {
    let (first, others) = rows.split_at(best.len());
    for ((best, which), &value) in best.iter_mut().zip(&mut *which).zip(first) {
        (*best, *which) = (value, 0);
    }
    for (row, position) in others.chunks_exact(best.len()).zip(1..) {
        for ((best, which), &value) in best.iter_mut().zip(&mut *which).zip(row) {
            let stays = (value <= *best) | best.is_nan();
            *best = std::hint::select_unpredictable(stays, *best, value);
            *which = std::hint::select_unpredictable(stays, *which, position);
        }
    }
}

pub(crate) fn sequence_argmax(op: &SequenceArgMax, inputs: &[&Tensor], outputs: &[Meta]) -> Outputs {
    if !serves(inputs[0]) {
        return Ok(None);
    }
    let (x, ranges) = (inputs[0].contiguous()?, op.lengths.ranges().collect::<Vec<_>>());
    let (x, width) = (x.as_slice::<f32>()?, x.len() / op.lengths.total());
    let mut which = Buffer::<i64>::new(outputs[0].len())?;
    for_each_chunk(&mut which, rows_per_task(x.len() / ranges.len()) * width, |start, which| {
        let mut best = vec![0.0; width];
        vectorize!(_ => for (which, rows) in which.chunks_exact_mut(width).zip(&ranges[start / width..]) {
            first_max(&x[rows.start * width..rows.end * width], &mut best, which);
        });
    });
    one(which.into_tensor(&outputs[0].shape)?)
}
