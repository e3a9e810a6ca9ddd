//! Seeds, paths, freezing, replacing and resizing.

use sinew_layers::*;
use sinew_ops_core::{DType, Tensor};
use sinew_testkit::{CountingAllocator, assert_error, device, in_own_process, tensor};

use crate::{assert_close, floats, ids, noise, randomized};

#[test]
fn the_seed_alone_decides_the_parameters() {
    let vectors = |seed| {
        let mut model = concatenate((hash_embed(4, 50, None), hash_embed(4, 50, None)));
        model.initialize(Init::new().seed(seed).device(device())).unwrap();
        let hash_seeds = ["0", "1"].map(|path| model.at(path).unwrap().attr::<u32>("seed").unwrap());
        assert_ne!(hash_seeds[0], hash_seeds[1]);
        floats(&model.predict(ids(&[7])).unwrap())
    };
    assert_eq!(vectors(0), vectors(0));
    assert_ne!(vectors(0), vectors(1));
}

#[test]
fn copies_get_their_own_parameters() {
    let mut model = clone(randomized(linear(3), noise(&[1, 3])), 3);
    model.initialize(Init::new().device(device())).unwrap();
    let [a, b, c] = ["0", "1", "2"].map(|path| floats(model.at(path).unwrap().param("W").unwrap()));
    assert!(a != b && b != c && a != c);
}

#[test]
fn initializing_keeps_values_until_a_reset() {
    let x = noise(&[2, 3]);
    let pretrained = randomized(relu(4), &x);
    let mut model = chain((pretrained.clone(), linear(2)));
    let first_weights = |model: &Model| floats(&model.parameters()[0]);
    model.initialize(Init::new().input(&x)).unwrap();
    assert_eq!(first_weights(&model), first_weights(&pretrained));
    model.reset();
    assert!(!model.is_initialized());
    model.initialize(Init::new().device(device())).unwrap();
    assert_ne!(first_weights(&model), first_weights(&pretrained));
}

#[test]
fn a_failed_initialize_changes_nothing() {
    let mut model = chain((linear(2), linear(None)));
    assert!(model.initialize(Init::new().input(noise(&[1, 3]))).is_err());
    assert_eq!((model.param_count(), model.at("0").unwrap().maybe_dim("nI")), (0, None));
}

#[test]
fn a_frozen_part_gets_no_gradient_and_no_dropout() {
    let x = noise(&[8, 3]);
    let mut model = randomized(chain((relu(4).dropout(0.5), linear(2))), &x);
    model.at_mut("0").unwrap().freeze();
    assert_eq!(model.parameter_paths(), ["1.W", "1.b"]);
    let predicted = model.predict::<Tensor>(&x).unwrap();
    let (y, backprop) = model.begin_update::<Tensor>(&x).unwrap();
    assert_close("output", &y, predicted);
    assert!(floats(&backprop.call(y).unwrap()).iter().any(|&dx| dx != 0.0));
    let with_gradient = model.parameters_mut().filter(|(.., gradient)| gradient.is_some());
    assert_eq!(with_gradient.map(|(id, ..)| id).collect::<Vec<_>>(), [2, 3]);
    assert!(model.at("0.0").unwrap().grad("W").unwrap().is_none());
    model.unfreeze();
    assert_eq!(model.parameters().len(), 4);
}

#[test]
fn references_stand_for_paths() {
    let mut model = chain((relu(4).normalize(true), parametric_attention_with(None, gelu(None))));
    model.set_ref("norm", "0.1").unwrap();
    model.set_ref("attention", "1").unwrap();
    assert_eq!(model.at("norm").unwrap().name(), "layer_norm");
    assert_eq!(model.at("attention.key_transform").unwrap().name(), "gelu");
    assert_eq!(model.refs().next(), Some(("norm", Some("0.1".to_owned()))));
    assert_eq!(model.walk().map(|(path, _)| path).collect::<Vec<_>>(), ["", "0", "0.0", "0.1", "1", "1.0"]);
}

#[test]
fn a_replaced_head_is_sized_anew() {
    let x = noise(&[2, 3]);
    let mut model = randomized(chain((relu(4), chain((dropout(0.1), with_array(softmax(5)))))), &x);
    let old = model.replace("1.1.0", softmax(None)).unwrap();
    assert_eq!((old.maybe_dim("nO"), model.maybe_dim("nO")), (Some(5), None));
    model.initialize(Init::new().input(&x).output(noise(&[2, 7]))).unwrap();
    assert_eq!(model.predict::<Tensor>(&x).unwrap().shape(), [2, 7]);
}

