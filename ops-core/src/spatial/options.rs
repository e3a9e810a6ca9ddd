//! How a kernel or a window moves over an image.

use crate::{Error, Result};

/// The largest stride, padding, dilation or pooling window.
pub const MAX_STEP: usize = 1 << 20;

/// `[height, width]`, or one number for both.
pub trait Pair {
    /// The two numbers.
    fn pair(self) -> [usize; 2];
}

impl Pair for usize {
    fn pair(self) -> [usize; 2] {
        [self; 2]
    }
}

impl Pair for [usize; 2] {
    fn pair(self) -> [usize; 2] {
        self
    }
}

/// The options of a convolution. Pairs are `[height, width]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[must_use]
pub struct ConvOptions {
    /// The distance between the positions of the kernel.
    pub stride: [usize; 2],
    /// The zeros on each side of the input. A transposed convolution cuts this much off its output.
    pub padding: [usize; 2],
    /// The distance between the kernel's taps.
    pub dilation: [usize; 2],
    /// Into how many groups the channels fall. An output channel sees only the input channels of its group.
    pub groups: usize,
    /// Extra rows and columns at the end of the output of a transposed convolution.
    pub output_padding: [usize; 2],
}

impl Default for ConvOptions {
    fn default() -> Self {
        Self::new()
    }
}

impl ConvOptions {
    /// Stride 1, no padding, no dilation and one group.
    pub const fn new() -> Self {
        Self { stride: [1; 2], padding: [0; 2], dilation: [1; 2], groups: 1, output_padding: [0; 2] }
    }

    /// Sets the stride.
    pub fn stride(self, stride: impl Pair) -> Self {
        Self { stride: stride.pair(), ..self }
    }

    /// Sets the padding.
    pub fn padding(self, padding: impl Pair) -> Self {
        Self { padding: padding.pair(), ..self }
    }

    /// Sets the dilation.
    pub fn dilation(self, dilation: impl Pair) -> Self {
        Self { dilation: dilation.pair(), ..self }
    }

    /// Sets the number of groups. One per input channel makes a depthwise convolution.
    pub fn groups(self, groups: usize) -> Self {
        Self { groups, ..self }
    }

    /// Sets the output padding, which must be less than the stride or the dilation.
    pub fn output_padding(self, output_padding: impl Pair) -> Self {
        Self { output_padding: output_padding.pair(), ..self }
    }

    /// The height and width that a `kernel` makes of an `image`, or an error of `op`.
    pub fn output_size(&self, op: &str, image: [usize; 2], kernel: [usize; 2]) -> Result<[usize; 2]> {
        let reach = self.reach(op, kernel)?;
        if self.output_padding != [0; 2] {
            let expected = "0, as only a transposed convolution has any";
            return Err(Error::argument(op, "output_padding", expected, self.output_padding));
        }
        let padded = [0, 1].map(|axis| image[axis].saturating_add(2 * self.padding[axis]));
        if reach[0] > padded[0] || reach[1] > padded[1] {
            let expected = format_args!("a kernel that fits the padded input of size {padded:?}");
            return Err(Error::argument(op, "weight", expected, format_args!("one that spans {reach:?}")));
        }
        Ok([0, 1].map(|axis| (padded[axis] - reach[axis]) / self.stride[axis] + 1))
    }

    pub(super) fn transposed_size(&self, op: &str, input: [usize; 2], kernel: [usize; 2]) -> Result<[usize; 2]> {
        let reach = self.reach(op, kernel)?;
        let limits = [0, 1].map(|axis| self.stride[axis].max(self.dilation[axis]));
        if self.output_padding[0] >= limits[0] || self.output_padding[1] >= limits[1] {
            let expected = format_args!("less than {limits:?}, the larger of stride and dilation");
            return Err(Error::argument(op, "output_padding", expected, self.output_padding));
        }
        if input.contains(&0) {
            return Err(Error::argument(op, "x", "at least one pixel", format_args!("size {input:?}")));
        }
        let full = [0, 1].map(|axis| (input[axis] - 1) * self.stride[axis] + reach[axis] + self.output_padding[axis]);
        if full[0] <= 2 * self.padding[0] || full[1] <= 2 * self.padding[1] {
            let expected = format_args!("less than half of the output size {full:?}");
            return Err(Error::argument(op, "padding", expected, self.padding));
        }
        Ok([0, 1].map(|axis| full[axis] - 2 * self.padding[axis]))
    }

