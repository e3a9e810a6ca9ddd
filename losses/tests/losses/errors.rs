//! Bad input is an error that names its cause.

use sinew_autodiff::{grad, jit, jvp, vmap};
use sinew_losses::*;
use sinew_ops_core::DType;
use sinew_testkit::{assert_error, noise, positive, settled, tensor};

const MEAN: Reduction = Reduction::Mean;

#[test]
fn wrong_arguments() -> Result<()> {
    let (x, y, ids) = (noise(&[2, 3]), positive(&[2, 3]), tensor([0, 2]));
    let options = CrossEntropy::new;
    let rows = [
        (
            mse_loss(&noise(&[2, 1]), &noise(&[2]), MEAN),
            "mse_loss: argument `label`: expected the shape of `pred`, [2, 1], got [2]",
        ),
        (l1_loss(&x, &y.cast(DType::F64)?, MEAN), "`label`: expected f32[2, 3], got f64[2, 3]"),
        (l1_loss(&ids, &ids, MEAN), "`pred`: expected a float dtype, got i32"),
        (smooth_l1_loss(&x, &y, -1.0, MEAN), "`beta`: expected a finite number that isn't negative, got -1"),
        (
            hinge_loss(&noise(&[3]), &noise(&[3]), Norm::L1, MEAN),
            "`pred`: expected shape [rows, classes, ...], got [3]",
        ),
        (sigmoid_focal_loss(&x, &y, Some(-1.0), 2.0, MEAN), "`alpha`: expected a number in [0, 1], got -1"),
        (sigmoid_focal_loss(&x, &y, None, f64::NAN, MEAN), "`gamma`"),
        (
            settled(binary_cross_entropy_with_logits(&noise(&[2]), &tensor([1, -1]), MEAN)),
            "`label`: expected probabilities in [0, 1], got -1 at [1]",
        ),
        (cross_entropy(&noise(&[3]), &ids, MEAN), "`pred`: expected shape [rows, classes, ...]"),
        (cross_entropy(&noise(&[2, 0]), &ids, MEAN), "at least one class, got [2, 0]"),
        (
            cross_entropy(&x, &tensor([0.0f32, 2.0]), MEAN),
            "integer class ids of shape [2], or probabilities f32[2, 3], got f32[2]",
        ),
        (settled(cross_entropy(&x, &tensor([0, -1]), MEAN)), "expected class ids in 0..3, got -1 at [1]"),
        (
            settled(cross_entropy(&x.cast(DType::F64)?, &tensor([3u8, 0]), MEAN)),
            "expected class ids in 0..3, got 3 at [0]",
        ),
        (options().label_smoothing(1.5).apply(&x, &ids, MEAN), "`label_smoothing`"),
        (options().ignore_index(0).apply(&x, &y, MEAN), "since `ignore_index` is set"),
        (settled(options().with_logits(false).apply(&y.add(1)?, &ids, MEAN)), "`pred`: expected probabilities"),
        (settled(options().with_logits(false).apply(&y, &tensor([0, 3]), MEAN)), "class ids in 0..3, got 3 at [1]"),
        (settled(cross_entropy(&noise(&[2, 3, 3]), &tensor([[0, 1, 2], [0, 7, 9]]), MEAN)), "got 7 at [1, "),
    ];
    rows.into_iter().for_each(|(result, words)| assert_error(result, words));
    Ok(())
}

#[test]
fn values_are_checked_under_every_transform() -> Result<()> {
    type Loss = fn(&Tensor) -> Result<Tensor>;
    let rows: [(Loss, &str); 2] = [
        (
            |x| binary_cross_entropy(x, &tensor([[0, 1]; 2]), MEAN),
            "`pred`: expected probabilities in [0, 1], got 1.5 at",
        ),
        (|x| cross_entropy(x, &tensor([0, 2]), MEAN), "`label`: expected class ids in 0..2, got 2 at"),
    ];
    let x = tensor([[f32::NAN, 0.5], [1.5, 0.0]]);
    for (loss, words) in rows {
        assert_error(loss(&x), &format!("{words} [1"));
        assert_error(grad(loss)(&x), words);
        assert_error(jvp(loss, &x, &x), words);
        assert_error(jit(loss)(&x), words);
        assert_error(jit(grad(loss))(&x), words);
        assert_error(vmap(loss)(&x.unsqueeze(0)?), words);
    }
    Ok(())
}
