use sinew_autodiff::grad;
use sinew_ops_core::fusion::Activation;
use sinew_ops_core::spatial::{ConvOptions, Epilogue};
use sinew_ops_core::{DType, Result, Tensor};
use sinew_testkit::{Check, Dice, assert_close, device, noise, tensor, values};

use super::{assert_kernels_agree, channels_last};

const PLAIN: ConvOptions = ConvOptions::new();

/// The definition, one product at a time. `transposed` has the size of the image that is to be computed.
fn naive(x: &Tensor, weight: &Tensor, options: ConvOptions, transposed: Option<[usize; 2]>) -> Result<Tensor> {
    let (&[batch, channels, height, width], &[outputs, inputs, rows, columns]) = (x.shape(), weight.shape()) else {
        unreachable!("the tests pass images")
    };
    let (image, output) = match transposed {
        Some(image) => (image, [height, width]),
        None => ([height, width], options.output_size("naive", [height, width], [rows, columns])?),
    };
    let image_channels = if transposed.is_some() { inputs * options.groups } else { channels };
    let shape =
        transposed.map_or([batch, outputs, output[0], output[1]], |_| [batch, image_channels, image[0], image[1]]);
    let (x, mut result) = (values(x), vec![0.0; shape.iter().product()]);
    let meets = |axis: usize, at: usize, tap: usize| {
        let position = (at * options.stride[axis] + tap * options.dilation[axis]).checked_sub(options.padding[axis]);
        position.filter(|&position| position < image[axis])
    };
    for (at, factor) in values(weight).into_iter().enumerate() {
        let (o, i, row, column) =
            (at / columns / rows / inputs, at / columns / rows % inputs, at / columns % rows, at % columns);
        let channel = o / (outputs / options.groups) * inputs + i;
        for pixel in 0..batch * output[0] * output[1] {
            let (n, y, across) = (pixel / output[1] / output[0], pixel / output[1] % output[0], pixel % output[1]);
            let Some((down, along)) = meets(0, y, row).zip(meets(1, across, column)) else { continue };
            let in_image = ((n * image_channels + channel) * image[0] + down) * image[1] + along;
            let in_output = ((n * outputs + o) * output[0] + y) * output[1] + across;
            let (to, from) = if transposed.is_some() { (in_image, in_output) } else { (in_output, in_image) };
            result[to] += factor * x[from];
        }
    }
    Tensor::from_vec(result, shape, device())
}

#[test]
fn convolutions_hold_under_every_transform() {
    let cases = [
        // name, input, weight, options
        ("plain", [2, 2, 4, 5], [3, 2, 2, 3], PLAIN),
        ("pointwise and strided", [1, 3, 4, 5], [2, 3, 1, 1], PLAIN.stride(2)),
        ("everything", [2, 4, 5, 6], [6, 2, 2, 2], PLAIN.stride([2, 3]).padding([2, 1]).dilation([3, 2]).groups(2)),
        ("depthwise", [2, 3, 4, 4], [3, 1, 2, 2], PLAIN.padding(1).groups(3)),
        ("depthwise, doubled", [1, 2, 5, 4], [4, 1, 2, 2], PLAIN.stride(2).groups(2)),
        ("no images", [0, 2, 3, 3], [2, 2, 2, 2], PLAIN),
        ("no channels", [1, 0, 3, 3], [2, 0, 2, 2], PLAIN),
    ];
    for (name, x, weight, options) in cases {
        Check::new(name, [noise(&x), noise(&weight), noise(&weight[..1])], |[x, w, b]| x.conv2d(w, Some(b), options))
            .matches(|[x, w, b]| naive(x, w, options, None)?.cast(DType::F32)? + b.reshape([weight[0], 1, 1]))
            .run();
    }
}

