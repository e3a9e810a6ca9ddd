//! Bringing a gradient's norm down to a limit.

use sinew_ops_core::elementwise::Formula;
use sinew_ops_core::extend::apply_one;
use sinew_ops_core::internal::Builder;
use sinew_ops_core::internal::primitives::{Map, MapReduce, Reduce, Reducer};
use sinew_ops_core::{DType, Result, Tensor};
use sinew_ops_cpu::Cpu;

/// Beside a limit of at least this, squares that underflow don't count.
const LEAST_PLAIN_LIMIT: f64 = 1e-8;

/// The clipped gradient, as a tensor and a factor that is yet to be applied to it. A limit of 0 is none.
pub(super) fn clip(gradient: Tensor, limit: f64) -> Result<(Tensor, f64)> {
    if limit == 0.0 || gradient.is_empty() {
        return Ok((gradient, 1.0));
    }
    let is_readable = gradient.device().is::<Cpu>() && gradient.tracer().is_none();
    if is_readable && limit >= LEAST_PLAIN_LIMIT {
        let squares = sum_of_squares(&gradient)?;
        let norm = match squares.dtype() {
            DType::F32 => f64::from(squares.item::<f32>()?.sqrt()),
            _ => squares.item::<f64>()?.sqrt(),
        };
        if norm.is_finite() {
            return Ok((gradient, limit / norm.max(limit)));
        }
    }
    Ok((clip_scaled(&gradient, limit)?, 1.0))
}

/// Measures the gradient in units of its largest element, since neither its norm nor the factor need fit its dtype.
fn clip_scaled(gradient: &Tensor, limit: f64) -> Result<Tensor> {
    static CLIP: Formula<4> =
        Formula::new("grad_clip", ["gradient", "unit", "squares", "grad_clip"], |[g, unit, squares, limit]| {
            let norm = squares.sqrt();
            [(norm * unit).le(limit).select(g, g / unit * (limit / norm))]
        });
    let largest = gradient.stop_gradient()?.abs()?.max(..)?;
    let unit = largest.eq(0.0)?.select(1.0, &largest)?;
    let squares = sum_of_squares(&gradient.div(&unit)?)?;
    CLIP.apply([gradient.into(), (&unit).into(), (&squares).into(), limit.into()])
}

pub(super) fn sum_of_squares(x: &Tensor) -> Result<Tensor> {
    let builder = Builder::new("grad_clip");
    let element = builder.input(x.dtype());
    let map = Map::new(builder.finish(&[element * element])?);
    apply_one(&MapReduce { map, reduce: Reduce::all(Reducer::Sum, x.rank()) }, &[x])
}
