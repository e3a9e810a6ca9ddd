//! Huge logits, certain predictions and kinks, in both dtypes and both directions of differentiation.

use sinew_autodiff::{grad, jacfwd};
use sinew_losses::*;
use sinew_ops_core::DType;
use sinew_testkit::{Check, difference, tensor};

const INF: f64 = f64::INFINITY;
const EACH: Reduction = Reduction::None;

#[track_caller]
fn check(pred: Tensor, loss: impl Fn(&Tensor) -> Result<Tensor>, losses: Tensor, gradient: Tensor) {
    let total = |x: &Tensor| loss(x)?.sum(..);
    for dtype in [DType::F32, DType::F64] {
        let pred = pred.cast(dtype).unwrap();
        Check::new(dtype.name(), [pred], |[x]| Ok([loss(x)?, grad(total)(x)?, jacfwd(total)(x)?]))
            .gives_about(&[losses.clone(), gradient.clone(), gradient.clone()], 1e-6);
    }
}

#[test]
fn binary_logits_of_any_size() {
    let label = tensor([1, 0, 0, 1, 0, 1, 1, 0]);
    check(
        tensor([120.0, 120.0, -120.0, -120.0, 0.0, 0.0, INF, -INF]),
        |x| binary_cross_entropy_with_logits(x, &label, EACH),
        tensor([0.0, 120.0, 0.0, 120.0, 2f64.ln(), 2f64.ln(), 0.0, 0.0]),
        tensor([0.0, 1.0, 0.0, -1.0, 0.5, -0.5, 0.0, 0.0]),
    );
}

#[test]
fn a_confident_right_answer_keeps_its_small_loss() -> Result<()> {
    let loss = binary_cross_entropy_with_logits(&tensor([30.0f32]), &tensor([1]), EACH)?;
    assert_eq!(difference(&loss, &tensor([(-30f64).exp()]), 0.0, 1e-5), None);
    Ok(())
}

#[test]
fn certain_probabilities_stay_finite() {
    let loss = |x: &Tensor| binary_cross_entropy(x, &tensor([0, 1, 0, 1]), EACH);
    check(tensor([0.0, 0.0, 1.0, 1.0]), loss, tensor([0, 100, 100, 0]), tensor([0.0, -1e12, 1e12, 0.0]));
}

#[test]
fn a_focal_power_below_one_has_a_finite_slope() {
    let loss = |x: &Tensor| sigmoid_focal_loss(x, &tensor([1, 0]), None, 0.5, EACH);
    check(tensor([900.0, 900.0]), loss, tensor([0, 900]), tensor([0, 1]));
}

#[test]
fn kinks_have_no_slope() {
    let hinge = |x: &Tensor| hinge_loss(x, &tensor([[1, -1, 1]]), Norm::L1, EACH);
    check(tensor([[1.0, -1.0, 0.0]]), hinge, tensor([1]), tensor([[0, 0, -1]]));
    let smooth = |x: &Tensor| smooth_l1_loss(x, &tensor([2, 0]), 0.0, EACH);
    check(tensor([2.0, -1e30]), smooth, tensor([0.0, 1e30]), tensor([0, -1]));
}

#[test]
fn cross_entropy_survives_an_underflowing_probability() {
    let loss = |x: &Tensor| cross_entropy(x, &tensor([1]), EACH);
    check(tensor([[110.0, 0.0]]), loss, tensor([110]), tensor([[1, -1]]));
}

#[test]
fn an_impossible_class_costs_nothing() {
    let half = tensor([2f64.ln()]);
    let label = |x: &Tensor| tensor([[1, 0, 0]]).cast(x.dtype());
    let gradient = tensor([[-0.5, 0.0, 0.5]]);
    check(tensor([[3.0, -INF, 3.0]]), |x| cross_entropy(x, &tensor([0]), EACH), half.clone(), gradient.clone());
    check(tensor([[3.0, -INF, 3.0]]), |x| cross_entropy(x, &label(x)?, EACH), half.clone(), gradient);
    let (options, pred) = (CrossEntropy::default().with_logits(false), tensor([[0.5, 0.0, 0.5]]));
    check(pred.clone(), |x| options.apply(x, &tensor([0]), EACH), half.clone(), tensor([[-2, 0, 0]]));
    check(pred, |x| options.apply(x, &label(x)?, EACH), half, tensor([[-2, 0, 0]]));
}

#[test]
fn nothing_in_an_ignored_row_gets_out() {
    let options = CrossEntropy::default().ignore_index(-100);
    let (pred, mean) = (tensor([[f64::NAN, INF], [1.0, 1.0]]), Reduction::Mean);
    let gradient = tensor([[0.0, 0.0], [0.5, -0.5]]);
    check(pred.clone(), |x| options.apply(x, &tensor([-100, 1]), mean), tensor(2f64.ln()), gradient);
    check(pred, |x| options.apply(x, &tensor([-100, -100]), Reduction::Sum), tensor(0), tensor([[0; 2]; 2]));
}

#[test]
fn nan_is_passed_on() -> Result<()> {
    let (pred, label) = (tensor([[f32::NAN, 0.5]]), tensor([[0.0f32, 1.0]]));
    let losses = [
        binary_cross_entropy(&pred, &label, Reduction::Sum),
        binary_cross_entropy_with_logits(&pred, &label, Reduction::Sum),
        sigmoid_focal_loss(&pred, &label, None, 0.0, Reduction::Sum),
        cross_entropy(&pred, &label, Reduction::Sum),
        cross_entropy(&pred, &tensor([1]), Reduction::Sum),
        hinge_loss(&pred, &label, Norm::L1, Reduction::Sum),
        smooth_l1_loss(&pred, &label, 1.0, Reduction::Sum),
    ];
    for (row, loss) in losses.into_iter().enumerate() {
        assert!(loss?.item::<f32>()?.is_nan(), "row {row}");
    }
    Ok(())
}

#[test]
fn half_precision_rounds_only_the_reduced_loss() -> Result<()> {
    let half = |x: Tensor| x.cast(sinew_ops_core::DType::F16);
    let (pred, zeros) = (half(tensor([300.0, 0.0, 0.0, 0.0]))?, tensor([0.0f32; 4]));
    let (logits, ids) = (half(tensor([0.0, 8.0]))?.broadcast_to([70_000, 2])?, tensor(0).broadcast_to([70_000])?);
    let cases = [
        (mse_loss(&pred, &half(zeros.clone())?, Reduction::Mean)?, 22_496.0),
        (mse_loss(&pred, &zeros, Reduction::Mean)?, 22_496.0),
        (CrossEntropy::default().ignore_index(-1).apply(&logits, &ids, Reduction::Mean)?, 8.0),
    ];
    for (loss, want) in cases {
        assert_eq!(loss.item::<sinew_ops_core::f16>()?.to_f64(), want);
    }
    Ok(())
}
