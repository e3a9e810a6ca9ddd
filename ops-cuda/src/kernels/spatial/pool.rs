//! Pooling, in the format that the images have.

use sinew_ops_core::extend::{Call, Derivatives, Meta};
use sinew_ops_core::internal::primitives::Pool2d;
use sinew_ops_core::{DType, Keep, Result, Tensor};

use super::format::Format;
use crate::kernels::{Gpu, Outputs, one};
use crate::launch;
use crate::toolkit::{Grid, Source};

static SOURCE: Source = Source::new("pool.cu", include_str!("pool.cu"));

/// One thread takes a window. The mean of a whole image with more pixels than this is a reduction instead.
const MOST_PIXELS: usize = 256;

/// What the kernels are told of one use of the op.
struct Pooling {
    gpu: Gpu,
    format: Format,
    max: bool,
    /// The dtype of positions.
    index: DType,
    axes: [[u64; 6]; 2],
    depth: usize,
}

impl Pooling {
    fn new(op: &Pool2d, gpu: Gpu, x: &Tensor, y: &Meta) -> Result<Option<Self>> {
        let axis = |axis: usize| {
            let [size, stride, padding, counts_padding] = match op {
                Pool2d::Max(it) | Pool2d::Average(it) => {
                    [it.kernel_size[axis], it.stride[axis], it.padding[axis], it.count_include_pad.into()]
                }
                Pool2d::Adaptive(_) => [0; 4],
                _ => return None,
            };
            let (side, count) = (x.shape()[2 + axis], y.shape[2 + axis]);
            (side.saturating_mul(count) < 1 << 62)
                .then(|| [side, count, size, stride, padding, counts_padding].map(|number| number as u64))
        };
        let (format, max) = (Format::of(x)?, matches!(op, Pool2d::Max(_)));
        let index = if x.len().max(y.len()) < 1 << 30 { DType::I32 } else { DType::I64 };
        let depth = if format == Format::ChannelsLast { x.size(1)? } else { 1 };
        Ok(axis(0).zip(axis(1)).map(|axes| Self { gpu, format, max, index, axes: axes.into(), depth }))
    }

    /// # Safety
    /// The tensors are in this format and have the shapes that the kernel expects, `count` elements are computed, and
    /// what the kernel writes may be written.
    unsafe fn run(&self, name: &str, count: usize, [to, which]: [Option<&Tensor>; 2], from: &Tensor) -> Result<()> {
        let Self { gpu, max, index, axes: [down, across], depth, .. } = self;
        let kernel = gpu.kernel(&SOURCE, format_args!("{name}<{}, {index}, {max}>", from.dtype()))?;
        // SAFETY: the caller's promise is the kernel's need.
        unsafe { launch!(kernel, Grid::for_each(count), to, which, from, count, down, across, *depth) }
    }
}

pub(crate) fn forward(op: &Pool2d, gpu: Gpu, inputs: &[&Tensor], outputs: &[Meta]) -> Outputs {
    if *op == Pool2d::Adaptive([1, 1]) && inputs[0].len() > MOST_PIXELS * outputs[0].len() {
        return one(inputs[0].mean(Keep([2, 3]))?);
    }
    let Some(pooling) = Pooling::new(op, gpu, inputs[0], &outputs[0])? else { return Ok(None) };
    let (x, y) = (pooling.format.arrange(gpu, inputs[0])?, pooling.format.empty(gpu, &outputs[0])?);
    // SAFETY: these are the op's input and output, and `y` is new.
    unsafe { pooling.run("pool", y.len(), [Some(&y), None], &x)? };
    one(y)
}

pub(crate) fn backward(
    op: &Pool2d,
    gpu: Gpu,
    call: &Call<'_>,
    cotangents: &[Option<Tensor>],
    _: &[bool],
) -> Result<Option<Derivatives>> {
    let ([x], [Some(dy)]) = (call.inputs, cotangents) else { return Ok(None) };
    let Some(pooling) = Pooling::new(op, gpu, x, dy.meta())? else { return Ok(None) };
    let which = pooling.max.then(|| gpu.empty(&dy.meta().with_dtype(pooling.index))).transpose()?;
    let (dy, dx) = (pooling.format.arrange(gpu, dy)?, pooling.format.empty(gpu, x.meta())?);
    // SAFETY: `which` has a position for each element of `dy`, and it and `dx` are new.
    unsafe {
        if pooling.max {
            pooling.run("pool", dy.len(), [None, which.as_ref()], &pooling.format.arrange(gpu, x)?)?;
        }
        pooling.run("collect", dx.len(), [Some(&dx), which.as_ref()], &dy)?;
    }
    Ok(Some(vec![Some(dx)]))
}
