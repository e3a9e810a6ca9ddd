//! The layers over images.

use sinew_autodiff::check_grads;
use sinew_layers::*;
use sinew_ops_core::spatial::PoolOptions;
use sinew_ops_core::{DType, Tensor};
use sinew_testkit::device;

use crate::{assert_close, floats, key, noise, randomized};

fn rectify() -> Model {
    activation(Activation::Relu)
}

/// Each makes a model in which `gap` stands between any two steps that could be fused.
type Recipe = fn(&dyn Fn() -> Model) -> Model;

const RECIPES: [(&str, &[usize], Recipe); 7] = [
    ("norm and ReLU", &[2, 3, 5, 4], |gap| chain((conv2d(4, 3), gap(), batch_norm(None), gap(), rectify()))),
    ("residual", &[2, 3, 4, 4], |gap| {
        let branch = chain((conv2d(3, 3).padding(1).bias(false), gap(), batch_norm(None), gap()));
        chain((residual(branch), rectify()))
    }),
    ("projection", &[2, 2, 4, 4], |gap| {
        chain((add((chain((conv2d(3, 2).stride(2), gap())), conv2d(3, 1).stride(2))), rectify()))
    }),
    ("ReLU before the norm", &[2, 2, 3, 3], |gap| chain((conv2d(2, 2).groups(2), gap(), rectify(), batch_norm(None)))),
    ("another activation", &[2, 2, 3, 3], |gap| chain((conv2d(2, 1), gap(), activation(Activation::Gelu)))),
    ("sequence", &[2, 3, 6], |gap| chain((conv1d(2, 3).dilation(2), gap(), batch_norm(None), gap(), rectify()))),
    ("transposed", &[2, 2, 2, 3], |gap| chain((conv_transpose2d(3, 3).stride(2), gap(), batch_norm(None), rectify()))),
];

#[test]
fn fusing_changes_neither_outputs_nor_gradients() {
    for (name, shape, recipe) in RECIPES {
        let x = noise(shape);
        let gaps: [&dyn Fn() -> Model; 2] = [&|| chain(Vec::<Model>::new()), &noop];
        let [mut fused, mut apart] = gaps.map(|gap| randomized(recipe(gap), &x));
        apart.set_parameters(&fused.parameters()).unwrap();
        // Training comes first, so that prediction finds running statistics.
        for mode in [Mode::train(key(0)), Mode::predict()] {
            let [got, expected] = [&mut fused, &mut apart].map(|model| {
                let (y, backprop) = model.begin_update_with::<Tensor>(&x, &mode).unwrap();
                let dx: Tensor = backprop.call(noise(y.shape())).unwrap();
                let gradients = model.parameters_mut().map(|(_, _, gradient)| gradient.take().unwrap());
                [y, dx].into_iter().chain(gradients).collect::<Vec<_>>()
            });
            assert_close(name, got, expected);
        }
    }
}

#[test]
fn a_network_has_derivatives_to_second_order() {
    let x = noise(&[3, 16]).cast(DType::F64).unwrap();
    let block = chain((conv2d(2, 3).padding(1), batch_norm(None), activation(Activation::Tanh)));
    let pools = chain((max_pool2d(PoolOptions::new(2).stride(1)), avg_pool2d(PoolOptions::new(2).stride(1))));
    let model =
        randomized(chain((reshape([1, 4, 4]), block, pools, adaptive_avg_pool2d([1, 2]), flatten(), linear(2))), &x);
    for mode in [Mode::train(key(0)), Mode::predict()] {
        let run =
            |parameters: &Vec<Tensor>| Ok(model.apply_with_state::<Tensor>(parameters, &model.state(), &x, &mode)?.0);
        check_grads(run, &model.parameters(), 2).unwrap();
    }
}

