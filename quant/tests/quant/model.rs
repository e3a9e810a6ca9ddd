use sinew_autodiff::{jit, vmap};
use sinew_layers::Activation::{Gelu, HardSwishMobilenet, Relu};
use sinew_layers::*;
use sinew_ops_core::spatial::PoolOptions;
use sinew_ops_core::{DType, Key, Tensor};
use sinew_quant::{Calibration, Plan, Quantizer, float_layers, quantization_aware};
use sinew_testkit::{Dice, assert_close, assert_error, device, noise, tensor, values};

/// `model` as training might leave it: no parameter is zero, and no batch norm is the identity.
pub(crate) fn trained(mut model: Model, x: &Tensor) -> Result<Model> {
    model.initialize(Init::new().input(x))?;
    let mut dice = Dice(3);
    for (path, layer) in model.clone().walk() {
        for name in layer.param_names() {
            let old = layer.param(name)?;
            let change = dice.tensor(old.shape(), DType::F32).mul(if name == "W" { 0.02 } else { 0.15 })?;
            model.at_mut(&path)?.set_param(name, old.add(&change)?)?;
        }
    }
    Ok(model)
}

/// The size of the difference, as a share of the size of `want`.
pub(crate) fn relative_error(got: &Tensor, want: &Tensor) -> Result<f32> {
    got.sub(want)?.square()?.sum(..)?.div(&want.square()?.sum(..)?)?.sqrt()?.item()
}

/// The leaves of the tree. `*` marks an int8 layer that gives bytes, and `+` one that computes a sum.
fn outline(model: &Model) -> String {
    let mark = |layer: &Model, attr, mark| if layer.has_attr(attr) { mark } else { "" };
    let leaves = model.walk().map(|(_, layer)| layer).filter(|layer| layer.children().is_empty());
    let names =
        leaves.map(|layer| [layer.name(), mark(layer, "residual_scale", "+"), mark(layer, "output_scale", "*")]);
    names.map(|parts| parts.concat().replace("_activation", "")).collect::<Vec<_>>().join(" ")
}

fn normalized(outputs: usize, stride: usize) -> Model {
    chain((conv2d(outputs, 3).padding(1).stride(stride), batch_norm_with(None, 1e-5, 1.0)))
}

pub(crate) fn models() -> Vec<(Model, &'static [usize], &'static str)> {
    let (rows, images): (&[usize], &[usize]) = (&[40, 12], &[6, 3, 10, 10]);
    let projected = add((chain((normalized(8, 2), activation(Relu), normalized(8, 1))), normalized(8, 2)));
    let blocks = chain((residual(normalized(4, 1)), activation(Relu), projected, activation(Relu)));
    let head = chain((adaptive_avg_pool2d(1), flatten(), linear(5)));
    vec![
        (linear(5).build(), rows, "int8_linear"),
        (chain((relu(20).dropout(0.2), relu(9), softmax(4))), rows, "int8_relu* dropout int8_relu* int8_softmax"),
        (chain((gelu(20), linear(9), activation(Gelu), sigmoid(4))), rows, "int8_gelu int8_linear gelu int8_sigmoid"),
        (
            chain((maxout(10, 3).normalize(true), residual(maxout(10, 2)), relu_k(4, 1.0))),
            rows,
            "int8_maxout layer_norm int8_maxout int8_clipped_linear",
        ),
        (chain((residual(linear(12)), residual(relu(12)))), &[4, 5, 12], "int8_linear+ int8_relu"),
        (
            chain((relu(8), add((linear(6), gelu(6))), concatenate((linear(2), chain((relu(8), linear(3))))))),
            rows,
            "int8_relu* int8_linear+ int8_gelu int8_linear int8_relu* int8_linear",
        ),
        (
            chain((normalized(4, 1), activation(Relu), max_pool2d(PoolOptions::new(2)), blocks, head)),
            images,
            "int8_conv2d* fused_batch_norm fused_relu int8_max_pool2d int8_conv2d+* fused_batch_norm fused_relu \
             int8_conv2d* fused_batch_norm fused_relu int8_conv2d+* fused_batch_norm int8_conv2d* fused_batch_norm \
             fused_relu int8_adaptive_avg_pool2d* flatten int8_linear",
        ),
        (
            chain((
                conv2d(6, 3).groups(3),
                activation(HardSwishMobilenet),
                avg_pool2d(PoolOptions::new(2)),
                conv2d(6, 3).groups(6).bias(false),
                max_pool2d(PoolOptions::new(2)),
                conv_transpose2d(2, 2),
            )),
            images,
            "int8_conv2d* fused_hard_swish_mobilenet int8_avg_pool2d* int8_conv2d max_pool2d conv_transpose2d",
        ),
        (
            chain((conv1d(8, 3).stride(2), activation(Relu), residual(conv1d(8, 3).padding(2).dilation(2)))),
            &[4, 3, 20],
            "int8_conv1d* fused_relu int8_conv1d+",
        ),
    ]
}

