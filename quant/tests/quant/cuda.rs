//! CUDA gives the bytes that the CPU gives.

use sinew_autodiff::jit;
use sinew_ops_core::spatial::{ConvOptions, PoolOptions};
use sinew_ops_core::{Device, Result, Tensor};
use sinew_ops_cpu::cpu;
use sinew_ops_cuda::Cuda;
use sinew_quant::QDType::QInt8;
use sinew_quant::*;
use sinew_testkit::{Dice, device, values};

use crate::reference::*;

fn gpu() -> &'static Cuda {
    Cuda::of(device()).expect("SINEW_TEST_DEVICE is cuda")
}

#[test]
#[ignore = "needs a GPU"]
fn every_kernel_and_tile_matches_the_cpu() -> Result<()> {
    let gpu = gpu();
    // So many images fill the card with the larger tiles.
    let (mut dice, many, padded) = (Dice(9), 2 * gpu.multiprocessors() + 1, ConvOptions::new().padding(1));
    let cases = [
        // name, images, weight, options
        ("128 by 128", [many, 32, 11, 11], [128, 32, 3, 3], padded),
        ("128 by 64", [many, 16, 11, 11], [60, 16, 3, 2], padded),
        ("deep, strided and dilated", [2, 80, 9, 8], [72, 80, 3, 3], padded.stride([2, 1]).dilation([1, 2])),
        ("groups of whole chunks", [1, 96, 5, 5], [24, 32, 3, 3], padded.groups(3)),
        ("a stem", [2, 3, 15, 15], [64, 3, 7, 7], padded.padding(3).stride(2)),
        ("depthwise", [2, 24, 7, 6], [24, 1, 3, 3], padded.groups(24)),
    ];
    for (name, images, weight, options) in cases {
        let (input, output, added) = (any_bytes(&mut dice, 0.02), any_bytes(&mut dice, 0.2), any_bytes(&mut dice, 0.1));
        let scales = Quantization::per_channel(
            QInt8,
            (1..=weight[0]).map(|at| 1e-3 + at as f32 * 1e-5).collect::<Vec<_>>(),
            0,
            0,
        )?;
        let [rows, columns] = options.output_size(name, [images[2], images[3]], [weight[2], weight[3]])?;
        let tensors = [
            random(&mut dice, &images, &input),
            random(&mut dice, &weight, &scales),
            random(&mut dice, &weight[..1], &Quantization::for_bias(&input, &scales)?),
            random(&mut dice, &[images[0], weight[0], rows, columns], &added),
        ];
        let activation = dice.pick(&ACTIVATIONS);
        let on = |device: Device| -> Result<Vec<Vec<f64>>> {
            let [x, weight, bias, residual] = tensors.each_ref().map(|x| x.to_device(device).unwrap());
            let epilogue = Epilogue::new().bias(&bias).residual(&residual).activation(activation);
            let y = conv_bias_activation(&x, &weight, Format::Nchw, options, epilogue, &output)?;
            let floats = conv_bias_activation(&x, &weight, Format::Nchw, options, epilogue, Float)?;
            let windows = PoolOptions::new(3).padding(1).stride(2);
            let bytes = [
                quantize(&floats, &added)?,
                y.add(&residual, Activation::HardSwish, &added)?,
                y.max_pool2d(windows)?,
                y.avg_pool2d(windows, &added)?,
            ];
            Ok(bytes.iter().map(QTensor::values).chain([y.values(), &floats, &y.dequantize()?]).map(values).collect())
        };
        assert!(on(device())? == on(cpu())?, "{name}");
    }
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn a_replayed_graph_packs_the_weight_that_it_is_given() -> Result<()> {
    gpu();
    let (mut dice, bytes) = (Dice(10), scaled(QInt8, 0.01, 0));
    let x = random(&mut dice, &[3, 16], &bytes);
    let deep = |weight: &Tensor| {
        let weight = QTensor::new(weight.clone(), bytes.clone())?;
        Ok((0..8).try_fold(x.clone(), |x, _| quantized_linear(&x, &weight, Epilogue::new(), &bytes))?.values().clone())
    };
    let jitted = jit(deep);
    for _ in 0..5 {
        let weight = random(&mut dice, &[16, 16], &bytes);
        assert_eq!(values(&jitted(weight.values())?), values(&deep(weight.values())?));
    }
    Ok(())
}

#[cfg(feature = "layers")]
#[test]
#[ignore = "needs a GPU"]
fn a_converted_model_moves_to_the_card_and_stays_there() {
    use sinew_layers::*;

    let gpu = gpu();
    let body = || -> Result<()> {
        let x = sinew_testkit::noise(&[2, 3, 12, 12]).to_device(cpu())?;
        let block = residual(chain((conv2d(16, 3).padding(1), batch_norm(None))));
        let pools = chain((max_pool2d(PoolOptions::new(2)), adaptive_avg_pool2d(1), flatten()));
        let mut model = chain((conv2d(16, 3), block, pools, linear(5)));
        model.initialize(Init::new().input(&x))?;
        let mut int8 = Quantizer::new().convert(&model, [&x])?;
        let (want, saved) = (values(&int8.predict(&x)?), int8.to_bytes()?);

        int8.to_device(device())?;
        let x = x.to_device(device())?;
        (0..2).try_for_each(|_| int8.predict::<Tensor>(&x).map(drop))?;
        let (before, y, after) = (gpu.usage(), int8.predict::<Tensor>(&x)?, gpu.usage());
        assert_eq!((after.uploads, after.downloads), (before.uploads, before.downloads));
        assert_eq!((values(&y), int8.to_bytes()?), (want, saved));
        Ok(())
    };
    sinew_testkit::in_own_process(&[], || body().unwrap());
}
