//! Squares and sums that leave the range though the result fits.

use sinew_ops_core::{DType, Result, Tensor};
use sinew_testkit::{Check, tensor};

use super::check;

#[test]
fn a_norm_of_any_size() -> Result<()> {
    let sizes = [(DType::F32, [1e19, 1e-24, 5e37, 1e-37, 1.0]), (DType::F64, [1e200, 1e-200, 1e307, 1e-307, 1.0])];
    for (dtype, size) in sizes.into_iter().flat_map(|(dtype, sizes)| sizes.map(|size| (dtype, size))) {
        let x = tensor([3.0 * size, 4.0 * size]).cast(dtype)?;
        check(&format!("{size:e}"), x, Tensor::norm, tensor(5.0 * size), tensor([0.6, 0.8]));
    }
    check("zero", tensor([0.0f32; 2]), Tensor::norm, tensor(0.0), tensor([0.0; 2]));
    let bf16 = tensor([3.0f32, 4.0]).mul(2f64.powi(70))?.cast(DType::BF16)?;
    Check::new("bf16", [bf16], |[x]| x.norm()).gives(&[tensor(5.0 * 2f64.powi(70)).cast(DType::BF16)?]);
    Check::new("infinite", [tensor([1.0, f32::INFINITY])], |[x]| x.norm()).gives(&[tensor(f32::INFINITY)]);
    Check::new("NaN", [tensor([1e30, f32::NAN])], |[x]| x.norm()).gives(&[tensor(f32::NAN)]);
    Ok(())
}

#[test]
fn a_mean_whose_sum_overflows() {
    check("mean", tensor([3e38f32, 3e38, 3e38, -1e38]), |x| x.mean(..), tensor(2e38), tensor([0.25; 4]));
    let rows = tensor([[3e38f32, 3e38], [1e-38, 3e-38], [1.0, f32::INFINITY]]);
    Check::new("rows", [rows], |[x]| x.abs()?.mean(1)).gives_relative(&[tensor([3e38, 2e-38, f64::INFINITY])], 1e-6);
}

#[test]
fn a_variance_whose_squares_overflow() {
    let x = tensor([2e19f32, -2e19, 0.0, 0.0]);
    let gradient = tensor([1e19, -1e19, 0.0, 0.0]);
    check("variance", x.clone(), |x| x.variance(.., 0), tensor(2e38), gradient.clone());
    check("mean_square", x, |x| x.mean_square(..), tensor(2e38), gradient);
    let rows = tensor([[3e38f32; 3], [1.0, 2.0, 3.0], [3e38, -3e38, -3e38]]);
    Check::new("rows", [rows], |[x]| x.variance(1, 1)).gives_relative(&[tensor([0.0, 1.0, f64::INFINITY])], 1e-6);
}

#[test]
fn a_variance_far_from_zero() {
    Check::new("equal", [tensor([1234.567f32; 96])], |[x]| x.variance(.., 0)).gives(&[tensor(0.0f32)]);
    let neighbours = tensor([16_777_216.0f32, 16_777_218.0]);
    check("neighbours", neighbours, |x| x.variance(.., 0), tensor(1.0), tensor([-1.0, 1.0]));
}

#[test]
fn activations_whose_squares_overflow() {
    check("gelu_approx", tensor(1e20f32), Tensor::gelu_approx, tensor(1e20), tensor(1.0));
    check("gelu", tensor(1e20f32), Tensor::gelu, tensor(1e20), tensor(1.0));
    check("dish", tensor(-1e17f32), Tensor::dish, tensor(-2.5e-18), tensor(-2.5e-35));
}
