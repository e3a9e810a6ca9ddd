//! Convolutions and linear layers.

mod ending;
mod packed;
mod plan;
mod staged;
mod sweep;
mod tile;
mod winograd;

use std::sync::Arc;

use sinew_ops_core::extend::Meta;
use sinew_ops_core::{Result, Tensor};
use sinew_ops_cpu::toolkit::derived_on_reuse;

use self::ending::ended;
use self::packed::Packed;
use self::plan::Plan;
use self::staged::Staged;
use self::sweep::Sweep;
use super::bytes::Unsigned;
use crate::operations::product::Product;

pub(crate) fn product(op: &Product, inputs: &[&Tensor], output: &Meta) -> Result<Tensor> {
    let plan = Plan::new(op, inputs, output)?;
    if let Some(y) = winograd::convolve(op, inputs, &plan)? {
        return Ok(y);
    }
    let pack = || Packed::new(inputs[1], op.format, plan.packing);
    let packed = derived_on_reuse(inputs[1], plan.packing, pack)?.map_or_else(|| pack().map(Arc::new), Ok)?;
    let images = Staged::new(inputs[0], Unsigned::of(&op.input), &plan)?;
    ended(op, inputs, &plan, (&packed.totals, super::dot::centre()), &mut |ending, out| {
        Sweep { plan: &plan, images: &images, weights: &packed.words, ending }.run(out);
    })
}
