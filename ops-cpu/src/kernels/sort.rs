//! Sorting, by keys whose integer order is the order of the elements.

use sinew_ops_core::extend::Meta;
use sinew_ops_core::internal::primitives::ArgSort;
use sinew_ops_core::{Element, Result, Scalar, Tensor, with_dtype};

use super::{Outputs, one};
use crate::toolkit::{Buffer, for_each_chunk, rows_per_task};

pub(super) fn arg_sort(op: &ArgSort, inputs: &[&Tensor], outputs: &[Meta]) -> Outputs {
    let (x, width) = (inputs[0].contiguous()?, inputs[0].size(-1)?);
    let (keys, flip) = (keys(&x)?, if op.descending { u64::MAX } else { 0 });
    let mut positions = Buffer::<i64>::new(outputs[0].len())?;
    for_each_chunk(&mut positions, rows_per_task(32 * width) * op.count, |start, positions| {
        let mut entries = Vec::new();
        for (positions, keys) in
            positions.chunks_exact_mut(op.count).zip(keys[start / op.count * width..].chunks_exact(width))
        {
            // With the position in the low half, equal keys keep their order.
            entries.clear();
            entries.extend(
                keys.iter().zip(0u64..).map(|(key, position)| u128::from(key ^ flip) << 64 | u128::from(position)),
            );
            if op.count < width {
                entries.select_nth_unstable(op.count);
            }
            entries[..op.count].sort_unstable();
            positions.iter_mut().zip(&entries).for_each(|(position, &entry)| *position = entry as i64);
        }
    });
    one(positions.into_tensor(&outputs[0].shape)?)
}

fn keys(x: &Tensor) -> Result<Buffer<u64>> {
    let mut keys = Buffer::new(x.len())?;
    with_dtype!(x.dtype(), T => keys.iter_mut().zip(x.as_slice::<T>()?).for_each(|(to, &element)| *to = key(element.into())));
    Ok(keys)
}

#[inline]
fn key(value: Scalar) -> u64 {
    const SIGN: u64 = 1 << 63;
    match value {
        Scalar::Float(value) if value.is_nan() => u64::MAX,
        Scalar::Float(value) if value < 0.0 => !value.to_bits(),
        Scalar::Float(value) => value.to_bits() | SIGN,
        Scalar::Int(value) => value as u64 ^ SIGN,
        unsigned => u64::from_scalar(unsigned),
    }
}
