//! The norm of all of a model's gradients taken together.

use sinew_ops_core::{DType, Result, Tensor};
use sinew_ops_cpu::toolkit::{Simd, for_each, load, sum_vectors};
use sinew_ops_cpu::{Cpu, vectorize};

use super::clip::sum_of_squares;
use crate::loss::as_number;

/// The elements whose squares are summed in `f32`. It is fixed, so the bits don't depend on the threads.
const BLOCK: usize = 1 << 14;

/// What brings a `norm` down to `limit`, as PyTorch's `clip_grad_norm_` has it.
pub(super) fn clip_factor(norm: f64, limit: f64) -> f64 {
    (limit / (norm + 1e-6)).min(1.0)
}

pub(super) fn global_norm(gradients: &[&Tensor]) -> Result<f64> {
    let mut blocks = Vec::new();
    let mut other_sums = Vec::new();
    for gradient in gradients {
        let is_readable = gradient.device().is::<Cpu>() && gradient.tracer().is_none();
        match is_readable.then(|| gradient.as_slice::<f32>()) {
            Some(Ok(elements)) => blocks.extend(elements.chunks(BLOCK).map(|block| (block, 0.0))),
            _ => other_sums.push(sum_of_squares(&gradient.widen()?)?),
        }
    }
    for_each(&mut blocks, |(block, sum)| *sum = vectorize!(simd => squares(simd, block)));
    // These are read only now, so that a GPU is waited for once.
    let mut total = other_sums.iter().map(as_number).sum::<Result<f64>>()?;
    total += blocks.iter().map(|&(_, sum)| f64::from(sum)).sum::<f64>();
    if total.is_infinite() {
        let in_f64 = |gradient: &&Tensor| as_number(&gradient.cast(DType::F64)?.square()?.sum(..)?);
        total = gradients.iter().map(in_f64).sum::<Result<_>>()?;
    }
    Ok(total.sqrt())
}

#[inline(always)]
fn squares<S: Simd>(simd: S, block: &[f32]) -> f32 {
    sum_vectors(
        simd,
        block.len(),
        #[inline(always)]
        |at| {
            let x = load(simd, &block[at], 0.0);
            x * x
        },
    )
}
