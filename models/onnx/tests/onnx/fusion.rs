//! A fused plan gives what its nodes would.

use sinew_layers::ops::Keep;
use sinew_layers::ops::spatial::{ConvOptions, Normalizer};
use sinew_onnx::{Result, Tensor};
use sinew_testkit::{assert_close, noise, positive, tensor};

use crate::build::graph;

#[test]
fn steps_by_channel_fold_into_a_convolution() -> Result<()> {
    let nodes = [
        "a = Conv x w b pads=1,1,1,1",
        "c = BatchNormalization a gain b mean variance",
        "d = Mul 1.5 c",
        "e = Sub d shift",
        "f = Add other e",
        "g = Add f 3.0",
        "h = Clip g 0.0 6.0",
        "i = Mul f h",
        "j = Div i 6.0",
        "k = Mul j 0.5",
        "y = Add k -2.0",
    ];
    let (w, b, shift) = (noise(&[4, 2, 3, 3]), noise(&[4]), noise(&[4, 1, 1]));
    let (gain, mean, variance) = (noise(&[4]), noise(&[4]), positive(&[4]));
    let weights = [("w", &w), ("b", &b), ("shift", &shift), ("gain", &gain), ("mean", &mean), ("variance", &variance)];
    let model = graph("x other", &nodes, "y").weights(&weights).load()?;
    let x = noise(&[1, 2, 5, 4]);
    let sums = x.conv2d(&w, Some(&b), ConvOptions::new().padding(1))?;
    let scaled = sums.batch_norm(Normalizer::new(&mean, &variance).weight(&gain).bias(&b))?.mul(1.5)?.sub(&shift)?;
    // The residual may be like the result, smaller or larger.
    for other in [noise(&[1, 4, 5, 4]), noise(&[4]), noise(&[3, 1, 1, 1, 1])] {
        let expected = scaled.add(&other)?.hard_swish_mobilenet()?.mul(0.5)?.sub(2.0)?;
        assert_close(&model.predict((&x, &other))?, &expected, 1e-4);
    }
    Ok(())
}

#[test]
fn a_vector_along_the_width_is_no_bias_and_a_shared_value_is_kept() -> Result<()> {
    let (x, w, row) = (noise(&[1, 2, 3, 4]), noise(&[4, 2, 1, 1]), noise(&[4]));
    let nodes = ["a = Conv x w", "b = Mul a row", "c = Relu b", "d = Conv x w", "e = Relu d"];
    let model = graph("x", &nodes, "c d e").weights(&[("w", &w), ("row", &row)]).load()?;
    let (c, d, e): (Tensor, Tensor, Tensor) = model.predict(&x)?;
    let sums = x.conv2d(&w, None, ConvOptions::new())?;
    assert_close(&c, &sums.mul(&row)?.relu()?, 1e-5);
    assert_close(&d, &sums, 1e-5);
    assert_close(&e, &sums.relu()?, 1e-5);
    Ok(())
}

#[test]
fn near_misses_of_an_idiom_keep_their_own_numbers() -> Result<()> {
    let x = noise(&[3, 5]);
    for [divisor, factor] in [[std::f64::consts::SQRT_2, 0.5], [1.5, 0.5], [std::f64::consts::SQRT_2, 0.51]] {
        let (first, last) = (format!("a = Div x {divisor}"), format!("y = Mul d {factor}"));
        let model = graph("x", &[&first, "b = Erf a", "c = Add b 1.0", "d = Mul x c", &last], "y").load()?;
        assert_close(&model.predict(&x)?, &x.div(divisor)?.erf()?.add(1.0)?.mul(&x)?.mul(factor)?, 1e-5);
    }
    Ok(())
}

#[test]
fn a_number_with_axes_still_adds_them() -> Result<()> {
    let nodes = ["one = Reshape 1.0 1,1,1", "a = Mul x one", "b = Sigmoid a", "y = Mul x b"];
    let x = noise(&[5]);
    assert_close(&graph("x", &nodes, "y").load()?.predict(&x)?, &x.swish()?.reshape([1, 1, 5])?, 1e-6);
    Ok(())
}

#[test]
fn a_layer_norm_is_recognized_only_along_the_last_axis() -> Result<()> {
    let (x, gain, bias) = (noise(&[4, 4]), noise(&[4]), noise(&[1]));
    for axis in [-1, 0] {
        let means = [format!("m = ReduceMean x axes={axis},"), format!("v = ReduceMean s axes={axis},")];
        let nodes =
            [&means[0], "d = Sub x m", "s = Pow d 2.0", &means[1], "e = Add v 0.1", "r = Sqrt e", "n = Div d r"];
        let nodes = [&nodes[..], &["g = Mul n gain", "y = Add g bias"]].concat();
        let model = graph("x", &nodes, "y").weights(&[("gain", &gain), ("bias", &bias)]).load()?;
        let normal = x.sub(&x.mean(Keep(axis))?)?.div(&x.variance(Keep(axis), 0)?.add(0.1)?.sqrt()?)?;
        assert_close(&model.predict(&x)?, &normal.mul(&gain)?.add(&bias)?, 1e-5);
    }
    Ok(())
}

#[test]
fn attention_keeps_its_axis_its_broadcasts_and_its_hidden_rows() -> Result<()> {
    let (queries, values) = (noise(&[2, 3, 4, 5]), noise(&[2, 3, 4, 6]));
    let hidden = tensor([[[[0.0, 0.0, f32::MIN, 0.0]]], [[[f32::MIN; 4]]]]);
    let cases = [
        (3, noise(&[2, 3, 5, 4]), noise(&[2, 1, 1, 4])),
        (3, noise(&[2, 3, 5, 4]), noise(&[4])),
        (3, noise(&[2, 3, 5, 4]), hidden),
        (3, noise(&[5, 4]), noise(&[4, 4])),
        (2, noise(&[2, 3, 5, 4]), noise(&[4])),
    ];
    for (axis, keys, bias) in cases {
        let softmax = format!("p = Softmax c axis={axis}");
        let nodes = ["a = MatMul q k", "b = Div a 2.0", "c = Add bias b", &softmax, "y = MatMul p v"];
        let got = graph("q k v bias", &nodes, "y").load()?.predict((&queries, &keys, &values, &bias))?;
        assert_close(&got, &queries.matmul(&keys)?.div(2.0)?.add(&bias)?.softmax(axis)?.matmul(&values)?, 1e-5);
    }
    Ok(())
}
