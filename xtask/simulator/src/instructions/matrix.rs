//! The tensor cores' instructions, for 8-bit integers.

use super::transfer::read;
use crate::machine::{Access, LANES, Machine, Mask, Row};
use crate::ptx::{Action, Decoder, Kind, Parsed, Space, Type};
use crate::simd::vectorised;
use crate::status::{ILLEGAL_INSTRUCTION, Outcome, fault};

/// Adds a step that all 32 lanes must take together.
fn whole_warp(op: &mut Decoder, step: impl Fn(&mut Machine) -> Outcome + Send + Sync + 'static) -> Parsed {
    if !(op.flag("sync") && op.flag("aligned")) {
        return op.unknown();
    }
    let step = move |machine: &mut Machine, mask: Mask| match mask {
        Mask::MAX => step(machine),
        _ => {
            fault(ILLEGAL_INSTRUCTION, mask.trailing_zeros() as usize, format_args!("only lanes {mask:#010x} are live"))
        }
    };
    let members = op.constant(Mask::MAX.into());
    op.push(Action::Converge { members, step: Some(Box::new(step)) });
    Ok(())
}

/// `ldmatrix`: each of eight lanes points to a row of eight 16-bit elements, and four lanes share out each row.
pub(super) fn load(op: &mut Decoder) -> Parsed {
    let targets = op.targets()?;
    if !(op.flag("m8n8")
        && op.flag("b16")
        && [1, 2, 4].contains(&targets.len())
        && op.flag(&format!("x{}", targets.len())))
    {
        return op.unknown();
    }
    let (transposed, space) = (op.flag("trans"), op.take(Space::named).unwrap_or(Space::Generic));
    let access = Access { location: op.location(1, space)?, size: 16, writes: false };
    whole_warp(op, move |machine| {
        let rows = machine.locate(&access, Mask::MAX >> (LANES - 8 * targets.len()))?;
        machine.watch_all(&rows, &access)?;
        for (matrix, &target) in targets.iter().enumerate() {
            // SAFETY: each row's pointer is good for 16 bytes, and columns are below 8.
            let element =
                |row: usize, column: usize| unsafe { read(rows.pointer(8 * matrix + row).add(2 * column), 2) };
            let element = |major, minor| if transposed { element(minor, major) } else { element(major, minor) };
            let pair = |lane| element(lane / 4, lane % 4 * 2) | element(lane / 4, lane % 4 * 2 + 1) << 16;
            machine.write(target, Mask::MAX, &Row::from_fn(pair));
        }
        Ok(())
    })
}

/// `mma`. A register of A or B holds four neighbours along the depth, and four lanes hold sixteen.
pub(super) fn multiply(op: &mut Decoder) -> Parsed {
    let (row_blocks, depth_blocks) = match op.choice(&["m8n8k16", "m16n8k16", "m16n8k32"]) {
        Some("m8n8k16") => (1, 1),
        Some("m16n8k16") => (2, 1),
        Some(_) => (2, 2),
        None => return op.unknown(),
    };
    let (sum, left, right, addend) = (op.ty()?, op.ty()?, op.ty()?, op.ty()?);
    let (d, a, b, c) = (op.targets()?, op.vector(1)?, op.vector(2)?, op.vector(3)?);
    let lengths = [2 * row_blocks, row_blocks * depth_blocks, depth_blocks, 2 * row_blocks];
    let types_fit = [sum, addend] == [Type::new(Kind::Signed, 32); 2] && [left.bits, right.bits] == [8, 8];
    if !(op.flag("row") && op.flag("col") && types_fit && [&d, &a, &b, &c].map(Vec::len) == lengths) {
        return op.unknown();
    }
    let saturates = op.flag("satfinite");
    whole_warp(op, move |machine| {
        vectorised(
            #[inline(always)]
            || {
                let (mut rows, mut columns) = ([[0; 32]; 16], [[0; 32]; 8]);
                for (index, &register) in a.iter().enumerate() {
                    unpack(machine.read(register), left, &mut rows[index % row_blocks * 8..], index / row_blocks);
                }
                for (index, &register) in b.iter().enumerate() {
                    unpack(machine.read(register), right, &mut columns, index);
                }
                let mut results = [Row::ZERO; 4];
                for (index, (result, &addends)) in results.iter_mut().zip(&c).enumerate() {
                    for lane in 0..LANES {
                        let (row, column) = (&rows[index / 2 * 8 + lane / 4], &columns[lane % 4 * 2 + index % 2]);
                        let dot: i32 = row.iter().zip(column).map(|(&a, &b)| i32::from(a) * i32::from(b)).sum();
                        let addend = machine.read(addends)[lane] as i32;
                        result[lane] =
                            if saturates { addend.saturating_add(dot) } else { addend.wrapping_add(dot) } as u64;
                    }
                }
                for (&target, result) in d.iter().zip(&results) {
                    machine.write(target, Mask::MAX, result);
                }
            },
        );
        Ok(())
    })
}

#[inline(always)]
fn unpack(register: &Row, ty: Type, lines: &mut [[i16; 32]], depth_block: usize) {
    for (line, words) in lines.iter_mut().zip(register.chunks_exact(4)) {
        for (index, element) in line[16 * depth_block..][..16].iter_mut().enumerate() {
            *element = ty.extend(words[index / 4] >> (index % 4 * 8)) as i16;
        }
    }
}
