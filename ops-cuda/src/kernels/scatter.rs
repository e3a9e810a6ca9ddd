//! Writing and adding by position. Values are sorted by their targets instead of being added atomically, so the bits
//! are the same in every run.

use sinew_ops_core::extend::{Meta, Primitive};
use sinew_ops_core::internal::primitives::{IndexAdd, Scatter};
use sinew_ops_core::{Result, Tensor};

use super::copy::copy;
use super::sort::sort_positions;
use super::{Gpu, Outputs, around, one};
use crate::launch;
use crate::toolkit::{Grid, Source};

static SOURCE: Source = Source::new("scatter.cu", include_str!("scatter.cu"));

/// How many values one thread takes in turn.
const RUN: usize = 32;
/// A thread that has a whole line adds at most this many values plainly.
const LONGEST_SUM: usize = 128;

pub(super) fn index_add(op: &IndexAdd, gpu: Gpu, inputs: &[&Tensor], outputs: &[Meta]) -> Outputs {
    if outputs[0].dtype.is_half() {
        return Ok(None);
    }
    let (y, sizes) = (copy(gpu, inputs[0])?, around(inputs[0].shape(), op.axis));
    if !inputs[1].is_empty() {
        let positions = gpu.positions(op.name(), "index", inputs[1], sizes[1])?;
        // SAFETY: `y` is new, and the positions are in range.
        unsafe { scatter_slices(gpu, &y, sizes, &positions, &inputs[2].contiguous()?, true)? };
    }
    one(y)
}

pub(super) fn scatter(op: &Scatter, gpu: Gpu, inputs: &[&Tensor], outputs: &[Meta]) -> Outputs {
    if outputs[0].dtype.is_half() {
        return Ok(None);
    }
    let (y, [outer, size, inner]) = (copy(gpu, inputs[0])?, around(inputs[0].shape(), op.axis));
    let (count, lines) = (inputs[1].shape()[op.axis], outer * inner);
    if count == 0 {
        return one(y);
    }
    let (positions, values) = (gpu.positions(op.name(), "index", inputs[1], size)?, inputs[2].contiguous()?);
    if count <= RUN.max(lines / 16) && (!op.add || count <= LONGEST_SUM) {
        let kernel = gpu.kernel(&SOURCE, format_args!("scatter_lines<{}>", y.dtype()))?;
        // SAFETY: `y` is new, the positions are in range, and they and the values are [outer, count, inner].
        unsafe { launch!(kernel, Grid::for_each(lines), &y, &positions, &values, lines, size, count, inner, op.add)? };
    } else {
        let (flat, kernel) = (gpu.empty(positions.meta())?, gpu.kernel(&SOURCE, "flatten_positions")?);
        // SAFETY: `flat` and `y` are new, and each flat position is that of an element of `y`.
        unsafe {
            launch!(kernel, Grid::for_each(flat.len()), &flat, &positions, flat.len(), size, count, inner)?;
            scatter_slices(gpu, &y, [1, y.len(), 1], &flat, &values, op.add)?;
        }
    }
    one(y)
}

/// # Safety
/// `y` is a row-major `[outer, size, inner]` that may be written, and `values` one with a slice for each of the
/// `positions`, which are contiguous `i64` in `0..size`. A whole number of positions in a row may share a slice.
pub(super) unsafe fn scatter_slices(
    gpu: Gpu,
    y: &Tensor,
    [outer, size, inner]: [usize; 3],
    positions: &Tensor,
    values: &Tensor,
    add: bool,
) -> Result<()> {
    let ((targets, order), count) = (sort_positions(gpu, positions)?, positions.len());
    let spills = gpu.empty(&y.meta().with_shape([outer, count.div_ceil(RUN), inner]))?;
    let repeats = outer * count * inner / values.len();
    let (runs, grid) = (
        [outer, size, count, inner, RUN, count.div_ceil(RUN), repeats].map(|n| n as u64),
        Grid::for_each(spills.len()),
    );
    let kernel = |name| gpu.kernel(&SOURCE, format_args!("{name}<{}>", y.dtype()));
    // SAFETY: `spills` has an element for each thread, and the caller vouches for the rest.
    unsafe {
        launch!(kernel("scatter_runs")?, grid, y, &spills, &targets, &order, values, &runs, add)?;
        if add && count > RUN {
            launch!(kernel("add_spills")?, grid, y, &spills, &targets, &runs)?;
        }
    }
    Ok(())
}
