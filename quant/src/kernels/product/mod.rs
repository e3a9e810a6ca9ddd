//! Convolutions and linear layers.

mod packed;
mod plan;
mod staged;
mod sweep;
mod tile;

use std::iter::repeat_n;
use std::sync::Arc;

use sinew_ops_core::extend::Meta;
use sinew_ops_core::{DType, Result, Tensor};
use sinew_ops_cpu::toolkit::derived_on_reuse;

use self::packed::Packed;
use self::plan::Plan;
use self::staged::Staged;
use self::sweep::Sweep;
use super::bytes::{Unsigned, filled, strided};
use super::finisher::Finisher;
use crate::ops::product::Product;

pub(crate) fn product(op: &Product, inputs: &[&Tensor], output: &Meta) -> Result<Tensor> {
    let (plan, unsigned) = (Plan::new(op, inputs, output)?, Unsigned::of(&op.input));
    let [batch, channels, height, width] = plan.output;
    let pack = || Packed::new(inputs[1], op.format, plan.packing);
    let packed = derived_on_reuse(inputs[1], plan.packing, pack)?.map_or_else(|| pack().map(Arc::new), Ok)?;

    let (bias, residual) = op.extras(inputs);
    let bias = bias.map_or_else(|| Ok(vec![0; channels]), Tensor::to_vec::<i32>)?;
    let residual = residual.map(|residual| residual.permute([0, 2, 3, 1])?.contiguous()).transpose()?;
    // A bias that could overflow the sum, and a result finer than `f32`, are rare. Plain ops finish those exactly.
    let fits = |(bias, magnitude): (&i32, &i32)| bias.unsigned_abs() <= (i32::MAX - 255 * magnitude).unsigned_abs();
    let fused = !op.finish.is_wide() && bias.iter().zip(&packed.magnitudes).all(fits);

    // Tiles multiply unsigned values, so each sum starts by taking back what the zero point will add.
    let start = |(&bias, sum): (&i32, &i32)| if fused { bias } else { 0 } - i32::from(unsigned.zero) * sum;
    let starts: Vec<_> = bias.iter().zip(&packed.sums).map(start).chain(repeat_n(0, plan.packing.lanes)).collect();
    let factors = op.factors(channels).map(|factor| factor as f32).chain(repeat_n(0.0, plan.packing.lanes));
    let finisher = fused.then(|| Finisher::new(&op.finish));
    let sweep = Sweep {
        plan: &plan,
        images: &Staged::new(inputs[0], unsigned, &plan)?,
        weights: &packed.words,
        starts: &starts,
        factors: &factors.collect::<Vec<_>>(),
        finisher: finisher.as_ref(),
        residual: residual.as_ref().map(strided).transpose()?.map(|(bytes, _)| bytes),
    };
    let dtype = if fused { output.dtype } else { DType::I32 };
    let y = filled(dtype, &[batch, height, width, channels], |out| sweep.run(out))?.permute([0, 3, 1, 2])?;
    if fused { Ok(y) } else { op.finish_sums(&y, inputs) }
}
