//! Numbers whose squares leave the range of their dtype, and averages over few steps.

use sinew_layers::{Init, Model, UpdateRule, linear};
use sinew_ops_core::{DType, Result, Tensor};
use sinew_testkit::{device, values};
use sinew_train::{CosineDistance, L2Distance, Loss, Optimizer, Trainer};

use crate::tensor;

#[track_caller]
fn assert_relative(got: &Tensor, want: &[f64], tolerance: f64) {
    let got = values(got);
    let near = got.len() == want.len() && got.iter().zip(want).all(|(a, b)| (a - b).abs() <= tolerance * b.abs());
    assert!(near, "expected {:?}, got {:?}", &want[..want.len().min(4)], &got[..got.len().min(4)]);
}

fn clipped(gradient: &Tensor, limit: f64) -> Result<Tensor> {
    let mut weights = gradient.zeros_like()?;
    Optimizer::sgd(1.0).with_grad_clip(limit).update(0, &mut weights, gradient)?;
    weights.neg()
}

#[test]
fn a_gradient_of_any_size_is_clipped() -> Result<()> {
    let cases = [
        // dtype, the gradient as a multiple of [3, 4], the limit, the result as such a multiple
        (DType::F32, 1e19, 1.0, 0.2),
        (DType::F32, 8e37, 1e-3, 2e-4),
        (DType::F32, 1e19, 1e30, 1e19),
        (DType::F32, 1e-24, 1.0, 1e-24),
        (DType::F32, 1e-24, 1e-24, 2e-25),
        (DType::F32, 0.0, 1e-24, 0.0),
        (DType::F64, 1e300, 1.0, 0.2),
        (DType::F64, 1e-200, 1e-200, 2e-201),
        (DType::BF16, 2f64.powi(70), 5.0, 1.0),
    ];
    for (dtype, size, limit, want) in cases {
        let gradient = tensor([3.0 * size, 4.0 * size]).cast(dtype)?;
        assert_relative(&clipped(&gradient, limit)?, &[3.0 * want, 4.0 * want], 1e-6);
    }
    for size in [0.1, 1e17, 3e38] {
        let many = Tensor::full([250_000], size, DType::F32, device())?.contiguous()?;
        assert_relative(&clipped(&many, 1.0)?, &vec![0.002; 250_000], 2e-6);
    }
    assert!(values(&clipped(&tensor([f32::NAN, 1.0]), 1.0)?).iter().all(|x| x.is_nan()));
    Ok(())
}

/// In `f64`, none of these squares overflows.
#[test]
fn adam_takes_gradients_whose_squares_overflow() -> Result<()> {
    let gradients = [[3e19f32, -3e38, 1.0], [4e19, 1e30, -2.0], [1.0, 2e37, 3.0]];
    for optimizer in
        [Optimizer::adam(0.1), Optimizer::adam(0.1).with_betas(0.0, 0.0), Optimizer::radam(0.1).with_betas(0.5, 0.9)]
    {
        let run = |dtype, scale: f64| -> Result<Tensor> {
            let mut optimizer = optimizer.clone().with_grad_clip(0.0);
            let mut weights = Tensor::zeros([3], dtype, device())?;
            for gradient in gradients.iter().cycle().take(12) {
                optimizer.update(0, &mut weights, &tensor(*gradient).cast(dtype)?.mul(scale)?)?;
            }
            Ok(weights)
        };
        assert_relative(&run(DType::F32, 1.0)?, &values(&run(DType::F64, 1.0)?), 1e-5);
    }
    let mut weights = tensor([0.0f64]);
    let mut adam = Optimizer::adam(0.1).with_grad_clip(0.0);
    (0..3).try_for_each(|_| adam.update(0, &mut weights, &tensor([1e300f64])))?;
    assert_relative(&weights, &[-0.3], 1e-12);
    Ok(())
}

#[test]
fn the_cosine_does_not_depend_on_the_lengths() -> Result<()> {
    let loss = Loss::from(CosineDistance::new());
    for size in [1e-24f32, 1e-9, 1.0, 1e19, 1e30] {
        let (guess, truth) = (tensor([[3.0 * size, 4.0 * size]]), tensor([[4.0 * size, 3.0 * size]]));
        let (value, gradient): (_, Tensor) = loss.value_and_grad(guess, truth)?;
        assert_relative(&value, &[0.04], 1e-5);
        assert_relative(&gradient, &[-0.0448 / f64::from(size), 0.0336 / f64::from(size)], 1e-5);
    }
    assert_relative(&loss.value(tensor([[1.0f32, 1e-4]]), tensor([[1.0f32, 0.0]]))?, &[5e-9], 1e-5);
    Ok(())
}

#[test]
fn a_distance_that_fits_is_finite() -> Result<()> {
    let guesses = Tensor::full([1000, 1], 2e19, DType::F32, device())?;
    let (value, gradient): (_, Tensor) =
        Loss::from(L2Distance::new()).value_and_grad(&guesses, guesses.zeros_like()?)?;
    assert_relative(&value, &[2e38], 1e-5);
    assert_relative(&gradient, &[2e16; 1000], 1e-6);
    Ok(())
}

#[test]
fn the_average_of_a_weight_that_stays_is_that_weight() -> Result<()> {
    let data = (tensor([[1.0f32]]), tensor([[0.0f32]]));
    for epochs in [1, 2, 7, 40] {
        let mut model: Model = linear(1).into();
        model.initialize(Init::new().input(&data.0))?;
        model.set_param("W", tensor([[10.0f32]]))?;
        Trainer::new(L2Distance::new(), Optimizer::adam(1e-12)).with_epochs(epochs).fit(&mut model, &data, None)?;
        assert_relative(model.param("W")?, &[10.0], 3e-7);
    }

    let mut weights = tensor([10.0f32]);
    let mut late = Optimizer::sgd(0.0).with_averages(false);
    late.update(0, &mut weights, &tensor([1.0f32]))?;
    late = late.with_averages(true);
    late.update(0, &mut weights, &tensor([1.0f32]))?;
    assert_relative(&late.average(0)?.unwrap(), &[10.0], 3e-7);
    Ok(())
}
