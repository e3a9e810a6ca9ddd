//! Single ops on dense arrays.

use sinew_ops_core::{Result, Tensor};

use super::{Inputs, Step, Workload, step};

pub(super) const WORKLOADS: &[Workload] = &[
    ("tiny_add", tiny_add),
    ("linear_small", |inputs| linear(inputs, 32, 96, 96)),
    ("linear_tall", |inputs| linear(inputs, 2048, 288, 288)),
    ("linear_square", |inputs| linear(inputs, 1024, 1024, 1024)),
    ("softmax", softmax),
    ("layer_norm_grad", layer_norm_grad),
];

fn tiny_add(inputs: &Inputs) -> Result<Step> {
    let (a, b) = (inputs.normal(&[2, 2])?, inputs.normal(&[2, 2])?);
    step(move || &a + &b)
}

fn linear(inputs: &Inputs, rows: usize, n_in: usize, n_out: usize) -> Result<Step> {
    let (x, weight, bias) = (inputs.normal(&[rows, n_in])?, inputs.normal(&[n_out, n_in])?, inputs.normal(&[n_out])?);
    step(move || x.linear(&weight, Some(&bias)))
}

fn softmax(inputs: &Inputs) -> Result<Step> {
    let x = inputs.normal(&[4096, 512])?;
    step(move || x.softmax(1))
}

fn layer_norm_grad(inputs: &Inputs) -> Result<Step> {
    let argument = [inputs.normal(&[4096, 512])?, inputs.normal(&[512])?, inputs.normal(&[512])?];
    inputs.with_gradient(|[x, gain, bias]: &[Tensor; 3]| x.layer_norm([512], Some(gain), Some(bias), 1e-5), argument)
}
