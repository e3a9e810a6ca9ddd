//! A weight as lines of output channels, which every method builds its own form from.

use std::cmp::Reverse;

use sinew_ops_core::{Result, Tensor};

/// `[groups, inputs, height, width, outputs]`, with the last axis contiguous. A depthwise weight counts as one group
/// that has one input, and an output for each channel.
pub(super) struct Filter(Tensor);

impl Filter {
    pub(super) fn new(weight: &Tensor, groups: usize, transposed: bool) -> Result<Self> {
        let split = weight.reshape(weight.meta().shape.splice(0, &[groups, weight.shape()[0] / groups]))?;
        let filter = split.permute(match split.shape() {
            [_, 1, 1, ..] => [1, 2, 3, 4, 0],
            _ if transposed => [0, 1, 3, 4, 2],
            _ => [0, 2, 3, 4, 1],
        })?;
        let strides = filter.as_strided::<f32>()?.1;
        if strides[4] == 1 || filter.shape()[4] == 1 {
            return Ok(Self(filter));
        }
        // With the other axes left in the order of memory, the copy is a plain transposition.
        let (mut order, mut inverse) = ([0, 1, 2, 3, 4], [0, 1, 2, 3, 4]);
        order[..4].sort_by_key(|&axis| Reverse(strides[axis]));
        inverse.sort_by_key(|&position| order[position]);
        filter.permute(order)?.contiguous()?.permute(inverse).map(Self)
    }

    /// The function that gives the line of a group, an input channel and a tap.
    pub(super) fn lines<'a>(&'a self) -> Result<impl Fn(usize, usize, [usize; 2]) -> &'a [f32] + Sync> {
        let ((data, strides), len) = (self.0.as_strided::<f32>()?, self.0.shape()[4]);
        Ok(move |group, input, [row, column]: [usize; 2]| {
            &data[group * strides[0] + input * strides[1] + row * strides[2] + column * strides[3]..][..len]
        })
    }
}
