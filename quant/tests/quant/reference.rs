//! Inputs, and the ops as plain loops.

use sinew_ops_core::spatial::ConvOptions;
use sinew_ops_core::{Key, Literal, Tensor};
use sinew_quant::{Activation, QDType, QTensor, Quantization};
use sinew_testkit::{Dice, device, scattered, tensor, values};

/// The most terms in a sum. Each can reach 255 × 128, so one more could overflow `i32`.
pub(crate) const MAX_TERMS: usize = 65_793;
pub(crate) const BYTES: [QDType; 2] = [QDType::QInt8, QDType::QUInt8];
pub(crate) const ACTIVATIONS: [Activation; 3] = [Activation::Identity, Activation::Relu, Activation::HardSwish];

pub(crate) fn scaled(dtype: QDType, scale: f32, zero_point: i32) -> Quantization {
    Quantization::new(dtype, scale, zero_point).unwrap()
}

pub(crate) fn codes(literal: impl Literal, quantization: &Quantization) -> QTensor {
    QTensor::new(tensor(literal), quantization.clone()).unwrap()
}

pub(crate) fn constant(shape: &[usize], code: i32, quantization: &Quantization) -> QTensor {
    let all = Tensor::full(shape, code, quantization.dtype().storage(), device());
    QTensor::new(all.unwrap(), quantization.clone()).unwrap()
}

/// Either 8-bit dtype with any zero point, and a scale within a factor of 2 of `scale`.
pub(crate) fn any_bytes(dice: &mut Dice, scale: f32) -> Quantization {
    let dtype = dice.pick(&BYTES);
    scaled(dtype, scale * (1.0 + dice.below(100) as f32 / 100.0), dtype.range().start() + dice.below(256) as i32)
}

/// Codes from the whole range of a byte, or `i32` of about a sum's size.
pub(crate) fn random(dice: &mut Dice, shape: &[usize], quantization: &Quantization) -> QTensor {
    let (count, low) = match quantization.dtype() {
        QDType::QInt32 => (20_000, -10_000),
        dtype => (256, *dtype.range().start()),
    };
    let drawn = Key::new(dice.roll(), device()).and_then(|key| key.integers(count, shape)?.add(low)).unwrap();
    QTensor::new(drawn.cast(quantization.dtype().storage()).unwrap(), quantization.clone()).unwrap()
}

/// The same tensor in some other layout: reversed, with gaps, or with the second axis last.
pub(crate) fn rearranged(dice: &mut Dice, x: &QTensor) -> QTensor {
    let view = match dice.below(5) {
        0 => x.values().contiguous(),
        1 => scattered(x.values(), dice.below(2) == 0),
        _ if x.shape().len() < 2 => Ok(x.values().clone()),
        _ => x.values().move_axis(1, -1).and_then(|last| last.contiguous()?.move_axis(-1, 1)),
    };
    QTensor::new(view.unwrap(), x.quantization().clone()).unwrap()
}

pub(crate) fn centred(x: &QTensor) -> Vec<f64> {
    values(x.values()).into_iter().map(|code| code - f64::from(x.quantization().zero_point())).collect()
}

pub(crate) fn real(x: &QTensor) -> Vec<f64> {
    centred(x).into_iter().map(|steps| steps * f64::from(x.quantization().scales()[0])).collect()
}

pub(crate) fn activate(activation: Activation, y: f64) -> f64 {
    match activation {
        Activation::Relu => y.max(0.0),
        Activation::HardSwish => y * (y + 3.0).clamp(0.0, 6.0) / 6.0,
        _ => y,
    }
}

/// Asserts that each code is the nearest to its real value, but for near ties that `f32` cannot tell apart.
#[track_caller]
pub(crate) fn assert_nearest(name: &str, got: &QTensor, want: &[f64]) {
    let (to, got) = (got.quantization(), values(got.values()));
    let (low, high) = to.dtype().range().into_inner();
    assert_eq!(got.len(), want.len(), "{name}");
    for (at, (got, want)) in got.iter().zip(want).enumerate() {
        let want = (want / f64::from(to.scales()[0]) + f64::from(to.zero_point())).clamp(low.into(), high.into());
        assert!((got - want).abs() < 0.5005, "{name}: element {at} is {got}, not {want}");
    }
}

/// The exact sums of a convolution in NCHW, without a bias.
pub(crate) fn sums(x: &QTensor, weight: &QTensor, options: ConvOptions) -> Vec<f64> {
    let (&[batch, channels, height, width], &[outputs, seen, rows, columns]) = (x.shape(), weight.shape()) else {
        panic!("expected NCHW");
    };
    let [down, across] = options.output_size("reference", [height, width], [rows, columns]).unwrap();
    let (x, weight, mut sums) = (centred(x), centred(weight), vec![0.0; batch * outputs * down * across]);
    let source = |axis: usize, at: usize, tap: usize, side: usize| {
        (at * options.stride[axis] + tap * options.dilation[axis])
            .checked_sub(options.padding[axis])
            .filter(|&at| at < side)
    };
    for (index, sum) in sums.iter_mut().enumerate() {
        let (image, output) = (index / (outputs * down * across), index / (down * across) % outputs);
        let first = image * channels + output / (outputs / options.groups) * seen;
        for tap in 0..rows * columns {
            let row = source(0, index / across % down, tap / columns, height);
            let Some((row, column)) = row.zip(source(1, index % across, tap % columns, width)) else { continue };
            for channel in 0..seen {
                *sum += x[((first + channel) * height + row) * width + column]
                    * weight[(output * seen + channel) * rows * columns + tap];
            }
        }
    }
    sums
}

/// The size of the difference, as a share of the size of `want`.
pub(crate) fn relative_error(got: &Tensor, want: &Tensor) -> sinew_ops_core::Result<f32> {
    got.sub(want)?.square()?.sum(..)?.div(&want.square()?.sum(..)?)?.sqrt()?.item()
}
