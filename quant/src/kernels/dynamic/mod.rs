//! Floats times an int8 weight: each row is rounded to bytes, multiplied exactly, and scaled back.

mod packed;
mod rows;
mod tile;

use std::sync::Arc;

use sinew_ops_core::{Result, Tensor};
use sinew_ops_cpu::toolkit::derived_on_reuse;

use self::packed::Packed;
use self::rows::Rows;
use self::tile::{Block, MAX_ROWS};
use super::parts::{Projection, in_parts};

/// A task's weights stay in the second-level cache if they have at most this many bytes.
const CACHED_WEIGHTS: usize = 160 << 10;
/// With fewer multiplications than this, another task doesn't pay.
const MIN_TASK_WORK: usize = 400_000;
/// Enough tasks for each thread that none waits long for the last.
const TASKS_PER_THREAD: usize = 8;

pub(crate) fn dynamic_linear(x: &Tensor, weight: &Tensor, projection: &Projection<'_>) -> Result<Tensor> {
    let pack = || Packed::new(weight);
    let packed = derived_on_reuse(weight, (), pack)?.map_or_else(|| pack().map(Arc::new), Ok)?;
    let rows = Rows::new(x)?;
    let outputs = weight.shape()[0];
    in_parts(projection, block_size(projection.output.len() / outputs, outputs, &packed), |mut part| {
        let block = Block { rows: &rows, packed: &packed, columns: part.columns };
        for (out, first_row) in part.rows.chunks_mut(MAX_ROWS).zip((part.first_row..).step_by(MAX_ROWS)) {
            block.run(first_row, out);
            part.finisher.apply(first_row, out);
        }
        Ok(())
    })
}

/// The rows and the columns of one task, in whole tiles. With few rows, the tasks share out the weights.
fn block_size(rows: usize, outputs: usize, packed: &Packed) -> [usize; 2] {
    let work = rows.saturating_mul(outputs).saturating_mul(packed.depth);
    let tasks = (work / MIN_TASK_WORK).clamp(1, TASKS_PER_THREAD * sinew_ops_cpu::threads());
    let panels = outputs.div_ceil(packed.panel);
    let cached = (CACHED_WEIGHTS / (packed.panel * packed.depth)).max(1);
    let most_down = rows.div_ceil(4 * MAX_ROWS);
    let across = panels.div_ceil(cached).max(tasks.div_ceil(most_down)).min(panels);
    let down = tasks.div_ceil(across).min(most_down);
    [rows.div_ceil(down).next_multiple_of(MAX_ROWS), panels.div_ceil(across) * packed.panel]
}
