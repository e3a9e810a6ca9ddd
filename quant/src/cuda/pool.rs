//! Pooling.

use sinew_ops_core::extend::Meta;
use sinew_ops_core::internal::primitives::Pool2d;
use sinew_ops_core::{Result, Tensor};
use sinew_ops_cuda::launch;
use sinew_ops_cuda::toolkit::{Grid, Source};

use super::{Gpu, aligned, bytes, finish, held, source, stored_as};
use crate::operations::pool::Pool;

static SOURCE: Source = source!("pool.cu");

/// `None` leaves a kind of window that has no kernel to the decomposition.
pub(crate) fn pool(gpu: Gpu, op: &Pool, x: &Tensor, output: &Meta) -> Result<Option<Tensor>> {
    let (options, maximum) = match op.windows {
        Pool2d::Max(options) => (Some(options), true),
        Pool2d::Average(options) => (Some(options), false),
        Pool2d::Adaptive(_) => (None, false),
        _ => return Ok(None),
    };
    let [rows, columns] = [0, 1].map(|side| {
        let [window, stride, padding, count_padding] = options.map_or([0; 4], |given| {
            [given.kernel_size[side], given.stride[side], given.padding[side], given.count_include_pad.into()]
        });
        [x.shape()[2 + side], output.shape[2 + side], window, stride, padding, count_padding].map(|word| word as u64)
    });
    let (images, held) = (output.shape[0], held(output.shape[1]));
    let (x, packs) = (aligned(gpu, &x.permute([0, 2, 3, 1])?)?, output.shape[1] / held);
    let y = gpu.empty(&output.with_shape([0, 2, 3, 1].map(|axis| output.shape[axis])))?;
    let kernel = gpu.kernel(&SOURCE, format_args!("pool<{}, {held}, {maximum}>", stored_as(y.dtype())))?;
    let (grid, factor) = (Grid::for_each(y.len() / held), op.finish.factor(op.input.scales()[0].into()));
    // SAFETY: both tensors are aligned, channels last and of these sizes. Windows are cut to the image, and `y` is new.
    unsafe {
        launch!(kernel, grid, &y, &x, images, packs, &rows, &columns, &bytes(&op.input), factor, &finish(&op.finish))?
    };
    y.permute([0, 3, 1, 2]).map(Some)
}
