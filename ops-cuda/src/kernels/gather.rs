//! Reading elements and slices by position.

use sinew_ops_core::Tensor;
use sinew_ops_core::extend::{Meta, Primitive};
use sinew_ops_core::internal::primitives::{Gather, Take};

use super::copy::unit;
use super::{Gpu, Outputs, around, one};
use crate::launch;
use crate::toolkit::{Grid, Source};

static SOURCE: Source = Source::new("gather.cu", include_str!("gather.cu"));

pub(super) fn take(op: &Take, gpu: Gpu, inputs: &[&Tensor], outputs: &[Meta]) -> Outputs {
    read(gpu, op.name(), op.axis, inputs, &outputs[0], false)
}

pub(super) fn gather(op: &Gather, gpu: Gpu, inputs: &[&Tensor], outputs: &[Meta]) -> Outputs {
    read(gpu, op.name(), op.axis, inputs, &outputs[0], true)
}

fn read(gpu: Gpu, op: &'static str, axis: usize, inputs: &[&Tensor], output: &Meta, each: bool) -> Outputs {
    let ([outer, size, inner], bytes) = (around(inputs[0].shape(), axis), output.dtype.size());
    let (x, positions) = (inputs[0].contiguous()?, gpu.positions(op, "index", inputs[1], size)?);
    let (name, unit_bytes) = unit([(if each { bytes } else { inner * bytes }) as u64, gpu.address(&x)?]);
    let (y, count) = (gpu.empty(output)?, output.len() / (outer * inner));
    let [total, inner] = [output.len(), inner].map(|elements| elements * bytes / unit_bytes);
    let index = if total.max(size) < 1 << 31 { "u32" } else { "u64" };
    let kernel = gpu.kernel(&SOURCE, format_args!("gather<{name}, {index}, {each}>"))?;
    // SAFETY: the positions are in range, the unit divides a slice and the address of `x`, and `y` is new.
    unsafe { launch!(kernel, Grid::for_each(total), &y, &x, &positions, total, size, count, inner)? };
    one(y)
}
