//! Running sums.

use sinew_ops_core::extend::Meta;
use sinew_ops_core::internal::primitives::Cumsum;
use sinew_ops_core::{Result, Tensor};

use super::{Gpu, Outputs, around, one};
use crate::launch;
use crate::toolkit::{Grid, Source};

static SOURCE: Source = Source::new("cumsum.cu", include_str!("cumsum.cu"));

/// How many elements one thread takes in turn.
const RUN: usize = 64;

pub(super) fn cumsum(op: &Cumsum, gpu: Gpu, inputs: &[&Tensor], _: &[Meta]) -> Outputs {
    if inputs[0].dtype().is_half() { Ok(None) } else { one(scan(gpu, &inputs[0].contiguous()?, op.axis, op.reverse)?) }
}

/// A long line is summed in runs, and each run starts from the running sum of the runs' totals.
fn scan(gpu: Gpu, x: &Tensor, axis: usize, reverse: bool) -> Result<Tensor> {
    let [outer, count, inner] = around(x.shape(), axis);
    let (kernel, runs) = (gpu.kernel(&SOURCE, format_args!("scan<{}>", x.dtype()))?, count.div_ceil(RUN));
    let pass = |y: Option<&Tensor>, totals: Option<&Tensor>, before: Option<&Tensor>| {
        let threads = outer * runs * inner;
        // SAFETY: `y` is new and like `x`, and the other two have an element for each thread.
        unsafe {
            launch!(kernel, Grid::for_each(threads), y, totals, before, x, threads, count, inner, RUN, runs, reverse)
        }
    };
    let mut before = None;
    if runs > 1 {
        let totals = gpu.empty(&x.meta().with_shape([outer, runs, inner]))?;
        pass(None, Some(&totals), None)?;
        before = Some(scan(gpu, &totals, 1, false)?);
    }
    let y = gpu.empty(x.meta())?;
    pass(Some(&y), None, before.as_ref()).map(|()| y)
}