#[test]
fn transposed_convolutions_hold_under_every_transform() {
    let cases = [
        // name, input, weight, options, output size
        ("doubling", [2, 2, 2, 3], [2, 3, 2, 2], PLAIN.stride(2), [4, 6]),
        (
            "grouped",
            [1, 4, 3, 2],
            [4, 1, 3, 1],
            PLAIN.stride([2, 3]).padding([1, 0]).output_padding(1).groups(2),
            [6, 5],
        ),
        ("output padding past the stride", [1, 2, 2, 2], [2, 2, 2, 2], PLAIN.dilation(3).output_padding(2), [7, 7]),
    ];
    for (name, x, weight, options, size) in cases {
        Check::new(name, [noise(&x), noise(&weight)], |[x, w]| x.conv_transpose2d(w, None, options))
            .matches(|[x, w]| naive(x, w, options, Some(size)))
            .run();
    }
}

#[test]
fn sequences_are_images_of_one_row() {
    let options = PLAIN.stride(2).padding(3).dilation(2);
    let as_image = PLAIN.stride([1, 2]).padding([0, 3]).dilation([1, 2]);
    Check::new("conv1d", [noise(&[2, 3, 7]), noise(&[2, 3, 3])], |[x, w]| x.conv1d(w, None, options))
        .matches(|[x, w]| naive(&x.unsqueeze(2)?, &w.unsqueeze(2)?, as_image, None)?.squeeze(2))
        .run();
}

#[test]
fn an_epilogue_equals_its_steps() {
    let inputs = [noise(&[2, 2, 3, 3]), noise(&[3, 2, 2, 2]), noise(&[3]), noise(&[3]), noise(&[2, 3, 2, 2])];
    Check::new("epilogue", inputs, |[x, w, scale, bias, residual]| {
        x.conv2d_with(w, PLAIN, Epilogue::new().scale(scale).bias(bias).residual(residual).relu(true))
    })
    .matches(|[x, w, scale, bias, residual]| {
        (((x.conv2d(w, None, PLAIN)? * scale.reshape([3, 1, 1]))? + bias.reshape([3, 1, 1]))? + residual)?.relu()
    })
    .run();
}

/// With a scale, a bias and a residual. A ReLU would make the gradients depend on the rounding of results near zero.
fn assert_conv_agrees(name: &str, x: Tensor, weight: Tensor, options: ConvOptions, transposed: bool) {
    let convolve = |x: &Tensor, w: &Tensor, epilogue: Epilogue<'_>| match transposed {
        true => x.conv_transpose2d_with(w, options, epilogue),
        false => x.conv2d_with(w, options, epilogue),
    };
    let y = convolve(&x, &weight, Epilogue::new()).expect(name);
    let (scale, bias, residual) = (noise(&y.shape()[1..2]), noise(&y.shape()[1..2]), noise(y.shape()));
    let epilogue = Epilogue::new().scale(&scale).bias(&bias).residual(&residual);
    let rectified = convolve(&x, &weight, epilogue).and_then(|y| y.relu()).unwrap();
    assert_close(&convolve(&x, &weight, epilogue.relu(true)).unwrap(), &rectified, 0.0);
    assert_kernels_agree(name, &[x, weight, bias.clone(), residual.clone()], |inputs| {
        let scale = scale.cast(inputs[0].dtype())?;
        convolve(&inputs[0], &inputs[1], Epilogue::new().scale(&scale).bias(&inputs[2]).residual(&inputs[3]))
    });
}

