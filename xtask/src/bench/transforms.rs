//! Jitted functions, and the cost of jitting one.

use sinew_autodiff::jit;
use sinew_ops_core::{Result, Tensor};

use super::dense::MATRIX_BYTES;
use super::{Batch, Cost, Inputs, Step, Workload, step, value_and_vjp};

pub(super) const WORKLOADS: &[Workload] = &[
    Workload::new("jit_tiny_grad", |inputs| chain_grad(inputs, &[2, 2])).target(2.0).batch(Batch::SameOnCuda),
    Workload::new("jit_chain", chain_value).target(5.0).cost(Cost::Bytes(3 * MATRIX_BYTES)),
    Workload::new("jit_chain_grad", |inputs| chain_grad(inputs, &[4096, 512]))
        .target(8.0)
        .cost(Cost::Bytes(6 * MATRIX_BYTES)),
    Workload::new("compile_10000", |inputs| compile(inputs, 10_000)).batch(Batch::None),
    Workload::new("compile_100000", |inputs| compile(inputs, 100_000)).batch(Batch::None),
];

/// Each round is five ops.
fn rounds(count: usize, [x, y]: &[Tensor; 2]) -> Result<Tensor> {
    (0..count).try_fold(x.clone(), |x, _| (x.sin()? * y)? + (-x)?.cos())
}

fn chain(argument: &[Tensor; 2]) -> Result<Tensor> {
    rounds(4, argument)
}

fn chain_value(inputs: &Inputs) -> Result<Step> {
    let (jitted, argument) = (jit(chain), [inputs.batch(&[4096, 512])?, inputs.batch(&[4096, 512])?]);
    step(move || jitted(&argument))
}

fn chain_grad(inputs: &Inputs, shape: &[usize]) -> Result<Step> {
    let jitted = jit(|(argument, cotangent): &([Tensor; 2], Tensor)| value_and_vjp(chain, argument, cotangent));
    let argument = ([inputs.batch(shape)?, inputs.batch(shape)?], inputs.batch(shape)?);
    step(move || jitted(&argument))
}

/// Traces, compiles and runs a program of so many ops, once.
fn compile(inputs: &Inputs, ops: usize) -> Result<Step> {
    let argument = [inputs.normal(&[2, 2])?, inputs.normal(&[2, 2])?];
    step(move || jit(|argument| rounds(ops / 5, argument))(&argument))
}
