//! Floats times an int8 weight: each row is rounded to bytes, multiplied exactly, and scaled back.

mod packed;
mod rows;
mod tile;

use std::sync::Arc;

use sinew_ops_core::extend::Meta;
use sinew_ops_core::fusion::Epilogue;
use sinew_ops_core::{Result, Tensor};
use sinew_ops_cpu::toolkit::{Buffer, derived_on_reuse, for_each};

use self::packed::Packed;
use self::rows::Rows;
use self::tile::{Block, MAX_ROWS};

/// A task's weights stay in the second-level cache if they have at most this many bytes.
const CACHED_WEIGHTS: usize = 160 << 10;
/// With fewer multiplications than this, another task doesn't pay.
const MIN_TASK_WORK: usize = 400_000;
/// Enough tasks for each thread that none waits long for the last.
const TASKS_PER_THREAD: usize = 8;

pub(crate) fn dynamic_linear(x: &Tensor, weight: &Tensor, epilogue: Epilogue<'_>, output: &Meta) -> Result<Tensor> {
    let pack = || Packed::new(weight);
    let packed = derived_on_reuse(weight, (), pack)?.map_or_else(|| pack().map(Arc::new), Ok)?;
    let rows = Rows::new(x)?;
    let terms = epilogue.terms().map(Tensor::contiguous).collect::<Result<Vec<_>>>()?;
    let epilogue = epilogue.with_terms(terms.iter().map(Tensor::as_slice).collect::<Result<Vec<_>>>()?);

    let outputs = weight.shape()[0];
    let [height, width] = block_size(output.len() / outputs, outputs, &packed);
    let mut y = Buffer::new(output.len())?;
    let mut blocks = Vec::new();
    for (band, lines) in y.chunks_mut(height * outputs).enumerate() {
        let first = blocks.len();
        for start in (0..outputs).step_by(width) {
            let columns = start..outputs.min(start + width);
            let block = Block { rows: &rows, packed: &packed, epilogue, outputs, first_row: band * height, columns };
            blocks.push((block, Vec::with_capacity(height)));
        }
        // Each block gets its own part of each of its rows.
        for line in lines.chunks_exact_mut(outputs) {
            line.chunks_mut(width).zip(&mut blocks[first..]).for_each(|(part, (_, out))| out.push(part));
        }
    }
    for_each(blocks, |(block, mut out)| block.run(&mut out));
    y.into_tensor(&output.shape)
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
