//! Constants, ranges and random bits.

use sinew_ops_core::Tensor;
use sinew_ops_core::extend::Meta;
use sinew_ops_core::internal::primitives::{Fill, Iota, Threefry};

use super::program::{Place, assign, bits};
use super::{Gpu, Outputs, one};
use crate::launch;
use crate::toolkit::{Grid, Source};

static SOURCE: Source = Source::new("generate.cu", include_str!("generate.cu"));

pub(super) fn fill(op: &Fill, gpu: Gpu, _: &[&Tensor], _: &[Meta]) -> Outputs {
    let (y, value) = (gpu.empty(&op.meta)?, Place::Number(bits(op.value, op.meta.dtype)));
    // SAFETY: `y` is new.
    unsafe { assign(gpu, Place::of(gpu, &y, y.shape())?, value, y.shape(), y.dtype())? };
    one(y)
}

pub(super) fn iota(_: &Iota, gpu: Gpu, _: &[&Tensor], outputs: &[Meta]) -> Outputs {
    let (y, kernel) = (gpu.empty(&outputs[0])?, gpu.kernel(&SOURCE, "iota")?);
    // SAFETY: `y` is new, and holds that many `i64`.
    unsafe { launch!(kernel, Grid::for_each(y.len()), &y, y.len())? };
    one(y)
}

pub(super) fn threefry(op: &Threefry, gpu: Gpu, inputs: &[&Tensor], outputs: &[Meta]) -> Outputs {
    let (keys, y, kernel) = (inputs[0].contiguous()?, gpu.empty(&outputs[0])?, gpu.kernel(&SOURCE, "threefry")?);
    let words = y.len() / keys.len() * op.dtype.size() / 4;
    // SAFETY: `y` is new, and holds `words` words for each key.
    unsafe { launch!(kernel, Grid::for_each(keys.len() * words.div_ceil(2)), &y, &keys, keys.len(), words, op.first)? };
    one(y)
}
