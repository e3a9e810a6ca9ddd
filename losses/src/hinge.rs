//! The loss of support vector machines.

use serde::{Deserialize, Serialize};
use sinew_ops_core::elementwise::Formula;
use sinew_ops_core::{Error, Result, Tensor};

use crate::Reduction;
use crate::checks::label_for;

const OP: &str = "hinge_loss";

/// How [`hinge_loss`] counts a shortfall from the margin. In a config it is `"L1"` or `"L2"`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Norm {
    /// As it is.
    #[default]
    L1,
    /// Squared.
    L2,
}

/// `max(1 - pred·label, 0)`, summed over axis 1 and then reduced. Labels are 1 or -1, in the shape of `pred`.
/// That is `[rows, classes, …]`, and the separate losses lack axis 1. The derivative is 0 exactly on the margin.
pub fn hinge_loss(pred: &Tensor, label: &Tensor, norm: Norm, reduction: Reduction) -> Result<Tensor> {
    static SHORTFALL: Formula<2> = Formula::new(OP, ["pred", "label"], |[pred, label]| [(1.0 - pred * label).relu()]);
    if pred.rank() < 2 {
        return Err(Error::argument(OP, "pred", "shape [rows, classes, ...]", pred.shape()));
    }
    let shortfalls = SHORTFALL.apply([(&pred.widen()?).into(), (&label_for(OP, pred, label)?).into()])?;
    match (norm, reduction) {
        (Norm::L1, _) => reduction.apply(shortfalls.sum(1)?, pred),
        // A square may overflow where the mean does not.
        (Norm::L2, Reduction::Mean) if !pred.is_empty() => {
            shortfalls.mean_square(..)?.mul(pred.size(1)?)?.cast(pred.dtype())
        }
        (Norm::L2, _) => reduction.apply(shortfalls.square()?.sum(1)?, pred),
    }
}
