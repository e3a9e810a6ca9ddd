//! Reading and writing single elements by position.

use sinew_ops_core::extend::{Meta, Primitive, Shape};
use sinew_ops_core::internal::Layout;
use sinew_ops_core::internal::primitives::{Gather, Scatter};
use sinew_ops_core::{DType, Element, Result, Tensor, with_dtype};

use super::copy::copy;
use super::number::{Number, with_number};
use super::totals::SHORT;
use super::{Outputs, one};
use crate::toolkit::strided::Runs;
use crate::toolkit::{Buffer, for_each_chunk, positions, rows_per_task};

pub(super) fn gather(op: &Gather, inputs: &[&Tensor], _: &[Meta]) -> Outputs {
    let index = positions(op.name(), "index", inputs[1], inputs[0].shape()[op.axis])?;
    one(with_dtype!(inputs[0].dtype(), T => read::<T>(op.axis, inputs[0], &index)?))
}

fn read<T: Element>(axis: usize, x: &Tensor, index: &Tensor) -> Result<Tensor> {
    let ((elements, strides), entries) = (x.as_strided::<T>()?, index.as_slice::<u64>()?);
    let runs =
        Runs::new(index.shape(), [&Shape::from(strides).with(axis, 0), &Layout::row_major(index.shape()).strides]);
    let ([step, _], mut picked) = (runs.steps(), Buffer::new(index.len())?);
    for_each_chunk(&mut picked, rows_per_task(4), |start, chunk| {
        runs.for_each(start..start + chunk.len(), |[line, position], len| {
            for (at, (to, &entry)) in chunk[position - start..][..len].iter_mut().zip(&entries[position..]).enumerate()
            {
                *to = elements[line + at * step + entry as usize * strides[axis]];
            }
        });
    });
    picked.into_tensor(index.shape())
}

pub(super) fn scatter(op: &Scatter, inputs: &[&Tensor], _: &[Meta]) -> Outputs {
    let index = positions(op.name(), "index", inputs[1], inputs[0].shape()[op.axis])?;
    if op.add && inputs[0].dtype() == DType::F32 && index.shape()[op.axis] > SHORT {
        let sums = write::<f64>(op, &inputs[0].cast(DType::F64)?, &index, &inputs[2].cast(DType::F64)?)?;
        return one(sums.cast(DType::F32)?);
    }
    one(with_number!(inputs[0].dtype(), T => write::<T>(op, inputs[0], &index, inputs[2])?))
}

fn write<T: Number>(op: &Scatter, x: &Tensor, index: &Tensor, values: &Tensor) -> Result<Tensor> {
    let ((values, value_strides), entries) = (values.as_strided::<T>()?, index.as_slice::<u64>()?);
    let (strides, index_strides) = (Layout::row_major(x.shape()).strides, Layout::row_major(index.shape()).strides);
    let runs = Runs::new(index.shape(), [&strides.with(op.axis, 0), &index_strides, value_strides]);
    // The axes before `axis` cut both arrays into slabs that don't interact.
    let [slab, entries_per_slab] = [x, index].map(|array| array.shape()[op.axis..].iter().product::<usize>());
    let ([step, _, value_step], mut result) = (runs.steps(), copy::<T>(x)?);
    for_each_chunk(&mut result, rows_per_task(4 * entries_per_slab) * slab, |start, chunk| {
        let range = start / slab * entries_per_slab..(start + chunk.len()) / slab * entries_per_slab;
        runs.for_each(range, |[line, position, first_value], len| {
            for (at, &entry) in entries[position..][..len].iter().enumerate() {
                let to = &mut chunk[line + at * step + entry as usize * strides[op.axis] - start];
                let value = values[first_value + at * value_step];
                *to = if op.add { to.add(value) } else { value };
            }
        });
    });
    result.into_tensor(x.shape())
}
