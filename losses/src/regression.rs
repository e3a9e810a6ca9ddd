//! Distances between numbers.

use sinew_ops_core::elementwise::Formula;
use sinew_ops_core::{Result, Tensor};

use crate::Reduction;
use crate::checks::{expect_not_negative, label_for};

/// `(pred - label)²` for each element.
pub fn mse_loss(pred: &Tensor, label: &Tensor, reduction: Reduction) -> Result<Tensor> {
    const OP: &str = "mse_loss";
    static ERROR: Formula<2> = Formula::new(OP, ["pred", "label"], |[pred, label]| [pred - label]);
    let errors = ERROR.apply([(&pred.widen()?).into(), (&label_for(OP, pred, label)?).into()])?;
    match reduction {
        // A square may overflow where the mean does not.
        Reduction::Mean => errors.mean_square(..)?.cast(pred.dtype()),
        _ => reduction.apply(errors.square()?, pred),
    }
}

/// `|pred - label|` for each element. The derivative is 0 where they are equal.
pub fn l1_loss(pred: &Tensor, label: &Tensor, reduction: Reduction) -> Result<Tensor> {
    const OP: &str = "l1_loss";
    static ABSOLUTE: Formula<2> = Formula::new(OP, ["pred", "label"], |[pred, label]| [(pred - label).abs()]);
    let losses = ABSOLUTE.apply([(&pred.widen()?).into(), (&label_for(OP, pred, label)?).into()])?;
    reduction.apply(losses, pred)
}

/// With `d = |pred - label|`: `d² / (2·beta)` where `d < beta`, and `d - beta / 2` elsewhere. The usual `beta` is 1,
/// and 0 gives [`l1_loss`]. One that is negative or not finite is an error.
pub fn smooth_l1_loss(pred: &Tensor, label: &Tensor, beta: f64, reduction: Reduction) -> Result<Tensor> {
    const OP: &str = "smooth_l1_loss";
    static SMOOTH: Formula<3> = Formula::new(OP, ["pred", "label", "beta"], |[pred, label, beta]| {
        let error = pred - label;
        let near = error.abs().lt(beta);
        // The side that loses is differentiated too, so it must not overflow or divide by zero.
        let (small, width) = (near.select(error, 0.0), near.select(beta, 1.0));
        [near.select(0.5 * small * (small / width), error.abs() - 0.5 * beta)]
    });
    expect_not_negative(OP, "beta", beta)?;
    let losses = SMOOTH.apply([(&pred.widen()?).into(), (&label_for(OP, pred, label)?).into(), beta.into()])?;
    reduction.apply(losses, pred)
}
