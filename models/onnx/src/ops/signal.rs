//! Fourier transforms, as products with their basis, and windows.

use std::f64::consts::TAU;

use sinew_layers::cpu;
use sinew_ops_core::{DType, Error, Result, Tensor};

use super::{Op, axis_in, dims, one, size};
use crate::attributes::{Attributes, unsupported};
use crate::plan::Kernel;

pub(super) const OPS: &[Op] = &[
    ("DFT", 3, dft),
    ("STFT", 4, stft),
    ("HannWindow", 1, |attributes| window(attributes, [0.5, 0.5, 0.0])),
    ("BlackmanWindow", 1, |attributes| window(attributes, [0.42, 0.5, 0.08])),
    ("HammingWindow", 1, |attributes| {
        let [alpha, beta] = if attributes.opset < 29 { [25.0 / 46.0, 21.0 / 46.0] } else { [0.54, 0.46] };
        window(attributes, [attributes.float_or("alpha", alpha)?, attributes.float_or("beta", beta)?, 0.0])
    }),
];

/// The basis takes memory in the square of this.
const MAX_LENGTH: usize = 1 << 13;

/// Transforms `[…, time, 1 or 2]` into `[…, frequencies, 2]`. The signal is cut or padded to `length`.
fn transform(x: &Tensor, length: usize, is_one_sided: bool) -> Result<Tensor> {
    if !(1..=MAX_LENGTH).contains(&length) {
        return Err(Error::invalid(format!("a length of {length} is not supported: the most is {MAX_LENGTH}")));
    }
    let steps = x.size(-2)?.min(length);
    let frequencies = if is_one_sided { length / 2 + 1 } else { length };
    let iota = |count| Tensor::iota(count, x.device());
    let turns = iota(steps)?.unsqueeze(1)?.mul(&iota(frequencies)?)?.remainder(length)?;
    let angles = iota(length)?.cast(DType::F64)?.mul(-TAU / length as f64)?;
    let (cos, sin) = (angles.cos()?.take(&turns, 0)?, angles.sin()?.take(&turns, 0)?);
    let rows = [Tensor::stack(&[&cos, &sin], -1)?, Tensor::stack(&[&sin.neg()?, &cos], -1)?];
    let basis = Tensor::stack(&rows, 1)?.narrow(1, 0, x.size(-1)?)?.flatten(2, 3)?.flatten(0, 1)?;
    let y = x.narrow(-2, 0, steps)?.cast(DType::F64)?.flatten(-2, -1)?.matmul(&basis)?;
    y.reshape(y.meta().shape.splice(y.rank() - 1, &[frequencies, 2]))?.cast(x.dtype())
}

fn dft(attributes: &Attributes) -> Result<Kernel> {
    let is_one_sided = attributes.flag("onesided", false)?;
    if attributes.flag("inverse", false)? {
        return Err(unsupported("inverse", 1));
    }
    let axis = attributes.int_or("axis", if attributes.opset < 20 { 1 } else { -2 })?;
    one(move |inputs| {
        let x = inputs.get(0)?;
        let axis = axis_in(inputs.int_or(2, axis)?, x.rank())?;
        let length = size("dft_length", inputs.int_or(1, x.shape()[axis] as i64)?)?;
        transform(&x.move_axis(axis, -2)?, length, is_one_sided)?.move_axis(-2, axis)
    })
}

fn stft(attributes: &Attributes) -> Result<Kernel> {
    let is_one_sided = attributes.flag("onesided", true)?;
    one(move |inputs| {
        let given = inputs.get(0)?;
        let signal = if given.rank() == 2 { given.unsqueeze(2)? } else { given };
        let [_, samples, _] = dims(&signal)?;
        let window = inputs.maybe(2)?;
        let length = size("frame_length", inputs.int_or(3, window.as_ref().map_or(samples, Tensor::len) as i64)?)?;
        let hop = size("frame_step", inputs.int(1)?)?;
        let Some(last) = samples.checked_sub(length).and_then(|room| room.checked_div(hop)) else {
            return Err(Error::invalid(format!("{samples} samples give no frames of {length}, {hop} apart")));
        };
        let starts = Tensor::iota(last + 1, signal.device())?.mul(hop)?.unsqueeze(1)?;
        let mut frames = signal.take(&starts.add(&Tensor::iota(length, signal.device())?)?, 1)?;
        if let Some(window) = window {
            frames = frames.mul(&window.unsqueeze(1)?)?;
        }
        transform(&frames, length, is_one_sided)
    })
}

/// A sum of cosines with these `factors` and alternating signs.
fn window(attributes: &Attributes, [first, second, third]: [f64; 3]) -> Result<Kernel> {
    let dtype = attributes.dtype("output_datatype")?.unwrap_or(DType::F32);
    let shortfall = if attributes.flag("periodic", true)? { 0.0 } else { 1.0 };
    one(move |inputs| {
        let length = size("size", inputs.int(0)?)?;
        let angles = Tensor::iota(length, cpu())?.cast(DType::F64)?.mul(TAU / (length as f64 - shortfall))?;
        formula!(|x, a, b, c| a - b * x.cos() + c * (x * 2.0).cos(); &angles, first, second, third)?.cast(dtype)
    })
}
