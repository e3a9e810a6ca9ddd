//! `cvt`, between every pair of types.

use super::float::{double, flush, rounding, single, single_bits};
use crate::float::{BF16, F16, F32, Format, Rounding, TF32, whole_bits};
use crate::ptx::{Decoder, Kind, Parsed, Type};
use crate::simd::choose;

/// `None` for `f64`.
fn format(ty: Type) -> Option<Format> {
    match (ty.kind, ty.bits) {
        (Kind::Brain, _) => Some(BF16),
        (Kind::Tensor, _) => Some(TF32),
        (_, 16) => Some(F16),
        (_, 32) => Some(F32),
        _ => None,
    }
}

pub(super) fn value(ty: Type, bits: u64) -> f64 {
    match format(ty) {
        Some(F32 | TF32) => single(bits).into(),
        Some(format) => format.decode(bits),
        None => double(bits),
    }
}

pub(super) fn bits(ty: Type, x: f64, rounding: Rounding) -> u64 {
    match format(ty) {
        Some(TF32) => TF32.encode(x, rounding) << 13,
        Some(format) => format.encode(x, rounding),
        None => x.to_bits(),
    }
}

/// The element of `f16x2` or `bf16x2`.
pub(super) fn pair(name: &str) -> Option<Type> {
    Type::named(name.strip_suffix("x2")?).filter(|ty| !ty.is_integer())
}

pub(super) fn decode(op: &mut Decoder) -> Parsed {
    let whole = op.take(|name| rounding(name.strip_suffix('i')?));
    let mode = op.take(rounding).unwrap_or(Rounding::NearestEven);
    let (flushes, saturates, relu) = (op.flag("ftz"), op.flag("sat"), op.flag("relu"));
    let rectify = move |x: f64| if relu && x < 0.0 { 0.0 } else { x };
    if let Some(to) = op.take(pair) {
        let from = op.ty()?;
        let half = move |x| bits(to, rectify(value(from, x)), mode);
        return op.each(move |[high, low]| half(high) << 16 | half(low));
    }
    if op.flag("pack") {
        return pack(op);
    }
    let (to, from) = (op.ty()?, op.ty()?);
    let is_plain = !flushes && !saturates && !relu && whole.is_none() && mode == Rounding::NearestEven;
    let fits_i64 = from.kind == Kind::Signed || from.kind == Kind::Unsigned && from.bits < 64;
    let flushed = move |ty, x| if flushes && ty == Type::F32 { flush(x) } else { x };
    let is_half = |ty: Type| !ty.is_integer() && ty.bits == 16;
    let unit = |x: f64| if x > 0.0 { x.min(1.0) } else { 0.0 };
    match (to, from) {
        _ if to.is_integer() && from.is_integer() && saturates => op.each(move |[x]| to.saturate(from.value(x))),
        _ if to.is_integer() && from.is_integer() => op.map(move |[x]| to.extend(from.extend(x))),
        (Type::F32, _) if is_plain && fits_i64 => op.map(move |[x]| single_bits(from.extend(x) as i64 as f32)),
        (Type::F64, _) if is_plain && fits_i64 => op.map(move |[x]| (from.extend(x) as i64 as f64).to_bits()),
        (Type::F64, Type::F32) if is_plain => op.map(|[x]| f64::from(single(x)).to_bits()),
        (Type::F32, Type::F64) if is_plain => op.map(|[x]| single_bits(double(x) as f32)),
        (Type::F32, Type::F32) if !flushes && whole.is_none() && saturates => {
            op.map(move |[x]| single_bits(unit(single(x).into()) as f32))
        }
        (Type::F32, Type::F32) if !flushes && !saturates && whole == Some(Rounding::NearestEven) => {
            op.map(|[x]| single_bits(single(x).round_ties_even()))
        }
        (_, Type::F32) if is_plain && is_half(to) => {
            let half = if to.kind == Kind::Brain { BF16 } else { F16 };
            op.map(
                #[inline(always)]
                move |[x]| half.encode(single(x).into(), Rounding::NearestEven),
            )
        }
        (Type::F32, _) if is_plain && is_half(from) => {
            let half = if from.kind == Kind::Brain { BF16 } else { F16 };
            op.map(
                #[inline(always)]
                move |[x]| single_bits(half.decode(x) as f32),
            )
        }
        (_, Type::F32) if to.is_integer() && to.bits < 64 && !flushes => {
            let Some(whole) = whole else { return op.unknown() };
            let [least, most] = [i128::MIN, i128::MAX].map(|limit| to.saturate(limit) as i64 as f64);
            op.map(
                #[inline(always)]
                move |[x]| {
                    let x = whole.to_integer(single(x).into());
                    choose(x.is_nan(), 0, whole_bits(x.max(least).min(most)))
                },
            )
        }
        _ if to.is_integer() => {
            let Some(whole) = whole else { return op.unknown() };
            let nan = if from == Type::F64 || to.bits == 64 { to.extend(1 << (to.bits - 1)) } else { 0 };
            op.each(move |[x]| match value(from, flushed(from, x)) {
                x if x.is_nan() => nan,
                x => to.saturate(whole.to_integer(x) as i128),
            })
        }
        _ => op.each(move |[x]| {
            let x = if from.is_integer() { widen(from.value(x), to, mode) } else { value(from, flushed(from, x)) };
            let x = rectify(whole.map_or(x, |whole| whole.to_integer(x)));
            flushed(to, bits(to, if saturates { unit(x) } else { x }, mode))
        }),
    }
}

/// An `f64` that rounds to type `to` as the integer does.
fn widen(integer: i128, to: Type, mode: Rounding) -> f64 {
    let nearest = integer as f64;
    let error = (integer - nearest as i128) as f64;
    let rounded = |mode: Rounding| nearest.to_bits().wrapping_add(mode.correction(integer < 0, error));
    // Rounding to odd keeps a second rounding right.
    double(if to == Type::F64 { rounded(mode) } else { rounded(Rounding::Zero) | u64::from(error != 0.0) })
}

/// Two saturated integers side by side, above which a third operand may go.
fn pack(op: &mut Decoder) -> Parsed {
    let (to, from) = (op.ty()?, op.ty()?);
    let both =
        move |high, low| to.trim(to.saturate(from.value(high))) << to.bits | to.trim(to.saturate(from.value(low)));
    if op.flag("b32") {
        op.each(move |[high, low, rest]| rest << (2 * to.bits) | both(high, low))
    } else {
        op.each(move |[high, low]| both(high, low))
    }
}
