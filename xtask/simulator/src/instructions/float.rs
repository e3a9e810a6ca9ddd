//! Arithmetic in `f32` and `f64`. Approximate instructions give nearly exact results, except `tanh`.

use crate::float::{Rounding, power_of_two, two_sum, whole_bits};
use crate::ptx::{Decoder, Parsed, Register, Type};
use crate::simd::choose;

const SINGLE_NAN: u64 = 0x7fff_ffff;

#[inline(always)]
pub(super) fn single(bits: u64) -> f32 {
    f32::from_bits(bits as u32)
}

#[inline(always)]
pub(super) fn double(bits: u64) -> f64 {
    f64::from_bits(bits)
}

/// The bits of a result. The card makes only one NaN in `f32`.
#[inline(always)]
pub(super) fn single_bits(x: f32) -> u64 {
    if x.is_nan() { SINGLE_NAN } else { x.to_bits().into() }
}

/// Turns a subnormal `f32` into a zero of its sign.
#[inline(always)]
pub(super) fn flush(bits: u64) -> u64 {
    if bits & 0x7f80_0000 == 0 { bits & 0x8000_0000 } else { bits }
}

pub(super) fn rounding(name: &str) -> Option<Rounding> {
    Some(match name {
        "rn" => Rounding::NearestEven,
        "rna" => Rounding::NearestAway,
        "rz" => Rounding::Zero,
        "rm" => Rounding::Down,
        "rp" => Rounding::Up,
        _ => return None,
    })
}

pub(super) fn decode(op: &mut Decoder, ty: Type) -> Parsed {
    if ty != Type::F32 && ty != Type::F64 {
        return op.unknown();
    }
    let (flushes, saturates) = (op.flag("ftz"), op.flag("sat"));
    let target = op.target()?;
    let mut sources = (1..op.operands.len()).map(|index| op.source(index)).collect::<Parsed<Vec<_>>>()?;
    if flushes && ty == Type::F32 {
        for source in &mut sources {
            let original = std::mem::replace(source, op.temporary());
            op.compute(*source, [original], |[x]| flush(x));
        }
    }
    match (op.take(rounding), op.choice(&["approx", "full"])) {
        (None, Some("approx")) => approximate(op, ty, flushes, target, &sources)?,
        (None | Some(Rounding::NearestEven), _) => nearest(op, ty, target, &sources)?,
        (Some(rounding), _) => directed(op, ty, rounding, target, &sources)?,
    }
    if flushes && ty == Type::F32 {
        op.compute(target, [target], |[x]| flush(x));
    }
    if saturates {
        op.compute(target, [target], |[x]| single_bits(if single(x) > 0.0 { single(x).min(1.0) } else { 0.0 }));
    }
    Ok(())
}

