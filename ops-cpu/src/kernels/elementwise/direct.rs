//! Programs of one output on small tensors. Setting up tiles would cost more than the steps themselves.

use std::mem::MaybeUninit;

use sinew_ops_core::internal::{Program, Stored};
use sinew_ops_core::{Operand, Tensor, with_dtype};

use super::loops::Spans;
use super::plan::Plan;
use super::runner::{CacheLine, fill, gather};
use crate::toolkit::Buffer;
use crate::{cpu, settings};

const MAX_ELEMENTS: usize = 1024;
const MAX_SLOTS: usize = 32;
/// The room for registers on the stack, which is less than a page so that the function needs no probe.
const LINES: usize = 48;

/// The output of `program`, or `None` if this is not such a case. It trusts nothing about `operands`.
///
/// The first tensor must have the result's shape, and be row-major as the result is.
pub(crate) fn direct(program: &Program, operands: &[Operand<'_>]) -> Option<Tensor> {
    let leader = operands.iter().find_map(|x| if let Operand::Tensor(x) = *x { Some(x) } else { None })?;
    let shape = leader.shape();
    let (len, &[output]) = (shape.iter().product::<usize>(), program.outputs()) else { return None };
    if !(1..=MAX_ELEMENTS).contains(&len) || operands.len() != program.inputs().len() || settings::check().is_err() {
        return None;
    }
    let plan = Plan::of(program).filter(|plan| operands.len() + plan.registers < MAX_SLOTS)?;
    let (mut slots, mut memory) = ([MaybeUninit::uninit(); MAX_SLOTS], MaybeUninit::<[CacheLine; LINES]>::uninit());
    let (first, lines, mut taken) =
        (memory.as_mut_ptr().cast::<CacheLine>(), (len * plan.element_size).div_ceil(64), 0);
    let mut register = || {
        taken += lines;
        (taken <= LINES).then(|| first.wrapping_add(taken - lines).cast::<u8>())
    };

    for ((slot, operand), &dtype) in slots.iter_mut().zip(operands).zip(program.inputs()) {
        slot.write(match *operand {
            Operand::Scalar(value) | Operand::Typed(value, _) => {
                // SAFETY: a register is aligned, and has room for `len` elements of the program's widest dtype.
                register().inspect(|&to| unsafe { fill(to, len, value, dtype) })?
            }
            Operand::Tensor(x) => {
                if x.tracer().is_some() || x.device() != cpu() {
                    return None;
                }
                let Stored { storage, layout } = x.stored().ok()?;
                if is_dense(x.shape(), &layout.strides, shape) {
                    storage.memory().host()?.address(dtype, layout.offset..layout.offset + len)?.cast_mut()
                } else if std::ptr::eq(x, leader) || x.dtype() != dtype || !broadcasts(x.shape(), shape) {
                    return None;
                } else {
                    let to = register()?;
                    // SAFETY: likewise.
                    unsafe { gather(x, shape, to) }.ok().map(|()| to)?
                }
            }
            _ => return None,
        });
    }
    for slot in &mut slots[operands.len() + 1..][..plan.registers] {
        slot.write(register()?);
    }

    with_dtype!(program.steps()[output].1, T => {
        let mut elements = Buffer::<T>::new(len).ok()?;
        slots[operands.len()].write(elements.as_mut_ptr().cast());
        // SAFETY: the inputs, the output and the registers are all the plan's slots, and each has `len` elements.
        unsafe { execute(plan, &slots, len) };
        elements.into_tensor(shape).ok()
    })
}

/// Whether a view is row-major and has this `shape`.
#[inline]
fn is_dense(sizes: &[usize], strides: &[usize], shape: &[usize]) -> bool {
    let mut step = 1;
    let follows = |((&size, &wanted), &stride): ((&usize, &usize), &usize)| {
        let follows = size == wanted && (stride == step || size == 1);
        step *= wanted;
        follows
    };
    sizes.len() == shape.len() && sizes.iter().zip(shape).zip(strides).rev().all(follows)
}

fn broadcasts(sizes: &[usize], shape: &[usize]) -> bool {
    let fits = |(&size, &wanted): (&usize, &usize)| size == wanted || size == 1;
    sizes.len() <= shape.len() && sizes.iter().rev().zip(shape.iter().rev()).all(fits)
}

/// # Safety
/// Each slot of the plan is the address of `len` elements of its dtype, which only an input may share with another.
#[inline]
unsafe fn execute(plan: &Plan, slots: &[MaybeUninit<*mut u8>; MAX_SLOTS], len: usize) {
    // SAFETY: the caller's promise; the plan chose each kernel for the dtypes of its slots.
    unsafe {
        let slot = |index: usize| slots[index].assume_init();
        plan.constants.iter().for_each(|&(index, value, dtype)| fill(slot(index), len, value, dtype));
        for instruction in &plan.instructions {
            let operands = instruction.operands.map(|index| slot(index).cast_const());
            (instruction.kernel)(&Spans { operands, result: slot(instruction.result), len });
        }
    }
}
