//! Element-wise programs. Each step is a compiled loop, and the steps take turns on a tile that stays in the cache.

mod direct;
mod halves;
mod loops;
mod mish;
mod plan;
mod power;
mod runner;
mod steps;

pub(crate) use direct::direct;
pub(super) use runner::{Runner, Target};
use sinew_ops_core::extend::{Meta, Shape};
use sinew_ops_core::internal::Layout;
use sinew_ops_core::internal::primitives::Map;
use sinew_ops_core::{Error, Operand, Result, Tensor, with_dtype};
use smallvec::SmallVec;

use super::{Outputs, one};
use crate::toolkit::Buffer;
use crate::toolkit::strided::{dense_layout, memory_order};

pub(super) fn map(op: &Map, inputs: &[&Tensor], outputs: &[Meta]) -> Outputs {
    if let [_] = outputs {
        let (mut tensors, mut operands) = (inputs.iter(), SmallVec::<[Operand; 8]>::new());
        for scalar in op.scalars() {
            operands.extend(scalar.map(Operand::Scalar).or_else(|| tensors.next().map(|&x| x.into())));
        }
        if let Some(result) = direct(op.program(), &operands) {
            return one(result);
        }
    }
    tiled(op, inputs, outputs)
}

#[inline(never)]
fn tiled(op: &Map, inputs: &[&Tensor], outputs: &[Meta]) -> Outputs {
    let shape = &outputs[0].shape;
    let order = leading_order(shape, inputs)?;
    let (mut results, mut targets) = (Vec::with_capacity(outputs.len()), SmallVec::<[Target; 4]>::new());
    for meta in outputs {
        let layout = order.as_ref().map_or_else(|| Layout::row_major(shape), |order| dense_layout(shape, order));
        let (result, target) = allocate(meta, layout)?;
        results.push(result);
        targets.push(target);
    }
    // SAFETY: each target is new memory of its output's dtype and size, which `results` keeps alive.
    unsafe { Runner::new(op, &[], inputs, shape, order.as_deref())?.run_all(&targets) };
    Ok(Some(results))
}

pub(super) fn map_in_place(op: &Map, targets: &mut [&mut Tensor], others: &[&Tensor]) -> Result<bool> {
    let shape = Shape::from(targets[0].shape());
    let order = leading_order(&shape, &[targets[0]])?;
    let dense = order.as_ref().map_or_else(|| Layout::row_major(&shape), |order| dense_layout(&shape, order));
    let mut places = SmallVec::<[Target; 4]>::new();
    for target in targets.iter_mut() {
        let strides = target.stored()?.layout.strides.iter().zip(dense.strides.iter());
        let is_dense = strides.zip(shape.iter()).all(|((stride, dense), &size)| stride == dense || size == 1);
        match Target::of(target).filter(|_| is_dense) {
            Some(place) => places.push(place),
            None => return Ok(false),
        }
    }
    // SAFETY: each target has its output's dtype and shape, lies without gaps in `order`, and shares no memory.
    unsafe { Runner::new(op, &places, others, &shape, order.as_deref())?.run_all(&places) };
    Ok(true)
}

/// A tensor with unspecified elements, and where to write them.
#[inline]
pub(super) fn allocate(meta: &Meta, layout: Layout) -> Result<(Tensor, Target)> {
    let mut tensor = with_dtype!(meta.dtype, T => Buffer::<T>::new(meta.len())?.into_view(&meta.shape, layout)?);
    let target = Target::of(&mut tensor).ok_or_else(|| Error::invalid("cpu: new memory cannot be written"))?;
    Ok((tensor, target))
}

/// The order of axes in the first input that has the whole shape, unless that is row-major. Results follow it, so
/// that a channels-last image stays so.
#[inline]
pub(super) fn leading_order(shape: &[usize], inputs: &[&Tensor]) -> Result<Option<Shape>> {
    let Some(leader) = inputs.iter().find(|input| input.shape().iter().eq(shape)) else { return Ok(None) };
    let layout = &leader.stored()?.layout;
    Ok((!layout.is_row_major(shape)).then(|| memory_order(shape, &layout.strides)).filter(|order| !order.is_sorted()))
}
