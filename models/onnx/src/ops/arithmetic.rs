//! Arithmetic, comparisons and logic between tensors that broadcast, and casts.

use sinew_ops_core::elementwise::Expr;
use sinew_ops_core::{DType, Result, Tensor};

use super::{ANY, Op, binary, one, unary, vector};
use crate::attributes::{Attributes, missing};
use crate::plan::Kernel;
use crate::run::Inputs;

pub(super) const OPS: &[Op] = &[
    ("Add", 2, |_| binary(|x, y| x.add(y))),
    ("Sub", 2, |_| binary(|x, y| x.sub(y))),
    ("Mul", 2, |_| binary(|x, y| x.mul(y))),
    ("Div", 2, |_| binary(divide)),
    ("Mod", 2, modulo),
    ("Pow", 2, |_| binary(power)),
    ("Sum", ANY, |_| one(|inputs| fold(inputs, |x, y| x.add(y)))),
    ("Mean", ANY, |_| one(|inputs| fold(inputs, |x, y| x.add(y))?.div(inputs.len()))),
    ("Max", ANY, |_| one(|inputs| fold(inputs, |x, y| x.maximum(y)))),
    ("Min", ANY, |_| one(|inputs| fold(inputs, |x, y| x.minimum(y)))),
    ("Equal", 2, |_| binary(|x, y| x.eq(y))),
    ("Less", 2, |_| binary(|x, y| x.lt(y))),
    ("LessOrEqual", 2, |_| binary(|x, y| x.le(y))),
    ("Greater", 2, |_| binary(|x, y| x.gt(y))),
    ("GreaterOrEqual", 2, |_| binary(|x, y| x.ge(y))),
    ("And", 2, |_| binary(|x, y| x.logical_and(y))),
    ("Or", 2, |_| binary(|x, y| x.logical_or(y))),
    ("Xor", 2, |_| binary(|x, y| x.logical_xor(y))),
    ("Not", 1, |_| unary(Tensor::logical_not)),
    ("BitwiseAnd", 2, |_| binary(|x, y| formula!(|x, y| x & y; x, y))),
    ("BitwiseOr", 2, |_| binary(|x, y| formula!(|x, y| x | y; x, y))),
    ("BitwiseXor", 2, |_| binary(|x, y| formula!(|x, y| x ^ y; x, y))),
    ("BitwiseNot", 1, |_| unary(|x| formula!(|x| !x; x))),
    ("BitShift", 2, shift),
    ("Where", 3, |_| one(|inputs| inputs.get(0)?.select(&inputs.get(1)?, &inputs.get(2)?))),
    ("Cast", 1, cast),
    ("CastLike", 2, cast_like),
];

/// `x * y + z`
pub(crate) fn multiply_add(x: &Tensor, y: &Tensor, z: &Tensor) -> Result<Tensor> {
    formula!(|x, y, z| x * y + z; x, y, z)
}

/// Whether rounding the quotient of two integers down differs from rounding it towards zero.
fn rounds_away<'a>(x: Expr<'a>, y: Expr<'a>) -> Expr<'a> {
    (x % y).ne(0.0) & (x.lt(0.0) ^ y.lt(0.0))
}

fn divide(x: &Tensor, y: &Tensor) -> Result<Tensor> {
    if x.dtype().is_float() {
        return x.div(y);
    }
    formula!(|x, y| x.floor_div(y) + rounds_away(x, y).cast(x.dtype()); x, y)
}

fn modulo(attributes: &Attributes) -> Result<Kernel> {
    if !attributes.flag("fmod", false)? {
        return binary(|x, y| x.remainder(y));
    }
    binary(|x, y| match x.dtype().is_float() {
        true => formula!(|x, y| (x.abs() % y.abs()) * x.sign(); x, y),
        false => formula!(|x, y| rounds_away(x, y).select(x % y - y, x % y); x, y),
    })
}

pub(crate) fn power(x: &Tensor, y: &Tensor) -> Result<Tensor> {
    let dtype = if x.dtype().is_float() { x.dtype().computed_in() } else { DType::F64 };
    x.cast(dtype)?.pow(&y.cast(dtype)?)?.cast(x.dtype())
}

fn fold(inputs: &Inputs, join: fn(&Tensor, &Tensor) -> Result<Tensor>) -> Result<Tensor> {
    (1..inputs.len()).try_fold(inputs.get(0)?, |result, position| join(&result, &inputs.get(position)?))
}

/// Multiplies or divides by a power of two. It takes two steps, so that each power fits the dtype.
fn shift(attributes: &Attributes) -> Result<Kernel> {
    attributes.any("direction").ok_or_else(|| missing("direction"))?;
    let is_left = attributes.choice("direction", &[("LEFT", true), ("RIGHT", false)])?;
    one(move |inputs| {
        let x = inputs.get(0)?;
        let bits = 8 * x.dtype().size();
        let given = inputs.get(1)?.cast(DType::I64)?;
        let amount = formula!(|y, bits| (y.lt(0.0) | y.gt(bits)).select(bits, y); &given, bits)?;
        let powers = vector((0..=bits / 2).map(|exponent| 1u64 << exponent).collect(), x.device())?.cast(x.dtype())?;
        let half = amount.floor_div(2)?;
        let first = powers.take(&half, 0)?;
        let second = powers.take(&amount.sub(&half)?, 0)?;
        if is_left { x.mul(&first)?.mul(&second) } else { x.floor_div(&first)?.floor_div(&second) }
    })
}

/// These concern only floats of 8 bits.
const FLOAT8_OPTIONS: &[&str] = &["saturate", "round_mode"];

fn cast(attributes: &Attributes) -> Result<Kernel> {
    attributes.ignore(FLOAT8_OPTIONS);
    let dtype = attributes.dtype("to")?.ok_or_else(|| missing("to"))?;
    one(move |inputs| inputs.get(0)?.cast(dtype))
}

fn cast_like(attributes: &Attributes) -> Result<Kernel> {
    attributes.ignore(FLOAT8_OPTIONS);
    binary(|x, like| x.cast(like.dtype()))
}
