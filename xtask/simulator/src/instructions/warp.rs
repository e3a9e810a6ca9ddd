//! Barriers, and instructions in which the lanes of a warp exchange values.

use crate::machine::{LANES, Machine, Mask, Row, lanes, mask_where};
use crate::memory::POISON;
use crate::ptx::{Action, Decoder, Operand, Parsed, Register};
use crate::simd::vectorised;

pub(super) fn barrier(op: &mut Decoder) -> Parsed {
    op.ignore(|name| ["sync", "aligned", "cta"].contains(&name));
    if op.flag("warp") {
        let members = op.source(0)?;
        op.push(Action::Converge { members, step: None });
    } else if op.flag("red") {
        let result: fn((u32, u32)) -> u64 = match op.choice(&["popc", "and", "or"]) {
            Some("popc") => |(yes, _)| yes.into(),
            Some("and") => |(yes, all)| (yes == all).into(),
            _ => |(yes, _)| (yes != 0).into(),
        };
        let (_, target, [_, vote]) = (op.ty()?, op.target()?, op.sources()?);
        op.push(Action::Barrier { vote: Some(vote) });
        op.run(move |machine, mask| {
            machine.write(target, mask, &Row([result(machine.tally); LANES]));
            Ok(())
        });
    } else if let [Operand::Number(_)] = op.operands {
        op.push(Action::Barrier { vote: None });
    } else {
        return op.unknown();
    }
    Ok(())
}

/// Adds a step that runs once the lanes named by the last operand have met.
fn together(op: &mut Decoder, step: impl Fn(&mut Machine, Mask, Register) + Send + Sync + 'static) -> Parsed {
    if !op.flag("sync") {
        return op.unknown();
    }
    let members = op.source(op.operands.len() - 1)?;
    let step = move |machine: &mut Machine, mask| {
        step(machine, mask, members);
        Ok(())
    };
    op.push(Action::Converge { members, step: Some(Box::new(step)) });
    Ok(())
}

/// A value from a lane that takes no part is poison.
pub(super) fn shuffle(op: &mut Decoder) -> Parsed {
    let modes = ["up", "down", "bfly", "idx"];
    let Some(mode) = op.take(|name| modes.iter().position(|mode| *mode == name)) else { return op.unknown() };
    let (_, targets, [values, selectors, bounds, _]) = (op.ty()?, op.targets()?, op.sources()?);
    together(op, move |machine, mask, members| {
        vectorised(
            #[inline(always)]
            || {
                let (mut result, mut in_range) = (Row::ZERO, Row::ZERO);
                let (values, members) = (machine.read(values), machine.read(members));
                let (selectors, bounds) = (machine.read(selectors), machine.read(bounds));
                for lane in 0..LANES {
                    let (own, selector, bound) = (lane as i64, selectors[lane] as i64 & 31, bounds[lane] as i64);
                    let segment = bound >> 8 & 31;
                    let limit = own & segment | bound & 31 & !segment;
                    let wanted = match mode {
                        0 => own - selector,
                        1 => own + selector,
                        2 => own ^ selector,
                        _ => own & segment | selector & !segment,
                    };
                    let valid = if mode == 0 { wanted >= limit } else { wanted <= limit };
                    let from = if valid { wanted as usize % LANES } else { lane };
                    result[lane] =
                        if (members[lane] & u64::from(mask)) >> from & 1 != 0 { values[from] } else { POISON };
                    in_range[lane] = valid.into();
                }
                machine.write(targets[0], mask, &result);
                if let Some(&predicate) = targets.get(1) {
                    machine.write(predicate, mask, &in_range);
                }
            },
        );
    })
}

/// Votes, matches and reductions.
pub(super) fn poll(op: &mut Decoder) -> Parsed {
    /// A lane's result, from all values, the lanes that it names, and its index.
    type Answer = Box<dyn Fn(&Row, Mask, usize) -> u64 + Send + Sync>;
    let (ty, targets) = (op.ty()?, op.targets()?);
    if op.name == "activemask" {
        op.run(move |machine, mask| {
            machine.write(targets[0], mask, &Row([mask.into(); LANES]));
            Ok(())
        });
        return Ok(());
    }
    let yes = |row: &Row, group: Mask| group & mask_where(|lane| row[lane] & 1 != 0);
    let same = move |row: &Row, group: Mask, own: usize| group & mask_where(|lane| ty.trim(row[lane] ^ row[own]) == 0);
    let answer: Answer = match (op.name, op.choice(&["ballot", "any", "all", "uni"])) {
        ("vote", Some("ballot")) => Box::new(move |row, group, _| yes(row, group).into()),
        ("vote", Some("any")) => Box::new(move |row, group, _| (yes(row, group) != 0).into()),
        ("vote", Some("all")) => Box::new(move |row, group, _| (yes(row, group) == group).into()),
        ("vote", Some("uni")) => Box::new(move |row, group, own| (same(row, group, own) == group).into()),
        ("match", Some("any")) => Box::new(move |row, group, own| same(row, group, own).into()),
        ("match", Some("all")) => {
            Box::new(move |row, group, own| if same(row, group, own) == group { group.into() } else { 0 })
        }
        ("redux", None) => {
            let Some(update) = op.take(super::atomic::update) else { return op.unknown() };
            Box::new(move |row, group, _| {
                lanes(group).map(|lane| row[lane]).reduce(|a, b| update(ty, a, b, 0)).unwrap_or(0)
            })
        }
        _ => return op.unknown(),
    };
    let [values, _] = op.sources()?;
    together(op, move |machine, mask, members| {
        let mut result = Row::ZERO;
        for lane in lanes(mask) {
            result[lane] = answer(machine.read(values), machine.read(members)[lane] as Mask & mask, lane);
        }
        machine.write(targets[0], mask, &result);
        if let Some(&predicate) = targets.get(1) {
            machine.write(predicate, mask, &Row::from_fn(|lane| (result[lane] != 0).into()));
        }
    })
}
