use sinew_autodiff::grad;
use sinew_ops_core::spatial::{ConvOptions, PoolOptions};
use sinew_ops_core::{Result, Tensor};
use sinew_quant::Format::{Nchw, Nchw4};
use sinew_quant::QDType::{QInt8, QInt32, QUInt8};
use sinew_quant::*;
use sinew_testkit::{assert_error, noise, tensor};

use crate::reference::{MAX_TERMS, constant, scaled};

#[test]
fn bad_quantizations_are_refused() -> Result<()> {
    for scale in [0.0, -1.0, f32::NAN, f32::INFINITY] {
        let words = format!("argument `scale`: expected a positive, finite number, got {scale:?}");
        assert_error(Quantization::new(QInt8, scale, 0), &words);
        assert_error(Quantization::per_channel(QInt8, [1.0, scale], 0, 0), &words);
        assert_error(fake_quant(&noise(&[2]), scale, 0, 0..=255), &words);
    }
    let (three, one) = (Quantization::per_channel(QInt8, [1.0; 3], 0, 1)?, scaled(QInt8, 1.0, 0));
    assert_error(Quantization::new(QUInt8, 1.0, 256), "expected a quint8 in 0..=255, got 256");
    assert_error(Quantization::covering(QUInt8, 0.0, f32::NAN), "finite bounds in rising order");
    assert_error(Quantization::for_weight(&tensor([[1.0], [f32::NAN]])), "finite values, got NaN in row 1");
    assert_error("int8".parse::<QDType>(), "expected qint8, quint8 or qint32");
    assert_error(quantize(&noise(&[3, 2]), &three), "on axis 1 of shape [3, 2], got 3 scales");
    assert_error(quantize(&noise(&[3]), &three), "on axis 1 of shape [3], got 3 scales");
    assert_error(quantize(&tensor([1]), &one), "expected a float dtype, got i32");
    assert_error(QTensor::new(tensor([1u8]), one), "expected i8, which holds qint8, got u8");
    assert_error(fake_quant(&noise(&[2]), 1.0, 9, 0..=7), "`zero_point`: expected an integer in 0..=7");
    Ok(())
}

#[test]
fn a_gradient_never_vanishes_in_silence() {
    let round_trip = |x: &Tensor| quantize(x, &scaled(QInt8, 0.1, 0))?.dequantize()?.sum(..);
    assert_error(grad(round_trip)(&noise(&[3])), "quantize: no derivative passes through integers");
    assert!(grad(|x: &Tensor| x.sum(..)? * round_trip(&x.stop_gradient()?)?)(&noise(&[3])).is_ok());
}

#[test]
fn bad_operands_are_refused() -> Result<()> {
    let bytes = |shape: &[usize]| constant(shape, 1, &scaled(QInt8, 0.5, 0));
    let bias = |len, scale| constant(&[len], 1, &scaled(QInt32, scale, 0));
    let (x, weight, nothing) = (bytes(&[1, 4, 5, 5]), bytes(&[6, 4, 3, 3]), Epilogue::new());
    let conv = |x: &QTensor, weight: &QTensor, format, epilogue: Epilogue<'_>| {
        conv_bias_activation(x, weight, format, ConvOptions::new(), epilogue, Float)
    };
    let grouped = |groups| conv_bias_activation(&x, &weight, Nchw, ConvOptions::new().groups(groups), nothing, Float);
    let (long, shifted) = (bytes(&[1, MAX_TERMS + 1]), constant(&[6, 4, 3, 3], 1, &scaled(QInt8, 0.5, 2)));
    let cases = [
        (
            conv(&x, &weight, Nchw, nothing.bias(&bias(6, 0.5))),
            "scale 0.25 in channel 0, the input's times the weight's",
        ),
        (conv(&x, &weight, Nchw, nothing.bias(&bias(5, 0.25))), "`bias`: expected shape [6], got [5]"),
        (conv(&x, &weight, Nchw, nothing.bias(&bytes(&[6]))), "`bias`: expected qint32"),
        (conv(&x, &weight, Nchw, nothing.residual(&x)), "`residual`: expected the result's shape [1, 6, 3, 3]"),
        (conv(&x, &bytes(&[6, 3, 3, 3]), Nchw, nothing), "expected 4 input channels, got 3"),
        (conv(&x, &bytes(&[6, 4, 6, 6]), Nchw, nothing), "a kernel that fits the padded input"),
        (conv(&x, &shifted, Nchw, nothing), "qint8 with zero point 0"),
        (conv(&bias(3, 1.0), &weight, Nchw, nothing), "`x`: expected qint8 or quint8, got qint32"),
        (conv(&x, &weight, Nchw4, nothing), "`x`: expected shape [n, channels / 4, height, width, 4]"),
        (conv(&x.to_nchw4()?, &weight.to_nchw4()?, Nchw4, nothing), "a multiple of 4 output channels in NCHW4, got 6"),
        (grouped(0), "`groups`: expected a divisor of the 4 input and 6 output channels, got 0"),
        (grouped(4), "`groups`: expected a divisor"),
        (quantized_linear(&long, &long, nothing, Float), "at most 65793 terms in a sum, as more could overflow i32"),
        (quantized_linear(&bytes(&[2, 3]), &bytes(&[3, 2]), nothing, Float), "expected shape [outputs, 3], got [3, 2]"),
        (bytes(&[2]).add(&bytes(&[3]), Activation::Identity, Float), "a shape that broadcasts with [2], got [3]"),
        (bytes(&[4, 4]).avg_pool2d(PoolOptions::new(2), Float), "expected shape [batch, channels, height, width]"),
    ];
    cases.into_iter().for_each(|(result, words)| assert_error(result, words));
    assert_error(bytes(&[1, 6, 2, 2]).to_nchw4(), "expected a multiple of 4 channels, got 6");
    Ok(())
}