#[test]
fn converted_models_agree_with_their_floats_and_survive_saving() -> Result<()> {
    for (untrained, shape, layers) in models() {
        let (x, quantizer) = (noise(shape), Quantizer::new());
        let model = trained(untrained.clone(), &x)?;
        let int8 = quantizer.convert(&model, [&x])?;
        assert_eq!(outline(&int8), layers);
        assert!(int8.walk().map(|(path, _)| path).eq(model.walk().map(|(path, _)| path)), "{layers}");

        let y: Tensor = int8.predict(&x)?;
        let error = relative_error(&y, &model.predict(&x)?)?;
        assert!(error > 0.0 && error < 0.03, "{layers}: {error}");
        if model.final_activation().is_some() {
            let logits = |model: &Model| model.predict_with(&x, &Mode::predict().logits());
            assert!(relative_error(&logits(&int8)?, &logits(&model)?)? < 0.03, "{layers}");
        }
        assert!(relative_error(&jit(|x: &Tensor| int8.predict::<Tensor>(x))(&x)?, &y)? < 1e-5, "{layers}");

        let plan = quantizer.plan(&untrained)?;
        assert_eq!(Plan::from_lines(plan.lines())?, plan);
        let mut loaded = quantizer.blank(&untrained)?;
        loaded.to_device(device())?;
        loaded.load_bytes(&int8.to_bytes()?)?;
        assert_eq!(values(&loaded.predict(&x)?), values(&y), "{layers}");
    }
    Ok(())
}

#[test]
fn any_part_gives_real_values_or_says_why_not() -> Result<()> {
    for (untrained, shape, layers) in models() {
        let x = noise(shape);
        let model = trained(untrained, &x)?;
        let int8 = Quantizer::new().convert(&model, [&x])?;
        compare_parts(&int8, &model, &x, layers)?;
        // Initializing runs each layer alone, as it must to put on a new head.
        chain((int8, flatten(), linear(2))).initialize(Init::new().input(&x))?;
    }
    Ok(())
}

/// Runs `int8` and each layer inside it alone, on what its float twin gets.
fn compare_parts(int8: &Model, float: &Model, x: &Tensor, layers: &str) -> Result<()> {
    match int8.predict::<Tensor>(x) {
        Ok(y) => {
            let error = relative_error(&y, &float.predict(x)?)?;
            assert!(y.dtype() == DType::F32 && error < 0.05, "{} in {layers}: {error}", int8.name());
        }
        refused => {
            assert!(["int8_conv2d", "fused_batch_norm"].contains(&int8.name()), "{refused:?}");
            assert_error(refused, "run only together");
        }
    }
    let mut x = x.clone();
    for (int8_child, float_child) in int8.children().iter().zip(float.children()) {
        compare_parts(int8_child, float_child, &x, layers)?;
        if float.name() == "chain" {
            x = float_child.predict(&x)?;
        }
    }
    Ok(())
}

#[test]
fn float_layers_put_after_an_int8_one_get_real_values() -> Result<()> {
    let x = noise(&[40, 12]);
    let model = trained(chain((linear(8), linear(3))), &x)?;
    let mut int8 = Quantizer::new().convert(&model, [&x])?;
    assert_error(int8.at_mut("0")?.set_attr("output_scale", 1.0), "doesn't read");
    for head in [model.child(1)?.clone(), noop(), activation(Relu)] {
        let mut float = model.clone();
        float.replace("1", head.clone())?;
        int8.replace("1", head)?;
        assert!(relative_error(&int8.predict(&x)?, &float.predict(&x)?)? < 0.03);
    }
    Ok(())
}

