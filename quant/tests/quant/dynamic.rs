use sinew_autodiff::{grad, jit, vmap};
use sinew_ops_core::fusion::{Activation, Epilogue};
use sinew_ops_core::{DType, Keep, Result, Tensor};
use sinew_ops_cpu::with_threads;
use sinew_quant::{dynamic_linear, dynamic_weight};
use sinew_testkit::{Dice, assert_close, assert_error, device, noise, tensor, values};

use crate::reference::relative_error;

/// Whole numbers from 0 to 255 with both in each row, which rounding leaves as they are.
fn whole_rows(dice: &mut Dice, rows: usize, inputs: usize) -> Result<Tensor> {
    let element = |at: usize| [0, 255].get(at % inputs).copied().unwrap_or_else(|| dice.below(256)) as f32;
    Tensor::from_vec((0..rows * inputs).map(element).collect(), [rows, inputs], device())
}

fn exact(x: &Tensor, weight: &Tensor) -> Result<Tensor> {
    x.cast(DType::F64)?.linear(&weight.cast(DType::F64)?, None)?.cast(DType::F32)
}

#[test]
pub(crate) fn sums_are_exact_for_any_weight_and_size() -> Result<()> {
    let mut dice = Dice(18);
    for [rows, inputs, outputs] in [[1, 2, 1], [5, 13, 17], [7, 40, 70], [50, 131, 150]] {
        let x = whole_rows(&mut dice, rows, inputs)?;
        let bytes = (0..outputs * inputs).map(|_| dice.below(256) as i8).collect();
        let any = Tensor::from_vec(bytes, [outputs, inputs], device())?;
        let [rounded, _] = dynamic_weight(&noise(&[outputs, inputs]))?;
        // The third call uses the packed weight that the second has kept.
        for weight in [&any, &rounded, &rounded, &rounded] {
            assert_eq!(values(&dynamic_linear(&x, weight, Epilogue::new())?), values(&exact(&x, weight)?));
        }
    }
    Ok(())
}

#[test]
fn the_largest_inputs_saturate_no_sum() -> Result<()> {
    let x = tensor([[255.0f32; 16]]).pad([(0, 0), (0, 1)], 0)?;
    let [rounded, _] = dynamic_weight(&tensor([[1.0f32; 17], [-1.0; 17]]))?;
    for weight in [rounded, tensor([[32i8; 17], [-32; 17]]), tensor([[33i8; 17]]), tensor([[127i8; 17], [-128; 17]])] {
        assert_eq!(values(&dynamic_linear(&x, &weight, Epilogue::new())?), values(&exact(&x, &weight)?));
    }
    Ok(())
}

#[test]
fn the_result_is_near_the_float_one_with_every_step() -> Result<()> {
    let (x, weight) = (noise(&[2, 7, 64]), noise(&[21, 64]).div(8)?);
    let (bias, residual) = (noise(&[21]), noise(&[2, 7, 21]));
    let [values, scales] = dynamic_weight(&weight)?;
    for activation in [Activation::Identity, Activation::Relu, Activation::Gelu, Activation::Mish] {
        let epilogue = Epilogue::new().bias(&bias).residual(&residual).activation(activation);
        let run = |x: &Tensor| dynamic_linear(x, &values, epilogue.scale(&scales));
        let error = relative_error(&run(&x)?, &x.linear_with(&weight, epilogue)?)?;
        assert!(error > 0.0 && error < 0.015, "{activation:?}: {error}");
        assert_close(&jit(run)(&x)?, &run(&x)?, 1e-5);
    }
    Ok(())
}

#[test]
fn a_row_depends_on_neither_its_batch_nor_the_threads() -> Result<()> {
    let x = noise(&[60, 200]).mul(&noise(&[60, 1]).mul(5)?.exp()?)?;
    let [weight, scales] = dynamic_weight(&noise(&[130, 200]))?;
    let run = |x: &Tensor| dynamic_linear(x, &weight, Epilogue::new().scale(&scales));
    let all = run(&x)?;
    assert_eq!(values(&with_threads(1, || run(&x))?), values(&all));
    let sizes = all.abs()?.max(Keep(1))?;
    assert_close(&vmap(run)(&x)?.div(&sizes)?, &all.div(&sizes)?, 1e-6);
    assert_close(&run(&x.at(0, 31)?)?.div(&sizes.at(0, 31)?)?, &all.div(&sizes)?.at(0, 31)?, 1e-6);
    Ok(())
}

#[test]
fn rows_that_are_constant_tiny_or_not_finite() -> Result<()> {
    let x = tensor([[0.0f32, 0.0], [3.0, 3.0], [1e-30, 2e-30], [1.0, f32::NAN], [f32::INFINITY, 1.0]]);
    let y = values(&dynamic_linear(&x, &tensor([[2i8, 1]]), Epilogue::new())?);
    assert_eq!(y[..2], [0.0, 9.0]);
    assert!((y[2] / 4e-30 - 1.0).abs() < 1e-5 && y[3].is_nan() && y[4].is_nan(), "{y:?}");
    Ok(())
}

#[test]
fn the_gradient_passes_straight_through_the_rounding() -> Result<()> {
    let (x, dy) = (noise(&[3, 9]), noise(&[3, 4]));
    let [weight, scales] = dynamic_weight(&noise(&[4, 9]))?;
    let loss = |x: &Tensor| dynamic_linear(x, &weight, Epilogue::new().scale(&scales))?.mul(&dy)?.sum(..);
    assert_close(&grad(loss)(&x)?, &dy.mul(&scales)?.matmul(&weight.cast(DType::F32)?)?, 1e-5);
    Ok(())
}

#[test]
fn bad_arguments_are_named() {
    let (x, weight) = (noise(&[2, 3]), tensor([[1i8, 2, 3]]));
    assert_error(dynamic_weight(&tensor([[1.0f32], [f32::NAN]])), "finite values, got another in row 1");
    assert_error(dynamic_weight(&noise(&[3])), "shape [outputs, inputs]");
    assert_error(dynamic_linear(&x, &noise(&[1, 3]), Epilogue::new()), "`weight`: expected i8[outputs, 3]");
    assert_error(dynamic_linear(&x, &weight, Epilogue::new().scale(&noise(&[2]))), "`scale`");
    assert_error(dynamic_linear(&noise(&[]), &weight, Epilogue::new()), "rows of 1 to");
}
