//! `@losses` that are the functions of `sinew-losses`, over one array.

use sinew_layers::{FinalActivation, Value};
use sinew_losses::{self as losses, CrossEntropy, Norm, Reduction};
use sinew_ops_core::Tensor;
use sinew_train::Loss;

use crate::{Argument, Error, Registry, Result, Serde, Slot, register};

/// Training needs one number, so `"none"` is left to Rust callers.
impl Argument for Reduction {
    fn expected() -> String {
        "\"mean\" or \"sum\"".into()
    }

    fn read(slot: &Slot) -> Result<Self> {
        match slot.value().as_str() {
            Some("mean") => Ok(Self::Mean),
            Some("sum") => Ok(Self::Sum),
            _ => Err(slot.mismatch()),
        }
    }
}

pub(super) fn register(registry: &mut Registry) {
    register! { registry,
        /// The squared error of each element.
        "mse_loss.v1"(reduction: Reduction = "mean") -> Loss {
            Ok(over_arrays(reduction, losses::mse_loss))
        }
        /// The absolute error of each element.
        "l1_loss.v1"(reduction: Reduction = "mean") -> Loss {
            Ok(over_arrays(reduction, losses::l1_loss))
        }
        /// Squared error below `beta`, and absolute error above it.
        "smooth_l1_loss.v1"(beta: f64 = 1.0, reduction: Reduction = "mean") -> Loss {
            Ok(over_arrays(reduction, move |pred, label, reduction| losses::smooth_l1_loss(pred, label, beta, reduction)))
        }
        /// `max(1 - guess · truth, 0)` for truths of 1 or -1, summed over each row. `norm` is `"L1"`, or `"L2"` to
        /// square it.
        "hinge_loss.v1"(norm: Serde<Norm> = "L1", reduction: Reduction = "mean") -> Loss {
            Ok(over_arrays(reduction, move |pred, label, reduction| losses::hinge_loss(pred, label, norm.0, reduction)))
        }
        /// Binary cross-entropy of probabilities. A final sigmoid trains from its logits.
        "binary_cross_entropy.v1"(reduction: Reduction = "mean") -> Loss {
            let of_logits = arrays(reduction, losses::binary_cross_entropy_with_logits);
            Ok(over_arrays(reduction, losses::binary_cross_entropy).with_logits(FinalActivation::Sigmoid, of_logits))
        }
        /// Binary cross-entropy of logits. A final sigmoid is left out in training.
        "binary_cross_entropy_with_logits.v1"(reduction: Reduction = "mean") -> Loss {
            Ok(over_logits(FinalActivation::Sigmoid, reduction, losses::binary_cross_entropy_with_logits))
        }
        /// Binary cross-entropy of logits in which easy examples count less. A final sigmoid is left out in training.
        "sigmoid_focal_loss.v1"(alpha: Option<f64> = 0.25, gamma: f64 = 2.0, reduction: Reduction = "mean") -> Loss {
            Ok(over_logits(FinalActivation::Sigmoid, reduction, move |pred, label, reduction| {
                losses::sigmoid_focal_loss(pred, label, alpha, gamma, reduction)
            }))
        }
        /// Cross-entropy of logits, with PyTorch's smoothing. A final softmax is left out in training.
        "cross_entropy.v1"(label_smoothing: f64 = 0.0, reduction: Reduction = "mean") -> Loss {
            if !(0.0..=1.0).contains(&label_smoothing) {
                return Err(Error::argument("cross_entropy", "label_smoothing", "a number from 0 to 1", label_smoothing));
            }
            let function = move |pred: &Tensor, label: &Tensor, reduction| {
                CrossEntropy::new().label_smoothing(label_smoothing).apply(pred, label, reduction)
            };
            Ok(over_logits(FinalActivation::Softmax, reduction, function).categorical())
        }
    }
}

trait Function: Fn(&Tensor, &Tensor, Reduction) -> Result<Tensor> + Copy + Send + Sync + 'static {}

impl<F: Fn(&Tensor, &Tensor, Reduction) -> Result<Tensor> + Copy + Send + Sync + 'static> Function for F {}

fn arrays(reduction: Reduction, function: impl Function) -> impl Fn(&Value, &Value) -> Result<Tensor> {
    move |guesses, truths| function(guesses.array()?, truths.array()?, reduction)
}

fn over_arrays(reduction: Reduction, function: impl Function) -> Loss {
    let loss = Loss::from_fn(arrays(reduction, function)).with_sum(reduction == Reduction::Sum);
    // Those that first sum over axis 1 divide by a fixed part of this.
    loss.with_count(|guesses, _| Ok(guesses.array()?.len()))
}

/// A loss that always takes logits, whether or not the model goes on to apply `activation`.
fn over_logits(activation: FinalActivation, reduction: Reduction, function: impl Function) -> Loss {
    over_arrays(reduction, function).with_logits(activation, arrays(reduction, function))
}
