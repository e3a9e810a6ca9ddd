use sinew_layers::{Init, Model, UpdateRule, chain, clone, relu, softmax};
use sinew_ops_core::{DType, Device, Key, Tensor};
use sinew_ops_cpu::cpu;
use sinew_testkit::{address, assert_close, device, noise};
use sinew_train::{CategoricalCrossentropy, Loss, Optimizer, Schedule};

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
        (Optimizer::adamw(0.5).with_weight_decay(0.2).with_averages(true), [0.4, 2.3]),
        (Optimizer::momentum(0.5, 0.5).with_nesterov(true).with_averages(true), [-1.25, 5.0]),
        (Optimizer::radam(0.19), [0.94, 2.08]),
    ];
    for (mut optimizer, expected) in cases {
        let mut weights = tensor([1.0f32, 2.0]);
        optimizer.update(7, &mut weights, &tensor([3.0f32, -4.0])).unwrap();
        assert_near(&weights, &expected);
        assert_near(&optimizer.average(7).unwrap().unwrap(), &expected);
    }
}

/// A gradient with gaps in it takes the formula, and a contiguous one the CPU's kernel.
#[test]
fn adams_kernel_gives_the_bits_of_its_formula() {
    let noise = |seed, shape: &[usize]| Key::new(seed, device()).unwrap().normal(shape, DType::F32).unwrap();
    for (optimizer, len) in [(Optimizer::adam(0.1), 40_007), (Optimizer::radam(0.1).with_averages(false), 3)] {
        let run = |contiguous: bool| {
            let (mut optimizer, mut weights) = (optimizer.clone().with_grad_clip(0.0), noise(0, &[len]));
            for step in 1..8 {
                // The squares of some elements overflow in the second step.
                let scale = if step == 2 { 2e19 } else { 1.0 };
                let strided = noise(step, &[len, 2]).mul(scale).unwrap().at(1, 0).unwrap();
                let gradient = if contiguous { strided.contiguous().unwrap() } else { strided };
                optimizer.update(0, &mut weights, &gradient).unwrap();
            }
            (
                weights.to_vec::<f32>().unwrap(),
                optimizer.average(0).unwrap().map(|average| average.to_vec::<f32>().unwrap()),
            )
        };
        assert!(run(true) == run(false), "{len} weights");
    }
}

/// A GPU takes 32 parameters in a launch, and the largest here in several blocks.
#[test]
fn a_step_equals_the_cpus_update_of_each_parameter() {
    let mut model = chain((relu(70), clone(relu(3), 17)));
    model.initialize(Init::new().input(noise(&[1, 50]))).unwrap();
    let gradients: Vec<_> = model.parameters().iter().map(|weights| noise(weights.shape())).collect();
    let optimizers = [
        Optimizer::sgd(0.1).with_l2_penalty(0.3).with_grad_clip(2.0),
        Optimizer::adam(0.1).with_weight_decay(0.2),
        Optimizer::adamw(0.1).with_eps(0.1),
        Optimizer::momentum(0.1, 0.9).with_weight_decay(0.2).with_averages(true),
        Optimizer::radam(0.1).with_betas(0.5, 0.9).with_grad_clip(0.0).with_averages(false),
    ];
    for optimizer in optimizers {
        let run = |device: Device, together: bool| -> Vec<Tensor> {
            let (mut optimizer, mut model) = (optimizer.clone(), model.clone());
            model.to_device(device).unwrap();
            for step in 0..6 {
                // Every fifth parameter sits out, so that they differ in their numbers of updates.
                for (id, _, gradient) in model.parameters_mut().filter(|(id, ..)| (id + step) % 5 != 0 || step == 0) {
                    *gradient = Some(gradients[id].to_device(device).unwrap());
                }
                if together { optimizer.step(&mut model) } else { model.finish_update(&mut optimizer) }.unwrap();
            }
            [model.parameters(), optimizer.averaged(&model).unwrap().parameters()].concat()
        };
        for ((got, alone), expected) in run(device(), true).iter().zip(run(device(), false)).zip(run(cpu(), false)) {
            assert_close(got, &alone, 0.0);
            assert_close(got, &expected, 1e-5);
        }
    }
}

#[test]
fn a_step_updates_the_parameters_where_they_lie() {
    let (x, y) = (tensor([[1.0f32, 2.0], [3.0, -1.0]]), tensor([0i64, 1]));
    for mut optimizer in [Optimizer::sgd(0.1), Optimizer::adam(0.1), Optimizer::radam(0.1).with_averages(false)] {
        let mut model = chain((relu(8), softmax(2)));
        model.initialize(Init::new().input(&x)).unwrap();
        let addresses = |model: &Model| -> Vec<_> { model.parameters().iter().map(address).collect() };
        let mut step = |model: &mut _| {
            Loss::from(CategoricalCrossentropy::new()).backward(model, &x, &y, Key::new(0, device()).unwrap()).unwrap();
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
