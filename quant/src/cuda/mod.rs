//! CUDA kernels. Like those of the CPU they keep images channels last, and they give the same bytes.

mod elementwise;
mod pool;
mod product;

use sinew_ops_core::extend::apply_one;
use sinew_ops_core::internal::primitives::Compact;
use sinew_ops_core::{DType, Result, Tensor};
use sinew_ops_cuda::Cuda;

pub(crate) use self::elementwise::{quantize, rescale};
pub(crate) use self::pool::pool;
pub(crate) use self::product::product;
use crate::operations::finish::Finish;
use crate::{Activation, QDType, Quantization};

type Gpu = &'static Cuda;

macro_rules! source {
    ($file:literal) => {
        sinew_ops_cuda::toolkit::Source::new($file, include_str!($file))
            .with_header("finish.cuh", include_str!("finish.cuh"))
    };
}
use source;

/// The kernels' `Bytes`.
fn bytes(quantization: &Quantization) -> [u64; 1] {
    let flip = if quantization.dtype() == QDType::QInt8 { 0x80 } else { 0 };
    [pair(flip.into(), (quantization.zero_point() as u8 ^ flip).into())]
}

/// The kernels' `Finish`.
fn finish(finish: &Finish) -> [u64; 4] {
    let (addend, output) = (finish.addend.as_ref(), finish.output.as_ref());
    let floats = |first: f32, second: f32| pair(first.to_bits(), second.to_bits());
    let [low, high] = output.map_or([f32::NEG_INFINITY, f32::INFINITY], |to| to.steps().map(|end| end as f32));
    let addend_factor = addend.map_or(0.0, |addend| finish.factor(addend.scales()[0].into()) as f32);
    [
        addend.map_or(0, |addend| bytes(addend)[0]),
        floats(addend_factor, if finish.activation == Activation::HardSwish { finish.step() } else { 0.0 }),
        floats(if finish.activation == Activation::Relu { 0.0 } else { low }, high),
        pair(output.map_or(0, Quantization::zero_point) as u32, 0),
    ]
}

/// Two fields of 32 bits.
fn pair(first: u32, second: u32) -> u64 {
    u64::from(second) << 32 | u64::from(first)
}

/// Kernels write both 8-bit dtypes as `u8`.
fn stored_as(dtype: DType) -> DType {
    if dtype == DType::I8 { DType::U8 } else { dtype }
}

/// `x` contiguous, at an address that suits the widest loads.
fn aligned(gpu: Gpu, x: &Tensor) -> Result<Tensor> {
    let x = x.contiguous()?;
    if gpu.address(&x)?.is_multiple_of(32) { Ok(x) } else { apply_one(&Compact, &[&x]) }
}

/// How many of `count` neighbours one thread takes.
fn held(count: usize) -> usize {
    if count.is_multiple_of(8) { 8 } else { 1 }
}
