//! Floats times a weight in blocks: the input is rounded in the same blocks, and each pair is multiplied exactly.
//!
//! A block's weights stay in registers while a band of rows passes by. So one loop serves a prompt and a single token,
//! with the same bits, and reads the weight as it is stored.

mod groups;
mod panel;
mod weight;

use sinew_ops_core::extend::Meta;
use sinew_ops_core::fusion::Epilogue;
use sinew_ops_core::{Result, Tensor, bf16};

use self::groups::{BAND, Groups};
use self::panel::Panel;
pub(crate) use self::weight::round_weight;
use super::parts::{in_parts, part_width};
use crate::block_weight::{BLOCK, Bits, PANEL};

/// Fetching a weight from memory takes about as long as multiplying it by so many rows.
const FETCH_ROWS: usize = 6;

pub(crate) fn block_linear(
    x: &Tensor,
    [values, scales]: [&Tensor; 2],
    bits: Bits,
    epilogue: Epilogue<'_>,
    output: &Meta,
) -> Result<Tensor> {
    let blocks = scales.shape()[1];
    let (values, scales) = (values.contiguous()?, scales.contiguous()?);
    let (values, scales) = (values.as_slice::<u8>()?, scales.as_slice::<bf16>()?);
    let groups = Groups::new(x, bits)?;

    let outputs = output.shape[output.rank() - 1];
    let height = BAND.min(output.len() / outputs);
    let width = part_width(outputs, (height + FETCH_ROWS) * blocks * BLOCK, PANEL);
    let panel_bytes = blocks * bits.lines() * PANEL * 4;
    in_parts(output, [height, width], epilogue, |mut part| {
        let band = groups.band(part.first_row, part.rows.len());
        let mut sums = vec![[0.0; PANEL]; part.rows.len()];
        for column in part.columns.clone().step_by(PANEL) {
            let values = &values[column / PANEL * panel_bytes..][..panel_bytes];
            let scales = &scales[column * blocks..][..PANEL * blocks];
            Panel { values, scales, bits }.multiply(band, &mut sums);
            for (sums, row) in sums.iter_mut().zip(&mut part.rows) {
                let sums = std::mem::take(sums);
                let row = &mut row[column - part.columns.start..];
                match row.first_chunk_mut() {
                    Some(whole) => *whole = sums,
                    None => row.copy_from_slice(&sums[..row.len()]),
                }
            }
        }
        part.finisher.apply(part.first_row, &mut part.rows);
        Ok(())
    })
}
