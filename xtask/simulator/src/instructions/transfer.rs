//! Loads, stores and asynchronous copies.

use crate::machine::{Access, AsyncCopy, LANES, Machine, Mask, Places, Row, lanes};
use crate::memory::POISON;
use crate::ptx::{Decoder, Operand, Parsed, Register, Space, Type};
use crate::simd::vectorised;
use crate::status::{ILLEGAL_INSTRUCTION, Outcome, fault};

/// Whether a modifier only concerns caches or the scope of an ordering.
pub(super) fn is_hint(name: &str) -> bool {
    let hints = ["nc", "ca", "cg", "cs", "lu", "cv", "wb", "wt", "weak", "cta", "gpu", "sys"];
    hints.contains(&name) || name.starts_with("L1::") || name.starts_with("L2::")
}

/// Whether a modifier says that the access may meet another thread's.
pub(super) fn is_ordered(name: &str) -> bool {
    ["volatile", "relaxed", "acquire", "release", "acq_rel"].contains(&name)
}

/// A load or store.
struct Transfer {
    access: Access,
    ty: Type,
    registers: Vec<Register>,
    may_race: bool,
}

impl Transfer {
    fn new(op: &mut Decoder, registers: Vec<Register>, writes: bool) -> Parsed<Self> {
        op.ignore(is_hint);
        let may_race = op.take(|name| is_ordered(name).then_some(())).is_some();
        let (space, ty) = (op.take(Space::named).unwrap_or(Space::Generic), op.ty()?);
        let count = op.choice(&["v2", "v4"]).map_or(1, |name| if name == "v2" { 2 } else { 4 });
        if registers.len() != count || ty.bytes() == 0 {
            return op.unknown();
        }
        let location = op.location(usize::from(!writes), space)?;
        Ok(Self { access: Access { location, size: count * ty.bytes(), writes }, ty, registers, may_race })
    }

    /// `N` is the size of the type.
    fn load<const N: usize>(&self, machine: &mut Machine, mask: Mask) -> Outcome {
        let places = machine.locate(&self.access, mask)?;
        if places.shared != 0 && !self.may_race {
            machine.watch_all(&places, &self.access)?;
        }
        vectorised(
            #[inline(always)]
            || {
                for (index, &target) in self.registers.iter().enumerate() {
                    // SAFETY: every lane's pointer is good for the whole vector.
                    let bits = Row::from_fn(|lane| unsafe { read(places.pointer(lane).add(index * N), N) });
                    machine.write(target, mask, &Row::from_fn(|lane| self.ty.extend(bits[lane])));
                }
            },
        );
        Ok(())
    }

    fn store<const N: usize>(&self, machine: &mut Machine, mask: Mask) -> Outcome {
        let places = machine.locate(&self.access, mask)?;
        for (index, &source) in self.registers.iter().enumerate() {
            let pointer = |lane| places.pointer(lane).wrapping_add(index * N);
            let values = machine.read(source);
            let mut changed = 0;
            for lane in lanes(mask) {
                // SAFETY: the lane's pointer is good for the whole vector.
                unsafe {
                    if places.shared != 0 {
                        changed |= Mask::from(read(pointer(lane), N) != self.ty.trim(values[lane])) << lane;
                    }
                    write(pointer(lane), N, values[lane]);
                }
            }
            // Writing what is already there, as threads do that raise one flag, harms nobody.
            if !self.may_race {
                lanes(changed & places.shared).try_for_each(|lane| machine.watch(lane, pointer(lane), N, true))?;
            }
        }
        Ok(())
    }
}

/// # Safety
/// `pointer` must be good for `size` bytes, which are at most 8.
#[inline(always)]
pub(super) unsafe fn read(pointer: *const u8, size: usize) -> u64 {
    let mut bytes = [0; 8];
    // SAFETY: as the caller promises.
    unsafe { pointer.copy_to_nonoverlapping(bytes.as_mut_ptr(), size) };
    u64::from_le_bytes(bytes)
}

/// # Safety
/// `pointer` must be good for `size` bytes, which are at most 8.
#[inline(always)]
pub(super) unsafe fn write(pointer: *mut u8, size: usize, value: u64) {
    // SAFETY: as the caller promises.
    unsafe { pointer.copy_from_nonoverlapping(value.to_le_bytes().as_ptr(), size) };
}

pub(super) fn load(op: &mut Decoder) -> Parsed {
    let targets = op.targets()?;
    let transfer = Transfer::new(op, targets, false)?;
    let Access { location, size, .. } = transfer.access;
    if let Some(parameter) = op.parameter(location)
        && location.offset.saturating_add(size as u64) <= parameter.len.unwrap_or(0) as u64
    {
        for (index, &target) in transfer.registers.iter().enumerate() {
            load_parameter(
                op,
                target,
                transfer.ty,
                parameter.start + location.offset as usize + index * transfer.ty.bytes(),
            );
        }
        return Ok(());
    }
    let load = [Transfer::load::<1>, Transfer::load::<2>, Transfer::load::<4>, Transfer::load::<8>];
    let load = load[transfer.ty.bytes().ilog2() as usize];
    op.run(move |machine, mask| load(&transfer, machine, mask));
    Ok(())
}

