//! A product with so few rows that reading the weight takes most of its time.
//!
//! A core reads more from memory when it follows a few long streams than when it follows one: Zen 3 does best with four,
//! and Zen 5 with two. So the outputs are cut into so many parts, and each step takes a panel from every part.

use std::array;

use sinew_ops_core::{Element, Result, Tensor};
use sinew_ops_cpu::toolkit::{Buffer, for_each_chunk, rows_per_task, start_streaming};
use smallvec::SmallVec;

use super::parts::Projection;
use crate::block_weight::PANEL;

/// The results whose sums `add_step` computes, in one job. The first tensor of each weight has `T`s, panel by panel.
///
/// It is given the number of a projection and of a panel in each of its streams, and adds to the sums of each of those
/// panels for each row.
pub(super) fn in_streams<T: Element, const STREAMS: usize>(
    projections: &[Projection<'_>],
    add_step: impl Fn(usize, [usize; STREAMS], &mut [[f32; PANEL]]) + Sync,
) -> Result<Vec<Tensor>> {
    let weights = projections.iter().map(|projection| projection.weight(0)).collect::<Result<SmallVec<[&[T]; 3]>>>()?;
    let panels: SmallVec<[usize; 3]> = projections.iter().map(|it| it.outputs().div_ceil(PANEL)).collect();
    let all_steps: usize = panels.iter().map(|panels| panels.div_ceil(STREAMS)).sum();
    let step_bytes = size_of_val(weights[0]) / panels[0].div_ceil(STREAMS);
    let step_len = STREAMS * (projections[0].output.len() / projections[0].outputs());

    let mut buffer = Buffer::new(all_steps * step_len * PANEL)?;
    let sums = buffer.as_chunks_mut().0;
    start_streaming(&weights, STREAMS);
    // What a worker reaches through a reference, it must wait for once more. So the task owns what it needs.
    for_each_chunk(sums, rows_per_task(step_bytes) * step_len, move |start, sums| {
        sums.fill([0.0; PANEL]);
        for (mut step, sums) in (start / step_len..).zip(sums.chunks_exact_mut(step_len)) {
            let mut nth = 0;
            while step >= panels[nth].div_ceil(STREAMS) {
                step -= panels[nth].div_ceil(STREAMS);
                nth += 1;
            }
            // A stream that has ended repeats the last panel.
            let panel = |stream: usize| (stream * panels[nth].div_ceil(STREAMS) + step).min(panels[nth] - 1);
            add_step(nth, array::from_fn(panel), sums);
        }
    });

    let mut rest = &*sums;
    let finish_next = |projection: &Projection<'_>| {
        let (own, later) = rest.split_at(projection.outputs().div_ceil(STREAMS * PANEL) * step_len);
        rest = later;
        finish::<STREAMS>(projection, own)
    };
    projections.iter().map(finish_next).collect()
}

/// Puts the sums of all steps in the order of the outputs, and applies the epilogue.
fn finish<const STREAMS: usize>(projection: &Projection<'_>, sums: &[[f32; PANEL]]) -> Result<Tensor> {
    let (output, outputs) = (projection.output, projection.outputs());
    let rows = output.len() / outputs;
    let steps = outputs.div_ceil(STREAMS * PANEL);
    let finisher = projection.finisher()?;
    let mut y = Buffer::new(output.len())?;
    for_each_chunk(&mut y, rows_per_task(outputs) * outputs, |start, y| {
        let first_row = start / outputs;
        let mut lines: SmallVec<[_; 8]> = y.chunks_exact_mut(outputs).collect();
        // Other cores wrote many of the sums. In the order of memory, the processor fetches them ahead.
        for (nth, sums) in sums.chunks_exact(rows).enumerate() {
            let column = (nth % STREAMS * steps + nth / STREAMS) * PANEL;
            if column < outputs {
                lines.iter_mut().zip(&sums[first_row..]).for_each(|(y, sums)| put_panel(sums, &mut y[column..]));
            }
        }
        finisher.apply(first_row, &mut lines);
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