#[test]
fn resizing_keeps_the_old_outputs() {
    let x = noise(&[2, 3]);
    let unlikely = |layer: &Model, outputs| resize_weights(layer, outputs, &[("b", -5000.0)]);
    for (case, head, new_value) in
        [("zeros", resizable(linear(2)), 0.0), ("filled", resizable_with(linear(2), unlikely), -5000.0)]
    {
        let mut model = randomized(chain((relu(4), head)), &x);
        let before = model.predict::<Tensor>(&x).unwrap();
        resize(&mut model, 5).unwrap();
        assert_eq!(model.dim("nO").unwrap(), 5);
        assert_close(case, model.predict::<Tensor>(&x).unwrap(), before.pad([(0, 0), (0, 3)], new_value).unwrap());
    }
    let mut unsized_yet = resizable(linear(None));
    resize(&mut unsized_yet, 3).unwrap();
    assert_eq!(randomized(unsized_yet, &x).predict::<Tensor>(&x).unwrap().shape(), [2, 3]);
}

#[test]
fn a_model_prints_as_a_tree() {
    let model = randomized(chain((residual(maxout(None, 2).dropout(0.1)), softmax(3))), noise(&[1, 4]));
    insta::assert_snapshot!(model, @r"
    chain nO=3 nI=4
      residual nO=4 nI=4
        chain nO=4 nI=4
          maxout nO=4 nI=4 nP=2 (40 parameters)
          dropout
      softmax nO=3 nI=4 (15 parameters)
    ");
}

#[test]
fn a_model_is_shared_between_threads() {
    let x = noise(&[2, 3]);
    let model = randomized(relu(4), &x);
    let elsewhere = std::thread::scope(|scope| scope.spawn(|| model.predict::<Tensor>(&x)).join().unwrap());
    assert_close("thread", elsewhere.unwrap(), model.predict::<Tensor>(&x).unwrap());
}

#[test]
fn repeated_passes_leave_memory_level() {
    in_own_process(&[], || {
        let x = noise(&[4, 64]).to_device(sinew_ops_cpu::cpu()).unwrap();
        let mut model = linear(64).build();
        model.initialize(Init::new().input(&x)).unwrap();
        let mut live_after = |passes: usize| {
            for pass in 0..passes {
                model.predict::<Tensor>(&x).unwrap();
                let (y, backprop) = model.begin_update::<Tensor>(&x).unwrap();
                if pass % 2 == 0 {
                    backprop.accumulate(y).unwrap();
                }
            }
            CountingAllocator::live_bytes()
        };
        let warm = live_after(10);
        assert!(live_after(10_000) - warm < 5000, "that is half a byte for each pass");
    });
}

#[test]
fn a_cast_takes_the_state_along_and_refuses_to_overflow() {
    let x = noise(&[2, 3, 5, 5]);
    let mut model = chain((conv2d(4, 3), batch_norm(None), flatten(), linear(2)));
    model.initialize(Init::new().input(&x)).unwrap();
    let want: Tensor = model.predict(&x).unwrap();
    let mut half = model.clone();
    half.cast(DType::F16).unwrap();
    let x = x.cast(DType::F16).unwrap();
    sinew_testkit::assert_close(&half.predict(&x).unwrap(), &want, 0.01);
    let (y, backprop) = half.begin_update::<Tensor>(&x).unwrap();
    backprop.accumulate(y).unwrap();
    assert_eq!(half.at("1").unwrap().param("variance").unwrap().dtype(), DType::F16);

    model.at_mut("1").unwrap().set_param("variance", tensor([1.0f32, 7e4, 1.0, 1.0])).unwrap();
    assert_error(model.cast(DType::F16), "batch_norm): `variance` reaches 70000, which is too large for f16");
    assert_error(model.cast(DType::I8), "expected a float dtype, got i8");
    assert_eq!(model.dtype(), Some(DType::F32));
}

#[test]
fn the_sample_output_reaches_only_the_layers_that_it_can_size() -> Result<()> {
    let (rows, targets) = (noise(&[3, 8]), noise(&[3, 4]));
    let (arrays, lists) = (Init::new().input(&rows).output(&targets), Init::new().input([&rows]).output([&targets]));
    let two_ways = bidirectional_with(lstm(8), chain((lstm(8), dropout(0.1))));
    let cases = [
        ("residual", chain((relu(8), residual(relu(None)), softmax(None))), &arrays, 8),
        ("wrapped", chain((with_ragged(with_array(residual(relu(None)))), with_array(softmax(None)))), &lists, 8),
        ("bidirectional", chain((two_ways, with_array(softmax(None)))), &lists, 16),
    ];
    for (name, mut model, init, hidden) in cases {
        model.initialize(init.clone()).map_err(|error| error.within(name))?;
        assert_eq!(model.output_layer().param("W")?.shape(), [4, hidden], "{name}");
    }
    Ok(())
}
