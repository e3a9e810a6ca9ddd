//! The convolutions that users call.

use super::ConvOptions;
use super::conv_rules::{Conv, ConvGeometry, ConvRole};
use crate::fusion::{Epilogue, rules};
use crate::{Error, Result, Tensor};

/// # Convolution
///
/// As in other neural-network libraries, the kernel isn't flipped. A bias is `[outputs]` or `[1, outputs, 1, 1]`.
/// A weight that is used again unchanged is packed for the processor once, and the packed copy lives with it.
impl Tensor {
    /// Convolves `[batch, inputs, length]` with a weight of `[outputs, inputs / groups, taps]`.
    /// Give each option as one number.
    pub fn conv1d(&self, weight: &Self, bias: Option<&Self>, options: ConvOptions) -> Result<Self> {
        self.conv1d_with(weight, options, Epilogue::new().bias(bias))
    }

    /// [`conv1d`](Self::conv1d) and the steps that follow it, in one kernel.
    pub fn conv1d_with(&self, weight: &Self, options: ConvOptions, epilogue: Epilogue<'_>) -> Result<Self> {
        const OP: &str = "conv1d";
        check_channels(OP, 3, false, self, weight, options.groups)?;
        let ConvOptions { stride, padding, dilation, .. } = options;
        for (argument, pair) in [("stride", stride), ("padding", padding), ("dilation", dilation)] {
            if pair[0] != pair[1] {
                return Err(Error::argument(OP, argument, "one number", pair));
            }
        }
        let options = options.stride([1, stride[1]]).padding([0, padding[1]]).dilation([1, dilation[1]]);
        let residual = epilogue.residual.map(|residual| residual.unsqueeze(-2)).transpose()?;
        let epilogue = epilogue.residual(residual.as_ref());
        convolve(OP, &self.unsqueeze(2)?, &weight.unsqueeze(2)?, options, epilogue)?.squeeze(2)
    }

    /// Convolves `[batch, inputs, height, width]` with a weight of `[outputs, inputs / groups, height, width]`.
    pub fn conv2d(&self, weight: &Self, bias: Option<&Self>, options: ConvOptions) -> Result<Self> {
        self.conv2d_with(weight, options, Epilogue::new().bias(bias))
    }

    /// [`conv2d`](Self::conv2d) and the steps that follow it, in one kernel.
    pub fn conv2d_with(&self, weight: &Self, options: ConvOptions, epilogue: Epilogue<'_>) -> Result<Self> {
        check_channels("conv2d", 4, false, self, weight, options.groups)?;
        convolve("conv2d", self, weight, options, epilogue)
    }

    /// The transpose of [`conv2d`](Self::conv2d), which a stride makes enlarge the image. The weight is
    /// `[inputs, outputs / groups, height, width]`. A side of `n` becomes
    /// `(n - 1) * stride - 2 * padding + dilation * (taps - 1) + 1 + output_padding`.
    pub fn conv_transpose2d(&self, weight: &Self, bias: Option<&Self>, options: ConvOptions) -> Result<Self> {
        self.conv_transpose2d_with(weight, options, Epilogue::new().bias(bias))
    }

    /// [`conv_transpose2d`](Self::conv_transpose2d) and the steps that follow it, in one kernel.
    pub fn conv_transpose2d_with(&self, weight: &Self, options: ConvOptions, epilogue: Epilogue<'_>) -> Result<Self> {
        const OP: &str = "conv_transpose2d";
        check_channels(OP, 4, true, self, weight, options.groups)?;
        let (output, kernel) = (size(self), size(weight));
        let geometry = ConvGeometry::new(options, options.transposed_size(OP, output, kernel)?, kernel, output);
        run(Conv::new(OP, ConvRole::Image, geometry), self, weight, epilogue)
    }
}

fn size(x: &Tensor) -> [usize; 2] {
    [x.shape()[2], x.shape()[3]]
}

fn convolve(op: &'static str, x: &Tensor, w: &Tensor, options: ConvOptions, epilogue: Epilogue<'_>) -> Result<Tensor> {
    let (image, kernel) = (size(x), size(w));
    let geometry = ConvGeometry::new(options, image, kernel, options.output_size(op, image, kernel)?);
    run(Conv::new(op, ConvRole::Output, geometry), x, w, epilogue)
}

fn run(op: Conv, x: &Tensor, weight: &Tensor, epilogue: Epilogue<'_>) -> Result<Tensor> {
    let vector = |given: Option<&Tensor>| match given.map(Tensor::shape) {
        Some([1, _, 1, 1] | [1, _, 1]) => given.map(|given| given.flatten(0, -1)).transpose(),
        _ => Ok(given.cloned()),
    };
    let (scale, bias) = (vector(epilogue.scale)?, vector(epilogue.bias)?);
    rules::run(&op, x, weight, epilogue.scale(scale.as_ref()).bias(bias.as_ref()))
}

fn check_channels(op: &str, rank: usize, transposed: bool, x: &Tensor, weight: &Tensor, groups: usize) -> Result<()> {
    let (image, kernel) = if rank == 3 { ("length", "taps") } else { ("height, width", "height, width") };
    if x.rank() != rank {
        return Err(Error::argument(op, "x", format_args!("shape [batch, channels, {image}]"), x.shape()));
    }
    let inputs = x.shape()[1];
    if groups == 0 || !inputs.is_multiple_of(groups) {
        return Err(Error::argument(op, "groups", format_args!("a divisor of the {inputs} input channels"), groups));
    }
    let (axis, size) = if transposed { (0, inputs) } else { (1, inputs / groups) };
    if weight.rank() != rank || weight.shape()[axis] != size {
        let channels = if transposed { format!("{size}, outputs / groups") } else { format!("outputs, {size}") };
        let expected = format_args!("shape [{channels}, {kernel}] for an input of {inputs} channels");
        return Err(Error::argument(op, "weight", expected, weight.shape()));
    }
    let outputs = weight.shape()[0];
    if !outputs.is_multiple_of(groups) {
        return Err(Error::argument(op, "groups", format_args!("a divisor of the {outputs} output channels"), groups));
    }
    Ok(())
}