#[test]
fn only_training_moves_the_running_statistics() {
    let x = Tensor::new([[1.0f32], [3.0]], device()).unwrap();
    let mut model = batch_norm_with(None, 0.0, 0.5);
    model.initialize(Init::new().input(&x)).unwrap();
    let statistics = |model: &Model| model.state().iter().flat_map(floats).collect::<Vec<_>>();
    assert_eq!(floats(&model.predict(&x).unwrap()), [1.0, 3.0]);
    assert_eq!(statistics(&model), [0.0, 1.0]);
    assert_eq!(floats(&model.begin_update(&x).unwrap().0), [-1.0, 1.0]);
    assert_eq!(statistics(&model), [1.0, 1.5]);
    model.freeze();
    drop(model.begin_update::<Tensor>(&x).unwrap());
    assert_eq!(statistics(&model), [1.0, 1.5]);
}

#[test]
fn training_that_would_drop_the_statistics_is_an_error() {
    let (x, training) = (Tensor::new([[99.0f32], [101.0]], device()).unwrap(), Mode::train(key(0)));
    let mut model = batch_norm_with(None, 0.0, 1.0);
    model.initialize(Init::new().input(&x)).unwrap();
    let loss = |parameters: &Vec<Tensor>| model.apply::<Tensor>(parameters, &x, &training)?.sum(..);
    sinew_testkit::assert_error(sinew_autodiff::grad(loss)(&model.parameters()), "use `apply_with_state`");
    sinew_testkit::assert_error(model.predict_with::<Tensor>(&x, &training), "use `apply_with_state`");

    let (_, state) = model.apply_with_state::<Tensor>(&model.parameters(), &model.state(), &x, &training).unwrap();
    assert_eq!(state.iter().flat_map(floats).collect::<Vec<_>>(), [100.0, 2.0]);
    model.freeze();
    assert_eq!(floats(&model.apply(&[], &x, &training).unwrap()), [99.0, 101.0]);
}

#[test]
fn a_saved_network_predicts_the_same() {
    let (x, build) = (noise(&[2, 3, 4, 4]), || {
        chain((conv2d(6, [3, 1]).groups(3), batch_norm(None), max_pool2d(PoolOptions::new(2))))
    });
    let (mut model, mut loaded) = (randomized(build(), &x), build());
    drop(model.begin_update::<Tensor>(&x).unwrap());
    loaded.to_device(device()).unwrap();
    loaded.load_bytes(&model.to_bytes().unwrap()).unwrap();
    assert_eq!(floats(&loaded.predict(&x).unwrap()), floats(&model.predict(&x).unwrap()));
}

#[test]
fn resnets_have_the_published_numbers_of_parameters() {
    for (depth, count) in [(18, 11_689_512), (26, 15_995_176), (34, 21_797_672), (50, 25_557_032), (152, 60_192_808)] {
        let resnet = ResNet::with_depth(depth).unwrap();
        let model = chain((resnet.features(), linear(1000).inputs(resnet.width())));
        let size = |layer: &Model| -> usize {
            let trained = layer.param_names().filter(|name| !["mean", "variance"].contains(name));
            trained.map(|name| layer.param_shape(name).unwrap().iter().product::<usize>()).sum()
        };
        assert_eq!(model.walk().map(|(_, layer)| size(layer)).sum::<usize>(), count, "ResNet-{depth}");
    }
}

#[test]
fn mistakes_are_named() {
    let cases: [(Model, &str); 7] = [
        (conv2d(4, 3).inputs(2).into(), "expected `nI` = 2, found 3"),
        (conv2d(4, 3).groups(2).into(), "a divisor of `nI`, 3, got 2"),
        (conv2d(4, 0).into(), "`kernel_size`: expected numbers from 1"),
        (conv1d(4, 3).into(), "expected shape [batch, channels, length], got [1, 3, 4, 4]"),
        (batch_norm_with(None, -1.0, 0.1), "`eps`: expected a finite number that isn't negative, got -1"),
        (max_pool2d(PoolOptions::new(2).padding(2)), "at most half of the window"),
        (reshape([7, 7]), "expected examples of 49 numbers, to make [7, 7], got shape [1, 3, 4, 4]"),
    ];
    for (mut model, words) in cases {
        let message = model.initialize(Init::new().input(noise(&[1, 3, 4, 4]))).unwrap_err().to_string();
        assert!(message.contains(words), "{message}");
    }
}
