use sinew_layers::{Init, UpdateRule, chain, relu, softmax};
use sinew_ops_core::{DType, Key};
use sinew_testkit::{address, device};
use sinew_train::{Crossentropy, Loss, Optimizer, Schedule};

use crate::{assert_near, tensor};

#[test]
fn the_first_update_follows_the_definitions() {
    let cases = [
        // optimizer, weights after a gradient of [3, -4] from [1, 2]
        (Optimizer::sgd(0.5), [0.7, 2.4]),
        (Optimizer::sgd(0.5).with_grad_clip(0.0), [-0.5, 4.0]),
        (Optimizer::sgd(0.5).with_weight_decay(0.2), [0.63, 2.16]),
        (Optimizer::sgd(0.5).with_l2_penalty(2.0), [0.5, 2.0]),
        (Optimizer::adam(0.5), [0.5, 2.5]),
        (Optimizer::radam(0.19), [0.94, 2.08]),
    ];
    for (mut optimizer, expected) in cases {
        let mut weights = tensor([1.0f32, 2.0]);
        optimizer.update(7, &mut weights, &tensor([3.0f32, -4.0])).unwrap();
        assert_near(&weights, &expected);
        assert_near(optimizer.average(7).unwrap(), &expected.map(|weight| weight * 9.0 / 11.0));
    }
}

/// A gradient with gaps in it takes the formula, as other devices do, and a contiguous one the CPU's kernel.
#[test]
fn adams_kernel_gives_the_bits_of_its_formula() {
    let noise = |seed, shape: &[usize]| Key::new(seed, device()).unwrap().normal(shape, DType::F32).unwrap();
    for (optimizer, len) in [(Optimizer::adam(0.1), 40_007), (Optimizer::radam(0.1).with_averages(false), 3)] {
        let run = |contiguous: bool| {
            let (mut optimizer, mut weights) = (optimizer.clone().with_grad_clip(0.0), noise(0, &[len]));
            for step in 1..8 {
                let strided = noise(step, &[len, 2]).at(1, 0).unwrap();
                let gradient = if contiguous { strided.contiguous().unwrap() } else { strided };
                optimizer.update(0, &mut weights, &gradient).unwrap();
            }
            (weights.to_vec::<f32>().unwrap(), optimizer.average(0).map(|average| average.to_vec::<f32>().unwrap()))
        };
        assert!(run(true) == run(false), "{len} weights");
    }
}

#[test]
fn a_step_updates_the_parameters_where_they_lie() {
    let (x, y) = (tensor([[1.0f32, 2.0], [3.0, -1.0]]), tensor([0i64, 1]));
    for mut optimizer in [Optimizer::sgd(0.1), Optimizer::adam(0.1), Optimizer::radam(0.1).with_averages(false)] {
        let mut model = chain((relu(8), softmax(2)));
        model.initialize(Init::new().input(&x)).unwrap();
        let addresses = |model: &sinew_layers::Model| -> Vec<_> { model.parameters().iter().map(address).collect() };
        let mut step = |model: &mut _| {
            Loss::from(Crossentropy::new()).backward(model, &x, &y, Key::new(0, device()).unwrap()).unwrap();
            optimizer.step(model).unwrap();
        };
        step(&mut model);
        let before = addresses(&model);
        step(&mut model);
        assert_eq!(addresses(&model), before);
    }
}

#[test]
fn mistakes_are_errors_that_change_nothing() {
    let mut weights = tensor([1.0f32]);
    let mut falling = Optimizer::adam(Schedule::from_fn(|step| 0.0 - step as f64));
    falling.update(0, &mut weights, &tensor([1.0f32])).unwrap();
    let error = falling.update(0, &mut tensor([1.0f32, 2.0]), &tensor([1.0f32, 2.0])).unwrap_err();
    assert!(error.to_string().contains("which parameter 0 was at its last update"), "{error}");
    falling.step_schedules();
    assert_eq!(
        falling.update(0, &mut weights, &tensor([1.0f32])).unwrap_err().to_string(),
        "Adam: argument `learn_rate`: expected a finite number, 0 or more, got -1.0 at step 1"
    );
    assert!(Optimizer::adam(0.1).with_betas(1.0, 0.9).update(0, &mut weights, &tensor([1.0f32])).is_err());
    assert_near(&weights, &[1.0]);
}
