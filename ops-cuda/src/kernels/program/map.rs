//! Running a program on every element.

use sinew_ops_core::extend::{Meta, Shape};
use sinew_ops_core::internal::primitives::Map;
use sinew_ops_core::{DType, Result, Tensor};

use super::code::{Code, identity};
use super::walk::{Place, Walk, dense_layout, index_type, leading_order, operands};
use crate::kernels::{Gpu, Outputs};
use crate::launch;
use crate::toolkit::Grid;

/// How many elements a thread takes where they lie together.
const PACK: usize = 4;
/// Below this the card has a thread for every element anyway.
const FEWEST_PACKED: usize = 1 << 14;

pub(crate) fn map(op: &Map, gpu: Gpu, inputs: &[&Tensor], outputs: &[Meta]) -> Outputs {
    let shape = &outputs[0].shape;
    let order = leading_order(shape, inputs)?;
    let (mut places, mut results) = (Place::inputs(gpu, op, inputs, shape)?, Vec::with_capacity(outputs.len()));
    for meta in outputs {
        let result = gpu.empty_strided(meta, dense_layout(shape, &order))?;
        places.push(Place::of(gpu, &result, shape)?);
        results.push(result);
    }
    // SAFETY: the inputs have the program's dtypes and broadcast to the shape, and the outputs are new.
    unsafe { run(gpu, op, &places, shape, &order)? };
    Ok(Some(results))
}

pub(crate) fn map_in_place(op: &Map, gpu: Gpu, targets: &mut [&mut Tensor], others: &[&Tensor]) -> Result<bool> {
    let shape = Shape::from(targets[0].shape());
    for target in targets.iter_mut() {
        let dense = dense_layout(&shape, &leading_order(&shape, &[target])?).strides;
        let strides = target.stored()?.layout.strides.iter().zip(dense.iter());
        if !strides.zip(shape.iter()).all(|((stride, dense), &size)| stride == dense || size == 1) || !gpu.claim(target)
        {
            return Ok(false);
        }
    }
    let inputs: Vec<&Tensor> = targets.iter().map(|target| &**target).chain(others.iter().copied()).collect();
    let mut places = Place::inputs(gpu, op, &inputs, &shape)?;
    for target in &inputs[..targets.len()] {
        places.push(Place::of(gpu, target, &shape)?);
    }
    // SAFETY: nothing shares a target, none holds an element twice, and a thread reads its elements before it writes.
    unsafe { run(gpu, op, &places, &shape, &leading_order(&shape, &inputs)?)? };
    Ok(true)
}

/// Copies elements of `dtype`, or one number, to a view.
///
/// # Safety
/// Both places hold `shape`, and the target has no element twice and may be written.
pub(crate) unsafe fn assign(gpu: Gpu, target: Place, source: Place, shape: &[usize], dtype: DType) -> Result<()> {
    // Only the size matters, so dtypes share their kernels.
    let moved = DType::ALL.iter().copied().find(|other| other.size() == dtype.size()).unwrap_or(dtype);
    // SAFETY: the caller's promise is that of `run`.
    unsafe { run(gpu, identity(moved)?, &[source, target], shape, &(0..shape.len()).collect::<Shape>()) }
}

/// # Safety
/// `places` are the program's inputs, then its outputs, over `shape`. The outputs may be written.
unsafe fn run(gpu: Gpu, op: &Map, places: &[Place], shape: &[usize], order: &[usize]) -> Result<()> {
    let (code, walk) = (Code::of(op.program()), Walk::new(places, shape, order.iter().copied()));
    let mut outputs = op.program().inputs().len()..places.len();
    let pack = if walk.len() >= FEWEST_PACKED && outputs.all(|output| walk.is_packed(output, PACK)) { PACK } else { 1 };
    let kernel = gpu.kernel(&code.map, format_args!("map<{}, {}, {pack}>", index_type(places, shape), walk.rank()))?;
    let (operands, packs) = (operands(places, |at| walk.is_packed(at, PACK), &code.constants), walk.len() / pack);
    // SAFETY: the walk visits each position of the shape once.
    unsafe { launch!(kernel, Grid::for_each(packs), &operands[..], &walk.words()[..], packs) }
}
