//! Models as functions of their parameters.

use sinew_autodiff::{check_grads, grad, jit, vmap};
use sinew_layers::*;
use sinew_losses::{Reduction, cross_entropy};
use sinew_ops_core::{DType, Key, Tensor};
use sinew_testkit::{Check, tensor};

use crate::{assert_close, floats, ids, key, noise, ragged, randomized};

fn squared(y: Value) -> Result<Tensor> {
    y.tensors()[0].pow(2.0)?.sum(..)
}

fn models() -> Vec<(&'static str, Model, Value)> {
    let (rows, batch) = (Value::from(noise(&[3, 4])), Value::from(ragged(&[2, 0, 3], 3)));
    vec![
        ("dense", chain((mish(3).normalize(true), residual(gelu(3)), softmax(2))), rows.clone()),
        ("window", chain((expand_window(1), maxout(2, 2))), rows.clone()),
        ("branches", concatenate((add((dish(2), sigmoid(2))), multi_softmax(&[2, 3], None))), rows.clone()),
        (
            "siamese",
            siamese(swish(2), chain((with_getitem(0, linear(2)), cauchy_similarity(None)))),
            (&rows, &rows).into(),
        ),
        ("lstm", lstm(4).bidirectional(true).into(), batch.clone()),
        ("torch_lstm", torch_lstm(2).depth(2).into(), batch.clone()),
        ("attention", chain((parametric_attention_with(None, gelu(None)), reduce_sum())), batch),
        ("embeddings", add((embed(2, 4), hash_embed(2, 5, 1))), ids(&[3, 0, 3]).into()),
        ("sparse", sparse_linear(2, 4), (ids(&[3, 9]), noise(&[2]), ids(&[1, 1])).into()),
    ]
}

#[test]
fn derivatives_by_the_parameters_hold_to_second_order() {
    for (name, mut model, x) in models() {
        let x = x.map(|x| if x.dtype().is_float() { x.cast(DType::F64) } else { Ok(x.clone()) }).unwrap();
        model.initialize(Init::new().input(&x).dtype(DType::F64)).unwrap();
        let model = randomized(model, &x);
        let loss = |parameters: &Vec<Tensor>| squared(model.apply(parameters, &x, &Mode::predict())?);
        check_grads(loss, &model.parameters(), 2).unwrap_or_else(|error| panic!("{name}: {error}"));
    }
}

#[test]
fn a_jitted_gradient_is_that_of_begin_update() {
    for (name, model, x) in models() {
        let mut model = randomized(model, &x);
        let loss = |parameters: &Vec<Tensor>| squared(model.apply(parameters, &x, &Mode::predict())?);
        let jitted = jit(grad(loss))(&model.parameters()).unwrap_or_else(|error| panic!("{name}: {error}"));
        let (y, backprop) = model.begin_update::<Value>(&x).unwrap();
        backprop.accumulate(y.map(|y| y * 2.0).unwrap()).unwrap();
        assert_close(
            name,
            jitted,
            model.parameters_mut().map(|(.., gradient)| gradient.take().unwrap()).collect::<Vec<_>>(),
        );
    }
}

#[test]
fn vmap_runs_an_ensemble() {
    for (name, model, x) in models() {
        let model = randomized(model, &x);
        let first = model.parameters();
        let second: Vec<_> = first.iter().map(|x| x.mul(0.5).unwrap()).collect();
        let both: Vec<_> = first.iter().zip(&second).map(|(a, b)| Tensor::stack(&[a, b], 0).unwrap()).collect();
        let loss = |parameters: &Vec<Tensor>| squared(model.apply(parameters, &x, &Mode::predict())?);
        let expected = Tensor::stack(&[loss(&first).unwrap(), loss(&second).unwrap()], 0).unwrap();
        assert_close(name, vmap(loss)(&both).unwrap_or_else(|error| panic!("{name}: {error}")), expected);
    }
}

#[test]
fn per_example_gradients_match_a_loop() {
    let x = noise(&[5, 4]);
    let model = randomized(chain((maxout(3, 2).normalize(true), relu(3), softmax(2))), &x);
    let gradient =
        |row: &Tensor| grad(|p: &Vec<Tensor>| squared(model.apply(p, row, &Mode::predict())?))(&model.parameters());
    let batched = vmap(gradient)(&x).unwrap();
    for (index, row) in x.unstack(0).unwrap().iter().enumerate() {
        let picked: Vec<_> = batched.iter().map(|all| all.at(0, index).unwrap()).collect();
        assert_close("row", picked, gradient(row).unwrap());
    }
}

#[test]
fn a_jitted_model_follows_its_parameters_and_its_key() {
    let x = noise(&[16, 4]);
    let model = randomized(linear(16).dropout(0.5), &x);
    let eager =
        |(parameters, key): &(Vec<Tensor>, Key)| model.apply::<Tensor>(parameters, &x, &Mode::train(key.clone()));
    let (jitted, doubled) = (jit(eager), model.parameters().iter().map(|x| x.mul(2.0).unwrap()).collect());
    let arguments = [(model.parameters(), key(0)), (model.parameters(), key(1)), (doubled, key(1))];
    let results = arguments.each_ref().map(|argument| jitted(argument).unwrap());
    assert_close("eager", &results, arguments.each_ref().map(|argument| eager(argument).unwrap()));
    assert_ne!(floats(&results[0]), floats(&results[1]));
}

#[test]
fn values_pass_through_transforms() {
    let model = randomized(with_ragged(chain((expand_window(1), with_array(gelu(2))))), ragged(&[2], 3));
    let jitted = jit(|x: &Value| model.predict::<Value>(x));
    let (first, second) = (ragged(&[1, 3], 3), ragged(&[3, 1], 3));
    for x in [Value::from(&first), second.into(), first.to_list().unwrap().into(), first.to_padded().unwrap().into()] {
        assert_close("jit", jitted(&x).unwrap(), model.predict::<Value>(&x).unwrap());
    }
}

#[test]
fn a_jitted_model_sees_a_parameter_that_is_set_or_updated_in_place() -> Result<()> {
    let x = tensor([[3.0f32]]);
    let mut model = linear(1).build();
    model.initialize(Init::new().input(&x))?;
    let layers = model.clone();
    let jitted = jit(|parameters: &Vec<Tensor>| layers.apply::<Tensor>(parameters, &x, &Mode::predict()));
    // A later call may replay what an earlier one recorded.
    let check = |model: &Model, want: f64| {
        (0..3).for_each(|_| assert_eq!(floats(&jitted(&model.parameters()).unwrap()), [want]))
    };
    for (weight, want) in [(2.0f32, 6.0), (5.0, 15.0)] {
        model.set_param("W", tensor([[weight]]))?;
        check(&model, want);
    }
    model.parameters_mut().try_for_each(|(_, weights, _)| weights.add_in_place(1))?;
    check(&model, 19.0);
    Ok(())
}

#[test]
fn the_logits_of_a_final_softmax_survive_every_transform() {
    let model = randomized(chain((noop(), softmax_activation())), noise(&[1, 2]));
    Check::new("softmax", [tensor([[110.0f32, 0.0]]), ids(&[1])], |[x, label]| {
        let loss =
            |x: &Tensor| cross_entropy(&model.predict_with(x, &Mode::predict().logits())?, label, Reduction::Mean);
        Ok([loss(x)?, grad(loss)(x)?])
    })
    .gives_about(&[tensor(110), tensor([[1, -1]])], 1e-6);
}
