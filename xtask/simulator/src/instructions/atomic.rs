//! `atom` and `red`.

use super::convert::{bits, pair, value};
use super::float::{flush, single, single_bits};
use super::transfer::{is_hint, is_ordered, read, write};
use crate::float::Rounding;
use crate::machine::{Access, LANES, Row};
use crate::ptx::{Decoder, Kind, Parsed, Register, Space, Type};

/// The new value, from the type, the old value and the two operands.
type Update = fn(Type, u64, u64, u64) -> u64;

fn add_floats(ty: Type, a: u64, b: u64) -> u64 {
    bits(ty, value(ty, a) + value(ty, b), Rounding::NearestEven)
}

pub(super) fn update(name: &str) -> Option<Update> {
    Some(match name {
        "add" => |ty, old, x, _| if ty.is_integer() { old.wrapping_add(x) } else { add_floats(ty, old, x) },
        "min" => |ty, old, x, _| if ty.rank(x) < ty.rank(old) { x } else { old },
        "max" => |ty, old, x, _| if ty.rank(x) > ty.rank(old) { x } else { old },
        "and" => |_, old, x, _| old & x,
        "or" => |_, old, x, _| old | x,
        "xor" => |_, old, x, _| old ^ x,
        "inc" => |ty, old, limit, _| if old >= ty.trim(limit) { 0 } else { old + 1 },
        "dec" => |ty, old, limit, _| if old == 0 || old > ty.trim(limit) { limit } else { old - 1 },
        "exch" => |_, _, x, _| x,
        "cas" => |ty, old, expected, new| if old == ty.trim(expected) { new } else { old },
        _ => return None,
    })
}

pub(super) fn decode(op: &mut Decoder) -> Parsed {
    op.ignore(|name| is_hint(name) || is_ordered(name) || name == "noftz");
    let space = op.take(Space::named).unwrap_or(Space::Generic);
    let halves = op.take(pair);
    let ty = halves.map_or_else(|| op.ty(), Ok)?;
    let update: Option<Update> = match ty.kind {
        Kind::Signed | Kind::Unsigned => op.take(update),
        _ if !op.flag("add") => None,
        _ if halves.is_some() => {
            Some(|ty, old, x, _| add_floats(ty, old >> 16, x >> 16) << 16 | add_floats(ty, old, x))
        }
        // In global memory, the card's sum flushes subnormals.
        _ if ty == Type::F32 && space != Space::Shared => {
            Some(|_, old, x, _| flush(single_bits(single(flush(old)) + single(flush(x)))))
        }
        _ => update("add"),
    };
    let Some(update) = update else { return op.unknown() };
    let (target, address) = if op.name == "atom" { (op.target()?, 1) } else { (Register::SINK, 0) };
    let size = if halves.is_some() { 4 } else { ty.bytes().max(1) };
    let access = Access { location: op.location(address, space)?, size, writes: true };
    let (first, last) = (op.source(address + 1)?, op.source(op.operands.len() - 1)?);
    op.run(move |machine, mask| {
        let (places, mut old) = (machine.locate(&access, mask)?, Row::ZERO);
        let order = (0..LANES).map(|turn| if machine.backwards { LANES - 1 - turn } else { turn });
        for lane in order.filter(|lane| mask >> lane & 1 != 0) {
            // SAFETY: the lane's pointer is good for the size, which is at most 8.
            unsafe {
                old[lane] = read(places.pointer(lane), size);
                write(
                    places.pointer(lane),
                    size,
                    update(ty, old[lane], machine.read(first)[lane], machine.read(last)[lane]),
                );
            }
        }
        machine.write(target, mask, &old);
        Ok(())
    });
    Ok(())
}