#[test]
fn every_method_agrees_with_f64() {
    let same = PLAIN.padding(1);
    let cases = [
        // name, input, weight, options
        ("Winograd 4, ragged", [2, 35, 15, 11], [37, 35, 3, 3], same),
        ("Winograd 4, many blocks", [4, 16, 28, 32], [24, 16, 3, 3], same),
        ("Winograd 4, wide padding", [2, 32, 8, 14], [70, 32, 3, 3], PLAIN.padding([3, 0])),
        ("Winograd 2", [7, 50, 6, 6], [67, 50, 3, 3], same),
        ("stem", [1, 3, 37, 41], [66, 3, 7, 7], PLAIN.stride(2).padding(3)),
        ("one channel, in bands", [5, 1, 28, 28], [16, 1, 3, 3], same),
        ("several passes", [1, 150, 5, 7], [20, 150, 3, 3], same.stride(2)),
        ("pointwise", [2, 40, 9, 9], [130, 40, 1, 1], PLAIN),
        ("groups, in bands", [3, 12, 28, 26], [18, 4, 3, 3], same.groups(3)),
        ("depthwise", [2, 37, 17, 19], [37, 1, 5, 5], PLAIN.padding(2).groups(37)),
        ("groups of 2", [2, 22, 9, 17], [22, 2, 3, 3], same.groups(11)),
        ("groups of 4", [2, 36, 9, 23], [36, 4, 3, 3], same.groups(9)),
        ("groups of 8, strided", [2, 40, 9, 33], [40, 8, 3, 2], same.stride(2).dilation([1, 2]).groups(5)),
        ("few outputs", [2, 41, 9, 10], [3, 41, 3, 2], PLAIN.padding([3, 0]).dilation([2, 3])),
        ("one output, several passes", [1, 150, 6, 7], [1, 150, 3, 3], same),
        ("planes, in several stretches", [2, 19, 3, 141], [2, 19, 3, 3], same),
        ("few pixels, unfolded", [2, 21, 7, 6], [40, 21, 3, 2], same.stride([2, 1]).dilation([1, 2])),
        ("depthwise, strided", [2, 32, 17, 30], [32, 1, 3, 3], same.stride(2).groups(32)),
        ("depthwise 5, strided", [2, 11, 9, 31], [11, 1, 5, 5], PLAIN.padding(2).stride([1, 2]).groups(11)),
        ("depthwise 7, in padding", [2, 9, 3, 4], [9, 1, 2, 7], PLAIN.padding([4, 9]).groups(9)),
        ("narrow, three vectors", [2, 5, 7, 7], [24, 5, 1, 1], PLAIN),
        ("narrow, ragged", [3, 3, 7, 26], [35, 3, 3, 2], same.stride([2, 1]).dilation([2, 1])),
        ("narrow, one vector", [1, 7, 9, 51], [5, 7, 1, 1], PLAIN.stride(2)),
    ];
    for (name, x, weight, options) in cases {
        assert_conv_agrees(name, channels_last(&noise(&x)), noise(&weight), options, false);
    }
}

#[test]
fn a_transposed_depthwise_convolution_agrees_with_the_definition() {
    let doubling = [[3, 3], [5, 5], [1, 2], [2, 4]].map(|taps| (taps, [2, 2]));
    let kernels = doubling.into_iter().chain([([2, 3], [3, 2]), ([2, 4], [2, 3]), ([3, 1], [1, 2])]);
    for ((taps, stride), padding) in kernels.flat_map(|kernel| (0..4).map(move |padding| (kernel, padding))) {
        let (x, weight) = (channels_last(&noise(&[2, 19, 5, 23])), noise(&[19, 1, taps[0], taps[1]]));
        let options = PLAIN.stride(stride).padding([padding.min(1), padding]).groups(19);
        let y = x.conv_transpose2d(&weight, None, options).unwrap();
        assert_close(&y, &naive(&x, &weight, options, Some([y.shape()[2], y.shape()[3]])).unwrap(), 1e-4);
        assert_conv_agrees(&format!("{taps:?}, {stride:?}"), x, weight, options, true);
    }
}

#[test]
fn a_transposed_kernel_of_the_strides_size_agrees_with_the_definition() {
    for (weight, [down, across]) in [([2, 1, 2, 2], [2, 2]), ([2, 3, 3, 2], [3, 2])] {
        let (x, bias, weight) = (noise(&[2, 2, 19, 27]), noise(&weight[1..2]), noise(&weight));
        let options = PLAIN.stride([down, across]);
        let sums = naive(&x, &weight, options, Some([19 * down, 27 * across])).unwrap().cast(DType::F32).unwrap();
        let expected = sums.add(&bias.reshape([-1, 1, 1]).unwrap()).unwrap();
        assert_close(&x.conv_transpose2d(&weight, Some(&bias), options).unwrap(), &expected, 1e-5);
    }
}

