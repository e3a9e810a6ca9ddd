//! Ops that only move elements.

use std::slice;

use sinew_ops_core::extend::Meta;
use sinew_ops_core::internal::Layout;
use sinew_ops_core::internal::primitives::{Compact, Concat, Pad};
use sinew_ops_core::{DType, Element, Result, Tensor, with_dtype};

use super::fill::filled;
use super::{Outputs, one};
use crate::toolkit::strided::{Runs, copy_run};
use crate::toolkit::tasks::Shared;
use crate::toolkit::{Buffer, for_each_chunk, for_each_index, rows_per_task, transpose};

pub(super) fn compact(_: &Compact, inputs: &[&Tensor], _: &[Meta]) -> Outputs {
    let x = inputs[0];
    if x.dtype() == DType::F32
        && let Some(transposed) = transposed(x)?
    {
        return one(transposed.into_tensor(x.shape())?);
    }
    one(with_dtype!(x.dtype(), T => copy::<T>(x)?.into_tensor(x.shape())?))
}

/// The elements of `x` in row-major order.
pub(super) fn copy<T: Element>(x: &Tensor) -> Result<Buffer<T>> {
    let mut elements = Buffer::new(x.len())?;
    place(x, &mut elements, &Layout::row_major(x.shape()))?;
    Ok(elements)
}

/// The fast way to copy a stack of transposed matrices, which a change between NCHW and NHWC is.
fn transposed(x: &Tensor) -> Result<Option<Buffer<f32>>> {
    let (elements, strides) = x.as_strided::<f32>()?;
    let runs = Runs::new(x.shape(), [strides]);
    let [(columns, [stride]), (rows, [1]), ..] = runs.axes[..] else { return Ok(None) };
    if rows < 4 || columns < 4 {
        return Ok(None);
    }
    let mut result = Buffer::new(x.len())?;
    // Memory beyond the cache gives several neighbouring lines for little more than the price of one.
    let rows_per_task = rows_per_task(columns).next_multiple_of(if x.len() > 1 << 20 && rows >= 256 { 64 } else { 16 });
    for_each_chunk(&mut result, rows_per_task * columns, |mut position, mut rest| {
        while !rest.is_empty() {
            let count = (rest.len() / columns).min(rows - position / columns % rows);
            let (part, later) = rest.split_at_mut(count * columns);
            runs.for_each(position..position + 1, |[first], _| {
                transpose(&elements[first..], stride, part, columns, [columns, count])
            });
            (position, rest) = (position + count * columns, later);
        }
    });
    Ok(Some(result))
}

pub(super) fn concat(op: &Concat, inputs: &[&Tensor], outputs: &[Meta]) -> Outputs {
    fn join<T: Element>(axis: usize, inputs: &[&Tensor], output: &Meta) -> Result<Tensor> {
        let (mut elements, mut window) = (Buffer::<T>::new(output.len())?, Layout::row_major(&output.shape));
        for x in inputs {
            place(x, &mut elements, &window)?;
            window.offset += x.shape()[axis] * window.strides[axis];
        }
        elements.into_tensor(&output.shape)
    }
    one(with_dtype!(outputs[0].dtype, T => join::<T>(op.axis, inputs, &outputs[0])?))
}

pub(super) fn pad(op: &Pad, inputs: &[&Tensor], outputs: &[Meta]) -> Outputs {
    with_dtype!(outputs[0].dtype, T => {
        let mut elements = filled(outputs[0].len(), T::from_scalar(op.value))?;
        place(inputs[0], &mut elements, &op.window.within(&Layout::row_major(&op.shape)))?;
        one(elements.into_tensor(&op.shape)?)
    })
}

/// Copies `x` to a window of a row-major array.
fn place<T: Element>(x: &Tensor, array: &mut [T], window: &Layout) -> Result<()> {
    if x.is_empty() {
        return Ok(());
    }
    let (from, strides) = x.as_strided::<T>()?;
    let runs = Runs::new(x.shape(), [strides, &window.strides]);
    let to = Shared(array[window.offset..window.end(x.shape())].as_mut_ptr());
    let ([from_step, to_step], len, chunk) = (runs.steps(), x.len(), 2 * rows_per_task(1));
    for_each_index(len.div_ceil(chunk), |index| {
        runs.for_each(index * chunk..len.min((index + 1) * chunk), |[source, target], count| {
            // SAFETY: the window lies in the array, and a window of a row-major array holds no element twice.
            unsafe {
                let first = to.get().add(target);
                match to_step {
                    1 => copy_run(&from[source..], from_step, slice::from_raw_parts_mut(first, count)),
                    _ => (0..count).for_each(|at| first.add(at * to_step).write(from[source + at * from_step])),
                }
            }
        });
    });
    Ok(())
}
