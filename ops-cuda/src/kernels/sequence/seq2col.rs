//! Each row beside its neighbours, and the transpose of that.

use sinew_ops_core::extend::Meta;
use sinew_ops_core::internal::primitives::{Seq2Col, Windows};
use sinew_ops_core::{Result, Tensor};

use crate::kernels::copy::unit;
use crate::kernels::{Gpu, Outputs, one};
use crate::launch;
use crate::toolkit::{Source, Teams};

static SOURCE: Source = Source::new("seq2col.cu", include_str!("seq2col.cu"));

pub(crate) fn seq2col(op: &Seq2Col, gpu: Gpu, inputs: &[&Tensor], _: &[Meta]) -> Outputs {
    one(if op.backward { add_back(gpu, &op.windows, inputs[0]) } else { join(gpu, &op.windows, inputs[0]) }?)
}

/// The windows of `x`, which has their rows.
pub(super) fn join(gpu: Gpu, windows: &Windows, x: &Tensor) -> Result<Tensor> {
    if windows.reach == 0 {
        return Ok(x.clone());
    }
    let (x, row_bytes) = (x.contiguous()?, x.size(1)? * x.dtype().size());
    let (name, bytes) = unit([row_bytes as u64, gpu.address(&x)?]);
    run(gpu, &format!("join<{name}>"), windows, &x, x.size(1)? * windows.span(), row_bytes / bytes)
}

/// For each row, the sum of its copies in `joined`.
pub(super) fn add_back(gpu: Gpu, windows: &Windows, joined: &Tensor) -> Result<Tensor> {
    if windows.reach == 0 {
        return Ok(joined.clone());
    }
    let width = joined.size(1)? / windows.span();
    run(gpu, &format!("add_back<{}>", joined.dtype()), windows, &joined.contiguous()?, width, width)
}

/// The result has `columns` columns, and a row that isn't joined has `units` of the kernel's type.
fn run(gpu: Gpu, kernel: &str, windows: &Windows, x: &Tensor, columns: usize, units: usize) -> Result<Tensor> {
    let (lengths, rows) = (&windows.lengths, windows.lengths.total());
    let y = gpu.empty(&x.meta().with_shape([rows, columns]))?;
    let offsets = (lengths.len() > 1).then(|| lengths.offsets(gpu.device())).transpose()?;
    let offsets = offsets.as_ref().map_or(Ok(0), |offsets| gpu.address(offsets))?;
    let words = [offsets, lengths.len() as u64, rows as u64, windows.reach as u64];
    // SAFETY: `x` is contiguous and has the rows of the lengths, which keep their offsets alive, and `y` is new.
    unsafe { launch!(gpu.kernel(&SOURCE, kernel)?, Teams::looping(rows, units).grid(), &y, x, &words, units)? };
    Ok(y)
}