#[test]
fn a_nan_that_reaches_an_int8_layer_is_an_error() -> Result<()> {
    let x = noise(&[40, 3]);
    let int8 = Quantizer::new().convert(&trained(chain((relu(8), linear(2))), &x)?, [&x])?;
    let predict = |x: &Tensor| int8.predict::<Tensor>(x);
    let spoilt = Tensor::concat(&[&x, &tensor([[0.0, f32::NAN, 1.0]])], 0)?;
    let words = "int8 cannot pass NaN on";
    assert_error(predict(&spoilt).and_then(|y| y.to_vec::<f32>()), words);
    assert_error(predict(&spoilt.cast(DType::F64)?).and_then(|y| y.to_vec::<f32>()), words);
    assert_error(jit(predict)(&spoilt).and_then(|y| y.to_vec::<f32>()), words);
    assert_error(vmap(predict)(&spoilt).and_then(|y| y.to_vec::<f32>()), words);
    assert_eq!(values(&vmap(predict)(&x)?), values(&predict(&x)?));
    Ok(())
}

#[test]
fn kept_layers_stay_in_floats_and_are_listed() -> Result<()> {
    let x = noise(&[9, 6]);
    let model = trained(chain((relu(8), chain((relu(8), relu(8))), linear(4).normalize(true))), &x)?;
    let int8 = Quantizer::new().keep(["1"]).convert(&model, [&x])?;
    assert_eq!(outline(&int8), "int8_relu relu relu int8_linear layer_norm");
    assert_eq!(float_layers(&int8).map(|(path, _)| path).collect::<Vec<_>>(), ["1.0", "1.1", "2.1"]);
    Ok(())
}

#[test]
fn a_percentile_resists_outliers_in_any_batches() -> Result<()> {
    let (clean, outlier) = (noise(&[500, 8]), tensor([[0.0f32, 0.0, 900.0, 0.0, 0.0, -700.0, 0.0, 0.0]]));
    let model = trained(linear(4).build(), &clean)?;
    let convert =
        |calibration, batches: &[&Tensor]| Quantizer::new().calibration(calibration).convert(&model, batches.to_vec());
    let error = |int8: &Model| relative_error(&int8.predict(&clean)?, &model.predict(&clean)?);

    let robust = convert(Calibration::Percentile(99.9), &[&clean, &outlier])?;
    assert!(error(&robust)? < 0.03 && error(&convert(Calibration::MinMax, &[&clean, &outlier])?)? > 0.5);
    let joined = Tensor::concat(&[&outlier, &clean], 0)?;
    assert!(convert(Calibration::Percentile(99.9), &[&joined])?.to_bytes()? == robust.to_bytes()?);
    let everything =
        [Calibration::Percentile(100.0), Calibration::MinMax].map(|all| convert(all, &[&joined])?.to_bytes());
    assert!(everything[0].as_ref().unwrap() == everything[1].as_ref().unwrap());
    Ok(())
}

#[test]
fn each_channel_keeps_its_precision_and_its_bias() -> Result<()> {
    let (x, mut model) = (tensor([[1.0f32, 0.0], [0.0, 1.0]]), linear(4).build());
    model.to_device(device())?;
    model.set_param("W", tensor([[127.0f32, -50.0], [0.127, 0.05], [1e-30, 0.0], [0.0, 0.0]]))?;
    model.set_param("b", tensor([0.0f32, 0.0, 0.3, 0.0]))?;
    let first_row = |quantizer: Quantizer| {
        Ok::<_, Error>(format!("{:.3}", quantizer.convert(&model, [&x])?.predict::<Tensor>(&x)?.at(0, 0)?))
    };
    assert_eq!(first_row(Quantizer::new())?, "[127.000, 0.127, 0.300, 0.000]");
    assert!(first_row(Quantizer::new().per_channel(false))?.starts_with("[127.000, 0.000, "));
    Ok(())
}

