//! The positions of extremes.

use sinew_ops_core::Tensor;
use sinew_ops_core::extend::Meta;
use sinew_ops_core::internal::primitives::{ArgReduce, Reducer};

use super::number::{Number, with_number};
use super::reduce::reduce_block;
use super::{Outputs, one};
use crate::toolkit::{Buffer, for_each_chunk, rows_per_task};

pub(super) fn arg_reduce(op: &ArgReduce, inputs: &[&Tensor], outputs: &[Meta]) -> Outputs {
    let (x, width) = (inputs[0].contiguous()?, inputs[0].size(-1)?);
    let (reducer, mut positions) =
        (if op.largest { Reducer::Max } else { Reducer::Min }, Buffer::new(outputs[0].len())?);
    with_number!(x.dtype(), T => find(reducer, x.as_slice::<T>()?, width, &mut positions));
    one(positions.into_tensor(&outputs[0].shape)?)
}

/// Finding the extreme and then its place is faster than tracking both, since each loop vectorises.
fn find<T: Number>(reducer: Reducer, rows: &[T], width: usize, positions: &mut [i64]) {
    for_each_chunk(positions, rows_per_task(2 * width), |first, positions| {
        for (position, row) in positions.iter_mut().zip(rows[first * width..].chunks_exact(width)) {
            let mut extreme = [T::default()];
            reduce_block(reducer, row, &mut extreme);
            let wins = |element: &T| (*element == extreme[0]) | element.is_nan();
            let losing = |group: &&[T; 16]| !group.iter().fold(false, |any, element| any | wins(element));
            let skipped = 16 * row.as_chunks().0.iter().take_while(losing).count();
            *position = (skipped + row[skipped..].iter().position(wins).unwrap_or(0)) as i64;
        }
    });
}
