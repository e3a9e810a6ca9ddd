//! Single ops on dense arrays.

use sinew_ops_core::{Result, Tensor};

use super::{Batch, Cost, Inputs, Step, Workload, step};

/// The bytes of the 4096 × 512 array that row-wise and element-wise workloads take.
pub(super) const MATRIX_BYTES: usize = 4096 * 512 * 4;

pub(super) const WORKLOADS: &[Workload] = &[
    Workload::new("tiny_add", tiny_add).target(2.5).batch(Batch::SameOnCuda),
    linear::<32, 96, 96>("linear_small").target(1.5),
    linear::<2048, 288, 288>("linear_tall").target(1.0),
    linear::<1024, 1024, 1024>("linear_square").target(1.0),
    Workload::new("softmax", softmax).target(1.0).cost(Cost::Bytes(2 * MATRIX_BYTES)),
    Workload::new("layer_norm_grad", layer_norm_grad).target(1.0).cost(Cost::Bytes(4 * MATRIX_BYTES)),
];

fn tiny_add(inputs: &Inputs) -> Result<Step> {
    let (a, b) = (inputs.batch(&[2, 2])?, inputs.batch(&[2, 2])?);
    step(move || &a + &b)
}

const fn linear<const ROWS: usize, const IN: usize, const OUT: usize>(name: &'static str) -> Workload {
    let prepare = |inputs: &Inputs| {
        let (x, weight, bias) = (inputs.batch(&[ROWS, IN])?, inputs.normal(&[OUT, IN])?, inputs.normal(&[OUT])?);
        step(move || x.linear(&weight, Some(&bias)))
    };
    Workload::new(name, prepare).cost(Cost::Flops(2 * ROWS * IN * OUT))
}

fn softmax(inputs: &Inputs) -> Result<Step> {
    let x = inputs.batch(&[4096, 512])?;
    step(move || x.softmax(1))
}

fn layer_norm_grad(inputs: &Inputs) -> Result<Step> {
    let argument = [inputs.batch(&[4096, 512])?, inputs.normal(&[512])?, inputs.normal(&[512])?];
    inputs.with_gradient(|[x, gain, bias]: &[Tensor; 3]| x.layer_norm([512], Some(gain), Some(bias), 1e-5), argument)
}