#[test]
fn few_outputs_of_many_inputs_agree_with_the_definition() {
    let mut dice = Dice(8);
    for round in 0..40 {
        let mut pair = |least: usize, count: usize| [0; 2].map(|_| least + dice.below(count));
        let (kernel, stride, padding, dilation) = (pair(1, 3), pair(1, 3), pair(0, 3), pair(1, 2));
        let (outputs, is_transposed) = (1 + round % 3, round % 2 == 1);
        let x = channels_last(&noise(&[2, 27, 5, 16 + dice.below(20)]));
        let options = PLAIN.padding(padding).dilation(dilation);
        let (options, [first, second]) = match is_transposed {
            true => (options.stride(stride).output_padding(stride.map(|stride| stride - 1)), [27, outputs]),
            false => (options, [outputs, 27]),
        };
        let weight = noise(&[first, second, kernel[0], kernel[1]]);
        let name = format!("{:?} by {:?} with {options:?}", x.shape(), weight.shape());
        let convolve = if is_transposed { Tensor::conv_transpose2d } else { Tensor::conv2d };
        let y = convolve(&x, &weight, None, options).expect(&name);
        let size = is_transposed.then(|| [y.shape()[2], y.shape()[3]]);
        assert_close(&y, &naive(&x, &weight, options, size).unwrap(), 1e-4);
        if round < 10 {
            assert_conv_agrees(&name, x, weight, options, is_transposed);
        }
    }
}

#[test]
fn every_method_ends_in_any_activation() {
    let cases = [
        // input, weight, options, whether it is transposed
        ([2, 32, 16, 16], [32, 32, 3, 3], PLAIN.padding(1), false),
        ([1, 5, 9, 11], [20, 5, 1, 1], PLAIN, false),
        ([1, 6, 5, 5], [9, 2, 2, 2], PLAIN.groups(3), false),
        ([1, 9, 5, 9], [9, 1, 3, 3], PLAIN.groups(9), false),
        ([1, 9, 5, 9], [9, 1, 2, 2], PLAIN.groups(9), false),
        ([1, 2, 32, 33], [2, 1, 2, 2], PLAIN.stride(2), true),
        ([1, 8, 3, 16], [2, 8, 2, 2], PLAIN.padding(1), false),
        ([1, 4, 3, 3], [4, 3, 2, 2], PLAIN.stride(2), true),
    ];
    let activations = [
        Activation::Swish,
        Activation::HardSwishMobilenet,
        Activation::ScaledHardSwish { scale: 0.5, shift: -2.0 },
        Activation::ClippedLinear { slope: 0.2, offset: 0.5, min: 0.0, max: 1.0 },
    ];
    for (x, weight, options, is_transposed) in cases {
        let (x, weight) = (noise(&x).mul(4.0).unwrap(), noise(&weight));
        let convolve = if is_transposed { Tensor::conv_transpose2d_with } else { Tensor::conv2d_with };
        let sums = convolve(&x, &weight, options, Epilogue::new()).unwrap();
        for activation in activations {
            let fused = convolve(&x, &weight, options, Epilogue::new().activation(activation)).unwrap();
            assert_close(&fused, &activation.apply(&sums).unwrap(), 1e-5);
        }
    }
}

