//! Checking indices before a kernel follows them.

use sinew_ops_core::{DType, Error, Result, Tensor};

use super::faults::SOURCE;
use super::memory::Buffer;
use super::{Describe, Fault, Grid};
use crate::{Cuda, launch};

impl Cuda {
    /// The entries of the integer tensor `index` as a contiguous `i64` tensor, all in `0..size`, which isn't empty.
    ///
    /// An entry outside that range is an error of `op`: at once if the host uploaded it, or else at the next read.
    pub fn positions(
        &'static self,
        op: &'static str,
        argument: &'static str,
        index: &Tensor,
        size: usize,
    ) -> Result<Tensor> {
        let storage = &index.stored()?.storage;
        let highest = Buffer::of(self, storage)?.highest;
        if highest.is_some_and(|highest| highest < size as u64) {
            return index.cast(DType::I64)?.contiguous();
        }
        let describe: Describe = match index.dtype() {
            DType::U64 => |fault| outside(fault, (fault.numbers[1] as u64).into()),
            _ => |fault| outside(fault, fault.numbers[1].into()),
        };
        let (entries, checked) = (index.contiguous()?, self.empty(&index.meta().with_dtype(DType::I64))?);
        let kernel = self.kernel(&SOURCE, format_args!("check_positions<{}>", index.dtype()))?;
        let faults = self.faults(op, argument, describe)?;
        // SAFETY: both tensors hold `len` elements in a row, and `checked` is new.
        unsafe { launch!(kernel, Grid::for_each(index.len()), &checked, &entries, index.len(), size, &faults)? };
        // The host saw a bad entry, and the view isn't a part that may miss it, so waiting costs a good program nothing.
        if highest.is_some() && index.len() >= storage.memory().count() {
            self.device().synchronize()?;
        }
        Ok(checked)
    }
}

fn outside(Fault { op, argument, numbers: [position, _, size], .. }: Fault, entry: i128) -> Error {
    Error::argument(op, argument, format_args!("entries in 0..{size}"), format_args!("{entry} at position {position}"))
}
