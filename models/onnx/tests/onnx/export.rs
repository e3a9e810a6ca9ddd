//! Models that are exported and loaded again.

use sinew_layers::*;
use sinew_onnx::{Export, Graph};
use sinew_testkit::{assert_close, assert_error, device, noise, tensor};

fn initialized(model: impl Into<Model>, x: &Tensor) -> Result<Model> {
    let mut model = model.into();
    model.initialize(Init::new().input(x).device(device()))?;
    let parameters: Vec<_> = model.parameters().iter().map(|parameter| noise(parameter.shape())).collect();
    model.set_parameters(&parameters)?;
    Ok(model)
}

fn assert_round_trip(model: impl Into<Model>, x: Tensor) -> Result<()> {
    let model = initialized(model, &x)?;
    let again = sinew_onnx::from_bytes(Export::new(&model, &x.shape()[1..]).to_bytes()?, device())?;
    assert_close(&again.predict(&x)?, &model.predict(&x)?, 1e-3);
    Ok(())
}

#[test]
fn dense_layers_keep_their_outputs() -> Result<()> {
    for layer in [relu(4), gelu(4), dish(4), mish(4), swish(4), hard_swish(4), hard_sigmoid(4), maxout(4, 3)] {
        assert_round_trip(layer, noise(&[5, 3]))?;
    }
    let branches = concatenate((residual(linear(3).normalize(true)), add((sigmoid(2), linear(2).bias(false)))));
    let last = softmax(3).temperature(2.0);
    assert_round_trip(chain((branches, dropout(0.5), activation(Activation::GeluApprox), last)), noise(&[5, 3]))
}

#[test]
fn convolutional_layers_keep_their_outputs() -> Result<()> {
    let first = chain((conv2d(4, [3, 2]).padding([1, 0]).groups(2), batch_norm(None), max_pool2d(PoolOptions::new(2))));
    let second = chain((conv_transpose2d(3, 3).stride(2).output_padding(1), adaptive_avg_pool2d(2), flatten()));
    assert_round_trip(chain((first, second, reshape([2, 6]), conv1d(2, 3).padding(1))), noise(&[3, 2, 4, 5]))
}

#[test]
fn a_scaling_is_included_and_keeps_the_digits_of_a_date() -> Result<()> {
    let scaled = tensor([[0.5f32, -1.0]]);
    let model = initialized(linear(1), &scaled)?;
    let export = Export::new(&model, [2]).scale_input([1.7e9, 3.0], [2.0, 1.0]).scale_output(10.0, 4.0);
    let again = sinew_onnx::from_bytes(export.metadata("unit", "m").to_bytes()?, device())?;
    let expected = model.predict::<Tensor>(&scaled)?.mul(4.0)?.add(10.0)?;
    assert_close(&again.predict(tensor([[1.7e9f64 + 1.0, 2.0]]))?, &expected, 1e-5);
    assert_eq!(again.downcast::<Graph>().unwrap().metadata("unit"), Some("m"));
    assert_error(again.predict::<Tensor>(&scaled), "expected the input input: f64 [batch, 2], got f32 [1, 2]");
    Ok(())
}

#[test]
fn a_layer_of_the_users_is_refused_even_under_a_known_name() -> Result<()> {
    let export = |name| {
        let layer = Model::from_fn(name, |x, _| x.map_array(|x| x.mul(2.0)));
        Export::new(&chain((layer, noop())), [3]).to_bytes()
    };
    assert_error(export("double"), "double: this layer cannot be exported");
    assert_error(export("dropout"), "gives other outputs");
    Ok(())
}