fn nearest(op: &mut Decoder, ty: Type, target: Register, sources: &[Register]) -> Parsed {
    macro_rules! in_both_widths {
        (|$($x:ident),+| $formula:expr) => {
            if ty == Type::F32 {
                op.compute(target, [$($x),+], move |[$($x),+]| {
                    $(let $x = single($x);)+
                    single_bits($formula)
                })
            } else {
                op.compute(target, [$($x),+], move |[$($x),+]| {
                    $(let $x = double($x);)+
                    f64::to_bits($formula)
                })
            }
        };
    }
    let sign = 1u64 << (ty.bits - 1);
    match (op.name, sources) {
        ("add", &[a, b]) => in_both_widths!(|a, b| a + b),
        ("sub", &[a, b]) => in_both_widths!(|a, b| a - b),
        ("mul", &[a, b]) => in_both_widths!(|a, b| a * b),
        ("div", &[a, b]) => in_both_widths!(|a, b| a / b),
        ("fma" | "mad", &[a, b, c]) => in_both_widths!(|a, b, c| a.mul_add(b, c)),
        ("rcp", &[a]) => in_both_widths!(|a| 1.0 / a),
        ("sqrt", &[a]) => in_both_widths!(|a| a.sqrt()),
        ("abs", &[a]) => op.compute(target, [a], move |[a]| a & !sign),
        ("neg", &[a]) => op.compute(target, [a], move |[a]| a ^ sign),
        ("copysign", &[a, b]) => op.compute(target, [a, b], move |[a, b]| a & sign | b & !sign),
        ("min" | "max", &[a, b]) => {
            let (flip, keeps_nan) = (if op.name == "min" { 0 } else { u64::MAX }, op.flag("NaN"));
            let (infinity, nan) = (if ty == Type::F32 { 0x7f80_0000 } else { 0x7ff << 52 }, sign - 1);
            // The lower rank wins. It puts -0 below 0.
            let rank = move |x: u64| ty.trim(choose(x & sign != 0, !x, x | sign) ^ flip);
            op.compute(
                target,
                [a, b],
                #[inline(always)]
                move |[a, b]| {
                    let (a_is_nan, b_is_nan) = (a & nan > infinity, b & nan > infinity);
                    let number = choose(b_is_nan | !a_is_nan & (rank(a) < rank(b)), a, b);
                    choose(a_is_nan & b_is_nan | keeps_nan & (a_is_nan | b_is_nan), nan, number)
                },
            );
        }
        ("testp", &[a]) => {
            use std::num::FpCategory::{Infinite, Nan, Normal, Subnormal, Zero};
            let classes: Option<&[_]> = op.take(|name| match name {
                "finite" => Some(&[Normal, Subnormal, Zero][..]),
                "infinite" => Some(&[Infinite]),
                "number" => Some(&[Infinite, Normal, Subnormal, Zero]),
                "notanumber" => Some(&[Nan]),
                "normal" => Some(&[Normal, Zero]),
                "subnormal" => Some(&[Subnormal]),
                _ => None,
            });
            let Some(classes) = classes else { return op.unknown() };
            let class = move |x| if ty == Type::F32 { single(x).classify() } else { double(x).classify() };
            scalar(op, target, a, move |x| classes.contains(&class(x)).into());
        }
        _ => return op.unknown(),
    }
    Ok(())
}

/// Adds a step that is too slow to spend on idle lanes.
fn scalar(op: &mut Decoder, target: Register, source: Register, f: impl Fn(u64) -> u64 + Send + Sync + 'static) {
    op.run(move |machine, mask| {
        let mut row = *machine.read(source);
        crate::machine::lanes(mask).for_each(|lane| row[lane] = f(row[lane]));
        machine.write(target, mask, &row);
        Ok(())
    });
}

fn approximate(op: &mut Decoder, ty: Type, flushes: bool, target: Register, sources: &[Register]) -> Parsed {
    // With `.ftz`, the `f64` forms see and give only the upper word.
    let kept = if flushes { u64::MAX << 32 } else { u64::MAX };
    let coarse = move |x: f64| double(x.to_bits() & if flushes && x.is_subnormal() { 1 << 63 } else { kept });
    match (op.name, ty, sources) {
        ("rcp", Type::F64, &[a]) => scalar(op, target, a, move |a| coarse(1.0 / coarse(double(a))).to_bits()),
        ("rsqrt", Type::F64, &[a]) => scalar(op, target, a, move |a| coarse(1.0 / coarse(double(a)).sqrt()).to_bits()),
        ("rcp" | "sqrt", Type::F32, _) => nearest(op, ty, target, sources)?,
        ("rsqrt", Type::F32, &[a]) => {
            op.compute(target, [a], |[a]| single_bits((1.0 / f64::from(single(a)).sqrt()) as f32));
        }
        ("ex2", Type::F32, &[a]) => op.compute(target, [a], |[a]| single_bits(exp2(single(a)))),
        // The reciprocal of a huge divisor is lost.
        ("div", Type::F32, &[a, b]) => op.compute(target, [a, b], |[a, b]| {
            let (a, b) = (single(a), single(b));
            single_bits(if (1.0 / b).is_subnormal() { a * 0f32.copysign(b) } else { a / b })
        }),
        (name, Type::F32, &[a]) => {
            let f: fn(f32) -> f32 = match name {
                "lg2" => f32::log2,
                "sin" => f32::sin,
                "cos" => f32::cos,
                // The card promises only eleven bits.
                "tanh" => |x| f32::from_bits(x.tanh().to_bits() & !0x7ff),
                _ => return op.unknown(),
            };
            scalar(op, target, a, move |a| single_bits(f(single(a))));
        }
        _ => return op.unknown(),
    }
    Ok(())
}

