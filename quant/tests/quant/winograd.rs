//! 3×3 convolutions that are large enough for Winograd's way, which a weight takes from its second use on.

use sinew_ops_core::spatial::ConvOptions;
use sinew_ops_core::{Result, Tensor};

use sinew_quant::QDType::{QInt8, QInt32, QUInt8};
use sinew_quant::{Epilogue, Float, Format, QTensor, Quantization, conv_bias_activation};
use sinew_testkit::{Dice, device, values};

use crate::reference::*;

fn assert_exact(name: &str, x: &QTensor, weight: &QTensor, options: ConvOptions) -> Result<()> {
    let (want, unscaled) = (sums(x, weight, options), scaled(QInt32, x.quantization().scales()[0], 0));
    for call in 1..=2 {
        let y = conv_bias_activation(x, weight, Format::Nchw, options, Epilogue::new(), &unscaled)?;
        assert!(values(y.values()) == want, "{name}, call {call}");
    }
    Ok(())
}

#[test]
pub(crate) fn both_ways_give_the_same_bytes() -> Result<()> {
    let mut dice = Dice(11);
    let cases = [
        // name, images, outputs, padding
        ("whole tiles", [1, 64, 28, 28], 64, [1, 1]),
        ("cut tiles, odd channels", [2, 67, 23, 27], 100, [1, 1]),
        ("no padding", [1, 48, 42, 34], 40, [0, 0]),
        ("tiles of padding alone", [1, 64, 20, 28], 30, [6, 2]),
        ("many small images", [50, 140, 4, 4], 70, [1, 1]),
    ];
    for (name, images, outputs, padding) in cases {
        let (input, unit, options) =
            (any_bytes(&mut dice, 1.0), scaled(QInt8, 1.0, 0), ConvOptions::new().padding(padding));
        let (x, shape) = (random(&mut dice, &images, &input), [outputs, images[1], 3, 3]);
        let x = rearranged(&mut dice, &x);
        assert_exact(name, &x, &random(&mut dice, &shape, &unit), options)?;

        let [rows, columns] = options.output_size("test", [images[2], images[3]], [3, 3])?;
        let (added, output) = (any_bytes(&mut dice, 500.0), any_bytes(&mut dice, 2000.0));
        let residual = random(&mut dice, &[images[0], outputs, rows, columns], &added);
        let bias = random(&mut dice, &[outputs], &Quantization::for_bias(&input, &unit)?);
        let epilogue = Epilogue::new().bias(&bias).residual(&residual).activation(dice.pick(&ACTIVATIONS));
        let (first, second) = (random(&mut dice, &shape, &unit), random(&mut dice, &shape, &unit));
        let bytes = || conv_bias_activation(&x, &first, Format::Nchw, options, epilogue, &output);
        assert!(values(bytes()?.values()) == values(bytes()?.values()), "{name}");
        let floats = || conv_bias_activation(&x, &second, Format::Nchw, options, epilogue, Float);
        assert!(values(&floats()?) == values(&floats()?), "{name}");
    }
    Ok(())
}

/// With all weights at -128, 227 channels are the most whose sums fit 26 bits.
#[test]
fn the_largest_sums_are_exact() -> Result<()> {
    for (channels, code, zero_point) in [(227, 0, 255), (227, 255, 0), (228, 0, 255)] {
        let x = constant(&[1, channels, 24, 32], code, &scaled(QUInt8, 1.0, zero_point));
        let weight = constant(&[32, channels, 3, 3], -128, &scaled(QInt8, 1.0, 0));
        assert_exact(&format!("{channels} channels of {code}"), &x, &weight, ConvOptions::new().padding(1))?;
    }
    Ok(())
}

/// Stripes of the two extremes take the transformed input as far as it goes.
#[test]
fn the_sharpest_images_are_exact() -> Result<()> {
    let high = |at: usize| (at / 32 % 32 / 2 + at % 32 / 2).is_multiple_of(2);
    let pixels = (0..64 * 32 * 32).map(|at| if high(at) { 255u8 } else { 0 }).collect();
    let x = QTensor::new(Tensor::from_vec(pixels, [1, 64, 32, 32], device())?, scaled(QUInt8, 1.0, 3))?;
    assert_exact("stripes", &x, &constant(&[32, 64, 3, 3], -128, &scaled(QInt8, 1.0, 0)), ConvOptions::new())
}
