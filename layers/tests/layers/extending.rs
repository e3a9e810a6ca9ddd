//! Layers written outside the crate: running statistics, combinators, settings, and fusing with what follows.

use std::sync::{Arc, Mutex};

use sinew_autodiff::jit;
use sinew_layers::kinds::Dense;
use sinew_layers::*;
use sinew_ops_core::Tensor;

use sinew_testkit::device;

use crate::{assert_close, floats, ids, key, noise, randomized};

/// Subtracts the batch's mean in training, and the running mean otherwise.
fn centre() -> Model {
    let model = Model::from_fn("centre", |x, pass| {
        let (x, running) = (x.array()?, pass.state("mean")?);
        if !pass.is_training() {
            return (x - running).map(Value::from);
        }
        pass.set_state("mean", ((running + x.mean(0))? * 0.5)?)?;
        (x - x.mean(0)).map(Value::from)
    });
    model.with_dim("nI", None).with_state("mean", ["nI"], Initializer::zeros())
}

#[test]
fn state_is_updated_in_training_saved_and_never_trained() {
    let x = noise(&[4, 3]);
    let mut model = randomized(chain((linear(2), centre(), linear(1))), &x);
    let half_mean = (model.at("0").unwrap().predict::<Tensor>(&x).unwrap().mean(0).unwrap() * 0.5).unwrap();
    assert_eq!(model.parameter_paths(), ["0.W", "0.b", "2.W", "2.b"]);

    let step = |(parameters, state): &(Vec<Tensor>, Vec<Tensor>)| {
        model.apply_with_state::<Tensor>(parameters, state, &x, &Mode::train(key(0)))
    };
    assert_close("jit", jit(step)(&(model.parameters(), model.state())).unwrap().1, [&half_mean]);
    model.predict::<Tensor>(&x).unwrap();
    assert_eq!(floats(&model.state()[0]), [0.0; 2]);

    let (y, backprop) = model.begin_update::<Tensor>(&x).unwrap();
    backprop.accumulate(y).unwrap();
    assert_close("begin_update", model.state(), [&half_mean]);
    assert!(model.at("1").unwrap().grad("mean").unwrap().is_none());

    let mut loaded = chain((linear(2), centre(), linear(1)));
    loaded.to_device(device()).unwrap();
    loaded.load_bytes(&model.to_bytes().unwrap()).unwrap();
    loaded.freeze();
    drop(loaded.begin_update::<Tensor>(&x).unwrap());
    assert_close("loaded and frozen", loaded.state(), [&half_mean]);
}

#[test]
fn a_layer_that_runs_twice_builds_on_its_own_update() {
    let x = noise(&[4, 3]);
    let mut model = randomized(map_list(centre()), [&x]);
    drop(model.begin_update::<Value>([&x, &x]).unwrap());
    assert_close("state", model.state(), [(x.mean(0).unwrap() * 0.75).unwrap()]);
}

#[test]
fn a_frozen_layer_keeps_its_state_whatever_it_asks() {
    let count = |x: &Value, pass: &Pass| pass.set_state("calls", (pass.state("calls")? + 1.0)?).map(|()| x.clone());
    let x = noise(&[4, 3]);
    let mut model = randomized(Model::from_fn("count", count).with_state("calls", [], Initializer::zeros()), &x);
    drop(model.begin_update::<Tensor>(&x).unwrap());
    model.freeze();
    drop(model.begin_update::<Tensor>(&x).unwrap());
    assert_eq!(floats(&model.state()[0]), [1.0]);
}

#[test]
fn a_combinator_shows_the_sample_output_to_the_children_that_need_it() {
    let first =
        |children: Vec<Model>| Model::from_fn("first", |x, pass| pass.child(0)?.forward(x)).with_children(children);
    let cases = [
        ("last in a chain", chain((relu(8), first(vec![softmax(None).into()]))), 3),
        ("nested", chain((relu(8), first(vec![first(vec![softmax(None).into()])]))), 3),
        ("hidden", chain((first(vec![relu(8).into(), gelu(8).into()]), softmax(None))), 3),
        ("children of set and unset widths", first(vec![relu(8).into(), softmax(None).into()]), 8),
    ];
    for (name, mut model, width) in cases {
        let x = noise(&[3, 4]);
        model
            .initialize(Init::new().input(&x).output(ids(&[0, 1, 2])))
            .unwrap_or_else(|error| panic!("{name}: {error}"));
        assert_eq!(model.predict::<Tensor>(&x).unwrap().shape(), [3, width], "{name}");
    }
}