#[test]
fn random_geometries_agree_with_the_definition() {
    let mut dice = Dice(5);
    for round in 0..150 {
        let mut pair = |least: usize, count: usize| [0; 2].map(|_| least + dice.below(count));
        let (kernel, stride, padding, dilation, slack) = (pair(1, 3), pair(1, 4), pair(0, 4), pair(1, 3), pair(1, 6));
        let (groups, inputs, outputs) =
            (dice.pick(&[1, 1, 2, 5]), dice.pick(&[1, 1, 2, 5]), dice.pick(&[1, 1, 2, 3, 17]));
        let options = PLAIN.stride(stride).padding(padding).dilation(dilation).groups(groups);
        let size =
            [0, 1].map(|axis| ((kernel[axis] - 1) * dilation[axis]).saturating_sub(2 * padding[axis]) + slack[axis]);
        let mut draw = |shape: &[usize]| {
            let drawn = dice.tensor(shape, DType::F32);
            if dice.below(2) == 0 { channels_last(&drawn) } else { drawn }
        };
        let x = draw(&[1 + round % 2, groups * inputs, size[0], size[1]]);
        let weight = draw(&[groups * outputs, inputs, kernel[0], kernel[1]]);
        let name = format!("{:?} by {:?} with {options:?}", x.shape(), weight.shape());
        let y = x.conv2d(&weight, None, options).expect(&name);
        assert_close(&y, &naive(&x, &weight, options, None).unwrap(), 1e-4);
        assert_conv_agrees(&name, x, weight.clone(), options, false);

        let spare =
            |axis: usize| (size[axis] + 2 * padding[axis] - (kernel[axis] - 1) * dilation[axis] - 1) % stride[axis];
        let back = options.output_padding([spare(0), spare(1)]);
        let dy = draw(y.shape());
        assert_close(
            &dy.conv_transpose2d(&weight, None, back).expect(&name),
            &naive(&dy, &weight, back, Some(size)).unwrap(),
            1e-4,
        );
        if round % 3 == 0 {
            assert_conv_agrees(&format!("the transpose of {name}"), dy, weight, back, true);
        }
    }
}

#[test]
fn a_nan_or_an_infinity_reaches_only_the_results_that_meet_it() {
    for bad in [f32::NAN, f32::INFINITY] {
        let mut x = noise(&[2, 32, 16, 16]).to_vec().unwrap();
        x[5 * 16 + 5] = bad;
        let x = Tensor::from_vec(x, [2, 32, 16, 16], device()).unwrap();
        let inputs = [x, noise(&[32, 32, 3, 3])];
        let convolve = |inputs: &[Tensor]| inputs[0].conv2d(&inputs[1], None, PLAIN.padding(1));
        assert_eq!(values(&convolve(&inputs).unwrap()).iter().filter(|y| !y.is_finite()).count(), 9 * 32);
        assert_kernels_agree("not finite", &inputs, convolve);
    }
}

#[test]
fn a_nan_passes_through_the_relu() {
    let (x, weight) = (tensor([[[[f32::NAN, -1.0, 2.0]]]]), tensor([[[[1.0f32]]]]));
    let y = x.conv2d_with(&weight, PLAIN, Epilogue::new().relu(true)).unwrap();
    assert_eq!(format!("{:?}", values(&y)), "[NaN, 0.0, 2.0]");
}

#[test]
fn a_kernel_may_be_a_transposed_view() {
    let x = tensor([[[[1.0f32, 2.0, 3.0], [4.0, 5.0, 6.0], [7.0, 8.0, 9.0]]]]);
    Check::new("transposed", [x, tensor([[[[1.0f32, 2.0], [3.0, 4.0]]]])], |[x, kernel]| {
        let convolve = |x: &Tensor| x.conv2d(&kernel.t()?, None, PLAIN);
        Ok([convolve(x)?, grad(|x| convolve(x)?.sum(..))(x)?])
    })
    .gives(&[tensor([[[[35, 45], [65, 75]]]]), tensor([[[[1, 4, 3], [3, 10, 7], [2, 6, 4]]]])]);
}

#[test]
fn a_changed_weight_is_packed_again() {
    let (x, mut weight) = (noise(&[2, 32, 16, 16]), noise(&[32, 32, 3, 3]));
    let before = [0; 3].map(|_| x.conv2d(&weight, None, PLAIN.padding(1)).unwrap());
    weight.add_update(0, 2.0, 0.0, 0.0).unwrap();
    assert_close(&x.conv2d(&weight, None, PLAIN.padding(1)).unwrap(), &before[2].mul(2.0).unwrap(), 0.0);
}

#[test]
fn results_stay_channels_last() {
    let [x, weight] = [noise(&[2, 3, 4, 5]), noise(&[6, 3, 1, 1])].map(|x| x.to_device(sinew_ops_cpu::cpu()).unwrap());
    let y = x.conv2d(&weight, None, PLAIN).and_then(|y| y.gelu()).unwrap();
    assert_eq!(y.as_strided::<f32>().unwrap().1, [120, 1, 30, 6]);
}
