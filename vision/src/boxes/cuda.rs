//! Checking boxes on a GPU, without waiting for it.

use sinew_ops_core::{Result, Tensor};
use sinew_ops_cuda::toolkit::{Grid, Source};
use sinew_ops_cuda::{Cuda, launch};

use super::{FINITE, FiniteBoxes, bad_row};

static SOURCE: Source = Source::new("boxes.cu", include_str!("cuda.cu"));

/// A copy of `boxes` in new memory. A bad one is the error of the next read.
pub(super) fn check(op: &FiniteBoxes, gpu: &'static Cuda, boxes: &Tensor) -> Result<Tensor> {
    let faults = gpu.faults(op.op, op.argument, |fault| {
        bad_row(fault.op, fault.argument, FINITE, &fault.row[..4], fault.numbers[1] as usize)
    })?;
    let (boxes, checked, count) = (boxes.contiguous()?, gpu.empty(boxes.meta())?, boxes.len() / 4);
    let kernel = gpu.kernel(&SOURCE, format_args!("check_boxes<{}>", boxes.dtype()))?;
    // SAFETY: both tensors hold `count` boxes in a row, and `checked` is new.
    unsafe { launch!(kernel, Grid::for_each(count), &checked, &boxes, count, boxes.size(-2)?, &faults)? };
    Ok(checked)
}
