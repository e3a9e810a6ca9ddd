//! Running sums.

use sinew_ops_core::extend::Meta;
use sinew_ops_core::internal::primitives::Cumsum;
use sinew_ops_core::{Result, Tensor};

use super::copy::copy;
use super::number::{Number, with_number};
use super::{Outputs, one};
use crate::toolkit::{for_each_chunk, rows_per_task};

pub(super) fn cumsum(op: &Cumsum, inputs: &[&Tensor], _: &[Meta]) -> Outputs {
    one(with_number!(inputs[0].dtype(), T => scan::<T>(op, inputs[0])?))
}

fn scan<T: Number>(op: &Cumsum, x: &Tensor) -> Result<Tensor> {
    let (count, inner) = (x.shape()[op.axis], x.shape()[op.axis + 1..].iter().product::<usize>());
    let mut sums = copy::<T>(x)?;
    for_each_chunk(&mut sums, rows_per_task(4 * count * inner) * count * inner, |_, slabs| {
        for slab in slabs.chunks_exact_mut(count * inner) {
            for step in 1..count {
                let (low, high) = slab.split_at_mut(if op.reverse { count - step } else { step } * inner);
                let (low, high) = (low.rchunks_exact_mut(inner).next().unwrap_or_default(), &mut high[..inner]);
                let (previous, current) = if op.reverse { (high, low) } else { (low, high) };
                current.iter_mut().zip(previous).for_each(|(sum, previous)| *sum = previous.add(*sum));
            }
        }
    });
    sums.into_tensor(x.shape())
}
