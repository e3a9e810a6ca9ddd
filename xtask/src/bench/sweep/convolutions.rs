//! Convolutions of channels-last images, alone and with both gradients.

use sinew_ops_core::spatial::ConvOptions;
use sinew_ops_core::{Result, Tensor};

use super::Case;
use crate::bench::{Inputs, Step, step, value_and_vjp};

#[derive(Clone, Copy)]
struct Layer {
    images: usize,
    side: usize,
    channels: [usize; 2],
    taps: usize,
    stride: usize,
    dilation: usize,
    groups: usize,
    transposed: bool,
}

const fn layer(images: usize, side: usize, channels: [usize; 2], taps: usize) -> Layer {
    Layer { images, side, channels, taps, stride: 1, dilation: 1, groups: 1, transposed: false }
}

const LAYERS: &[Layer] = &[
    layer(4, 56, [64, 64], 3),
    layer(3, 53, [61, 67], 3),
    layer(1, 14, [256, 256], 3),
    layer(1, 7, [512, 512], 3),
    layer(4, 28, [32, 64], 5),
    layer(4, 56, [64, 256], 1),
    layer(4, 14, [1024, 256], 1),
    layer(4, 56, [96, 24], 1),
    Layer { stride: 2, ..layer(4, 56, [64, 128], 1) },
    Layer { stride: 2, ..layer(4, 56, [64, 128], 3) },
    Layer { dilation: 2, ..layer(2, 28, [128, 128], 3) },
    // Narrow channels.
    Layer { stride: 2, ..layer(1, 224, [3, 64], 7) },
    layer(32, 28, [1, 32], 3),
    layer(4, 64, [8, 8], 3),
    layer(4, 64, [16, 16], 3),
    layer(2, 64, [64, 3], 3),
    layer(2, 64, [64, 1], 3),
    // Groups.
    Layer { groups: 2, ..layer(4, 28, [128, 128], 3) },
    Layer { groups: 8, ..layer(4, 28, [128, 128], 3) },
    Layer { groups: 32, ..layer(4, 28, [256, 256], 3) },
    Layer { groups: 32, ..layer(2, 56, [128, 128], 3) },
    Layer { groups: 144, ..layer(2, 56, [144, 144], 3) },
    Layer { groups: 144, stride: 2, ..layer(2, 56, [144, 144], 3) },
    Layer { groups: 384, ..layer(4, 14, [384, 384], 7) },
    // Transposed.
    Layer { transposed: true, stride: 2, ..layer(4, 28, [128, 64], 2) },
    Layer { transposed: true, stride: 2, ..layer(4, 16, [128, 64], 4) },
    Layer { transposed: true, stride: 2, ..layer(4, 32, [64, 3], 4) },
];

pub(super) fn cases() -> Result<Vec<Case>> {
    [false, true].into_iter().flat_map(|gradient| LAYERS.iter().map(move |layer| layer.case(gradient))).collect()
}

impl Layer {
    fn options(&self) -> ConvOptions {
        let padding = (self.taps - 1) / 2 * self.dilation;
        ConvOptions::new().stride(self.stride).dilation(self.dilation).groups(self.groups).padding(padding)
    }

    fn name(&self, gradient: bool) -> String {
        let Self { images, side, channels: [inputs, outputs], taps, .. } = self;
        let settings = [("stride", self.stride), ("dilation", self.dilation), ("groups", self.groups)];
        let settings = settings.map(|(name, value)| if value > 1 { format!(" {name} {value}") } else { String::new() });
        let (kind, pass) =
            (if self.transposed { "conv_transpose" } else { "conv" }, if gradient { "_grad" } else { "" });
        format!("{kind}{pass} {images}x{side}x{side} {inputs}>{outputs} {taps}x{taps}{}", settings.concat())
    }

    fn case(self, gradient: bool) -> Result<Case> {
        let (Self { images, side, channels: [inputs, outputs], taps, .. }, passes) =
            (self, if gradient { 3 } else { 1 });
        let result_side = match self.transposed {
            true => side * self.stride,
            false => self.options().output_size("conv2d", [side; 2], [taps; 2])?[0],
        };
        let weights = inputs * outputs / self.groups * taps * taps;
        let elements = images * (side * side * inputs + result_side * result_side * outputs) + weights;
        Ok(Case {
            name: self.name(gradient),
            multiplications: passes * images * side.min(result_side).pow(2) * weights,
            elements: if gradient { 2 * elements } else { elements },
            prepare: Box::new(move |inputs| self.prepare(inputs, result_side, gradient)),
        })
    }

    fn prepare(self, inputs: &Inputs, result_side: usize, gradient: bool) -> Result<Step> {
        let images = |side, channels| inputs.normal(&[self.images, side, side, channels])?.permute([0, 3, 1, 2]);
        let [from, to] = self.channels;
        let [first, second] = if self.transposed { [from, to] } else { [to, from] };
        let mut argument =
            [images(self.side, from)?, inputs.normal(&[first, second / self.groups, self.taps, self.taps])?];
        let convolve = move |[x, weight]: &[Tensor; 2]| match self.transposed {
            true => x.conv_transpose2d(weight, None, self.options()),
            false => x.conv2d(weight, None, self.options()),
        };
        if !gradient {
            return step(move || convolve(&argument));
        }
        let cotangent = images(result_side, to)?;
        step(move || {
            // Write access drops the packed copies, as a step of an optimizer does.
            argument[1].as_slice_mut::<f32>()?;
            value_and_vjp(convolve, &argument, &cotangent)
        })
    }
}
