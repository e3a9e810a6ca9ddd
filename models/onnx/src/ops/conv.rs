//! Convolutions and their transposes, over any number of axes.

use sinew_ops_core::fusion::{Activation, Epilogue};
use sinew_ops_core::spatial::ConvOptions;
use sinew_ops_core::{Error, Result, Tensor};

use super::window::{self, Axis, Padding, Window};
use super::{Op, along, one, pad, sides};
use crate::attributes::Attributes;
use crate::plan::Kernel;

pub(super) const OPS: &[Op] =
    &[("Conv", 3, |attributes| conv(attributes, false)), ("ConvTranspose", 3, |attributes| conv(attributes, true))];

fn conv(attributes: &Attributes, is_transposed: bool) -> Result<Kernel> {
    let conv = Convolution::new(attributes, is_transposed)?;
    one(move |inputs| conv.run(&inputs.get(0)?, &inputs.get(1)?, Epilogue::new().bias(inputs.maybe(2)?.as_ref())))
}

#[derive(Clone)]
pub(crate) struct Convolution {
    window: Window,
    groups: usize,
    transposed: Option<Transposed>,
}

#[derive(Clone)]
struct Transposed {
    output_padding: Vec<usize>,
    output_shape: Vec<usize>,
}

impl Convolution {
    pub(crate) fn new(attributes: &Attributes, is_transposed: bool) -> Result<Self> {
        let mut transposed = None;
        if is_transposed {
            let output_padding = window::steps(attributes, "output_padding", 0)?;
            transposed =
                Some(Transposed { output_padding, output_shape: window::steps(attributes, "output_shape", 1)? });
        }
        Ok(Self { window: Window::new(attributes)?, groups: attributes.count("group")?.unwrap_or(1), transposed })
    }

    /// The channels of the result.
    pub(crate) fn outputs(&self, weight: &Tensor) -> Result<usize> {
        if self.transposed.is_some() { Ok(weight.size(1)?.saturating_mul(self.groups)) } else { weight.size(0) }
    }

    /// The residual may have any shape that broadcasts with the result.
    pub(crate) fn run(&self, x: &Tensor, weight: &Tensor, epilogue: Epilogue<'_>) -> Result<Tensor> {
        let mut axes = self.window.axes(sides(x)?, sides(weight)?)?;
        let outputs = match &self.transposed {
            Some(transposed) => transposed.place(&mut axes, self.window.padding)?,
            None => axes.iter().map(|axis| axis.outputs(false)).collect::<Result<_>>()?,
        };
        let shape = [&[x.shape()[0], self.outputs(weight)?], &outputs[..]].concat();
        with_any_residual(epilogue, &shape, &|epilogue| self.over(x, weight, &axes, &outputs, epilogue))
    }

    fn over(
        &self,
        x: &Tensor,
        weight: &Tensor,
        axes: &[Axis],
        outputs: &[usize],
        epilogue: Epilogue<'_>,
    ) -> Result<Tensor> {
        match (axes, outputs) {
            (&[axis], &[size]) => {
                let residual = epilogue.residual.map(|residual| residual.unsqueeze(2)).transpose()?;
                let epilogue = epilogue.residual(residual.as_ref());
                self.over(&x.unsqueeze(2)?, &weight.unsqueeze(2)?, &[Axis::SINGLE, axis], &[1, size], epilogue)?
                    .squeeze(2)
            }
            (&[down, across], &[height, width]) if self.transposed.is_some() => {
                self.transposed_images(x, weight, [down, across], [height, width], epilogue)
            }
            (&[down, across], _) => self.images(x, weight, [down, across], epilogue),
            _ => finish(self.volumes(x, weight, axes, outputs)?, epilogue),
        }
    }

    fn options(&self, axes: [Axis; 2]) -> ConvOptions {
        let options = ConvOptions::new().groups(self.groups);
        options.stride(axes.map(|axis| axis.stride)).dilation(axes.map(|axis| axis.dilation))
    }

    fn images(&self, x: &Tensor, weight: &Tensor, axes: [Axis; 2], epilogue: Epilogue<'_>) -> Result<Tensor> {
        let even = axes.map(|axis| axis.before.min(axis.after));
        let mut widths = vec![(0, 0); 2];
        widths.extend(axes.iter().zip(even).map(|(axis, even)| (axis.before - even, axis.after - even)));
        pad::with_constant(x, widths, 0.into())?.conv2d_with(weight, self.options(axes).padding(even), epilogue)
    }

    fn transposed_images(
        &self,
        x: &Tensor,
        weight: &Tensor,
        axes: [Axis; 2],
        outputs: [usize; 2],
        epilogue: Epilogue<'_>,
    ) -> Result<Tensor> {
        // What is left to add at the end, once both ends have lost what the start does.
        let extra = |nth: usize| {
            let even =
                full_size(&axes[nth]).checked_sub(axes[nth].before.saturating_mul(2)).filter(|&size| size > 0)?;
            outputs[nth].checked_sub(even).filter(|&extra| extra < axes[nth].stride)
        };
        if let (Some(down), Some(across)) = (extra(0), extra(1)) {
            let options = self.options(axes).padding(axes.map(|axis| axis.before)).output_padding([down, across]);
            return x.conv_transpose2d_with(weight, options, epilogue);
        }
        let full = x.conv_transpose2d(weight, None, self.options(axes))?;
        finish(crop(&crop(&full, 2, axes[0].before, outputs[0])?, 3, axes[1].before, outputs[1])?, epilogue)
    }

