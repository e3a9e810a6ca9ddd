//! Sums, means and extremes of a program's first output. Sizes alone fix the order, so the bits are the same in every run.

use sinew_ops_core::elementwise::Formula;
use sinew_ops_core::extend::{Meta, Primitive, Shape};
use sinew_ops_core::internal::Layout;
use sinew_ops_core::internal::primitives::{Map, MapReduce, Reduce, Reducer};
use sinew_ops_core::{DType, Operand, Result, Tensor};

use super::code::{Code, identity};
use super::walk::{Place, Walk, dense_layout, index_type, leading_order, operands};
use crate::kernels::{Gpu, Outputs, one};
use crate::launch;
use crate::toolkit::Grid;

const BLOCK: usize = 256;
/// About this many blocks fill a large card.
const BLOCKS: usize = 1024;
/// A second launch pays only if it spares each thread this many elements.
const PER_THREAD: usize = 32;

pub(crate) fn reduce(op: &Reduce, gpu: Gpu, inputs: &[&Tensor], outputs: &[Meta]) -> Outputs {
    let (x, output) = (inputs[0], &outputs[0]);
    if x.is_empty() {
        let nothing = if op.reducer == Reducer::Mean { f64::NAN } else { 0.0 };
        return one(Tensor::full(&output.shape, nothing, output.dtype, output.device)?);
    }
    run(gpu, identity(x.dtype())?, op.reducer, &op.axes, inputs, x.shape(), outputs).map(Some)
}

pub(crate) fn map_reduce(op: &MapReduce, gpu: Gpu, inputs: &[&Tensor], outputs: &[Meta]) -> Outputs {
    let mapped = op.map.infer(&inputs.iter().map(|input| input.meta()).collect::<Vec<_>>())?.remove(0);
    if mapped.is_empty() {
        return Ok(None);
    }
    run(gpu, &op.map, op.reduce.reducer, &op.reduce.axes, inputs, &mapped.shape, outputs).map(Some)
}

/// How the threads share the work. See `reduce.cuh`.
struct Split {
    lanes: usize,
    results_per_block: usize,
    /// How many blocks share each result.
    parts: usize,
}

impl Split {
    fn new(results: usize, count: usize, lanes_first: bool) -> Self {
        let (most_lanes, most_results) = (count.div_ceil(4).next_power_of_two(), results.next_power_of_two());
        // A warp should read neighbours, and lanes beyond that only make up for too few results.
        let lanes = match lanes_first {
            true => most_lanes.min((BLOCKS * BLOCK / most_results).clamp(32, BLOCK)),
            false => most_lanes.min((BLOCKS * BLOCK / most_results).clamp(1, BLOCK / most_results.min(32))),
        };
        let results_per_block = (BLOCK / lanes).min(most_results);
        let parts = (BLOCKS / results.div_ceil(results_per_block)).min(count / (lanes * PER_THREAD)).max(1);
        Self { lanes, results_per_block, parts }
    }
}

fn run(
    gpu: Gpu,
    map: &Map,
    reducer: Reducer,
    axes: &[usize],
    inputs: &[&Tensor],
    shape: &[usize],
    outputs: &[Meta],
) -> Result<Vec<Tensor>> {
    let order = leading_order(shape, inputs)?;
    let lanes_first = order.iter().rfind(|&&axis| shape[axis] > 1).is_some_and(|axis| axes.contains(axis));
    let (results, count) = (outputs[0].len(), axes.iter().map(|&axis| shape[axis]).product());
    let Split { lanes, results_per_block, parts } = Split::new(results, count, lanes_first);
    let (is_mean, dtype) = (reducer == Reducer::Mean, outputs[0].dtype);
    let accumulator = if is_mean { DType::F64 } else { dtype.computed_in() };
    let totals = gpu.empty(&outputs[0].with_shape([parts, results]).with_dtype(accumulator))?;
    let kept_shape = axes.iter().fold(Shape::from(shape), |kept, &axis| kept.with(axis, 1));

    let (mut places, mut tensors) = (Place::inputs(gpu, map, inputs, shape)?, Vec::with_capacity(outputs.len()));
    places.push(Place::window(gpu, &totals, Layout::row_major(&kept_shape).broadcast(&kept_shape, shape))?);
    for meta in &outputs[1..] {
        let stored = gpu.empty_strided(meta, dense_layout(shape, &order))?;
        places.push(Place::of(gpu, &stored, shape)?);
        tensors.push(stored);
    }
    let [kept, reduced] = [false, true]
        .map(|reduced| Walk::new(&places, shape, order.iter().copied().filter(|axis| axes.contains(axis) == reduced)));
    let (code, index) = (Code::of(map.program()), index_type(&places, shape));
    let kernel =
        gpu.kernel(&code.reduce, format_args!("reduce<{reducer:?}, {index}, {}, {}>", kept.rank(), reduced.rank()))?;
    let grid = Grid::new([results.div_ceil(results_per_block), parts, 1], [lanes * results_per_block, 1, 1]);
    let (operands, kept, reduced) = (operands(&places, |_| false, &code.constants), kept.words(), reduced.words());
    // SAFETY: the two walks together visit each position of the shape once, and all outputs are new.
    unsafe { launch!(kernel, grid, &operands[..], &kept[..], &reduced[..], results, count, lanes, lanes_first)? };

    let total = match parts {
        1 => totals,
        _ => {
            let joined = totals.meta().with_shape([results]);
            let reducer = if is_mean { Reducer::Sum } else { reducer };
            run(gpu, identity(joined.dtype)?, reducer, &[0], &[&totals], totals.shape(), &[joined])?.remove(0)
        }
    };
    let total = total.reshape(&outputs[0].shape)?;
    tensors.insert(0, if is_mean { mean(&total, count, dtype)? } else { total.cast(dtype)? });
    Ok(tensors)
}

fn mean(sum: &Tensor, count: usize, dtype: DType) -> Result<Tensor> {
    // The last number only carries the dtype.
    static MEAN: Formula<3> =
        Formula::new("mean", ["sum", "count", "like"], |[sum, count, like]| [(sum / count).cast(like.dtype())]);
    MEAN.apply([sum.into(), count.into(), Operand::Typed(0.into(), dtype)])
}
