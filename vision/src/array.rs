//! The ops on boxes, for data that is in ndarray.
//!
//! An argument is a view or a reference to an array, with any strides. A slice or `&Vec` serves for one axis.

use sinew_ops_core::ndarray::{Array2, AsArray, Dimension, Ix2};
use sinew_ops_core::{Element, Error, Result, Tensor};
use sinew_ops_cpu::cpu;

/// [`crate::nms`]: the indices of the boxes that stay, by falling score.
pub fn nms<'a, 'b, T: Element>(
    boxes: impl AsArray<'a, T, Ix2>,
    scores: impl AsArray<'b, T>,
    iou_thresh: f64,
    max_output: Option<usize>,
) -> Result<Vec<usize>> {
    indices(&crate::nms(&tensor(boxes)?, &tensor(scores)?, iou_thresh, max_output)?)
}

/// [`crate::batched_nms`]: like [`nms`], but only boxes with equal `idxs` interact. Those may have any ordered type.
///
/// ```
/// use sinew_vision::{array::batched_nms, ndarray::array};
///
/// let boxes = array![[0.0, 0.0, 9.0, 9.0], [0.0, 0.0, 9.0, 8.0], [0.0, 0.0, 8.0, 9.0]];
/// assert_eq!(batched_nms(&boxes, &[0.9, 0.8, 0.7], &["cat", "cat", "dog"], 0.5, None)?, [0, 2]);
/// # Ok::<(), sinew_vision::Error>(())
/// ```
pub fn batched_nms<'a, 'b, 'c, T: Element, C: Ord + 'c>(
    boxes: impl AsArray<'a, T, Ix2>,
    scores: impl AsArray<'b, T>,
    idxs: impl AsArray<'c, C>,
    iou_thresh: f64,
    max_output: Option<usize>,
) -> Result<Vec<usize>> {
    let (idxs, mut numbers) = (idxs.into(), std::collections::BTreeMap::new());
    let numbered = idxs.iter().zip(0i64..).map(|(class, row)| *numbers.entry(class).or_insert(row));
    let idxs = Tensor::from_vec(numbered.collect(), [idxs.len()], cpu())?;
    indices(&crate::batched_nms(&tensor(boxes)?, &tensor(scores)?, &idxs, iou_thresh, max_output)?)
}

/// [`crate::box_iou`]: the intersection over union of each box in `a` with each in `b`.
pub fn box_iou<'a, 'b, T: Element>(a: impl AsArray<'a, T, Ix2>, b: impl AsArray<'b, T, Ix2>) -> Result<Array2<T>> {
    crate::box_iou(&tensor(a)?, &tensor(b)?)?.to_ndarray()?.into_dimensionality().map_err(Error::invalid)
}

fn tensor<'a, T: Element, D: Dimension>(array: impl AsArray<'a, T, D>) -> Result<Tensor> {
    Tensor::copy_ndarray(&array.into(), cpu())
}

fn indices(kept: &Tensor) -> Result<Vec<usize>> {
    Ok(kept.as_slice::<i64>()?.iter().map(|&index| index as usize).collect())
}
