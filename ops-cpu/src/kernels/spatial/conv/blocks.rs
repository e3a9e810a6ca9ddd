//! A transposed convolution whose kernel is as large as its stride. Each input pixel then gives a block of outputs of
//! its own, so all taps are one pointwise convolution, and the input is read once.

use sinew_ops_core::internal::primitives::{Conv, ConvRole};
use sinew_ops_core::spatial::ConvOptions;
use sinew_ops_core::{Result, Tensor};

use crate::kernels::spatial::images::{Images, channels_last, for_each_row, into_images};
use crate::toolkit::Buffer;

pub(super) fn suits(op: &Conv, x: &Tensor) -> bool {
    let geometry = &op.geometry;
    let is_tiled = |axis: usize| geometry.image[axis] == x.shape()[2 + axis] * geometry.kernel[axis];
    let is_plain = geometry.padding == [0, 0] && geometry.dilation == [1, 1] && geometry.groups == 1;
    let has_blocks = geometry.kernel == geometry.stride && geometry.stride != [1, 1] && is_tiled(0) && is_tiled(1);
    // The weight is rearranged in each call, which many pixels make up for.
    let is_large = x.len() / x.shape()[1] >= 1024;
    op.role == ConvRole::Image && is_plain && has_blocks && is_large && op.epilogue.residual.is_none()
}

pub(super) fn forward(op: &Conv, inputs: &[&Tensor], shape: &[usize]) -> Result<Tensor> {
    let ([height, width], channels) = (op.geometry.kernel, shape[1]);
    let weight = inputs[1].permute([2, 3, 1, 0])?.reshape([height * width * channels, inputs[0].shape()[1], 1, 1])?;
    let for_each_tap = |term: &&Tensor| term.broadcast_to([height * width, channels])?.flatten(0, 1);
    let terms = inputs[2..].iter().map(for_each_tap).collect::<Result<Vec<_>>>()?;
    let blocks = channels_last(&inputs[0].conv2d_with(&weight, ConvOptions::new(), op.epilogue.with_terms(&terms))?)?;
    let blocks = Images::of(&blocks)?;
    let run = width * channels;
    let mut result = Buffer::new(shape.iter().product())?;
    for_each_row(&mut result, shape[2], shape[3] * channels, 1, &|image, y, row| {
        let runs = blocks.row(image, y / height)[y % height * run..].chunks(height * run);
        // A single channel that is doubled, as at the end of a detector, is too short for a call to copy it.
        if run == 2 {
            row.as_chunks_mut().0.iter_mut().zip(runs).for_each(|(to, from)| *to = [from[0], from[1]]);
        } else {
            row.chunks_exact_mut(run).zip(runs).for_each(|(to, from)| to.copy_from_slice(&from[..run]));
        }
    });
    into_images(result, shape)
}
