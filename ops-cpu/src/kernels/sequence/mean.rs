//! The mean of each sequence's rows.

use sinew_ops_core::Tensor;
use sinew_ops_core::extend::Meta;
use sinew_ops_core::internal::primitives::SequenceMean;

use super::serves;
use crate::kernels::totals::{add_rows, mend_means};
use crate::kernels::{Outputs, one};
use crate::toolkit::{Buffer, for_each_chunk, rows_per_task};

pub(crate) fn forward(op: &SequenceMean, inputs: &[&Tensor], outputs: &[Meta]) -> Outputs {
    if !serves(inputs[0]) {
        return Ok(None);
    }
    let dense = inputs[0].contiguous()?;
    let x = dense.as_slice::<f32>()?;
    let ranges: Vec<_> = op.lengths.ranges().collect();
    let width = outputs[0].len() / ranges.len();
    let mut y = Buffer::zeroed(outputs[0].len())?;
    for_each_chunk(&mut y, rows_per_task(x.len().div_ceil(ranges.len())) * width, |start, y| {
        for (means, range) in y.chunks_exact_mut(width).zip(&ranges[start / width..]) {
            let rows = x[range.start * width..range.end * width].chunks_exact(width);
            let count = range.len().max(1);
            add_rows(means, &mut rows.clone());
            means.iter_mut().for_each(|sum| *sum /= count as f32);
            mend_means(means, rows, count);
        }
    });
    one(y.into_tensor(&outputs[0].shape)?)
}
