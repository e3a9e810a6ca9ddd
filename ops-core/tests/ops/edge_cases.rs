//! Small inputs of the kinds that have broken other libraries.

use sinew_autodiff::{grad, vjp};
use sinew_ops_core::{DType, ErrorKind, Result, Tensor};
use sinew_ops_cpu::with_threads;
use sinew_testkit::{assert_close, assert_error, device, noise, tensor};

const NAN: f32 = f32::NAN;

#[test]
fn products_of_empty_matrices() -> Result<()> {
    assert_close(&noise(&[2, 0]).matmul(&noise(&[0, 3]))?, &tensor([[0.0f32; 3]; 2]), 0.0);
    let (product, pullback) = vjp(|b| noise(&[0, 2]).matmul(b), &noise(&[2, 3]))?;
    assert_eq!(product.shape(), [0, 3]);
    assert_close(&pullback.call(&product)?, &tensor([[0.0f32; 3]; 2]), 0.0);
    assert_error(noise(&[0, 2]).matmul(&noise(&[5, 3])), "expected 2 rows");
    Ok(())
}

#[test]
fn nan_wins_the_maximum_at_any_position() -> Result<()> {
    let x = tensor([2.0, NAN, 7.0, NAN]);
    assert!(x.max(..)?.item::<f32>()?.is_nan());
    assert_eq!(x.argmax(..)?.item::<i64>()?, 1);
    for position in [0, 15, 31, 32, 70, 5000, 9999] {
        let long = Tensor::iota(10_000, device())?.eq(position)?.select(NAN, &noise(&[10_000]))?;
        assert!(long.max(..)?.item::<f32>()?.is_nan() && long.min(..)?.item::<f32>()?.is_nan());
        assert_eq!(long.argmax(..)?.item::<i64>()?, position as i64);
        assert!(long.softmax(0)?.is_nan()?.all(..)?.item::<bool>()?);
    }
    Ok(())
}

#[test]
fn axes_and_masks_out_of_range() -> Result<()> {
    let x = tensor([[1, 9, 2], [8, 0, 3]]);
    assert_eq!(x.argmax(-1)?.to_vec::<i64>()?, [1, 0]);
    assert_error(x.argmax(2), "expected an axis in -2..2, got 2");
    assert_error(noise(&[5]).cond_take(&tensor([true; 3])), "expected bool[5], got bool[3]");
    Ok(())
}

#[test]
fn positions_past_32_bits() -> Result<()> {
    for shape in [[32_768, 65_537], [65_536, 65_537]] {
        let zeros = Tensor::zeros([], DType::U8, device())?.broadcast_to(shape)?;
        match zeros + 1 {
            Ok(ones) => assert_eq!(ones.at(0, -1)?.at(0, -1)?.item::<u8>()?, 1),
            Err(error) => assert!(matches!(error.kind(), ErrorKind::OutOfMemory { .. }), "{error}"),
        }
    }
    Ok(())
}

#[test]
fn select_picks_values_and_gradients() -> Result<()> {
    let sides = (tensor([1.0, NAN]), tensor([f32::INFINITY, 2.0]));
    let (picked, pullback) = vjp(|(x, y)| tensor([true, false]).select(x, y), &sides)?;
    let (d_x, d_y) = pullback.call(&picked.ones_like()?)?;
    assert_close(&Tensor::stack(&[picked, d_x, d_y], 0)?, &tensor([[1.0f32, 2.0], [1.0, 0.0], [0.0, 1.0]]), 0.0);

    let x = tensor([0.0f32, 2.0]);
    let unguarded = grad(|x: &Tensor| x.gt(0)?.select(&x.log()?, 0)?.sum(..));
    let guarded = grad(|x: &Tensor| x.gt(0)?.select(&x.gt(0)?.select(x, 1)?.log()?, 0)?.sum(..));
    assert_close(&unguarded(&x)?, &tensor([NAN, 0.5]), 0.0);
    assert_close(&guarded(&x)?, &tensor([0.0f32, 0.5]), 0.0);
    Ok(())
}

#[test]
fn derivatives_at_kinks() -> Result<()> {
    let zero = tensor(0.0f32);
    assert_eq!(grad(Tensor::relu)(&zero)?.item::<f32>()?, 0.0);
    assert_eq!(grad(Tensor::abs)(&zero)?.item::<f32>()?, 0.0);
    assert_eq!(grad(grad(Tensor::softplus))(&zero)?.item::<f32>()?, 0.25);
    assert_eq!(grad(grad(|x: &Tensor| x.pow(1)))(&zero)?.item::<f32>()?, 0.0);
    Ok(())
}

#[test]
fn activations_survive_extreme_inputs() -> Result<()> {
    let x = tensor([-1e12f32, -1e4, 1e4, 1e12]);
    for activation in [Tensor::mish, Tensor::swish, Tensor::gelu, Tensor::gelu_approx, Tensor::softplus] {
        assert_close(&activation(&x)?, &x.relu()?, 1e-6);
        assert_close(&grad(|x| activation(x)?.sum(..))(&x)?, &tensor([0.0f32, 0.0, 1.0, 1.0]), 1e-6);
    }
    Ok(())
}

#[test]
fn repeated_rows_add_up_to_the_same_bits() -> Result<()> {
    let terms = tensor([1e8f32, 1.0, -1e8]).broadcast_to([1000, 3])?.reshape([3000, 1])?.broadcast_to([3000, 32])?;
    let (_, pullback) = vjp(|table: &Tensor| table.take(&tensor([0; 3000]), 0), &noise(&[50, 32]))?;
    let first = with_threads(1, || pullback.call(&terms))?.to_le_bytes()?;
    for _ in 0..20 {
        assert_eq!(pullback.call(&terms)?.to_le_bytes()?, first);
    }
    Ok(())
}

#[test]
fn long_sums_stay_accurate() -> Result<()> {
    let tenths = Tensor::full([3_000_000, 2], 0.1, DType::F32, device())?;
    assert_close(&tenths.sum(..)?, &tensor(600_000.0f32), 2e-6);
    assert_close(&tenths.sum(0)?, &tensor([300_000.0f32; 2]), 2e-6);
    Ok(())
}
