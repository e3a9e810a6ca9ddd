//! Non-maximum suppression.

#[cfg(feature = "cuda")]
#[allow(unsafe_code)]
mod cuda;
mod kernel;

use std::cmp::Ordering;

use sinew_ops_core::{DType, Error, Result, Tensor};
use sinew_ops_cpu::Cpu;
use sinew_ops_cpu::toolkit::for_each;

use crate::real::Real;
use crate::{boxes, no_kernel};

/// The `i64` indices of the boxes that stay when each, from the highest score down, removes the later ones whose
/// [IoU](crate::box_iou) with it is above `iou_thresh`. They come in that order, at most `max_output` of them.
///
/// `boxes` is `[n, 4]` and finite, `scores` is `[n]` and free of NaN, and each has any dtype. `iou_thresh` is in
/// `[0, 1]`. Anything else is an error. Among equal scores the lower index goes first.
///
/// The length of the result depends on the elements, so `jit` and `vmap` must not be tracing them. Derivatives may.
pub fn nms(boxes: &Tensor, scores: &Tensor, iou_thresh: f64, max_output: Option<usize>) -> Result<Tensor> {
    suppress("nms", boxes, scores, None, iou_thresh, max_output)
}

/// [`nms`] in which only boxes with equal `idxs` interact. Those are `[n]` integers of any size, such as classes.
/// The order and `max_output` span all of them.
pub fn batched_nms(
    boxes: &Tensor,
    scores: &Tensor,
    idxs: &Tensor,
    iou_thresh: f64,
    max_output: Option<usize>,
) -> Result<Tensor> {
    suppress("batched_nms", boxes, scores, Some(idxs), iou_thresh, max_output)
}

fn suppress(
    op: &'static str,
    boxes: &Tensor,
    scores: &Tensor,
    idxs: Option<&Tensor>,
    iou_thresh: f64,
    max_output: Option<usize>,
) -> Result<Tensor> {
    if !(0.0..=1.0).contains(&iou_thresh) {
        return Err(Error::argument(op, "iou_thresh", "a number in [0, 1]", iou_thresh));
    }
    // Integer corners can be too large for `f32`, and the areas of short floats overflow.
    let wide = boxes.dtype() == DType::F64 || !boxes.dtype().is_float();
    let boxes = boxes::checked(op, "boxes", &boxes.concrete(op)?.cast(if wide { DType::F64 } else { DType::F32 })?)?;
    let per_box = |argument, values: &Tensor, dtype| {
        values.meta().expect_like(
            op,
            argument,
            &boxes.meta().with_shape(&boxes.shape()[..1]).with_dtype(values.dtype()),
        )?;
        values.concrete(op)?.cast(dtype)
    };
    let scores = per_box("scores", scores, if scores.dtype().is_float() { scores.dtype() } else { DType::F64 })?;
    let classes =
        |idxs: &Tensor| idxs.meta().expect_integer(op, "idxs").and_then(|()| per_box("idxs", idxs, DType::I64));
    let (classes, limit) = (idxs.map(classes).transpose()?, max_output.unwrap_or(usize::MAX));
    #[cfg(feature = "cuda")]
    if let Some(gpu) = sinew_ops_cuda::Cuda::of(boxes.device()) {
        return cuda::survivors(op, gpu, [&boxes, &scores], classes.as_ref(), iou_thresh, limit);
    }
    if !boxes.device().is::<Cpu>() {
        return Err(no_kernel(op, boxes.device()));
    }
    let order = ranking(op, &scores.cast(DType::F64)?.to_vec()?)?;
    let classes = classes.map_or_else(|| Ok(vec![0; order.len()]), |classes| classes.to_vec())?;
    let narrow: Option<Vec<f32>> = (!wide).then(|| boxes.to_vec()).transpose()?;
    let kept = match narrow {
        Some(corners) if areas_fit_f32(&corners) => survivors(&corners, &order, &classes, iou_thresh, limit),
        _ => survivors::<f64>(&boxes.cast(DType::F64)?.to_vec()?, &order, &classes, iou_thresh, limit),
    };
    let count = kept.len();
    Tensor::from_vec(kept, [count], boxes.device())
}

fn areas_fit_f32(corners: &[f32]) -> bool {
    let fits = |side: f32| side <= 0.0 || (1e-15..1e15).contains(&side);
    corners.as_chunks().0.iter().all(|[x1, y1, x2, y2]| fits(x2 - x1) && fits(y2 - y1))
}

fn bad_score(op: &str, row: usize) -> Error {
    Error::argument(op, "scores", "numbers", format_args!("NaN in row {row}"))
}

/// The indices by falling score.
fn ranking(op: &str, scores: &[f64]) -> Result<Vec<usize>> {
    if let Some(row) = scores.iter().position(|score| score.is_nan()) {
        return Err(bad_score(op, row));
    }
    let mut ranked: Vec<_> = scores.iter().copied().enumerate().collect();
    ranked.sort_by(|(_, a), (_, b)| b.partial_cmp(a).unwrap_or(Ordering::Equal));
    Ok(ranked.into_iter().map(|(index, _)| index).collect())
}

fn survivors<T: Real>(corners: &[T], order: &[usize], classes: &[i64], iou_thresh: f64, limit: usize) -> Vec<i64> {
    let boxes = corners.as_chunks().0;
    let candidate = |(rank, &index): (usize, &usize)| kernel::Candidate::new(rank, classes[index], boxes[index]);
    let mut candidates: Vec<_> = order.iter().enumerate().map(candidate).collect();
    candidates.sort_by_key(|candidate| candidate.class);
    let threshold = T::of(iou_thresh);
    for_each(candidates.chunk_by_mut(|a, b| a.class == b.class), |class| kernel::mark_kept(class, threshold, limit));
    let mut ranks: Vec<_> = candidates.iter().filter(|candidate| candidate.kept).map(|kept| kept.rank).collect();
    ranks.sort();
    ranks.into_iter().take(limit).map(|rank| order[rank] as i64).collect()
}
