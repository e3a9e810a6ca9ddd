//! Constant tensors and ranges.

use sinew_ops_core::extend::Meta;
use sinew_ops_core::internal::primitives::{Fill, Iota};
use sinew_ops_core::{Element, Result, Tensor, with_dtype};

use super::{Outputs, one};
use crate::toolkit::{Buffer, for_each_chunk, rows_per_task};

pub(super) fn fill(op: &Fill, _: &[&Tensor], _: &[Meta]) -> Outputs {
    one(with_dtype!(op.meta.dtype, T => filled(op.meta.len(), T::from_scalar(op.value))?.into_tensor(&op.meta.shape)?))
}

pub(super) fn filled<T: Element>(len: usize, value: T) -> Result<Buffer<T>> {
    let mut elements = Buffer::new(len)?;
    for_each_chunk(&mut elements, 4 * rows_per_task(1), |_, chunk| chunk.fill(value));
    Ok(elements)
}

pub(super) fn iota(_: &Iota, _: &[&Tensor], outputs: &[Meta]) -> Outputs {
    let mut numbers = Buffer::<i64>::new(outputs[0].len())?;
    for_each_chunk(&mut numbers, rows_per_task(1), |start, chunk| {
        chunk.iter_mut().zip(start as i64..).for_each(|(element, number)| *element = number);
    });
    one(numbers.into_tensor(&outputs[0].shape)?)
}
