//! The positions of extremes, as two reductions, which fill the card whatever the shape.

use sinew_ops_core::elementwise::Formula;
use sinew_ops_core::extend::{MAX_ELEMENTS, Meta};
use sinew_ops_core::internal::primitives::ArgReduce;
use sinew_ops_core::{Keep, Tensor};

use super::{Gpu, Outputs, one};

pub(super) fn arg_reduce(op: &ArgReduce, gpu: Gpu, inputs: &[&Tensor], _: &[Meta]) -> Outputs {
    static CANDIDATE: Formula<3> = Formula::new("argmax", ["x", "extreme", "position"], |[x, extreme, position]| {
        [(x.eq(extreme) | x.ne(x)).select(position, MAX_ELEMENTS as f64)]
    });
    let x = inputs[0];
    let extreme = if op.largest { x.max(Keep(-1)) } else { x.min(Keep(-1)) }?;
    let positions = Tensor::iota(x.size(-1)?, gpu.device())?;
    one(CANDIDATE.apply([x.into(), (&extreme).into(), (&positions).into()])?.min(-1)?)
}
