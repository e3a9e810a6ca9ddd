//! Activation functions.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use super::formulas;
use crate::elementwise::{Expr, Formula};
use crate::{Error, Result, Tensor};

/// # Activations
///
/// Each is one pass over memory, and so is its derivative. At a kink the derivative is 0.
impl Tensor {
    formulas! {
        /// `max(x, 0)`
        fn relu(x) = x.relu();
        /// `x` limited to `0..=n`.
        fn relu_k(x, n) = clip(x, x.constant(0.0), n);
        /// `max(x, low)`
        fn clip_low(x, low) = x.le(low).select(low, x);
        /// `slope * x + offset`, limited to `low..=high`.
        fn clipped_linear(x, slope, offset, low, high) = clip(slope * x + offset, low, high);
        /// `0.2 * x + 0.5`, limited to `0..=1`.
        fn hard_sigmoid(x) = clip(x * 0.2 + 0.5, x.constant(0.0), x.constant(1.0));
        /// `x` limited to `-1..=1`.
        fn hard_tanh(x) = clip(x, x.constant(-1.0), x.constant(1.0));
        /// `x * (x + 2.5) / 5` on `-2.5..=2.5`, and `relu` outside.
        fn hard_swish(x) = hard_swish(x, 2.5);
        /// `x * (x + 3) / 6` on `-3..=3`, and `relu` outside.
        fn hard_swish_mobilenet(x) = hard_swish(x, 3.0);
        /// `1 / (1 + e⁻ˣ)`
        fn sigmoid(x) = x.sigmoid();
        /// `ln(1 + eˣ)`, without overflow.
        fn softplus(x) = x.softplus();
        /// `x * sigmoid(x)`, also known as SiLU.
        fn swish(x) = x * x.sigmoid();
        /// `x * tanh(softplus(x))`
        fn mish(x) = x.mish();
        /// `x` times the normal distribution function of `x`.
        fn gelu(x) = x * ((x * -FRAC_1_SQRT_2).erfc() * 0.5);
        /// The approximation of [`gelu`](Self::gelu) by `tanh`.
        fn gelu_approx(x) = {
            // The gate is 0 or 1 long before the limit, which keeps the square in the derivative finite.
            let limited = x.max(-100.0).min(100.0);
            let cubic = limited + limited * limited * limited * 0.044715;
            x * (cubic * (2.0 * FRAC_2_SQRT_PI * FRAC_1_SQRT_2)).sigmoid()
        };
        /// `x * (1 + x / √(1 + x²)) / 2`
        fn dish(x) = {
            // In this form nothing cancels for a negative `x`. Far out, where the square would overflow, it is 1 / 4x.
            let (far, negative) = (x.abs().gt(1e9), x.lt(0.0));
            let near = far.select(0.0, x);
            let root = (near * near + 1.0).sqrt();
            let tail = near / root * 0.5 / (root + negative.select(-near, near));
            let tail = far.select(0.25 / far.select(x, 1.0), tail);
            negative.select(tail, x - tail)
        };
    }

    /// `softplus(beta * x) / beta`, or just `x` where `beta * x > threshold`.
    pub fn softplus_with(&self, beta: f64, threshold: f64) -> Result<Self> {
        static SOFTPLUS: Formula<3> = Formula::new("softplus", ["x", "beta", "threshold"], |[x, beta, threshold]| {
            [(beta * x).gt(threshold).select(x, (beta * x).softplus() / beta)]
        });
        if beta == 0.0 || !beta.is_finite() {
            return Err(Error::argument("softplus", "beta", "a finite number other than 0", beta));
        }
        SOFTPLUS.apply([self.into(), beta.into(), threshold.into()])
    }
}

fn clip<'a>(x: Expr<'a>, low: Expr<'a>, high: Expr<'a>) -> Expr<'a> {
    let raised = x.le(low).select(low, x);
    raised.ge(high).select(high, raised)
}

fn hard_swish(x: Expr<'_>, edge: f64) -> Expr<'_> {
    x.lt(-edge).select(0.0, x.gt(edge).select(x, x * (x + edge) * (0.5 / edge)))
}
