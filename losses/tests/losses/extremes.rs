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

/// As [`check`], in `f32` and for one loss, with each number held to a share of its own size.
#[track_caller]
fn check_relative(pred: Tensor, loss: impl Fn(&Tensor) -> Result<Tensor>, value: f64, gradient: Tensor) {
    Check::new("f32", [pred.cast(DType::F32).unwrap()], |[x]| Ok([loss(x)?, grad(&loss)(x)?, jacfwd(&loss)(x)?]))
        .gives_relative(&[tensor(value), gradient.clone(), gradient], 1e-5);
}

#[test]
fn a_confident_and_right_prediction_keeps_its_loss_and_gradient() -> Result<()> {
    let (tiny, sum) = ((-20f64).exp(), Reduction::Sum);
    let (logits, gradient) = (tensor([[0.0, 20.0, 0.0]]), tensor([[tiny, -2.0 * tiny, tiny]]));
    for label in [tensor([1]), tensor([[0.0f32, 1.0, 0.0]])] {
        check_relative(logits.clone(), |x| cross_entropy(x, &label, sum), 2.0 * tiny, gradient.clone());
    }
    let pixels = |x: &Tensor| x.unsqueeze(2)?.broadcast_to([1, 3, 17])?.contiguous();
    check_relative(pixels(&logits)?, |x| cross_entropy(x, &tensor([[1; 17]]), sum), 34.0 * tiny, pixels(&gradient)?);
    let yes = tensor([1.0f32]);
    check_relative(tensor([20.0]), |x| binary_cross_entropy_with_logits(x, &yes, sum), tiny, tensor([-tiny]));
    let focal = |x: &Tensor| sigmoid_focal_loss(x, &yes, None, 2.0, sum);
    check_relative(tensor([20.0]), focal, tiny.powi(3), tensor([-3.0 * tiny.powi(3)]));
    Ok(())
}

#[test]
fn a_mean_of_losses_that_overflow() {
    let (pred, zeros, mean) = (tensor([2e19, 0.0, 0.0, 0.0]), tensor([0.0f32; 4]), Reduction::Mean);
    check_relative(pred, |x| mse_loss(x, &zeros, mean), 1e38, tensor([1e19, 0.0, 0.0, 0.0]));
    check_relative(tensor([3e38; 4]), |x| l1_loss(x, &zeros, mean), 3e38, tensor([0.25; 4]));
    let hinge = |x: &Tensor| hinge_loss(x, &tensor([[1.0f32]; 2]), Norm::L2, mean);
    check_relative(tensor([[-2e19], [2.0]]), hinge, 2e38, tensor([[-2e19], [0.0]]));
}

#[test]
fn many_classes_for_each_pixel() -> Result<()> {
    const CLASSES: usize = 20_000;
    let logits = tensor([[[0.0f32]]]).pad([(0, 0), (0, CLASSES - 1), (0, 0)], -2.0)?.broadcast_to([1, CLASSES, 16])?;
    let loss = cross_entropy(&logits.contiguous()?, &tensor([[0; 16]]), Reduction::Mean)?;
    let want = ((CLASSES - 1) as f64 * (-2f64).exp()).ln_1p();
    assert_eq!(difference(&loss, &tensor(want), 0.0, 1e-6), None);
    Ok(())
}
