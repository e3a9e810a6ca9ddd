//! Losses for questions of yes or no. Each element is its own question, and its label is the probability of yes.

use sinew_ops_core::elementwise::{Expr, Formula};
use sinew_ops_core::{Result, Tensor};

use crate::Reduction;
use crate::checks::{expect_fraction, expect_not_negative, label_for, probabilities};

const LOWEST_LOG: f64 = -100.0;
const LOWEST_VARIANCE: f64 = 1e-12;

/// `-label·ln(pred) - (1 - label)·ln(1 - pred)`. A value of either outside `[0, 1]` is an error.
///
/// As in PyTorch, a certain prediction keeps both results finite: each logarithm is at least -100, and the derivative
/// is `(pred - label) / max(pred·(1 - pred), 1e-12)`. Prefer [`binary_cross_entropy_with_logits`], which needs no bound.
pub fn binary_cross_entropy(pred: &Tensor, label: &Tensor, reduction: Reduction) -> Result<Tensor> {
    const OP: &str = "binary_cross_entropy";
    static ENTROPY: Formula<2> = Formula::new(OP, ["pred", "label"], |[pred, label]| {
        let (fixed, certain) = (pred.stop_gradient(), (pred * (1.0 - pred)).lt(LOWEST_VARIANCE));
        let p = certain.select(fixed, pred);
        let loss = -(label * p.log().max(LOWEST_LOG) + (1.0 - label) * (-p).log1p().max(LOWEST_LOG));
        // This is zero, with the bounded slope as its derivative.
        let slope = (pred - fixed) * ((fixed - label) / LOWEST_VARIANCE);
        [loss + certain.select(slope, 0.0)]
    });
    let label = binary_label(OP, pred, label)?;
    let losses = ENTROPY.apply([(&probabilities(OP, "pred", pred)?.widen()?).into(), (&label).into()])?;
    reduction.apply(losses, pred)
}

/// The [`binary_cross_entropy`] of `sigmoid(pred)`, accurate for logits of any size. A label outside `[0, 1]` is an
/// error.
pub fn binary_cross_entropy_with_logits(pred: &Tensor, label: &Tensor, reduction: Reduction) -> Result<Tensor> {
    const OP: &str = "binary_cross_entropy_with_logits";
    static ENTROPY: Formula<2> = Formula::new(OP, ["pred", "label"], |[pred, label]| [entropy_of_logit(pred, label)]);
    let losses = ENTROPY.apply([(&pred.widen()?).into(), (&binary_label(OP, pred, label)?).into()])?;
    reduction.apply(losses, pred)
}

/// [`binary_cross_entropy_with_logits`] times `(1 - p)^gamma`, where `p` is the probability given to the label, so that
/// easy examples count less. With `alpha`, positives are weighted by it and negatives by `1 - alpha`.
///
/// RetinaNet's values are `Some(0.25)` and 2. `alpha` and the labels must be in `[0, 1]`, and `gamma` finite and not
/// negative.
pub fn sigmoid_focal_loss(
    pred: &Tensor,
    label: &Tensor,
    alpha: Option<f64>,
    gamma: f64,
    reduction: Reduction,
) -> Result<Tensor> {
    const OP: &str = "sigmoid_focal_loss";
    static FOCAL: Formula<5> =
        Formula::new(OP, ["pred", "label", "alpha", "alpha", "gamma"], |[pred, label, positive, negative, gamma]| {
            let miss = label * (-pred).sigmoid() + (1.0 - label) * pred.sigmoid();
            // At zero, a power below 1 has an infinite slope.
            let focus = miss.max(1e-30).pow(gamma);
            [entropy_of_logit(pred, label) * focus * (label * positive + (1.0 - label) * negative)]
        });
    alpha.map_or(Ok(()), |alpha| expect_fraction(OP, "alpha", alpha))?;
    expect_not_negative(OP, "gamma", gamma)?;
    let (positive, negative) = alpha.map_or((1.0, 1.0), |alpha| (alpha, 1.0 - alpha));
    let label = binary_label(OP, pred, label)?;
    let losses =
        FOCAL.apply([(&pred.widen()?).into(), (&label).into(), positive.into(), negative.into(), gamma.into()])?;
    reduction.apply(losses, pred)
}

fn binary_label(op: &'static str, pred: &Tensor, label: &Tensor) -> Result<Tensor> {
    probabilities(op, "label", &label_for(op, pred, label)?)
}

/// `softplus(-|x|) + |x|·wrong`, where `wrong` is the label's share on the other side of zero. Nothing cancels, and
/// selecting a side, unlike `abs`, keeps the derivatives at zero right.
fn entropy_of_logit<'a>(x: Expr<'a>, label: Expr<'a>) -> Expr<'a> {
    let negative = x.lt(0.0);
    let (size, wrong) = (negative.select(-x, x), negative.select(label, 1.0 - label));
    let certain_and_right = size.eq(f64::INFINITY) & wrong.eq(0.0);
    (-size).softplus() + certain_and_right.select(0.0, size) * wrong
}