#[test]
fn settings_of_everyday_types_are_saved_and_read_back() {
    let saved = noop().with_attr("rate", 0.1f32).with_attr("mode", String::from("fast")).with_attr("size", [2, 3]);
    let mut model = noop();
    model.load_bytes(&saved.to_bytes().unwrap()).unwrap();
    assert_eq!(model.attr::<f32>("rate").unwrap(), 0.1);
    assert_eq!(model.attr::<String>("mode").unwrap(), "fast");
    assert_eq!(model.attr::<[usize; 2]>("size").unwrap(), [2, 3]);
    assert!(model.attr::<[usize; 3]>("size").is_err());
}

/// Doubles its input, and absorbs a sum and an activation as a convolution's epilogue would.
struct Greedy(Arc<Mutex<Vec<&'static str>>>);

impl Layer for Greedy {
    fn forward(&self, x: &Value, _: &Pass) -> Result<Value> {
        x.map_array(|x| x * 2.0)
    }

    fn role(&self, _: &Model) -> Role {
        Role::Linear
    }

    fn forward_with(&self, x: &Value, pass: &Pass, tail: Tail) -> Result<Value> {
        let mut given = self.0.lock().unwrap();
        given.extend(tail.residual.map(|_| "sum"));
        given.extend((tail.activation != Activation::Identity).then_some("activation"));
        tail.finish(self.forward(x, pass)?)
    }
}

#[test]
fn a_layer_is_offered_what_follows_through_chains_and_sums() {
    let tanh = || activation(Activation::Tanh);
    type Around<'a> = &'a dyn Fn(Model) -> Model;
    let cases: [(_, Around, &[&str]); 5] = [
        ("nested", &|layer| chain((chain((noop(), layer)), chain((tanh(), tanh())))), &["activation"]),
        ("residual", &|layer| chain((residual(chain((tanh(), layer))), tanh(), tanh())), &["sum", "activation"]),
        ("add", &|layer| chain((add((layer, tanh(), noop())), tanh())), &["sum", "activation"]),
        ("two residuals", &|layer| chain((residual(residual(layer)), tanh())), &["sum"]),
        ("not out of concatenate", &|layer| chain((concatenate((noop(), layer)), tanh())), &[]),
    ];
    for (name, around, expected) in cases {
        let (x, taken) = (noise(&[2, 3]), Arc::default());
        let fused = around(Model::new("greedy", Greedy(Arc::clone(&taken)))).predict::<Tensor>(&x).unwrap();
        let plain = around(Model::from_fn("double", |x, _| x.map_array(|x| x * 2.0))).predict::<Tensor>(&x).unwrap();
        assert_close(name, fused, plain);
        assert_eq!(*taken.lock().unwrap(), expected, "{name}");
    }
}

#[test]
fn a_linear_layer_is_one_op_with_the_sum_and_the_activation_after_it() -> Result<()> {
    let x = noise(&[2, 5, 3]);
    let model = randomized(chain((residual(linear(3).bias(false)), activation(Activation::Gelu))), &x);
    assert_eq!(model.parameter_paths(), ["0.0.W"]);
    let want = (x.linear(model.param_at("0.0.W")?, None)? + &x)?.gelu()?;
    assert_close("fused", model.predict::<Tensor>(&x)?, want);
    let jitted = sinew_autodiff::Jit::new(|x: &Tensor| model.predict::<Tensor>(x));
    assert_eq!(jitted.graph(&x)?.ops().collect::<Vec<_>>(), ["linear"]);
    Ok(())
}

#[test]
fn a_maxout_without_a_bias_adds_nothing() -> Result<()> {
    let x = noise(&[4, 3]);
    let model = randomized(chain((expand_window(1), maxout(2, 3).bias(false))), &x);
    let want = x.window_maxout(1, model.param_at("1.W")?, &noise(&[2, 3]).zeros_like()?)?;
    assert_close("fused", model.predict::<Tensor>(&x)?, &want);
    assert_close("alone", model.at("1")?.predict::<Tensor>(&x.seq2col(1)?)?, &want);
    Ok(())
}

#[test]
fn layers_can_be_recognized_and_swapped() {
    let x = noise(&[2, 3]);
    let original = randomized(chain((relu_k(4, 0.5), residual(gelu(4)), softmax(2))), &x);
    let (mut converted, mut swapped) = (original.clone(), Vec::new());
    for (path, layer) in original.walk() {
        let Some(dense) = layer.downcast::<Dense>() else { continue };
        let mut affine = linear(None).build();
        for name in ["W", "b"] {
            affine.set_param(name, layer.param(name).unwrap().clone()).unwrap();
        }
        converted.replace(&path, chain((affine, activation(dense.activation(layer).unwrap())))).unwrap();
        swapped.push(path);
    }
    assert_eq!(swapped, ["0", "1.0"]);
    assert_close("converted", converted.predict::<Tensor>(&x).unwrap(), original.predict::<Tensor>(&x).unwrap());
}
