//! A small feed-forward network: shapes, values and gradients.

use std::sync::{Arc, Mutex};

use sinew_layers::{Init, Mode, Model, chain, dropout, linear, relu, softmax, with_array};
use sinew_ops_core::{DType, Tensor};
use sinew_ops_cpu::cpu;
use sinew_testkit::{address, device};

use crate::{assert_close, floats, ids, key, noise, randomized};

/// Rows, inputs, hidden units and outputs.
fn sizes() -> impl Iterator<Item = [usize; 4]> {
    let widths =
        [1, 6].into_iter().flat_map(|i| [1, 3, 5].into_iter().flat_map(move |h| [1, 2, 7, 9].map(|o| [i, h, o])));
    widths.flat_map(|[i, h, o]| [1, 2, 9].map(|rows| [rows, i, h, o]))
}

fn network([_, inputs, hidden, outputs]: [usize; 4]) -> Model {
    chain((relu(hidden).inputs(inputs), linear(outputs).inputs(hidden)))
}

#[test]
fn given_widths_need_no_sample() {
    for sizes @ [_, inputs, hidden, outputs] in sizes() {
        let mut model = network(sizes);
        model.initialize(Init::new().device(device())).unwrap();
        let shapes: Vec<_> = model.parameters().iter().map(|x| x.shape().to_vec()).collect();
        assert_eq!(shapes, [vec![hidden, inputs], vec![hidden], vec![outputs, hidden], vec![outputs]]);
        assert_eq!(model.parameter_paths(), ["0.W", "0.b", "1.W", "1.b"]);
        assert_eq!((model.dim("nI").unwrap(), model.dim("nO").unwrap()), (inputs, outputs));
    }
}

#[test]
fn unset_widths_come_from_the_samples() {
    for (case, y) in [("distributions", noise(&[4, 2])), ("class ids", ids(&[0, 1, 1, 0]))] {
        let mut model = relu(None).dropout(0.2).build();
        assert!(model.has_dim("nI") && model.has_dim("nO") && !model.has_dim("nP"));
        assert_eq!((model.maybe_dim("nI"), model.maybe_dim("nO")), (None, None));
        model.initialize(Init::new().input(noise(&[4, 5])).output(y)).unwrap();
        assert_eq!((model.maybe_dim("nI"), model.maybe_dim("nO")), (Some(5), Some(2)), "{case}");
    }
}

#[test]
fn predict_and_begin_update_match_a_plain_loop() {
    let affine = |x: &[f64], layer: &Model| -> Vec<f64> {
        let (weights, bias) = (floats(layer.param("W").unwrap()), floats(layer.param("b").unwrap()));
        let dot = |row: &[f64]| row.iter().zip(x).map(|(w, x)| w * x).sum::<f64>();
        weights.chunks(x.len()).zip(bias).map(|(row, bias)| dot(row) + bias).collect()
    };
    for sizes @ [rows, inputs, _, outputs] in sizes() {
        let x = noise(&[rows, inputs]);
        let mut model = randomized(network(sizes), &x);
        let by_loop = |row: &[f64]| {
            let hidden: Vec<_> = affine(row, &model.children()[0]).into_iter().map(|h| h.max(0.0)).collect();
            affine(&hidden, &model.children()[1])
        };
        let expected = floats(&x).chunks(inputs).flat_map(by_loop).map(|y| y as f32).collect();
        let expected = Tensor::from_vec(expected, [rows, outputs], device()).unwrap();
        assert_close("predict", model.predict::<Tensor>(&x).unwrap(), &expected);
        assert_close("begin_update", model.begin_update::<Tensor>(&x).unwrap().0, &expected);
    }
}

#[test]
fn replaced_init_functions_run_in_nested_chains() {
    let called = Arc::new(Mutex::new(Vec::new()));
    let [one, two, three] = ["one", "two", "three"].map(|name| {
        let (mut layer, called) = (linear(5).build(), called.clone());
        layer.set_init(move |_, _| {
            called.lock().unwrap().push(name);
            Ok(())
        });
        layer
    });
    let mut model = chain((one, chain((two, three))));
    assert!(called.lock().unwrap().is_empty());
    model.initialize(Init::new().device(device())).unwrap();
    assert_eq!(*called.lock().unwrap(), ["one", "two", "three"]);
}

#[test]
fn a_replaced_init_can_build_on_the_default() {
    let mut model = linear(2).build();
    model.set_init(|model, init| {
        model.default_init(init)?;
        model.set_param("b", model.param("b")?.add(3.0)?)
    });
    model.initialize(Init::new().input(noise(&[1, 4]))).unwrap();
    assert_eq!(floats(model.param("b").unwrap()), [3.0, 3.0]);
}

