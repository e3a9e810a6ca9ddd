//! A stable merge sort.

use sinew_ops_core::extend::Meta;
use sinew_ops_core::internal::primitives::ArgSort;
use sinew_ops_core::{DType, Result, Tensor};

use super::{Gpu, Outputs, one};
use crate::launch;
use crate::toolkit::{Grid, Source};

static SOURCE: Source = Source::new("sort.cu", include_str!("sort.cu"));

/// How many elements a block sorts in shared memory.
const TILE: usize = 1024;
/// How many runs one launch merges. More would mean fewer launches, but more searching.
const WAYS: usize = 8;

pub(super) fn arg_sort(op: &ArgSort, gpu: Gpu, inputs: &[&Tensor], _: &[Meta]) -> Outputs {
    one(sort_rows(gpu, inputs[0], op.descending)?.1.narrow(-1, 0, op.count)?)
}

/// All the `i64` positions in rising order, and where each came from.
pub(super) fn sort_positions(gpu: Gpu, positions: &Tensor) -> Result<(Tensor, Tensor)> {
    sort_rows(gpu, &positions.reshape([positions.len()])?, false)
}

fn sort_rows(gpu: Gpu, x: &Tensor, descending: bool) -> Result<(Tensor, Tensor)> {
    let (x, width, meta) = (x.contiguous()?, x.size(-1)?, x.meta().with_dtype(DType::I64));
    let (mut keys, mut order) = (gpu.empty(&meta)?, gpu.empty(&meta)?);
    let (rows, mut run) = (x.len() / width, width.next_power_of_two().min(TILE));
    let slots = rows * width.next_multiple_of(run);
    let per_block = slots.next_power_of_two().clamp(2, TILE);
    let grid = Grid::new([slots.div_ceil(per_block), 1, 1], [per_block / 2, 1, 1]);
    let kernel = gpu.kernel(&SOURCE, format_args!("sort_pieces<{}>", x.dtype()))?;
    // SAFETY: all three tensors are `rows` by `width`, the first two are new, and a block holds whole pieces.
    unsafe { launch!(kernel, grid, &keys, &order, &x, rows, width, run, descending)? };
    while run < width {
        let (kernel, merged) = (gpu.kernel(&SOURCE, "merge")?, (gpu.empty(&meta)?, gpu.empty(&meta)?));
        // SAFETY: the runs are sorted, so each element gets a place of its own in its row.
        unsafe {
            launch!(
                kernel,
                Grid::for_each(x.len()),
                &merged.0,
                &merged.1,
                &keys,
                &order,
                x.len(),
                width,
                run,
                run * WAYS
            )?
        };
        ((keys, order), run) = (merged, run * WAYS);
    }
    Ok((keys, order))
}
