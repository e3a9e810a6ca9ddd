//! Quantizing, dequantizing, requantizing and adding. Results keep the input's order in memory.

use sinew_ops_core::{Result, Tensor};
use sinew_ops_cuda::launch;
use sinew_ops_cuda::toolkit::{Grid, Source};

use super::{Gpu, aligned, bytes, finish, held, source, stored_as};
use crate::operations::finish::Finish;
use crate::operations::quantize::{Quantize, nan_error};
use crate::order::MemoryOrder;
use crate::{Activation, Quantization};

static SOURCE: Source = source!("elementwise.cu");

pub(crate) fn quantize(gpu: Gpu, x: &Tensor, op: &Quantize) -> Result<Tensor> {
    let to = &op.to;
    let (order, held) = (MemoryOrder::of(x)?, held(x.len()));
    let (x, packs) = (aligned(gpu, &order.dense(x)?)?, x.len() / held);
    let y = gpu.empty(&x.meta().with_dtype(to.dtype().storage()))?;
    let finish = finish(&Finish::new("quantize", Activation::Identity, Some(to))?);
    let kernel = gpu.kernel(&SOURCE, format_args!("quantize<{}, {held}>", x.dtype()))?;
    let faults = gpu.faults("quantize", "x", |_| nan_error())?;
    // SAFETY: both tensors are aligned and hold that many packs in a row, and `y` is new.
    unsafe {
        launch!(
            kernel,
            Grid::for_each(packs),
            &y,
            &x,
            packs,
            to.scales()[0],
            &finish,
            i32::from(op.refuses_nan),
            &faults
        )?
    };
    order.restore(&y)
}

/// Finishes `inputs[0]`, with `inputs[1]` as the addend if it is there.
pub(crate) fn rescale(gpu: Gpu, inputs: &[&Tensor], from: &Quantization, to: &Finish) -> Result<Tensor> {
    let (order, held) = (MemoryOrder::of(inputs[0])?, held(inputs[0].len()));
    let dense = |&x: &&Tensor| aligned(gpu, &order.dense(x)?);
    let (x, addend) = (dense(&inputs[0])?, inputs.get(1).map(dense).transpose()?);
    let (y, packs, factor) =
        (gpu.empty(&x.meta().with_dtype(to.dtype()))?, x.len() / held, to.factor(from.scales()[0].into()));
    let kernel = gpu.kernel(&SOURCE, format_args!("rescale<{}, {held}>", stored_as(y.dtype())))?;
    // SAFETY: all three tensors are aligned and hold that many packs in a row, and `y` is new.
    unsafe {
        launch!(kernel, Grid::for_each(packs), &y, &x, addend.as_ref(), packs, &bytes(from), factor, &finish(to))?
    };
    order.restore(&y)
}
