//! Floats times a weight in blocks: the input is rounded in the same blocks, and each pair is multiplied exactly.
//!
//! A block's weights stay in registers while a band of rows passes by. So one loop serves a prompt and a single token,
//! with the same bits, and reads the weight as it is stored.

mod groups;
mod panel;
mod weight;

use sinew_ops_core::{Result, Tensor};
use sinew_ops_cpu::vectorize;
use smallvec::SmallVec;

use self::groups::{BAND, Groups};
use self::panel::{Panels, together};
pub(crate) use self::weight::round_weight;
use super::parts::{Projection, in_parts};
use super::streams::{in_streams, put_panel};
use crate::block_weight::{BLOCK, Bits, PANEL};

/// With more rows than this, multiplying takes much longer than reading the weight.
const FEW_ROWS: usize = 12;
/// With fewer multiplications than this, another task doesn't pay.
const MIN_TASK_WORK: usize = 400_000;
/// Enough tasks for each thread that none waits long for the last.
const TASKS_PER_THREAD: usize = 8;

pub(crate) fn block_linears(x: &Tensor, projections: &[Projection<'_>]) -> Result<Vec<Tensor>> {
    let inputs = x.size(-1)?;
    let rows = x.len() / inputs;
    let mut weights = SmallVec::<[_; 3]>::new();
    for projection in projections {
        let (values, scales) = (projection.weight(0)?, projection.weight(1)?);
        let bits = Bits::of(projection.weight_shape());
        weights.push(Panels { values, scales, blocks: inputs.div_ceil(BLOCK), bits });
    }
    let groups = Groups::new(x)?;
    if rows <= FEW_ROWS {
        let band = groups.band(0, rows);
        return match together() {
            2 => in_streams::<u8, 2>(projections, move |nth, panels, sums| weights[nth].multiply(&panels, band, sums)),
            _ => in_streams::<u8, 4>(projections, move |nth, panels, sums| weights[nth].multiply(&panels, band, sums)),
        };
    }
    let height = rows.min(BAND);
    let size = |nth: usize| [height, part_width(projections[nth].outputs(), height * weights[nth].blocks * BLOCK)];
    in_parts(projections, size, |mut part| {
        let band = groups.band(part.first_row, part.rows.len());
        let (height, together) = (part.rows.len(), together());
        let mut sums = [[0.0; PANEL]; 2 * BAND];
        let sums = &mut sums[..together * height];
        for column in part.columns.clone().step_by(together * PANEL) {
            let columns = column..part.columns.end.min(column + together * PANEL);
            part.prefetch(columns.clone());
            // A last panel with no other beside it is taken twice.
            let panels = [columns.start / PANEL, (columns.end - 1) / PANEL];
            weights[part.projection].multiply(&panels[..together], band, sums);
            vectorize!(_ => for (sums, column) in sums.chunks_exact_mut(height).zip(columns.step_by(PANEL)) {
                for (sums, row) in sums.iter_mut().zip(&mut part.rows) {
                    put_panel(sums, &mut row[column - part.columns.start..]);
                    *sums = [0.0; PANEL];
                }
            });
        }
        part.finisher.apply(part.first_row, &mut part.rows);
        Ok(())
    })
}

/// The width, in whole panels, of parts that share out `outputs` columns of so many multiplications each.
fn part_width(outputs: usize, work: usize) -> usize {
    let tasks = (outputs.saturating_mul(work) / MIN_TASK_WORK).clamp(1, TASKS_PER_THREAD * sinew_ops_cpu::threads());
    outputs.div_ceil(tasks).next_multiple_of(together() * PANEL)
}
