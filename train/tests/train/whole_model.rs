//! The settings that depend on the whole model or the whole run: groups, the global norm, and the run's length.

use std::sync::{Arc, Mutex};

use sinew_layers::{Init, Model, UpdateRule, chain, linear};
use sinew_ops_core::{Result, Tensor};
use sinew_testkit::{assert_error, device, noise, values};
use sinew_train::{CategoricalCrossentropy, Checkpoint, Optimizer, ParamGroup, Schedule, Trainer, with_threads};

use crate::samples::{grid, initialized, normalized};
use crate::{assert_near, tensor};

/// `body.W`, `body.b`, `head.W` and `head.b`, each one number that starts at 1 and has its entry of `gradients`.
fn four_numbers(gradients: [f32; 4]) -> Result<Model> {
    let layers = ["body", "head"].map(|name| linear(1).inputs(1).named(name));
    let mut model = initialized(chain(layers), Init::new().device(device()));
    for ((_, weights, gradient), value) in model.parameters_mut().zip(gradients) {
        *weights = weights.ones_like()?;
        *gradient = Some(weights.mul(value)?);
    }
    Ok(model)
}

fn after_a_step(mut optimizer: Optimizer, gradients: [f32; 4]) -> Result<Tensor> {
    let mut model = four_numbers(gradients)?;
    model.finish_update(&mut optimizer)?;
    Tensor::concat(&model.parameters().iter().map(|x| x.reshape([1])).collect::<Result<Vec<_>>>()?, 0)
}

#[test]
fn a_parameter_takes_each_setting_from_its_last_group_that_has_it() -> Result<()> {
    let optimizer = Optimizer::momentum(0.1, 0.9)
        .with_weight_decay(1.0)
        .with_group(ParamGroup::new(["head"]).with_learn_rate(0.2).with_weight_decay(2.0))
        .with_group(ParamGroup::new(["b"]).with_weight_decay(0.0))
        .with_group(ParamGroup::new(["body.b"]).with_rate_scale(0.5));
    assert_near(&after_a_step(optimizer, [1.0; 4])?, &[0.8, 0.95, 0.4, 0.8]);
    Ok(())
}

#[test]
fn the_global_norm_is_clipped_before_anything_else() -> Result<()> {
    let sgd = || Optimizer::sgd(1.0).with_grad_clip(0.0);
    // The squares of the larger gradients overflow.
    for size in [1.0, 1e25] {
        let gradients = [6.0 * size, 0.0, 0.0, -8.0 * size];
        let cases = [
            (sgd(), [0.4, 1.0, 1.0, 1.8]),
            (sgd().with_l2_penalty(0.5), [-0.1, 0.5, 0.5, 1.3]),
            (sgd().with_grad_clip(0.7), [0.4, 1.0, 1.0, 1.7]),
            (Optimizer::momentum(1.0, 0.9).with_weight_decay(0.5).with_averages(true), [-0.1, 0.5, 0.5, 1.3]),
        ];
        for (optimizer, expected) in cases {
            assert_near(&after_a_step(optimizer.with_max_grad_norm(1.0), gradients)?, &expected);
        }
    }
    assert_near(&after_a_step(sgd().with_max_grad_norm(11.0), [6.0, 0.0, 0.0, -8.0])?, &[-5.0, 1.0, 1.0, 9.0]);
    Ok(())
}

#[test]
fn the_global_norm_does_not_depend_on_the_threads() {
    let start = initialized(linear(301).inputs(299), Init::new().device(device()));
    let step = || {
        let mut model = start.clone();
        model.parameters_mut().for_each(|(_, weights, gradient)| *gradient = Some(noise(weights.shape())));
        Optimizer::momentum(100.0, 0.9).with_max_grad_norm(1.0).step(&mut model).unwrap();
        values(model.param("W").unwrap())
    };
    assert!(with_threads(1, step) == with_threads(3, step));
}

#[test]
fn a_setting_that_cannot_take_effect_is_an_error() {
    let adamw = || Optimizer::adamw(0.1);
    let cases = [
        (adamw().with_group(ParamGroup::new(["head", "bias"])), "`bias` matches no parameter; the model has body.W"),
        (adamw().with_group(ParamGroup::new([""; 0])), "a group needs at least one pattern"),
        (adamw().with_group(ParamGroup::new(["b"]).with_rate_scale(-1.0)), "`rate_scale`"),
        (adamw().with_max_grad_norm(-1.0), "`max_grad_norm`"),
        (adamw().with_nesterov(true), "only `Optimizer::momentum`"),
        (Optimizer::momentum(0.1, 0.9).with_nesterov(true).with_dampening(0.1), "0 with Nesterov's momentum"),
        (Optimizer::adamw(Schedule::linear_decay(0.1, 0.1).unwrap()), "`learn_rate` needs the run's length"),
    ];
    for (optimizer, expected) in cases {
        assert_error(after_a_step(optimizer, [1.0; 4]), expected);
    }
    let alone = adamw().with_max_grad_norm(1.0).update(0, &mut tensor([1.0f32]), &tensor([1.0f32]));
    assert_error(alone, "need the whole model");
    assert_error(Schedule::cosine_decay(0.1, 100.0), "a share of the run");
}

#[test]
fn schedules_stretch_over_a_length() -> Result<()> {
    let over = |schedule: Schedule, length| Vec::from_iter(schedule.with_length(length).iter().take(length as usize));
    assert_eq!(over(Schedule::linear_decay(4.0, 0.3)?, 6), [0.0, 2.0, 4.0, 3.0, 2.0, 1.0]);
    assert_eq!(over(Schedule::linear_decay(4.0, 0.3)?, 1), [4.0]);
    assert_eq!(over(Schedule::constant_then(9.0, 2, Schedule::linear_decay(4.0, 0.0)?), 4), [9.0, 9.0, 4.0, 2.0]);
    assert_eq!(over(Schedule::linear_decay(4.0, 0.0)?.skip(2), 2), [2.0, 1.0]);
    Ok(())
}

#[test]
fn a_trainer_tells_schedules_how_many_steps_it_will_take() -> Result<()> {
    // The batch norm makes a last batch of one join the one before.
    for batch_size in [Schedule::from(4), Schedule::from(5), Schedule::compounding(2.0, 8.0, 1.2)] {
        let told = Arc::new(Mutex::new(0));
        let noted = told.clone();
        let rate = Schedule::from_length(move |length| {
            *noted.lock().unwrap() = length;
            0.01.into()
        });
        let mut trainer = Trainer::new(CategoricalCrossentropy::new(), Optimizer::adamw(rate));
        trainer = trainer.with_epochs(3).with_batch_size(batch_size);
        for count in [13, 20] {
            trainer.fit(&mut normalized(0.0), &grid(count), None)?;
            assert_eq!(*told.lock().unwrap(), trainer.optimizer().steps());
        }
    }
    Ok(())
}

#[test]
fn a_run_whose_schedule_spans_it_cannot_be_extended() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let optimizer = Optimizer::adamw(Schedule::linear_decay(0.01, 0.1)?);
    let checkpoint = Checkpoint::new(folder.path().join("run")).with_resume(true);
    let trainer = Trainer::new(CategoricalCrossentropy::new(), optimizer).with_checkpoint(checkpoint).with_epochs(2);
    trainer.clone().fit(&mut normalized(0.0), &grid(9), None)?;
    assert_eq!(trainer.checkpoint_differences(&normalized(0.0), &grid(9), None)?, None);
    assert_error(trainer.with_epochs(3).fit(&mut normalized(0.0), &grid(9), None), "is 3 steps here, but 2 steps");
    Ok(())
}
