//! A product with so few rows that reading the weight takes most of its time.
//!
//! One core reads a third more from memory when it follows several long streams than when it follows one. So the
//! outputs are cut into quarters, and each step takes a panel from every quarter. The processor foresees such streams by
//! itself, and asking for them only slows it.

use std::array;

use sinew_ops_core::extend::Meta;
use sinew_ops_core::fusion::Epilogue;
use sinew_ops_core::{Result, Tensor};
use sinew_ops_cpu::toolkit::{Buffer, STREAMS, for_each_chunk, rows_per_task, start_streaming};

use super::parts::Terms;
use crate::block_weight::PANEL;

/// The result whose sums `add_step` computes from `weight`, which lies panel by panel.
///
/// It is given the number of a panel of each stream, and adds to the sums of each of those for each row.
pub(super) fn in_streams<T>(
    output: &Meta,
    weight: &[T],
    epilogue: Epilogue<'_>,
    add_step: impl Fn([usize; STREAMS], &mut [[f32; PANEL]]) + Sync,
) -> Result<Tensor> {
    let outputs = output.shape[output.rank() - 1];
    let rows = output.len() / outputs;
    let panels = outputs.div_ceil(PANEL);
    let steps = panels.div_ceil(STREAMS);
    let step_len = STREAMS * rows;

    let mut buffer = Buffer::new(steps * step_len * PANEL)?;
    let sums = buffer.as_chunks_mut().0;
    start_streaming(weight);
    for_each_chunk(sums, rows_per_task(size_of_val(weight) / steps) * step_len, |start, sums| {
        sums.fill([0.0; PANEL]);
        for (step, sums) in (start / step_len..).zip(sums.chunks_exact_mut(step_len)) {
            // A stream that has ended repeats the last panel.
            add_step(array::from_fn(|stream| (stream * steps + step).min(panels - 1)), sums);
        }
    });

    let terms = Terms::new(epilogue)?;
    let finisher = terms.finisher(outputs)?;
    let mut y = Buffer::new(output.len())?;
    for_each_chunk(&mut y, rows_per_task(outputs) * outputs, |start, y| {
        for (row, y) in (start / outputs..).zip(y.chunks_exact_mut(outputs)) {
            for (stream, y) in y.chunks_mut(steps * PANEL).enumerate() {
                let sums = sums[stream * rows + row..].iter().step_by(step_len);
                y.chunks_mut(PANEL).zip(sums).for_each(|(y, sums)| put_panel(sums, y));
            }
            finisher.apply(row, &mut [y]);
        }
    });
    y.into_tensor(&output.shape)
}

/// Copies as many of a panel's `sums` as `y` has room for.
#[inline(always)]
pub(super) fn put_panel(sums: &[f32; PANEL], y: &mut [f32]) {
    // Apart, this doesn't turn the usual copy into a call.
    #[cold]
    #[inline(never)]
    fn put_start(sums: &[f32; PANEL], y: &mut [f32]) {
        y.copy_from_slice(&sums[..y.len()]);
    }
    match y.first_chunk_mut() {
        Some(whole) => *whole = *sums,
        None => put_start(sums, y),
    }
}
