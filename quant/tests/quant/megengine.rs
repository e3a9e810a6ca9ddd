//! MegEngine's test of its quantized convolution, at its sizes.

use sinew_ops_core::Result;
use sinew_ops_core::spatial::ConvOptions;
use sinew_quant::Activation::{Identity, Relu};
use sinew_quant::QDType::{QInt8, QInt32};
use sinew_quant::{Epilogue, Format, conv_bias_activation, quantize};
use sinew_testkit::{difference, noise};

use crate::reference::scaled;

#[test]
fn int8_convolution_is_within_a_step_of_f32_in_both_formats() -> Result<()> {
    let shapes = [
        // images, outputs, kernel, padding, stride
        ([1, 4, 24, 33], 4, 1, [2, 3], [1, 1]),
        ([10, 12, 46, 46], 24, 1, [2, 1], [3, 1]),
        ([10, 36, 46, 26], 8, 2, [2, 1], [1, 2]),
    ];
    let cases = shapes.map(|shape| (shape, Identity)).into_iter().chain([(shapes[2], Relu)]);
    let output = scaled(QInt8, 1.5, 0);
    for ((images, outputs, kernel, padding, stride), activation) in cases {
        let draw = |shape: &[usize], dtype, scale| quantize(&noise(shape).mul(scale)?, &scaled(dtype, scale, 0));
        let (x, weight) = (draw(&images, QInt8, 1.5)?, draw(&[outputs, images[1], kernel, kernel], QInt8, 2.5)?);
        let (bias, options) =
            (draw(&[1, outputs, 1, 1], QInt32, 3.75)?, ConvOptions::new().padding(padding).stride(stride));
        for bias in [None, Some(&bias)] {
            let float_bias = bias.map(|bias| bias.dequantize()).transpose()?;
            let want = x.dequantize()?.conv2d(&weight.dequantize()?, float_bias.as_ref(), options)?;
            let want = quantize(&if activation == Relu { want.relu()? } else { want }, &output)?.dequantize()?;

            let epilogue = Epilogue::new().activation(activation);
            let plain = conv_bias_activation(&x, &weight, Format::Nchw, options, epilogue.bias(bias), &output)?;
            let (x, weight, bias) = (x.to_nchw4()?, weight.to_nchw4()?, bias.map(|bias| bias.to_nchw4()).transpose()?);
            let blocked = conv_bias_activation(&x, &weight, Format::Nchw4, options, epilogue.bias(&bias), &output)?;
            assert_eq!(difference(&plain.dequantize()?, &want, 1.5, 0.0), None, "{images:?}");
            assert!(blocked.to_nchw()?.values().to_vec::<i8>()? == plain.values().to_vec::<i8>()?, "{images:?}");
        }
    }
    Ok(())
}
