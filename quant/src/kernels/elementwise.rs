//! Quantizing, dequantizing, requantizing and adding. Results keep the input's order in memory.

use std::sync::atomic::{AtomicBool, Ordering};

use sinew_ops_core::{DType, Result, Tensor};
use sinew_ops_cpu::toolkit::{
    Select, Simd, SimdFloat, SimdInt, SimdMask, for_each_chunk, lanes, load, rows_per_task, splat,
};
use sinew_ops_cpu::vectorize;

use super::bytes::{Unsigned, filled, strided};
use super::finisher::Finisher;
use crate::operations::finish::Finish;
use crate::operations::quantize::{Quantize, nan_error};
use crate::order::MemoryOrder;
use crate::{Activation, Quantization};

pub(crate) fn quantize(x: &Tensor, op: &Quantize) -> Result<Tensor> {
    let (order, scale) = (MemoryOrder::of(x)?, op.to.scales()[0]);
    let finisher = Finisher::new(&Finish::new("quantize", Activation::Identity, Some(&op.to))?);
    let x = order.dense(x)?;
    let floats = x.as_slice::<f32>()?;
    let saw_nan = AtomicBool::new(false);
    let y = order.map(&x, op.to.dtype().storage(), &|start, to| {
        if vectorize!(simd => divide(simd, &floats[start..][..to.len()], scale, &finisher, to)) {
            saw_nan.store(true, Ordering::Relaxed);
        }
    });
    if op.refuses_nan && saw_nan.into_inner() { Err(nan_error()) } else { y }
}

/// Returns whether `x` has a NaN.
#[inline(always)]
fn divide<S: Simd>(simd: S, x: &[f32], scale: f32, finisher: &Finisher, to: &mut [u8]) -> bool {
    let mut saw_nan = splat(simd, 0.0).is_nan();
    for (x, to) in x.chunks(4 * lanes::<S>()).zip(to.chunks_mut(4 * lanes::<S>())) {
        let mut steps = [splat(simd, 0.0); 4];
        for (at, steps) in steps.iter_mut().enumerate() {
            let x = load(simd, x.get(at * lanes::<S>()..).unwrap_or_default(), 0.0);
            saw_nan |= x.is_nan();
            *steps = x.is_nan().select(*steps, x / scale);
        }
        finisher.finish(simd, steps, None, to);
    }
    saw_nan.any_true()
}

/// Finishes `inputs[0]`, with `inputs[1]` as the addend if it is there.
pub(crate) fn rescale(inputs: &[&Tensor], from: &Quantization, finish: &Finish) -> Result<Tensor> {
    let (order, finisher, size) = (MemoryOrder::of(inputs[0])?, Finisher::new(finish), finish.dtype().size());
    let (unsigned, factor) = (Unsigned::of(from), finish.factor(from.scales()[0].into()) as f32);
    let (x, addend) = (order.dense(inputs[0])?, inputs.get(1).map(|addend| order.dense(addend)).transpose()?);
    let (bytes, addend) = (strided(&x)?.0, addend.as_ref().map(strided).transpose()?.map(|(bytes, _)| bytes));
    order.map(&x, finish.dtype(), &|start, to| {
        let (x, addend) = (&bytes[start..], addend.map(|addend| &addend[start..]));
        vectorize!(simd => multiply(simd, x, (unsigned, factor), addend, &finisher, (to, size)));
    })
}

#[inline(always)]
fn multiply<S: Simd>(
    simd: S,
    x: &[u8],
    (unsigned, factor): (Unsigned, f32),
    addend: Option<&[u8]>,
    finisher: &Finisher,
    (to, size): (&mut [u8], usize),
) {
    for (index, to) in to.chunks_mut(4 * lanes::<S>() * size).enumerate() {
        let (start, mut steps) = (index * 4 * lanes::<S>(), [splat(simd, factor); 4]);
        for (steps, x) in steps.iter_mut().zip(unsigned.steps::<S, 4>(simd, &x[start..])) {
            *steps *= x.to_float::<S::f32s>();
        }
        finisher.finish(simd, steps, addend.map(|addend| &addend[start..]), to);
    }
}

impl MemoryOrder {
    /// A result like the [`dense`](Self::dense) `x`, with the axes put back. `task` gets the position of an element,
    /// and the bytes of some from there on.
    fn map(&self, x: &Tensor, dtype: DType, task: &(dyn Fn(usize, &mut [u8]) + Sync)) -> Result<Tensor> {
        let size = dtype.size();
        let fill = |to: &mut [u8]| for_each_chunk(to, 2 * rows_per_task(1) * size, |at, to| task(at / size, to));
        self.restore(&filled(dtype, x.shape(), fill)?)
    }
}
