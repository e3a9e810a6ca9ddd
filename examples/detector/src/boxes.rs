//! Boxes, and offsets between them. All have `x1, y1, x2, y2` on their last axis.

use sinew_ops_core::{Result, Tensor};
use sinew_ops_cpu::cpu;

use crate::scenes::SIDE;

/// The pixels between two cells of the feature map.
pub(crate) const STRIDE: usize = 4;
const ANCHOR_SIDE: f32 = 16.0;
/// An offset of 1 moves an edge by this share of the box's side.
const OFFSET_UNIT: f64 = 0.2;

/// A square around each cell of the feature map, row by row.
pub(crate) fn anchors() -> Result<Tensor> {
    let cells = SIDE / STRIDE;
    let corners = (0..cells * cells).flat_map(|cell| {
        let [x, y] = [cell % cells, cell / cells].map(|index| (index * STRIDE) as f32 + 0.5 - ANCHOR_SIDE / 2.0);
        [x, y, x + ANCHOR_SIDE, y + ANCHOR_SIDE]
    });
    Tensor::from_vec(corners.collect(), [cells * cells, 4], cpu())
}

pub(crate) fn shift(boxes: &Tensor, offsets: &Tensor) -> Result<Tensor> {
    boxes + offsets * units(boxes)?
}

/// The offsets that [`shift`] `from` to `to`.
pub(crate) fn offsets(from: &Tensor, to: &Tensor) -> Result<Tensor> {
    (to - from) / units(from)?
}

fn units(boxes: &Tensor) -> Result<Tensor> {
    let sides = (boxes.slice(-1, 2..)? - boxes.slice(-1, ..2))?.maximum(1)?;
    Tensor::concat(&[&sides, &sides], -1)? * OFFSET_UNIT
}
