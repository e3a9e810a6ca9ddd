//! One step on small, contiguous tensors of one shape. Setting up tiles would cost more than the step itself.

use sinew_ops_core::extend::{Meta, Stored};
use sinew_ops_core::primitives::Map;
use sinew_ops_core::{Result, Tensor, with_dtype};

use super::loops::Spans;
use super::plan::Plan;
use crate::toolkit::Buffer;

const MAX_ELEMENTS: usize = 1024;

/// The only output of `op`, or `None` if this is not such a case.
#[inline]
pub(super) fn direct(op: &Map, inputs: &[&Tensor], output: &Meta) -> Result<Option<Tensor>> {
    let (program, len) = (op.program(), output.len());
    let Some([instruction]) = Plan::of(program).filter(|plan| plan.registers == 0).map(|plan| &plan.instructions[..])
    else {
        return Ok(None);
    };
    if len > MAX_ELEMENTS || inputs.len() != program.inputs().len() {
        return Ok(None);
    }
    let mut operands = [std::ptr::dangling(); 3];
    for (operand, input) in operands.iter_mut().zip(instruction.operands.iter().map_while(|&slot| inputs.get(slot))) {
        let Stored { storage, layout } = input.stored()?;
        match storage.memory().host().and_then(|all| all.address(input.dtype(), layout.offset..layout.offset + len)) {
            Some(first) if input.len() == len && layout.is_row_major(input.shape()) => *operand = first,
            _ => return Ok(None),
        }
    }
    with_dtype!(output.dtype, T => {
        let mut elements = Buffer::<T>::new(len)?;
        // SAFETY: the kernel was chosen for these dtypes, each operand has `len` elements in a row, and so has the result.
        unsafe { (instruction.kernel)(&Spans { operands, result: elements.as_mut_ptr().cast(), len }) };
        elements.into_tensor(&output.shape).map(Some)
    })
}