/// The standard library's cannot be vectorised.
#[inline(always)]
fn exp2(x: f32) -> f32 {
    let x = f64::from(x).clamp(-200.0, 200.0);
    let whole = x.round_ties_even();
    let rest = (x - whole) * std::f64::consts::LN_2;
    let series = [8.0, 7.0, 6.0, 5.0, 4.0, 3.0, 2.0, 1.0].into_iter().fold(1.0, |sum, n| 1.0 + sum * rest * (1.0 / n));
    (series * power_of_two(whole_bits(whole) as i64)) as f32
}

/// Rounds to nearest, finds on which side the exact result lies, and steps there if the mode says so.
fn directed(op: &mut Decoder, ty: Type, rounding: Rounding, target: Register, sources: &[Register]) -> Parsed {
    let bits_of = |x: f32| if ty == Type::F32 { x.to_bits().into() } else { f64::from(x).to_bits() };
    let [one, minus_one] = [1.0, -1.0].map(|x| op.constant(bits_of(x)));
    // The zero that changes no product's sign when added.
    let zero = op.constant(bits_of(if rounding == Rounding::Down { 0.0 } else { -0.0 }));
    let value = move |x| if ty == Type::F32 { f64::from(single(x)) } else { double(x) };
    let terms = match (op.name, sources) {
        ("add", &[a, b]) => [a, one, b],
        ("sub", &[a, b]) => [b, minus_one, a],
        ("mul", &[a, b]) => [a, b, zero],
        ("fma" | "mad", &[a, b, c]) => [a, b, c],
        ("div", &[_, b]) | ("rcp" | "sqrt", &[b]) => {
            let (is_root, a) = (op.name == "sqrt", if op.name == "div" { sources[0] } else { one });
            op.compute(target, [a, b], move |[a, b]| {
                let (a, b) = (value(a), value(b));
                let result = if is_root { b.sqrt() } else { a / b };
                let error = if is_root { (-result).mul_add(result, b) } else { (-result).mul_add(b, a) * b.signum() };
                // Only the error's sign is known, and it must not outweigh the step to `f32`.
                round(ty, rounding, result, error.clamp(-1e-300, 1e-300))
            });
            return Ok(());
        }
        _ => return op.unknown(),
    };
    // When rounding down, terms that cancel give -0: negate them, and then the sum.
    let flip = if rounding == Rounding::Down { -1.0 } else { 1.0 };
    if ty == Type::F32 {
        op.compute(target, terms, move |[a, b, c]| {
            let (sum, error) = two_sum(flip * f64::from(single(a)) * f64::from(single(b)), flip * f64::from(single(c)));
            round(Type::F32, rounding, flip * sum, flip * error)
        });
    } else {
        op.compute(target, terms, move |[a, b, c]| {
            let (a, b, c) = (flip * double(a), double(b), flip * double(c));
            let result = a.mul_add(b, c);
            let (low, lowest) = two_sum(c, a.mul_add(b, -(a * b)));
            let (high, middle) = two_sum(a * b, low);
            let overflows = result.is_infinite() && a.is_finite() && b.is_finite() && c.is_finite();
            let error = if overflows { -result } else { (high - result) + middle + lowest };
            round(Type::F64, rounding, flip * result, flip * error)
        });
    }
    Ok(())
}

/// The bits of `result + error`, where `result` is the nearest `f64`.
#[inline(always)]
fn round(ty: Type, rounding: Rounding, result: f64, error: f64) -> u64 {
    let negative = result.is_sign_negative();
    if ty.bits == 64 {
        return result.to_bits().wrapping_add(rounding.correction(negative, error));
    }
    let narrow = result as f32;
    single_bits(narrow).wrapping_add(rounding.correction(negative, (result - f64::from(narrow)) + error))
}
