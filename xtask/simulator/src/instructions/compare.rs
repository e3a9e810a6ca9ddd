//! Comparison and selection.

use super::float::{double, flush, single};
use crate::ptx::{Decoder, Parsed, Type};

const LESS: u64 = 1;
const EQUAL: u64 = 2;
const GREATER: u64 = 4;
const UNORDERED: u64 = 8;

/// The orders of two values for which a comparison holds.
fn orders(name: &str) -> Option<u64> {
    Some(match name {
        "lt" | "lo" => LESS,
        "le" | "ls" => LESS | EQUAL,
        "eq" => EQUAL,
        "ne" => LESS | GREATER,
        "ge" | "hs" => EQUAL | GREATER,
        "gt" | "hi" => GREATER,
        "num" => LESS | EQUAL | GREATER,
        "nan" => UNORDERED,
        _ => orders(name.strip_suffix('u')?)? | UNORDERED,
    })
}

#[inline(always)]
fn holds<T: PartialOrd>(orders: u64, a: T, b: T) -> u64 {
    let mut answer = orders >> UNORDERED.ilog2();
    answer = if a < b { orders >> LESS.ilog2() } else { answer };
    answer = if a == b { orders >> EQUAL.ilog2() } else { answer };
    if a > b { orders >> GREATER.ilog2() } else { answer }
}

pub(super) fn compare(op: &mut Decoder) -> Parsed {
    let Some(orders) = op.take(orders) else { return op.unknown() };
    let truth = if op.name == "set" && op.ty()? == Type::F32 { 1f32.to_bits().into() } else { u64::MAX };
    let (ty, combination, targets) = (op.ty()?, op.choice(&["and", "or", "xor"]), op.targets()?);
    let is_plain = op.name == "setp" && combination.is_none() && targets.len() == 1;
    let result = if is_plain { targets[0] } else { op.temporary() };
    let sources = [op.source(1)?, op.source(2)?];
    match ty {
        Type::F32 if op.flag("ftz") => {
            op.compute(result, sources, move |[a, b]| holds(orders, single(flush(a)), single(flush(b))));
        }
        Type::F32 => op.compute(result, sources, move |[a, b]| holds(orders, single(a), single(b))),
        Type::F64 => op.compute(result, sources, move |[a, b]| holds(orders, double(a), double(b))),
        _ if ty.is_integer() => op.compute(result, sources, move |[a, b]| holds(orders, ty.rank(a), ty.rank(b))),
        _ => return op.unknown(),
    }
    if is_plain {
        return Ok(());
    }
    let other = if combination.is_some() { op.source(3)? } else { op.constant(0) };
    let (both, either) = (combination == Some("and"), combination == Some("or"));
    // A second result is for the opposite comparison.
    for (target, flip) in targets.into_iter().zip([0, 1]) {
        op.compute(target, [result, other], move |[result, other]| {
            let result = result ^ flip;
            let combined = if both {
                result & other
            } else if either {
                result | other
            } else {
                result ^ other
            };
            (combined & 1).wrapping_neg() & truth
        });
    }
    Ok(())
}

pub(super) fn select(op: &mut Decoder) -> Parsed {
    op.ty()?;
    op.map(|[a, b, predicate]| b ^ (a ^ b) & (predicate & 1).wrapping_neg())
}