    /// Checks the options, and gives the distance from a kernel's first tap to just past its last.
    fn reach(&self, op: &str, kernel: [usize; 2]) -> Result<[usize; 2]> {
        expect_steps(op, "stride", self.stride, 1)?;
        expect_steps(op, "padding", self.padding, 0)?;
        expect_steps(op, "dilation", self.dilation, 1)?;
        if kernel.contains(&0) {
            return Err(Error::argument(op, "weight", "a kernel with at least one tap", kernel));
        }
        Ok([0, 1].map(|axis| (kernel[axis] - 1).saturating_mul(self.dilation[axis]).saturating_add(1)))
    }
}

/// The options of max and average pooling. Pairs are `[height, width]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[must_use]
pub struct PoolOptions {
    /// The size of a window.
    pub kernel_size: [usize; 2],
    /// The distance between windows.
    pub stride: [usize; 2],
    /// How far windows reach past each side of the image: at most half their size.
    pub padding: [usize; 2],
    /// Whether a last window that doesn't fit is kept, provided that it starts inside the image.
    pub ceil_mode: bool,
    /// Whether an average counts the padding among its cells.
    pub count_include_pad: bool,
}

impl PoolOptions {
    /// Windows that lie side by side, without padding.
    pub fn new(kernel_size: impl Pair) -> Self {
        let kernel_size = kernel_size.pair();
        Self { kernel_size, stride: kernel_size, padding: [0; 2], ceil_mode: false, count_include_pad: true }
    }

    /// Sets the stride.
    pub fn stride(self, stride: impl Pair) -> Self {
        Self { stride: stride.pair(), ..self }
    }

    /// Sets the padding.
    pub fn padding(self, padding: impl Pair) -> Self {
        Self { padding: padding.pair(), ..self }
    }

    /// Sets whether the output size is rounded up.
    pub fn ceil_mode(self, ceil_mode: bool) -> Self {
        Self { ceil_mode, ..self }
    }

    /// Sets whether an average counts the padding, as it does by default.
    pub fn count_include_pad(self, count_include_pad: bool) -> Self {
        Self { count_include_pad, ..self }
    }

    /// The height and width that pooling makes of an `image`, or an error of `op`.
    pub fn output_size(&self, op: &str, image: [usize; 2]) -> Result<[usize; 2]> {
        let Self { kernel_size, stride, padding, .. } = *self;
        expect_steps(op, "kernel_size", kernel_size, 1)?;
        expect_steps(op, "stride", stride, 1)?;
        if padding[0] > kernel_size[0] / 2 || padding[1] > kernel_size[1] / 2 {
            let expected = format_args!("at most half of the window {kernel_size:?}");
            return Err(Error::argument(op, "padding", expected, padding));
        }
        let padded = [0, 1].map(|axis| image[axis].saturating_add(2 * padding[axis]));
        let count = |axis: usize| {
            let slack = if self.ceil_mode { stride[axis] - 1 } else { 0 };
            let windows = padded[axis].saturating_add(slack).checked_sub(kernel_size[axis])? / stride[axis] + 1;
            Some(windows.min((padded[axis] - padding[axis]).div_ceil(stride[axis])))
        };
        count(0).zip(count(1)).map(<[usize; 2]>::from).ok_or_else(|| {
            let expected = format_args!("a window that fits the padded input of size {padded:?}");
            Error::argument(op, "kernel_size", expected, kernel_size)
        })
    }
}

fn expect_steps(op: &str, argument: &str, steps: [usize; 2], least: usize) -> Result<()> {
    if steps.iter().all(|step| (least..=MAX_STEP).contains(step)) {
        return Ok(());
    }
    Err(Error::argument(op, argument, format_args!("numbers from {least} to 2^20"), steps))
}
