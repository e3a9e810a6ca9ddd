//! Reading and adding to whole slices by position.

use sinew_ops_core::extend::{Meta, Primitive};
use sinew_ops_core::internal::primitives::{IndexAdd, Take};
use sinew_ops_core::{Element, Result, Tensor, with_dtype};

use super::copy::copy;
use super::number::{widest, with_number};
use super::totals::{Crowds, Term, add_rows};
use super::{Outputs, one};
use crate::toolkit::strided::copy_run;
use crate::toolkit::{Buffer, for_each_chunk, positions, rows_per_task};

/// The size of `axis`, and the number of elements in a slice after it.
fn sizes(x: &Tensor, axis: usize) -> (usize, usize) {
    (x.shape()[axis], x.shape()[axis + 1..].iter().product())
}

pub(super) fn take(op: &Take, inputs: &[&Tensor], outputs: &[Meta]) -> Outputs {
    let (x, index) = (inputs[0].contiguous()?, positions(op.name(), "index", inputs[1], inputs[0].shape()[op.axis])?);
    one(with_dtype!(x.dtype(), T => read::<T>(op.axis, &x, index.as_slice()?, &outputs[0])?))
}

fn read<T: Element>(axis: usize, x: &Tensor, entries: &[u64], output: &Meta) -> Result<Tensor> {
    let ((size, inner), elements, mut taken) = (sizes(x, axis), x.as_slice::<T>()?, Buffer::new(output.len())?);
    for_each_chunk(&mut taken, rows_per_task(inner + 8) * inner, |start, chunk| {
        let (mut slab, mut nth) = (start / inner / entries.len(), start / inner % entries.len());
        for to in chunk.chunks_exact_mut(inner) {
            copy_run(&elements[(slab * size + entries[nth] as usize) * inner..], 1, to);
            (slab, nth) = if nth + 1 == entries.len() { (slab + 1, 0) } else { (slab, nth + 1) };
        }
    });
    taken.into_tensor(&output.shape)
}

pub(super) fn index_add(op: &IndexAdd, inputs: &[&Tensor], _: &[Meta]) -> Outputs {
    let (x, values) = (inputs[0], inputs[2].contiguous()?);
    let index = positions(op.name(), "index", inputs[1], x.shape()[op.axis])?;
    one(with_number!(x.dtype(), T => add::<T>(op.axis, x, index.as_slice()?, values.as_slice()?)?))
}

/// Each task owns some slices of the result and picks out the values for them, so their order is kept.
fn add<T: Term>(axis: usize, x: &Tensor, entries: &[u64], values: &[T]) -> Result<Tensor> {
    let ((size, inner), mut result) = (sizes(x, axis), copy::<T>(x)?);
    let crowds = Crowds::of(entries, size);
    let tasks =
        if inner < 16 && x.len() == size * inner { 1 } else { crate::threads().min(values.len() / rows_per_task(1)) };
    for_each_chunk(&mut result, (x.len() / inner).div_ceil(tasks.max(1)) * inner, |start, chunk| {
        let owned = start / inner..(start + chunk.len()) / inner;
        for slab in owned.start / size..owned.end.div_ceil(size) {
            let (values, first) = (&values[slab * entries.len() * inner..], slab * size);
            let slices = entries.iter().zip(values.chunks_exact(inner));
            widest!(
                T,
                for (&entry, value) in slices.clone() {
                    let target = first + entry as usize;
                    if owned.contains(&target) && !crowds.contains(entry as usize) {
                        for (to, &value) in chunk[target * inner - start..].iter_mut().zip(value) {
                            *to = to.add(value);
                        }
                    }
                }
            );
            for (entry, positions) in crowds.within(owned.start.saturating_sub(first)..owned.end - first) {
                let sums = &mut chunk[(first + entry) * inner - start..][..inner];
                add_rows(sums, &mut positions.iter().map(|position| &values[position * inner..]));
            }
        }
    });
    result.into_tensor(x.shape())
}
