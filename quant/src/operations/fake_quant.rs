//! Rounding that a network can be trained through.

use std::ops::RangeInclusive;

use sinew_ops_core::elementwise::Formula;
use sinew_ops_core::{Error, Operand, Result, Tensor};

const OP: &str = "fake_quant";

/// Quantizes `x` to the integers in `range` and back, in floats.
///
/// The derivative is the straight-through estimate: 1 where the rounded value needed no clamping, and 0 elsewhere.
/// NaN is passed on. The result has the shape and the float dtype of `x`. `scale` must be positive and finite, and
/// `range` must hold `zero_point`.
///
/// ```
/// use sinew_quant::{Tensor, cpu, fake_quant};
///
/// let x = Tensor::new([0.3f32, -0.8, 9.0], cpu())?;
/// assert_eq!(fake_quant(&x, 0.5, 0, -8..=7)?.to_vec::<f32>()?, [0.5, -1.0, 3.5]);
/// # Ok::<(), sinew_quant::Error>(())
/// ```
pub fn fake_quant(x: &Tensor, scale: f32, zero_point: i32, range: RangeInclusive<i32>) -> Result<Tensor> {
    x.meta().expect_float(OP, "x")?;
    if !(scale > 0.0 && scale.is_finite()) {
        return Err(Error::argument(OP, "scale", "a positive, finite number", scale));
    }
    if range.is_empty() {
        return Err(Error::argument(OP, "range", "qmin at most qmax", range));
    }
    if !range.contains(&zero_point) {
        return Err(Error::argument(OP, "zero_point", format_args!("an integer in {range:?}"), zero_point));
    }
    let [low, high] = [range.start(), range.end()].map(|&end| f64::from(end) - f64::from(zero_point));
    round_through(x, scale.into(), low.into(), high.into())
}

/// [`fake_quant`] to the steps from `low` to `high`. Only `x` has a derivative, and the others may be tensors.
pub(crate) fn round_through(x: &Tensor, scale: Operand<'_>, low: Operand<'_>, high: Operand<'_>) -> Result<Tensor> {
    static FAKE_QUANT: Formula<4> = Formula::new(OP, ["x", "scale", "low", "high"], |[x, scale, low, high]| {
        let rounded = (x / scale).round();
        let clamped = rounded.max(low).min(high);
        // The second term is zero, and carries the derivative.
        [(clamped * scale).stop_gradient() + clamped.eq(rounded).select(x - x.stop_gradient(), 0.0)]
    });
    FAKE_QUANT.apply([x.into(), scale, low, high])
}
