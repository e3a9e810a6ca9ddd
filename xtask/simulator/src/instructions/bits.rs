//! Logic, shifts and bit fields.

use crate::ptx::{Decoder, Kind, Parsed, Type};

pub(super) fn decode(op: &mut Decoder) -> Parsed {
    let ty = op.ty()?;
    let signed = ty.kind == Kind::Signed;
    let count = |n: u64| u64::from(n as u32);
    match op.name {
        "and" => op.map(|[a, b]| a & b),
        "or" => op.map(|[a, b]| a | b),
        "xor" => op.map(|[a, b]| a ^ b),
        "not" => op.map(|[a]| !a),
        "cnot" => op.each(move |[a]| u64::from(ty.trim(a) == 0)),
        "shl" => op.map(move |[a, n]| if count(n) < 64 { a << count(n) } else { 0 }),
        "shr" if signed => op.map(move |[a, n]| (ty.extend(a) as i64 >> count(n).min(63)) as u64),
        "shr" => op.map(move |[a, n]| if count(n) < 64 { ty.trim(a) >> count(n) } else { 0 }),
        "shf" => {
            let (Some(direction), Some(mode)) = (op.choice(&["l", "r"]), op.choice(&["wrap", "clamp"])) else {
                return op.unknown();
            };
            let (left, kept) = (direction == "l", if mode == "wrap" { 31 } else { u64::MAX });
            op.map(move |[low, high, n]| {
                let n = (count(n) & kept).min(32);
                (high << 32 | ty.trim(low)) >> if left { 32 - n } else { n }
            })
        }
        "popc" => op.each(move |[a]| ty.trim(a).count_ones().into()),
        "clz" => op.each(move |[a]| (ty.trim(a).leading_zeros() - (64 - ty.bits)).into()),
        "brev" => op.each(move |[a]| a.reverse_bits() >> (64 - ty.bits)),
        "bfind" => {
            let as_shift = op.flag("shiftamt");
            op.each(move |[a]| match ty.trim(if ty.value(a) < 0 { !a } else { a }).checked_ilog2() {
                Some(position) => u64::from(if as_shift { ty.bits - 1 - position } else { position }),
                None => u64::MAX,
            })
        }
        "bfe" => op.each(move |[a, start, len]| {
            let (start, len) = ((start & 0xff).min(64), (len & 0xff).min(64));
            if len == 0 { 0 } else { Type::new(ty.kind, len as u32).extend((ty.value(a) >> start) as u64) }
        }),
        "bfi" => op.each(|[field, base, start, len]| {
            let (start, len) = ((start & 0xff).min(64), (len & 0xff).min(64));
            let mask = (((1u128 << len) - 1) << start) as u64;
            base & !mask | (u128::from(field) << start) as u64 & mask
        }),
        "prmt" => op.map(move |[low, high, selectors]| {
            let byte = |place: u64| {
                let selector = selectors >> (4 * place);
                let byte = (high << 32 | ty.trim(low)) >> (8 * (selector & 7)) & 0xff;
                (if selector & 8 == 0 { byte } else { (byte >> 7) * 0xff }) << (8 * place)
            };
            byte(0) | byte(1) | byte(2) | byte(3)
        }),
        "lop3" => op.each(|[a, b, c, table]| {
            let literal = |x: u64, bit: u64| if bit == 0 { !x } else { x };
            let rows = (0..8).filter(|row| table >> row & 1 != 0);
            rows.fold(0, |result, row| result | literal(a, row & 4) & literal(b, row & 2) & literal(c, row & 1))
        }),
        _ => op.unknown(),
    }
}
