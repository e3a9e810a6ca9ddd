//! Functions of one number.

use std::f64::consts::{FRAC_PI_2, LN_2};

use sinew_ops_core::elementwise::Expr;
use sinew_ops_core::{Result, Tensor};

use super::{Op, one, unary};
use crate::attributes::Attributes;
use crate::plan::Kernel;

pub(super) const OPS: &[Op] = &[
    ("Abs", 1, |_| unary(Tensor::abs)),
    ("Neg", 1, |_| unary(Tensor::neg)),
    ("Sign", 1, |_| unary(Tensor::sign)),
    ("Floor", 1, |_| unary(Tensor::floor)),
    ("Ceil", 1, |_| unary(Tensor::ceil)),
    ("Round", 1, |_| unary(Tensor::round)),
    ("Sqrt", 1, |_| unary(Tensor::sqrt)),
    ("Reciprocal", 1, |_| unary(|x| formula!(|x| 1.0 / x; x))),
    ("Exp", 1, |_| unary(Tensor::exp)),
    ("Expm1", 1, |_| unary(|x| formula!(|x| expm1(x); x))),
    ("Log", 1, |_| unary(Tensor::log)),
    ("Log1p", 1, |_| unary(Tensor::log1p)),
    ("Erf", 1, |_| unary(Tensor::erf)),
    ("Sin", 1, |_| unary(Tensor::sin)),
    ("Cos", 1, |_| unary(Tensor::cos)),
    ("Tan", 1, |_| unary(|x| formula!(|x| x.sin() / x.cos(); x))),
    ("Asin", 1, |_| unary(|x| formula!(|x| angle(x, ((1.0 - x) * (x + 1.0)).sqrt()); x))),
    ("Acos", 1, |_| unary(|x| formula!(|x| angle((1.0 - x).sqrt(), (x + 1.0).sqrt()) * 2.0; x))),
    ("Atan", 1, |_| unary(|x| formula!(|x| atan(x); x))),
    ("Sinh", 1, |_| unary(|x| formula!(|x| (expm1(x) - expm1(-x)) * 0.5; x))),
    ("Cosh", 1, |_| unary(|x| formula!(|x| (x.exp() + (-x).exp()) * 0.5; x))),
    ("Asinh", 1, |_| unary(|x| formula!(|x| asinh(x); x))),
    ("Acosh", 1, |_| unary(|x| formula!(|x| (x + (x - 1.0).sqrt() * (x + 1.0).sqrt()).log(); x))),
    ("Atanh", 1, |_| unary(|x| formula!(|x| (x.log1p() - (-x).log1p()) * 0.5; x))),
    ("IsNaN", 1, |_| unary(Tensor::is_nan)),
    ("IsInf", 1, is_infinite),
];

/// `eˣ - 1`, in a form in which nothing cancels.
pub(super) fn expm1(x: Expr<'_>) -> Expr<'_> {
    x.abs().lt(1e-18).select(x, (x * 0.5).tanh() * (x.exp() + 1.0))
}

/// The angle of the point `(x, y)`, for `x ≥ 0`. The first guess is within 0.08, and each step cubes the error.
fn angle<'a>(y: Expr<'a>, x: Expr<'a>) -> Expr<'a> {
    let guess = y / (y.abs() + x) * FRAC_PI_2;
    (0..3).fold(guess, |angle, _| {
        let (sin, cos) = (angle.sin(), angle.cos());
        angle - (sin * x - cos * y) / (cos * x + sin * y)
    })
}

fn atan(x: Expr<'_>) -> Expr<'_> {
    x.abs().gt(1e18).select(x.sign() * FRAC_PI_2, angle(x, x.constant(1.0)))
}

fn asinh(x: Expr<'_>) -> Expr<'_> {
    let sign = x.lt(0.0).select(x.constant(-1.0), 1.0);
    let size = x * sign;
    let near = (size + size * size / ((size * size + 1.0).sqrt() + 1.0)).log1p();
    let far = size.max(1.0).log() + LN_2;
    size.gt(1e9).select(far, near) * sign
}

fn is_infinite(attributes: &Attributes) -> Result<Kernel> {
    // Nothing equals NaN.
    let high = if attributes.flag("detect_positive", true)? { f64::INFINITY } else { f64::NAN };
    let low = if attributes.flag("detect_negative", true)? { f64::NEG_INFINITY } else { f64::NAN };
    one(move |inputs| formula!(|x, low, high| x.eq(low) | x.eq(high); &inputs.get(0)?, low, high))
}
