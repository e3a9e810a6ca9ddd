use sinew_autodiff::{jit, vmap};
use sinew_ops_core::spatial::ConvOptions;
use sinew_ops_core::{Result, Tensor};
use sinew_quant::QDType::{QInt8, QInt32, QUInt8};
use sinew_quant::{Epilogue, Float, Format, QTensor, Quantization, conv_bias_activation, quantized_linear};
use sinew_testkit::{Check, Dice, tensor, values};

use crate::reference::*;

/// The sums of a 1×1 convolution of one pixel, through the `f32` and the `i32` way out of the kernel.
fn pointwise(x: &QTensor, weight: &QTensor) -> Result<[Tensor; 2]> {
    let (x, weight) = (x.reshape([1, -1, 1, 1])?, weight.reshape([1, -1, 1, 1])?);
    let (format, options, nothing) = (Format::Nchw, ConvOptions::new(), Epilogue::new());
    let exact = conv_bias_activation(&x, &weight, format, options, nothing, &scaled(QInt32, 1.0, 0))?;
    Ok([conv_bias_activation(&x, &weight, format, options, nothing, Float)?.squeeze(..)?, exact.values().squeeze(..)?])
}

#[test]
pub(crate) fn pair_sums_never_saturate() -> Result<()> {
    let (signed, unsigned) = (scaled(QInt8, 1.0, 0), scaled(QUInt8, 1.0, 0));
    let cases = [
        (tensor([255u8; 2]), &unsigned, tensor([127i8; 2]), 64770),
        (tensor([-128i8; 4]), &signed, tensor([-128i8; 4]), 65536),
    ];
    for (x, input, weight, want) in cases {
        let weight = QTensor::new(weight, signed.clone())?;
        Check::new("pointwise", [x], |[x]| pointwise(&QTensor::new(x.clone(), input.clone())?, &weight))
            .gives(&[tensor(want), tensor(want)]);
    }
    Ok(())
}

#[test]
pub(crate) fn the_longest_sum_is_exact() -> Result<()> {
    let weight = constant(&[MAX_TERMS], -128, &scaled(QInt8, 1.0, 0));
    for (code, zero_point, sign) in [(255, 0, -1.0), (0, 255, 1.0)] {
        let x = constant(&[MAX_TERMS], code, &scaled(QUInt8, 1.0, zero_point));
        assert_eq!(values(&pointwise(&x, &weight)?[1]), [sign * (255 * 128 * MAX_TERMS) as f64]);
    }
    Ok(())
}

#[test]
fn a_bias_at_the_limit_does_not_wrap_the_sum() -> Result<()> {
    let one = scaled(QInt8, 1.0, 0);
    let bias = codes([i32::MAX, i32::MIN], &scaled(QInt32, 1.0, 0));
    let (x, weight) = (codes([[100i8]], &one), codes([[100i8], [-100]], &one));
    let y = quantized_linear(&x, &weight, Epilogue::new().bias(&bias), &scaled(QInt8, (1 << 25) as f32, 0))?;
    assert_eq!(y.values().to_vec::<i8>()?, [64, -64]);
    Ok(())
}

#[test]
fn empty_products_give_their_bias() -> Result<()> {
    let (one, bias) = (scaled(QInt8, 1.0, 0), codes([3, -4], &scaled(QInt32, 1.0, 0)));
    let linear = |rows, inputs| {
        let (x, weight) = (constant(&[rows, inputs], 1, &one), constant(&[2, inputs], 1, &one));
        quantized_linear(&x, &weight, Epilogue::new().bias(&bias), Float)
    };
    assert_eq!(linear(1, 0)?.to_vec::<f32>()?, [3.0, -4.0]);
    assert_eq!(linear(0, 5)?.shape(), [0, 2]);
    Ok(())
}

