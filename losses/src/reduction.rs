//! From the loss of each element to the loss of a batch.

use serde::{Deserialize, Serialize};
use sinew_ops_core::{Result, Tensor};

/// How the separate losses are combined. In a config it is `"mean"`, `"sum"` or `"none"`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Reduction {
    /// Their mean, which is NaN if there are none.
    #[default]
    Mean,
    /// Their sum.
    Sum,
    /// They stay separate, to be weighted or masked.
    None,
}

impl Reduction {
    /// The result has the dtype of `pred`. Losses of half-precision inputs stay `f32` until here.
    pub(crate) fn apply(self, losses: Tensor, pred: &Tensor) -> Result<Tensor> {
        let reduced = match self {
            Self::Mean => losses.mean(..)?,
            Self::Sum => losses.sum(..)?,
            Self::None => losses,
        };
        reduced.cast(pred.dtype())
    }
}