#[test]
fn gradients_by_name_match_finite_differences() {
    for sizes @ [rows, inputs, _, outputs] in sizes().step_by(5) {
        let [x, truth] = [inputs, outputs].map(|width| noise(&[rows, width]).cast(DType::F64).unwrap());
        let mut model = randomized(network(sizes), &x);
        let (guess, backprop) = model.begin_update::<Tensor>(&x).unwrap();
        backprop.accumulate((guess - &truth).unwrap()).unwrap();

        for (path, name) in [("0", "W"), ("0", "b"), ("1", "W"), ("1", "b")] {
            let layer = model.at(path).unwrap();
            let loss_after_nudging = |element: usize, step: f64| {
                let (mut nudged, mut weights) = (model.clone(), layer.param(name).unwrap().to_device(cpu()).unwrap());
                weights.as_slice_mut::<f64>().unwrap()[element] += step;
                nudged.at_mut(path).unwrap().set_param(name, weights).unwrap();
                let errors = floats(&(nudged.predict::<Tensor>(&x).unwrap() - &truth).unwrap());
                errors.iter().map(|error| error * error / 2.0).sum::<f64>()
            };
            for (element, analytic) in floats(layer.grad(name).unwrap().unwrap()).into_iter().enumerate() {
                let numeric = (loss_after_nudging(element, 1e-6) - loss_after_nudging(element, -1e-6)) / 2e-6;
                assert!((analytic - numeric).abs() < 1e-5, "{sizes:?} {path}.{name}[{element}]: {analytic}, {numeric}");
            }
        }
    }
}

#[test]
fn gradients_add_up_until_an_update_that_is_made_in_place() {
    let x = noise(&[3, 4]);
    let mut model = randomized(network([3, 4, 5, 2]), &x);
    let backward = |model: &mut Model| {
        let (y, backprop) = model.begin_update::<Tensor>(&x).unwrap();
        backprop.call::<Tensor>(y).unwrap();
        model.at("0").unwrap().grad("W").unwrap().unwrap().clone()
    };
    let once = backward(&mut model);
    assert_close("twice", backward(&mut model), (&once * 2.0).unwrap());

    let addresses = |model: &Model| model.parameters().iter().map(address).collect::<Vec<_>>();
    let (before, mut updated) = (addresses(&model), Vec::new());
    let mut rule = |id, weights: &mut Tensor, gradient: &Tensor| {
        updated.push(id);
        weights.add_in_place(gradient)
    };
    model.finish_update(&mut rule).unwrap();
    model.finish_update(&mut rule).unwrap();
    assert_eq!(updated, [0, 1, 2, 3]);
    assert_eq!(addresses(&model), before);
    assert!(model.at("0").unwrap().grad("W").unwrap().is_none());
}

#[test]
fn dropout_changes_with_each_update_and_replays_with_the_seed() {
    let x = Tensor::ones([16, 16], DType::F32, device()).unwrap();
    let masks = |seed| {
        let mut model = chain((dropout(0.5), dropout(0.5)));
        model.initialize(Init::new().seed(seed).device(device())).unwrap();
        assert_eq!(floats(&model.predict(&x).unwrap()), floats(&x));
        [(); 2].map(|()| floats(&model.begin_update(&x).unwrap().0))
    };
    let [first, second] = masks(1);
    assert_ne!(first, second);
    assert_eq!(masks(1), [first.clone(), second]);
    assert_ne!(masks(2)[0], first);
    // Two layers with one mask would keep half.
    assert!((40..90).contains(&first.iter().filter(|&&y| y == 4.0).count()));
}

#[test]
fn training_can_take_the_logits_and_skip_the_input() {
    let x = noise(&[3, 4]);
    let mut model = randomized(chain((relu(5), with_array(softmax(3)))), &x);
    let probabilities = model.predict::<Tensor>(&x).unwrap();
    let mode = Mode::train(key(0)).logits().without_input_gradient();
    let (logits, backprop) = model.begin_update_with::<Tensor>(&x, &mode).unwrap();
    assert_close("logits", logits.softmax(-1).unwrap(), probabilities);
    assert!(backprop.call::<Tensor>(&logits).unwrap_err().to_string().contains("left out the input's gradient"));

    let hidden_softmax = randomized(chain((softmax(4), softmax(3))), &x);
    let first = hidden_softmax.at("0").unwrap().predict::<Tensor>(&x).unwrap();
    let expected = hidden_softmax.at("1").unwrap().predict_with::<Tensor>(first, &mode).unwrap();
    assert_close("only the last", hidden_softmax.predict_with::<Tensor>(&x, &mode).unwrap(), expected);
}
