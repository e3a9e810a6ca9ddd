//! The loss for choosing one class among several.

#[cfg(feature = "cuda")]
mod cuda;
mod kernel;
mod planes;
mod primitive;

use sinew_ops_core::extend::apply_one;
use sinew_ops_core::{DType, Error, Result, Tensor};

use crate::Reduction;
use crate::checks::{expect_fraction, label_for, probabilities};
use primitive::RowEntropy;

const OP: &str = "cross_entropy";

/// `-Σ target·ln softmax(pred)` over axis 1 of the logits `pred`, in one pass. A logit of `-inf` masks its class.
///
/// `label` holds either integer class ids, in the shape of `pred` without that axis, or probabilities in the shape of
/// `pred`. The separate losses lack that axis too. [`CrossEntropy`] has more options.
///
/// A `pred` without classes, an id outside `0..classes` and a probability outside `[0, 1]` are errors.
pub fn cross_entropy(pred: &Tensor, label: &Tensor, reduction: Reduction) -> Result<Tensor> {
    CrossEntropy::new().apply(pred, label, reduction)
}

/// [`cross_entropy`] with options.
///
/// ```
/// use sinew_losses::{CrossEntropy, Reduction, Tensor, cpu};
///
/// let logits = Tensor::new([[0.0f32, 0.0], [5.0, -3.0]], cpu())?;
/// let labels = Tensor::new([1, -1], cpu())?;
/// let loss = CrossEntropy::new().label_smoothing(0.5).ignore_index(-1);
/// assert_eq!(loss.apply(&logits, &labels, Reduction::Mean)?.item::<f32>()?, 2f32.ln());
/// # Ok::<(), sinew_losses::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct CrossEntropy {
    with_logits: bool,
    smoothing: f64,
    ignore_index: Option<i64>,
    classes_last: bool,
}

impl Default for CrossEntropy {
    fn default() -> Self {
        Self::new()
    }
}

impl CrossEntropy {
    /// The options of [`cross_entropy`]: logits, no smoothing, and no id that is ignored.
    pub fn new() -> Self {
        Self { with_logits: true, smoothing: 0.0, ignore_index: None, classes_last: false }
    }

    /// With `false`, `pred` holds probabilities, which are not rescaled to sum to 1. One outside `[0, 1]` is an error.
    pub fn with_logits(self, with_logits: bool) -> Self {
        Self { with_logits, ..self }
    }

    /// Makes the target `(1 - smoothing)·label + smoothing / classes`. It must be in `[0, 1]`.
    pub fn label_smoothing(self, smoothing: f64) -> Self {
        Self { smoothing, ..self }
    }

    /// Positions with this class id have no loss and no gradient, and the mean doesn't count them. The labels must
    /// then be ids.
    pub fn ignore_index(self, id: impl Into<Option<i64>>) -> Self {
        Self { ignore_index: id.into(), ..self }
    }

    /// With `true`, the classes are on the last axis of `pred` and not on axis 1, as in `[batch, time, classes]`.
    pub fn classes_last(self, classes_last: bool) -> Self {
        Self { classes_last, ..self }
    }

    /// Computes the loss, with the shapes and the errors of [`cross_entropy`].
    pub fn apply(&self, pred: &Tensor, label: &Tensor, reduction: Reduction) -> Result<Tensor> {
        expect_fraction(OP, "label_smoothing", self.smoothing)?;
        pred.meta().expect_float(OP, "pred")?;
        let (axis, layout) = match self.classes_last {
            true => (pred.rank().max(2) - 1, "[rows, ..., classes]"),
            false => (1, "[rows, classes, ...]"),
        };
        if pred.shape().get(axis).is_none_or(|&classes| classes == 0) {
            return Err(Error::argument(
                OP,
                "pred",
                format_args!("shape {layout} with at least one class"),
                pred.shape(),
            ));
        }
        let label = self.label_of_rows(pred, label, axis)?;
        let pred = if self.with_logits { pred.clone() } else { probabilities(OP, "pred", pred)? };
        let losses = apply_one(&RowEntropy(self.clone()), &[&pred.widen()?.move_axis(axis as isize, -1)?, &label])?;
        match (reduction, self.ignore_index) {
            (Reduction::Mean, Some(id)) => {
                (losses.sum(..)? / label.ne(id)?.sum(..)?.cast(losses.dtype()))?.cast(pred.dtype())
            }
            _ => reduction.apply(losses, &pred),
        }
    }

    /// What smoothing keeps of a label, and what it gives to each of the `classes`.
    fn shares(&self, classes: usize) -> [f32; 2] {
        [(1.0 - self.smoothing) as f32, (self.smoothing / classes as f64) as f32]
    }

    /// The label as [`RowEntropy`] takes it. The classes are on `axis` of `pred`.
    fn label_of_rows(&self, pred: &Tensor, label: &Tensor, axis: usize) -> Result<Tensor> {
        let positions = pred.meta().shape.splice(axis, &[]);
        if label.dtype().is_integer() && label.shape() == &positions[..] {
            return label.cast(DType::I64);
        }
        if !label.dtype().is_float() || label.shape() != pred.shape() {
            let expected = format_args!("integer class ids of shape {positions:?}, or probabilities {}", pred.meta());
            return Err(Error::argument(OP, "label", expected, label.meta()));
        }
        if self.ignore_index.is_some() {
            return Err(Error::argument(OP, "label", "integer class ids, since `ignore_index` is set", label.meta()));
        }
        probabilities(OP, "label", &label_for(OP, pred, label)?)?.move_axis(axis as isize, -1)
    }
}
