//! A weight as lines of output channels, which every method builds its own form from.

use std::cmp::Reverse;
use std::ops::Range;

use sinew_ops_core::{Result, Tensor};

/// A view of the weight as `[groups, inputs, height, width, outputs]`. A depthwise weight counts as one group that has
/// one input, and an output for each channel.
pub(super) struct Filter(Tensor);

/// Some inputs of a [`Filter`], with the last axis contiguous.
pub(super) struct Lines {
    tensor: Tensor,
    first_input: usize,
}

impl Filter {
    pub(super) fn new(weight: &Tensor, groups: usize, transposed: bool) -> Result<Self> {
        let split = weight.reshape(weight.meta().shape.splice(0, &[groups, weight.shape()[0] / groups]))?;
        let order = match split.shape() {
            [_, 1, 1, ..] => [1, 2, 3, 4, 0],
            _ if transposed => [0, 1, 3, 4, 2],
            _ => [0, 2, 3, 4, 1],
        };
        split.permute(order).map(Self)
    }

    pub(super) fn lines(&self, inputs: Range<usize>) -> Result<Lines> {
        let mut tensor = self.0.narrow(1, inputs.start, inputs.len())?;
        let strides = tensor.as_strided::<f32>()?.1;
        if strides[4] != 1 && tensor.shape()[4] != 1 {
            // With the other axes left in the order of memory, the copy is a plain transposition.
            let (mut order, mut inverse) = ([0, 1, 2, 3, 4], [0, 1, 2, 3, 4]);
            order[..4].sort_by_key(|&axis| Reverse(strides[axis]));
            inverse.sort_by_key(|&position| order[position]);
            tensor = tensor.permute(order)?.contiguous()?.permute(inverse)?;
        }
        Ok(Lines { tensor, first_input: inputs.start })
    }
}

impl Lines {
    /// The function that gives the line of a group, an input channel and a tap.
    pub(super) fn reader<'a>(&'a self) -> Result<impl Fn(usize, usize, [usize; 2]) -> &'a [f32] + Sync> {
        let ((data, strides), len) = (self.tensor.as_strided::<f32>()?, self.tensor.shape()[4]);
        Ok(move |group, input: usize, [row, column]: [usize; 2]| {
            let first_tap = group * strides[0] + (input - self.first_input) * strides[1];
            &data[first_tap + row * strides[2] + column * strides[3]..][..len]
        })
    }
}