#[test]
pub(crate) fn random_convolutions_match_loops() -> Result<()> {
    let mut dice = Dice(6);
    for case in 0..160 {
        let (groups, seen, per_group) = match dice.below(5) {
            0 => (dice.pick(&[2, 7, 16, 40, 70]), 1, 1),
            1 => (dice.pick(&[2, 3]), dice.pick(&[1, 3, 4, 8]), dice.pick(&[2, 4, 20])),
            _ => (1, dice.pick(&[1, 2, 3, 4, 5, 8, 12]), dice.pick(&[1, 4, 9, 16, 24, 48, 64, 100])),
        };
        let mut pair = |choices: &[usize]| [dice.pick(choices), dice.pick(choices)];
        let (kernel, side) = (pair(&[1, 1, 2, 3]), pair(&[5, 6, 9]));
        let options = ConvOptions::new().stride(pair(&[1, 1, 2, 3])).dilation(pair(&[1, 1, 2])).groups(groups);
        let options = if case % 3 == 0 { options } else { options.padding(pair(&[0, 1, 3])) };
        let (outputs, batch) = (groups * per_group, 1 + dice.below(2));

        let (input, output) = (any_bytes(&mut dice, 0.02), any_bytes(&mut dice, 0.04));
        let scales: Vec<_> = (0..outputs).map(|_| (1 + dice.below(9)) as f32 * 1e-3).collect();
        let per_channel = Quantization::per_channel(QInt8, scales.clone(), 0, 0)?;
        let x = random(&mut dice, &[batch, groups * seen, side[0], side[1]], &input);
        let weight = random(&mut dice, &[outputs, seen, kernel[0], kernel[1]], &per_channel);
        let bias = random(&mut dice, &[outputs], &Quantization::for_bias(&input, &per_channel)?);
        let [rows, columns] = options.output_size("test", side, kernel)?;
        let added = any_bytes(&mut dice, 0.01);
        let residual = (dice.below(2) == 0).then(|| random(&mut dice, &[batch, outputs, rows, columns], &added));
        let activation = dice.pick(&ACTIVATIONS);

        let (biases, addends) = (centred(&bias), residual.as_ref().map(real));
        let finish = |(at, sum): (usize, f64)| {
            let channel = at / (rows * columns) % outputs;
            let y = (sum + biases[channel]) * f64::from(input.scales()[0]) * f64::from(scales[channel]);
            activate(activation, y + addends.as_ref().map_or(0.0, |addends| addends[at]))
        };
        let want: Vec<_> = sums(&x, &weight, options).into_iter().enumerate().map(finish).collect();

        let format = if seen % 4 == 0 && outputs % 4 == 0 && case % 2 == 0 { Format::Nchw4 } else { Format::Nchw };
        let mut arranged = |x: &QTensor| -> Result<QTensor> {
            Ok(rearranged(&mut dice, &if format == Format::Nchw4 { x.to_nchw4()? } else { x.clone() }))
        };
        let (x, weight) = (arranged(&x)?, arranged(&weight)?);
        let residual = residual.as_ref().map(arranged).transpose()?;
        let epilogue = Epilogue::new().bias(&bias).residual(residual.as_ref()).activation(activation);
        let name = format!("case {case}: {:?} by {:?} with {options:?}", x.shape(), weight.shape());

        let y = conv_bias_activation(&x, &weight, format, options, epilogue, &output)?;
        assert_nearest(&name, &if format == Format::Nchw4 { y.to_nchw()? } else { y.clone() }, &want);
        if format == Format::Nchw {
            let floats = values(&conv_bias_activation(&x, &weight, format, options, epilogue, Float)?);
            assert!(floats.iter().zip(&want).all(|(got, want)| (got - want).abs() < 1e-4), "{name}");
        }

        // Mapping the weight leaves no way but the decomposition, which every instruction set must agree with.
        let by_weight = |weight: &Tensor| {
            let weight = QTensor::new(weight.clone(), per_channel.clone())?;
            Ok(conv_bias_activation(&x, &weight, format, options, epilogue, &output)?.values().clone())
        };
        if case % 4 < 2 {
            assert_eq!(values(&vmap(by_weight)(&weight.values().unsqueeze(0)?)?), values(y.values()), "{name}");
        }
    }
    Ok(())
}

#[test]
fn large_products_are_exact_on_all_threads() -> Result<()> {
    let mut dice = Dice(7);
    let cases = [
        // name, images, weight
        ("many pixels", [2, 4, 20, 70], [70, 4, 1, 1]),
        ("many weights", [1, 1000, 3, 5], [130, 1000, 1, 1]),
        ("one row", [1, 700, 1, 1], [900, 700, 1, 1]),
    ];
    for (name, images, weight) in cases {
        let x = random(&mut dice, &images, &scaled(QUInt8, 1.0, 31));
        let (weight, options) = (random(&mut dice, &weight, &scaled(QInt8, 1.0, 0)), ConvOptions::new());
        let want = sums(&x, &weight, options);
        // The weight is packed for the first call, packed and kept for the second, and found by the third.
        for _ in 0..3 {
            let y = conv_bias_activation(&x, &weight, Format::Nchw, options, Epilogue::new(), &scaled(QInt32, 1.0, 0))?;
            assert!(values(y.values()) == want, "{name}");
        }
    }
    Ok(())
}

#[test]
fn linear_takes_any_leading_axes_and_works_under_transforms() -> Result<()> {
    let (mut dice, input, output) = (Dice(8), scaled(QUInt8, 0.02, 120), scaled(QInt8, 0.05, 0));
    let (x, weight) = (random(&mut dice, &[2, 3, 10], &input), random(&mut dice, &[5, 10], &scaled(QInt8, 0.004, 0)));
    let linear = |x: &Tensor| {
        let x = QTensor::new(x.clone(), input.clone())?;
        Ok(quantized_linear(&x, &weight, Epilogue::new(), &output)?.values().clone())
    };
    let y = linear(x.values())?;
    assert_eq!(y.shape(), [2, 3, 5]);
    let want = values(&x.dequantize()?.linear(&weight.dequantize()?, None)?);
    assert_nearest("eager", &QTensor::new(y.clone(), output.clone())?, &want);
    assert_eq!(values(&jit(linear)(x.values())?), values(&y));
    assert_eq!(values(&vmap(linear)(x.values())?), values(&y));
    assert_eq!(values(&vmap(vmap(linear))(x.values())?), values(&y));
    Ok(())
}