/// A load that is the same in all lanes and known to be in bounds. Most of a small launch is these.
fn load_parameter(op: &mut Decoder, target: Register, ty: Type, start: usize) {
    op.run(move |machine, mask| {
        let bytes = &machine.launch.parameters[start..];
        let value = match bytes.first_chunk() {
            Some(&word) => u64::from_le_bytes(word),
            None => bytes.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte)),
        };
        vectorised(
            #[inline(always)]
            || machine.write(target, mask, &Row([ty.extend(value); LANES])),
        );
        Ok(())
    });
}

pub(super) fn store(op: &mut Decoder) -> Parsed {
    let sources = op.vector(1)?;
    let transfer = Transfer::new(op, sources, true)?;
    let store = [Transfer::store::<1>, Transfer::store::<2>, Transfer::store::<4>, Transfer::store::<8>];
    let store = store[transfer.ty.bytes().ilog2() as usize];
    op.run(move |machine, mask| store(&transfer, machine, mask));
    Ok(())
}

/// `cp.async`. The destination holds poison until the copy is waited for.
pub(super) fn copy_async(op: &mut Decoder) -> Parsed {
    if !op.flag("async") {
        return op.unknown();
    }
    match (op.choice(&["commit_group", "wait_group", "wait_all"]), op.operands) {
        (Some("commit_group"), []) => op.run(|machine, mask| {
            machine.warp.copies.iter_mut().for_each(|copy| copy.age += u64::from(mask >> copy.lane & 1));
            Ok(())
        }),
        (Some("wait_group"), &[Operand::Number(left)]) => op.run(move |machine, mask| finish(machine, mask, left + 1)),
        (Some("wait_all"), []) => op.run(|machine, mask| finish(machine, mask, 0)),
        (None, &[_, _, Operand::Number(size @ (4 | 8 | 16)), ..]) if size == 16 || !op.flag("cg") => {
            op.ignore(|name| is_hint(name) || Space::named(name).is_some());
            let to = Access { location: op.location(0, Space::Shared)?, size: size as usize, writes: true };
            let from = Access { location: op.location(1, Space::Global)?, size: size as usize, writes: false };
            let lengths = op.source(op.operands.len() - 1)?;
            op.run(move |machine, mask| begin(machine, mask, &to, &from, lengths));
        }
        _ => return op.unknown(),
    }
    Ok(())
}

fn begin(machine: &mut Machine, mask: Mask, to: &Access, from: &Access, lengths: Register) -> Outcome {
    let destinations = machine.locate(to, mask)?;
    machine.watch_all(&destinations, to)?;
    let lengths = machine.read(lengths).map(|len| len as u32 as usize);
    let whole = mask & crate::machine::mask_where(|lane| lengths[lane] == from.size);
    let sources: Option<Places> = (whole != 0).then(|| machine.locate(from, whole)).transpose()?;
    for lane in lanes(mask) {
        let mut bytes = [0; 16];
        match &sources {
            _ if lengths[lane] > from.size => return fault(ILLEGAL_INSTRUCTION, lane, "the source is too long"),
            // SAFETY: the lane's pointer is good for the size, which is at most 16.
            Some(sources) if whole >> lane & 1 != 0 => unsafe {
                sources.pointer(lane).copy_to_nonoverlapping(bytes.as_mut_ptr(), from.size);
            },
            _ => {
                for (index, byte) in bytes[..lengths[lane]].iter_mut().enumerate() {
                    let mut one = Access { size: 1, ..*from };
                    one.location.offset = one.location.offset.wrapping_add(index as u64);
                    // SAFETY: the lane's pointer is good for one byte.
                    *byte = unsafe { *machine.locate(&one, 1 << lane)?.pointer(lane) };
                }
            }
        }
        let destination = destinations.pointer(lane);
        // SAFETY: the lane's pointer is good for the size, which is at most 16.
        unsafe { destination.copy_from_nonoverlapping([POISON; 2].as_ptr().cast(), to.size) };
        machine.warp.copies.push(AsyncCopy { lane, age: 0, destination, len: to.size, bytes });
    }
    Ok(())
}

/// Completes the copies that are at least `age` groups old.
fn finish(machine: &mut Machine, mask: Mask, age: u64) -> Outcome {
    let mut copies = std::mem::take(&mut machine.warp.copies);
    for copy in copies.extract_if(.., |copy| mask >> copy.lane & 1 != 0 && copy.age >= age) {
        machine.watch(copy.lane, copy.destination, copy.len, true)?;
        // SAFETY: the destination was checked when the copy began, and the block's shared memory has not moved.
        unsafe { copy.destination.copy_from_nonoverlapping(copy.bytes.as_ptr(), copy.len) };
    }
    machine.warp.copies = copies;
    Ok(())
}
