//! Floats times an int8 weight: each row is rounded to bytes, multiplied exactly, and scaled back.

mod packed;
mod rows;
mod tile;

use std::sync::Arc;

use sinew_ops_core::{Result, Tensor};
use sinew_ops_cpu::toolkit::derived_on_reuse;
use smallvec::SmallVec;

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

/// There is a projection for each of the `weights`, which are packed once and for all.
pub(crate) fn dynamic_linears(x: &Tensor, weights: &[&Tensor], projections: &[Projection<'_>]) -> Result<Vec<Tensor>> {
    let mut packed = SmallVec::<[_; 3]>::new();
    for weight in weights {
        let pack = || Packed::new(weight);
        packed.push(derived_on_reuse(weight, (), pack)?.map_or_else(|| pack().map(Arc::new), Ok)?);
    }
    let rows = Rows::new(x)?;
    let count = x.len() / x.size(-1)?;
    let size = |nth: usize| block_size(count, projections[nth].outputs(), &packed[nth], projections.len());
    in_parts(projections, size, |mut part| {
        let packed = &packed[part.projection];
        let block = Block { rows: &rows, packed, columns: part.columns, finisher: part.finisher };
        for (out, first_row) in part.rows.chunks_mut(MAX_ROWS).zip((part.first_row..).step_by(MAX_ROWS)) {
            block.run(first_row, out);
        }
        Ok(())
    })
}

/// The rows and the columns of one task, in whole tiles. With few rows, the tasks share out the weights.
/// The job has so many `projections`.
fn block_size(rows: usize, outputs: usize, packed: &Packed, projections: usize) -> [usize; 2] {
    let work = rows.saturating_mul(outputs).saturating_mul(packed.depth);
    let tasks = (work / MIN_TASK_WORK).clamp(1, (TASKS_PER_THREAD * sinew_ops_cpu::threads()).div_ceil(projections));
    let panels = outputs.div_ceil(packed.panel);
    let cached = (CACHED_WEIGHTS / (packed.panel * packed.depth)).max(1);
    let most_down = rows.div_ceil(4 * MAX_ROWS);
    let across = panels.div_ceil(cached).max(tasks.div_ceil(most_down)).min(panels);
    let down = tasks.div_ceil(across).min(most_down);
    [rows.div_ceil(down).next_multiple_of(MAX_ROWS), panels.div_ceil(across) * packed.panel]
}
