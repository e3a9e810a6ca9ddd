//! Integer arithmetic.

use crate::float::whole_bits;
use crate::machine::Row;
use crate::ptx::{Decoder, Kind, Parsed, Register, Type};

pub(super) fn decode(op: &mut Decoder, ty: Type) -> Parsed {
    let part = op.choice(&["lo", "hi", "wide"]);
    let carries_out = op.flag("cc");
    if carries_out || op.name.ends_with('c') {
        return with_carry(op, ty, part == Some("hi"), carries_out);
    }
    let wide = move |a, b| ty.extend(a).wrapping_mul(ty.extend(b));
    let (narrow, dropped) = (Type::new(ty.kind, 24), if part == Some("hi") { 16 } else { 0 });
    let product24 = move |a, b| ((narrow.value(a) * narrow.value(b)) >> dropped) as u64;
    match (op.name, part) {
        ("add", None) if op.flag("sat") => op.each(move |[a, b]| ty.saturate(ty.value(a) + ty.value(b))),
        ("sub", None) if op.flag("sat") => op.each(move |[a, b]| ty.saturate(ty.value(a) - ty.value(b))),
        ("add", None) => op.map(|[a, b]| a.wrapping_add(b)),
        ("sub", None) => op.map(|[a, b]| a.wrapping_sub(b)),
        ("mul", Some("lo")) => op.map(|[a, b]| a.wrapping_mul(b)),
        ("mad", Some("lo")) => op.map(|[a, b, c]| a.wrapping_mul(b).wrapping_add(c)),
        ("mul", Some("wide")) => op.map(move |[a, b]| wide(a, b)),
        ("mad", Some("wide")) => op.map(move |[a, b, c]| wide(a, b).wrapping_add(c)),
        ("mul", Some("hi")) if ty.bits < 64 => op.map(move |[a, b]| wide(a, b) >> ty.bits),
        ("mul", Some("hi")) => op.each(move |[a, b]| high(ty, a, b)),
        ("mad", Some("hi")) => op.each(move |[a, b, c]| high(ty, a, b).wrapping_add(c)),
        ("mul24", Some(_)) => op.each(move |[a, b]| product24(a, b)),
        ("mad24", Some(_)) => op.each(move |[a, b, c]| product24(a, b).wrapping_add(c)),
        ("div", None) if ty.bits < 64 => op.map(move |[a, b]| narrow_quotient(ty, a, b)),
        ("rem", None) if ty.bits < 64 => {
            op.map(move |[a, b]| a.wrapping_sub(narrow_quotient(ty, a, b).wrapping_mul(b)))
        }
        ("div", None) => op.each(move |[a, b]| wide_quotient(ty, a, b)),
        ("rem", None) => op.each(move |[a, b]| a.wrapping_sub(wide_quotient(ty, a, b).wrapping_mul(b))),
        ("neg", None) => op.map(|[a]| a.wrapping_neg()),
        ("abs", None) => op.map(move |[a]| (ty.extend(a) as i64).unsigned_abs()),
        ("min", None) => op.map(move |[a, b]| if ty.rank(a) < ty.rank(b) { a } else { b }),
        ("max", None) => op.map(move |[a, b]| if ty.rank(a) > ty.rank(b) { a } else { b }),
        ("sad", None) => op.each(move |[a, b, c]| ty.rank(a).abs_diff(ty.rank(b)).wrapping_add(c)),
        ("dp4a", None) => {
            let (left, right) = (Type::new(ty.kind, 8), Type::new(op.ty()?.kind, 8));
            op.map(move |[a, b, c]| c.wrapping_add(dot(left, right, a, b)))
        }
        ("dp2a", Some(_)) => {
            let (left, right) = (Type::new(ty.kind, 16), Type::new(op.ty()?.kind, 8));
            let term = move |a: u64, b: u64, i| left.value(a >> (16 * i)) * right.value(b >> (dropped + 8 * i));
            op.each(move |[a, b, c]| c.wrapping_add((term(a, b, 0) + term(a, b, 1)) as u64))
        }
        _ => op.unknown(),
    }
}

/// The dot product of four bytes with four bytes.
#[inline(always)]
fn dot(left: Type, right: Type, a: u64, b: u64) -> u64 {
    let term = |shift: u32| left.extend(a >> shift).wrapping_mul(right.extend(b >> shift));
    term(0).wrapping_add(term(8)).wrapping_add(term(16)).wrapping_add(term(24))
}

fn high(ty: Type, a: u64, b: u64) -> u64 {
    (ty.value(a).wrapping_mul(ty.value(b)) >> ty.bits) as u64
}

/// Division in `f64` is exact enough for 32 bits, and can be vectorised. Division by zero sets every bit.
#[inline(always)]
fn narrow_quotient(ty: Type, a: u64, b: u64) -> u64 {
    let (a, b) = if ty.trim(b) == 0 { (-1, 1) } else { (ty.extend(a) as i64, ty.extend(b) as i64) };
    whole_bits((a as f64 / b as f64).trunc())
}

fn wide_quotient(ty: Type, a: u64, b: u64) -> u64 {
    match ty.kind {
        _ if b == 0 => u64::MAX,
        Kind::Signed => (a as i64).wrapping_div(b as i64) as u64,
        _ => a / b,
    }
}

/// The instructions that read or set the carry flag.
fn with_carry(op: &mut Decoder, ty: Type, high_half: bool, carries_out: bool) -> Parsed {
    let target = op.target()?;
    let carry_in = if op.name.ends_with('c') { Register::CARRY } else { op.constant(0) };
    let carry_out = if carries_out { Register::CARRY } else { Register::SINK };
    let [a, b] = if op.name.starts_with("mad") {
        let ([a, b, c], product) = (op.sources()?, op.temporary());
        op.compute(product, [a, b], move |[a, b]| if high_half { high(ty, a, b) } else { a.wrapping_mul(b) });
        [product, c]
    } else {
        op.sources()?
    };
    let sign = if op.name.starts_with("sub") { -1 } else { 1 };
    op.run(move |machine, mask| {
        let [a, b, carry] = [a, b, carry_in].map(|source| *machine.read(source));
        let exact = |lane: usize| {
            i128::from(ty.trim(a[lane])) + sign * (i128::from(ty.trim(b[lane])) + i128::from(carry[lane] & 1))
        };
        machine.write(target, mask, &Row::from_fn(|lane| exact(lane) as u64));
        machine.write(carry_out, mask, &Row::from_fn(|lane| (exact(lane) >> ty.bits) as u64));
        Ok(())
    });
    Ok(())
}