    /// Sums a convolution with one axis less for each tap along the first.
    fn volumes(&self, x: &Tensor, weight: &Tensor, axes: &[Axis], outputs: &[usize]) -> Result<Tensor> {
        let (depth, batch) = (axes[0], x.shape()[0]);
        let layers = |x: &Tensor, tap: usize| {
            let stacked = x.move_axis(2, 1)?.flatten(0, 1)?;
            let y = self.over(&stacked, &weight.at(2, tap)?, &axes[1..], &outputs[1..], Epilogue::new())?;
            y.reshape(y.meta().shape.splice(0, &[batch, x.shape()[2]]))?.move_axis(1, 2)
        };
        let mut widths = vec![(0, 0); x.rank()];
        widths[2] = (depth.before, depth.after);
        let padded = if self.transposed.is_some() { x.clone() } else { pad::with_constant(x, widths, 0.into())? };
        let term = |tap: usize| {
            let offset = tap * depth.dilation;
            if self.transposed.is_none() {
                let met = padded.slice_step(2, offset as isize.., depth.stride)?.narrow(2, 0, outputs[0])?;
                return layers(&met, tap);
            }
            let y = layers(x, tap)?;
            let targets = Tensor::iota(depth.size, x.device())?.mul(depth.stride)?.add(offset)?;
            let full = Tensor::zeros(y.meta().shape.with(2, full_size(&depth)), y.dtype(), y.device())?;
            crop(&full.index_add(&targets, &y, 2)?, 2, depth.before, outputs[0])
        };
        (1..depth.taps).try_fold(term(0)?, |sum, tap| sum.add(&term(tap)?))
    }
}

impl Transposed {
    /// The sizes of the result. It also sets how much is cut off before each axis.
    fn place(&self, axes: &mut [Axis], padding: Padding) -> Result<Vec<usize>> {
        let rank = axes.len();
        let wanted = self.output_shape.get(self.output_shape.len().wrapping_sub(rank)..).unwrap_or(&[]);
        if wanted.is_empty() != self.output_shape.is_empty() || ![0, rank].contains(&self.output_padding.len()) {
            return Err(Error::invalid(format!("`output_shape` or `output_padding` does not fit {rank} axes")));
        }
        let place = |(nth, axis): (usize, &mut Axis)| {
            let full = full_size(axis).saturating_add(self.output_padding.get(nth).copied().unwrap_or(0));
            let size = match (wanted.get(nth), padding) {
                (Some(&size), _) => size,
                (None, Padding::SameUpper | Padding::SameLower) => axis.size.saturating_mul(axis.stride),
                (None, _) => return full.saturating_sub(axis.before + axis.after),
            };
            let cut = full.saturating_sub(size);
            axis.before = if padding == Padding::SameUpper { cut / 2 } else { cut - cut / 2 };
            size
        };
        Ok(axes.iter_mut().enumerate().map(place).collect())
    }
}

/// The size of a transposed convolution from which nothing is cut off.
fn full_size(axis: &Axis) -> usize {
    axis.size.saturating_sub(1).saturating_mul(axis.stride).saturating_add(axis.reach())
}

/// `len` positions from `start` along `axis`, with zeros past the end.
fn crop(x: &Tensor, axis: usize, start: usize, len: usize) -> Result<Tensor> {
    let mut widths = vec![(0, 0); x.rank()];
    widths[axis].1 = start.saturating_add(len).saturating_sub(x.shape()[axis]);
    pad::with_constant(x, widths, 0.into())?.narrow(axis, start, len)
}

/// Does the steps of an epilogue one by one.
fn finish(mut y: Tensor, epilogue: Epilogue<'_>) -> Result<Tensor> {
    if let Some(scale) = epilogue.scale {
        y = y.mul(&along(scale, 1, y.rank())?)?;
    }
    if let Some(bias) = epilogue.bias {
        y = y.add(&along(bias, 1, y.rank())?)?;
    }
    if let Some(residual) = epilogue.residual {
        y = y.add(residual)?;
    }
    epilogue.activation.apply(&y)
}

/// Runs an op whose result has `shape`. A residual of another shape is added afterwards, so that it broadcasts.
pub(crate) fn with_any_residual(
    epilogue: Epilogue<'_>,
    shape: &[usize],
    run: &dyn Fn(Epilogue<'_>) -> Result<Tensor>,
) -> Result<Tensor> {
    match epilogue.residual {
        Some(residual) if residual.shape() != shape => {
            let y = run(epilogue.residual(None).activation(Activation::Identity))?;
            epilogue.activation.apply(&y.add(residual)?)
        }
        _ => run(epilogue),
    }
}
