//! The derivative of each instruction. An element-wise Jacobian is diagonal, so one rule serves both modes.

use std::f64::consts::FRAC_2_SQRT_PI;

use super::{Binary, Expr, Step, Unary};

/// `d` times the derivative of step `position` by its operand number `operand`. `None` is zero.
pub(super) fn chain<'a>(
    step: Step,
    position: usize,
    operand: usize,
    values: &[Expr<'a>],
    d: Expr<'a>,
) -> Option<Expr<'a>> {
    let result = values[position];
    match step {
        Step::Unary(op, x) => unary(op, values[x], result, d),
        Step::Binary(op, x, y) if operand == 0 => by_left(op, values[x], values[y], d),
        Step::Binary(op, x, y) => by_right(op, values[x], values[y], result, d),
        // Selecting, not multiplying, keeps a NaN on the other side out.
        Step::Select(mask, ..) if operand == 1 => Some(values[mask].select(d, 0.0)),
        Step::Select(mask, ..) => Some(values[mask].select(0.0, d)),
        Step::Cast(..) => Some(d),
        Step::Input(_) | Step::Constant(_) | Step::Compare(..) => None,
    }
}

fn unary<'a>(op: Unary, x: Expr<'a>, y: Expr<'a>, d: Expr<'a>) -> Option<Expr<'a>> {
    Some(match op {
        Unary::Neg => -d,
        Unary::Abs => d * x.sign(),
        Unary::Relu => y.le(0.0).select(0.0, d),
        Unary::Exp => d * y,
        Unary::Log => d / x,
        Unary::Log1p => d / (x + 1.0),
        Unary::Sqrt => d / (y + y),
        Unary::Sin => d * x.cos(),
        Unary::Cos => -(d * x.sin()),
        Unary::Tanh => d * tanh_slope(x),
        Unary::Sigmoid => d * x.sigmoid_slope(),
        Unary::SigmoidSlope => -(d * (y * (x * 0.5).tanh())),
        Unary::Softplus => d * x.sigmoid(),
        Unary::Mish => d * x.mish_slope(),
        Unary::MishSlope => {
            let (sigmoid, softplus) = (x.sigmoid(), x.softplus());
            let bend = (-x).sigmoid() - sigmoid * softplus.tanh() * 2.0;
            let slope = sigmoid * tanh_slope(softplus);
            d * (slope * x * bend + slope * 2.0)
        }
        Unary::Erf => d * ((-(x * x)).exp() * FRAC_2_SQRT_PI),
        Unary::Erfc => d * ((-(x * x)).exp() * -FRAC_2_SQRT_PI),
        Unary::Sign | Unary::Floor | Unary::Ceil | Unary::Round | Unary::Not | Unary::Detach => return None,
    })
}

/// `1 - tanh² x`, which in that form is 0 as soon as `tanh` rounds to 1.
fn tanh_slope(x: Expr<'_>) -> Expr<'_> {
    (x + x).sigmoid_slope() * 4.0
}

fn by_left<'a>(op: Binary, x: Expr<'a>, y: Expr<'a>, d: Expr<'a>) -> Option<Expr<'a>> {
    Some(match op {
        Binary::Add | Binary::Sub | Binary::Rem => d,
        Binary::Mul => d * y,
        Binary::Div => d / y,
        // With exponent 0 the power is constant, also at x = 0, where x⁻¹ is infinite.
        Binary::Pow => d * (y * x.pow((y.eq(0.0) & (1.0 / x).abs().eq(f64::INFINITY)).select(1.0, y - 1.0))),
        Binary::Max => share(x.lt(y), x.eq(y), d),
        Binary::Min => share(x.gt(y), x.eq(y), d),
        Binary::FloorDiv | Binary::And | Binary::Or | Binary::Xor => return None,
    })
}

fn by_right<'a>(op: Binary, x: Expr<'a>, y: Expr<'a>, result: Expr<'a>, d: Expr<'a>) -> Option<Expr<'a>> {
    Some(match op {
        Binary::Sub => -d,
        Binary::Div => -(d / y * result),
        Binary::Rem => -(d * x.floor_div(y)),
        Binary::Pow => x.eq(0.0).select(0.0, d * result * x.eq(0.0).select(1.0, x).log()),
        _ => return by_left(op, y, x, d),
    })
}

/// Nothing for the operand that `lost`, and half at a tie.
fn share<'a>(lost: Expr<'a>, tied: Expr<'a>, d: Expr<'a>) -> Expr<'a> {
    lost.select(0.0, tied.select(d * 0.5, d))
}
