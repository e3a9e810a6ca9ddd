//! Moves between registers, from special registers, and between address spaces.

use crate::machine::{LANES, Machine, Row};
use crate::ptx::{Decoder, Kind, Operand, Parsed, Space, Type};
use crate::simd::vectorised;

pub(super) fn mov(op: &mut Decoder) -> Parsed {
    let ty = op.ty()?;
    if let Operand::Name(name, _) = op.operand(1)?
        && special(op, name)?
    {
        return Ok(());
    }
    let (targets, sources) = (op.targets()?, op.vector(1)?);
    let part = Type::new(Kind::Unsigned, (ty.bits / targets.len().max(sources.len()) as u32).max(1));
    let join = move |low, high: u64| part.trim(low) | high << part.bits;
    match (&targets[..], &sources[..]) {
        (&[target], &[a]) => op.compute(target, [a], |[a]| a),
        (&[target], &[a, b]) => op.compute(target, [a, b], move |[a, b]| join(a, b)),
        (&[target], &[a, b, c, d]) => {
            op.compute(target, [a, b, c, d], move |[a, b, c, d]| join(a, join(b, join(c, d))))
        }
        (_, &[whole]) => {
            for (index, &target) in (0..).zip(&targets) {
                op.compute(target, [whole], move |[whole]| whole >> (index * part.bits));
            }
        }
        _ => return op.unknown(),
    }
    Ok(())
}

/// Reads the special register `name`, if it is one.
fn special(op: &mut Decoder, name: &str) -> Parsed<bool> {
    fn all(value: u32) -> Row {
        Row([value.into(); LANES])
    }
    let (name, axis) = name.split_once('.').unwrap_or((name, "x"));
    let Some(axis) = ["x", "y", "z"].iter().position(|known| *known == axis) else { return Ok(false) };
    match name {
        "%tid" => read(op, move |machine| *machine.thread_indices(axis)),
        "%ntid" => read(op, move |machine| all(machine.launch.block[axis])),
        "%ctaid" => read(op, move |machine| all(machine.block[axis])),
        "%nctaid" => read(op, move |machine| all(machine.launch.grid[axis])),
        "%warpid" => read(op, |machine| all(machine.warp.index as u32)),
        "%dynamic_smem_size" => read(op, |machine| all(machine.launch.dynamic_shared as u32)),
        "WARP_SZ" => read(op, |_| all(LANES as u32)),
        "%laneid" => read(op, |_| Row::from_fn(|lane| lane as u64)),
        "%lanemask_lt" => read(op, |_| Row::from_fn(|lane| (1 << lane) - 1)),
        "%lanemask_le" => read(op, |_| Row::from_fn(|lane| (2 << lane) - 1)),
        "%lanemask_gt" => read(op, |_| Row::from_fn(|lane| !1 << lane)),
        "%lanemask_ge" => read(op, |_| Row::from_fn(|lane| !0 << lane)),
        _ => return Ok(false),
    }?;
    Ok(true)
}

fn read(op: &mut Decoder, value: impl Fn(&Machine) -> Row + Send + Sync + 'static) -> Parsed {
    let target = op.target()?;
    op.run(move |machine, mask| {
        vectorised(
            #[inline(always)]
            || machine.write(target, mask, &value(machine)),
        );
        Ok(())
    });
    Ok(())
}

pub(super) fn address_space(op: &mut Decoder) -> Parsed {
    let Some(space) = op.take(Space::named) else { return op.unknown() };
    if op.name == "isspacep" {
        return op.each(move |[address]| (Space::of_generic(address) == space).into());
    }
    let ty = op.ty()?;
    let shift = if op.flag("to") { space.base().wrapping_neg() } else { space.base() };
    op.map(move |[address]| ty.trim(address).wrapping_add(shift))
}
