//! Suppression on a GPU. Only the number of survivors comes back to the host.

use sinew_ops_core::extend::Meta;
use sinew_ops_core::{DType, Result, Tensor};
use sinew_ops_cuda::toolkit::{Grid, Source};
use sinew_ops_cuda::{Cuda, launch};

use super::bad_score;

static SOURCE: Source = Source::new("nms.cu", include_str!("cuda.cu"));

const TILE: usize = 128;
/// The most boxes that are compared pair by pair. Their bits take 8 MiB, however many boxes there are in all.
const BAND: usize = 8192;

/// `boxes` comes from its check, and so lies at the start of new memory.
pub(super) fn survivors(
    op: &'static str,
    gpu: &'static Cuda,
    [boxes, scores]: [&Tensor; 2],
    classes: Option<&Tensor>,
    threshold: f64,
    limit: usize,
) -> Result<Tensor> {
    let empty = |len: usize, dtype| gpu.empty(&Meta::new([len], dtype, gpu.device()));
    let (count, limit) = (scores.len(), limit.min(scores.len()));
    if count == 0 {
        return empty(0, DType::I64);
    }
    let (scores, classes) = (scores.contiguous()?, classes.map(Tensor::contiguous).transpose()?);
    let (keys, struck) = (empty(count, scores.dtype().computed_in())?, empty(count, DType::Bool)?);
    let (kept, total) = (empty(limit, DType::I64)?, empty(1, DType::I64)?);
    let faults = gpu.faults(op, "scores", |fault| bad_score(fault.op, fault.numbers[0] as usize))?;
    let prepare = gpu.kernel(&SOURCE, format_args!("prepare<{}>", scores.dtype()))?;
    // SAFETY: the scores and the two new vectors have `count` elements, and `total` is new.
    unsafe { launch!(prepare, Grid::for_each(count), &keys, &struck, &total, &scores, count, &faults)? };

    let (order, classes, widest) = (keys.argsort(0)?.contiguous()?, classes.as_ref(), count.min(BAND));
    let mask = empty(widest.div_ceil(32) * widest, DType::U32)?;
    let of_boxes = |name: &str| gpu.kernel(&SOURCE, format_args!("{name}<{}>", boxes.dtype()));
    let settle = gpu.kernel(&SOURCE, format_args!("settle<{BAND}>"))?;
    for first in (0..count).step_by(BAND) {
        let len = BAND.min(count - first);
        let (order, struck, tiles) = (order.narrow(0, first, len)?, struck.narrow(0, first, len)?, len.div_ceil(TILE));
        // SAFETY: `order` holds positions of boxes, and so do the first `total` of `kept`, which has room for `limit`.
        // The band's views have `len` elements, and the mask a bit for each pair of them. No caller sees what is written.
        unsafe {
            if first > 0 {
                let grid = Grid::new([tiles, first.min(limit).div_ceil(TILE).min(64), 1], [TILE, 1, 1]);
                launch!(
                    of_boxes("strike")?,
                    grid,
                    &struck,
                    boxes,
                    classes,
                    &order,
                    len,
                    &kept,
                    &total,
                    limit,
                    threshold
                )?;
            }
            let grid = Grid::new([tiles, tiles, 1], [TILE, 1, 1]);
            launch!(of_boxes("compare")?, grid, &mask, boxes, classes, &order, len, &total, limit, threshold)?;
            let block = Grid::new([1; 3], [len.next_multiple_of(32).min(1024), 1, 1]);
            launch!(settle, block, &kept, &total, &mask, &struck, &order, len, limit)?;
        }
    }
    kept.narrow(0, 0, total.item::<i64>()? as usize)
}
