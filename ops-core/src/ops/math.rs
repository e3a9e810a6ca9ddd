//! Elementary functions.

use super::formulas;
use crate::Tensor;

/// # Elementary functions
///
/// All pass NaN on. `sinew-ops-cpu` states their error bounds.
impl Tensor {
    formulas! {
        /// `|x|`, with derivative 0 at 0.
        fn abs(x) = x.abs();
        /// -1, 0 or 1.
        fn sign(x) = x.sign();
        /// `eˣ`
        fn exp(x) = x.exp();
        /// The natural logarithm.
        fn log(x) = x.log();
        /// `ln(1 + x)`, accurate near 0.
        fn log1p(x) = x.log1p();
        /// The square root.
        fn sqrt(x) = x.sqrt();
        /// The sine.
        fn sin(x) = x.sin();
        /// The cosine.
        fn cos(x) = x.cos();
        /// The error function.
        fn erf(x) = x.erf();
        /// Rounds down.
        fn floor(x) = x.floor();
        /// Rounds up.
        fn ceil(x) = x.ceil();
        /// Rounds to the nearest whole number, halves to even.
        fn round(x) = x.round();
    }
}
