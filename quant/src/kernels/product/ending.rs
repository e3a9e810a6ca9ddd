//! From sums of products to the output.

use std::iter::repeat_n;

use sinew_ops_core::{DType, Result, Tensor};
use sinew_ops_cpu::toolkit::{self, Simd, SimdInt, lanes, splat};
use sinew_ops_cpu::vectorize;

use super::packed::Totals;
use super::plan::Plan;
use crate::kernels::bytes::{Unsigned, filled, store_words, strided};
use crate::kernels::finisher::Finisher;
use crate::operations::product::Product;

pub(super) struct Ending<'a> {
    /// What is added to each output channel's sums. There is a vector's worth more.
    pub(super) starts: &'a [i32],
    /// What takes them to steps of the output, likewise.
    pub(super) factors: &'a [f32],
    /// `None` stores the sums as they are.
    pub(super) finisher: Option<Finisher>,
    /// Channels last.
    pub(super) residual: Option<&'a [u8]>,
    /// The bytes of an output element.
    pub(super) size: usize,
}

/// The result of `op`, whose bytes `fill` writes channels last. It multiplies unsigned inputs less `centre`.
pub(super) fn ended(
    op: &Product,
    inputs: &[&Tensor],
    plan: &Plan,
    (totals, centre): (&Totals, i32),
    fill: &mut dyn FnMut(&Ending, &mut [u8]),
) -> Result<Tensor> {
    let ([batch, channels, height, width], (bias, residual)) = (plan.output, op.extras(inputs));
    let mut starts = bias.map_or_else(|| Ok(vec![0; channels]), Tensor::to_vec::<i32>)?;
    let residual = residual.map(|residual| residual.permute([0, 2, 3, 1])?.contiguous()).transpose()?;
    // A bias that could overflow the sum, and a result finer than `f32`, are rare. Plain ops finish those exactly.
    let fits = |(bias, magnitude): (&i32, &i32)| bias.unsigned_abs() <= (i32::MAX - 255 * magnitude).unsigned_abs();
    let fused = !op.finish.is_wide() && starts.iter().zip(&totals.magnitudes).fold(true, |all, one| all & fits(one));

    // Each sum starts by taking back what the zero point will add.
    let zero = i32::from(Unsigned::of(&op.input).zero) - centre;
    for (start, sum) in starts.iter_mut().zip(&totals.sums) {
        *start = if fused { *start } else { 0 } - zero * sum;
    }
    starts.extend(repeat_n(0, plan.packing.lanes));
    let mut factors = vec![0.0; starts.len()];
    vectorize!(_ => factors.iter_mut().zip(op.factors(channels)).for_each(|(to, factor)| *to = factor as f32));

    let dtype = if fused { op.finish.dtype() } else { DType::I32 };
    let ending = Ending {
        starts: &starts,
        factors: &factors,
        finisher: fused.then(|| Finisher::new(&op.finish)),
        residual: residual.as_ref().map(strided).transpose()?.map(|(bytes, _)| bytes),
        size: dtype.size(),
    };
    let y = filled(dtype, &[batch, height, width, channels], |out| fill(&ending, out))?.permute([0, 3, 1, 2])?;
    if fused { Ok(y) } else { op.finish_sums(&y, inputs) }
}

/// Finishes some channels of one pixel. `factors` has `V` vectors; `residual` and `to` may be cut short.
#[inline(always)]
pub(super) fn finish_pixel<S: Simd, const V: usize>(
    simd: S,
    sums: [S::i32s; V],
    factors: &[f32],
    finisher: Option<&Finisher>,
    residual: Option<&[u8]>,
    to: &mut [u8],
) {
    let Some(finisher) = finisher else { return store_words(simd, sums, to) };
    let mut steps = [splat(simd, 0.0); V];
    for vector in 0..V {
        steps[vector] =
            sums[vector].to_float::<S::f32s>() * toolkit::load(simd, &factors[vector * lanes::<S>()..], 0.0);
    }
    finisher.finish(simd, steps, residual, to);
}
