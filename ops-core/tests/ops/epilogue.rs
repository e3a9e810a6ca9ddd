//! A matmul or a convolution with its epilogue, against the same steps one by one.

use sinew_autodiff::{grad, jit, vmap};
use sinew_ops_core::fusion::{Activation, Epilogue};
use sinew_ops_core::spatial::ConvOptions;
use sinew_ops_core::{Result, Tensor};
use sinew_testkit::{Check, assert_close, assert_error, noise};

const ACTIVATIONS: [Activation; 9] = [
    Activation::Identity,
    Activation::Relu,
    Activation::Gelu,
    Activation::GeluApprox,
    Activation::Sigmoid,
    Activation::Swish,
    Activation::Tanh,
    Activation::Mish,
    Activation::ClippedLinear { slope: 0.5, offset: 0.0, min: -1.0, max: 1.0 },
];

fn fused([x, weight, scale, bias, residual]: [&Tensor; 5], activation: Activation) -> Result<Tensor> {
    x.linear_with(weight, Epilogue::new().scale(scale).bias(bias).residual(residual).activation(activation))
}

fn apart([x, weight, scale, bias, residual]: [&Tensor; 5], activation: Activation) -> Result<Tensor> {
    activation.apply(&x.matmul(&weight.t()?)?.mul(scale)?.add(bias)?.add(residual)?)
}

fn operands(leading: &[usize], inputs: usize, outputs: usize) -> [Tensor; 5] {
    let rows = |width: usize| noise(&[leading, &[width]].concat());
    [rows(inputs), noise(&[outputs, inputs]), noise(&[outputs]), noise(&[outputs]), rows(outputs)]
}

#[test]
fn a_linear_map_takes_all_steps_at_any_rank() {
    for (leading, activation) in
        [(&[][..], Activation::Relu), (&[3], Activation::Identity), (&[2, 2], Activation::Gelu)]
    {
        Check::new("linear_with", operands(leading, 3, 2), |all| fused(all, activation))
            .matches(|all| apart(all, activation))
            .run();
    }
}

/// The sizes reach whole tiles, edges, the single row, dot products and a second pass over the inner axis.
#[test]
fn every_activation_is_right_in_every_kind_of_tile() -> Result<()> {
    for [rows, inputs, outputs] in [[13, 20, 75], [1, 20, 150], [7, 200, 2], [7, 1200, 20]] {
        let mut all = operands(&[rows], inputs, outputs);
        all[0] = all[0].div((inputs as f64).sqrt())?;
        for activation in ACTIVATIONS {
            assert_close(&fused(all.each_ref(), activation)?, &apart(all.each_ref(), activation)?, 2e-5);
        }
    }
    Ok(())
}

#[test]
fn a_convolution_takes_any_activation() {
    let options = ConvOptions::new();
    Check::new("conv2d_with", [noise(&[1, 2, 3, 3]), noise(&[2, 2, 2, 2]), noise(&[2])], |[x, weight, bias]| {
        x.conv2d_with(weight, options, Epilogue::new().bias(bias).activation(Activation::Swish))
    })
    .matches(|[x, weight, bias]| x.conv2d(weight, Some(bias), options)?.swish())
    .run();
}

#[test]
fn what_jit_has_fused_can_be_differentiated_and_mapped() -> Result<()> {
    let all = operands(&[2, 3], 4, 5);
    let function = |all: &[Tensor; 5]| apart(all.each_ref(), Activation::Tanh);
    let jitted = jit(function);
    let want = grad(|all: &[Tensor; 5]| function(all)?.sum(..))(&all)?;
    let got = grad(|all: &[Tensor; 5]| jitted(all)?.sum(..))(&all)?;
    got.iter().zip(&want).for_each(|(got, want)| assert_close(got, want, 1e-5));

    let weights = noise(&[3, 5, 4]);
    let each = vmap(|weight: &Tensor| all[0].linear(weight, None))(&weights)?;
    assert_close(&each.at(0, 2)?, &all[0].linear(&weights.at(0, 2)?, None)?, 1e-5);
    Ok(())
}

#[test]
fn a_term_of_the_wrong_shape_is_named() {
    let (x, weight) = (noise(&[2, 3, 4]), noise(&[5, 4]));
    assert_error(x.linear_with(&weight, Epilogue::new().residual(&noise(&[6, 5]))), "`residual`");
    assert_error(x.linear_with(&weight, Epilogue::new().scale(&noise(&[3]))), "`scale`");
}