#[test]
fn bad_conversions_name_their_cause() -> Result<()> {
    let (x, quantizer) = (noise(&[5, 3]), Quantizer::new());
    let model = trained(chain((relu(4), linear(2))), &x)?;
    let mut int8 = quantizer.convert(&model, [&x])?;
    let mut broken = model.clone();
    broken.at_mut("1")?.set_param("b", tensor([0.0, f32::NAN]))?;
    let skipping = Model::from_fn("skipping", |x, _| Ok(x.clone())).with_child(model.clone());
    let cases = [
        (quantizer.convert(&model, Vec::<Tensor>::new()), "the calibration data is empty"),
        (quantizer.convert(&model, [noise(&[0, 3])]), "the calibration data is empty"),
        (quantizer.convert(&model, [tensor([[0.0, f32::NAN, 1.0]])]), "the calibration data leads to the value NaN"),
        (quantizer.convert(&model, [noise(&[5, 7])]), "layer 0 (chain > relu)"),
        (quantizer.convert(&broken, [&x]), "layer 1 (linear): quantization: argument `b`: expected finite values"),
        (
            quantizer.convert(&chain((model.clone(), skipping)), [&x]),
            "layer 1.0.0 (relu): no calibration data reached it",
        ),
        (quantizer.convert(&linear(2).build(), [&x]), "no weights to quantize yet"),
        (quantizer.convert(&int8, [&x]), "no dense, maxout or convolution layer in floats"),
        (quantizer.clone().keep(["7"]).convert(&model, [&x]), "keeping `7`: chain has no child 7"),
        (quantizer.clone().calibration(Calibration::Percentile(0.999)).convert(&model, [&x]), "above 50"),
    ];
    cases.into_iter().for_each(|(result, words)| assert_error(result, words));
    assert_error(int8.predict::<Tensor>(tensor([[1u8, 2, 3]])), "expected a float dtype, got u8");
    assert_error(quantizer.blank(&model)?.initialize(Init::new()), "gets its weights by quantizing a trained model");

    let training = Mode::train(Key::new(0, x.device())?);
    assert_error(int8.predict_with::<Tensor>(&x, &training), "an int8 layer cannot be trained");
    int8.freeze();
    assert_eq!(values(&int8.predict_with(&x, &training)?), values(&int8.predict(&x)?));
    Ok(())
}

#[test]
fn a_half_precision_model_converts_as_its_f32_twin_does() -> Result<()> {
    let x = noise(&[20, 6]).cast(DType::F16)?;
    let mut model = chain((relu(8), linear(3)));
    model.initialize(Init::new().input(&x))?;
    assert_close(&quantization_aware(&model)?.predict(&x)?, &model.predict(&x)?, 0.02);
    let mut int8 = Quantizer::new().convert(&model, [&x])?;
    model.cast(DType::F32)?;
    assert_eq!(int8.to_bytes()?, Quantizer::new().convert(&model, [x.widen()?])?.to_bytes()?);
    assert_error(int8.cast(DType::F16), "`scale`: expected f32, the only floats of an int8 layer, got f16");
    Ok(())
}

#[test]
fn a_tied_weight_stays_tied_in_training_and_is_converted_in_each_place() -> Result<()> {
    let x = Key::new(0, device())?.normal([50, 8], DType::F32)?;
    let mut model = trained(chain((relu(8).named("hidden"), linear(8).named("head"))), &x)?;
    model.tie("head.W", "hidden.W")?;
    let aware = quantization_aware(&model)?;
    assert_eq!(aware.param_at("head.W")?.identity(), aware.param_at("hidden.W")?.identity());

    for quantizer in [Quantizer::new(), Quantizer::new().keep(["head"])] {
        let mut loaded = quantizer.blank(&model)?;
        loaded.load_from(&quantizer.convert(&aware, [&x])?)?;
        assert_eq!(loaded.param_at("hidden.W")?.dtype(), DType::I8);
        assert_eq!(float_layers(&loaded).count(), quantizer.kept().len());
        let error = (loaded.predict::<Tensor>(&x)? - model.predict::<Tensor>(&x)?)?;
        assert!(error.abs()?.max(..)?.item::<f32>()? < 0.1);
    }
    Ok(())
}
