//! Checking indices before a kernel follows them.

use sinew_ops_core::{DType, Error, Result, Tensor};

/// The entries of the integer tensor `index` as a contiguous `u64` tensor, if all are in `0..size`.
/// Otherwise an error of `op` names the first that isn't.
pub fn positions(op: &str, argument: &str, index: &Tensor, size: usize) -> Result<Tensor> {
    // A negative entry wraps to a huge one.
    let wide = index.cast(DType::U64)?.contiguous()?;
    let entries = wide.as_slice::<u64>()?;
    if crate::vectorize!(_ => entries.iter().fold(false, |outside, &entry| outside | (entry >= size as u64))) {
        let at = entries.iter().position(|&entry| entry >= size as u64).unwrap_or(0);
        let entry = if index.dtype() == DType::U64 { i128::from(entries[at]) } else { i128::from(entries[at] as i64) };
        let got = format_args!("{entry} at position {at}");
        return Err(Error::argument(op, argument, format_args!("entries in 0..{size}"), got));
    }
    Ok(wide)
}
