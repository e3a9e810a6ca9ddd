//! One trainer or optimizer, and several models.

use std::time::Duration;

use sinew_layers::{Init, Model, chain, relu, softmax};
use sinew_ops_core::{Error, Key, Result};
use sinew_ops_cpu::cpu;
use sinew_train::{CategoricalCrossentropy, Checkpoint, Event, Loss, Optimizer, Schedule, Trainer};

use crate::samples::{distance, grid, initialized};

fn model(seed: u64) -> Model {
    initialized(chain((relu(4).inputs(3), softmax(3).inputs(4))), Init::new().seed(seed))
}

fn trainer_with(optimizer: Optimizer) -> Trainer {
    Trainer::new(CategoricalCrossentropy::new(), optimizer).with_epochs(3).with_batch_size(8)
}

fn trainer() -> Trainer {
    trainer_with(Optimizer::adam(Schedule::decaying(0.1, 0.1)))
}

fn fitted(trainer: &mut Trainer, mut model: Model, examples: usize) -> Model {
    trainer.fit(&mut model, &grid(examples), None).unwrap();
    model
}

fn stop_in_epoch_2(event: Event) -> Result<()> {
    if matches!(event, Event::Step { epoch: 2, .. }) { Err(Error::invalid("stopped")) } else { Ok(()) }
}

#[test]
fn each_fit_is_that_of_a_new_trainer() {
    let folder = tempfile::tempdir().unwrap();
    let checkpoint = |name| Checkpoint::new(folder.path().join(name));
    for checkpoint in [None, Some(checkpoint("new")), Some(checkpoint("resumed").with_resume(true))] {
        let mut used = trainer().with_checkpoint(checkpoint);
        let first = fitted(&mut used, model(0), 20);
        for (start, examples) in [(model(1), 20), (model(1), 25), (first, 20), (model(0), 20)] {
            let want = fitted(&mut trainer(), start.clone(), examples);
            assert_eq!(distance(&fitted(&mut used, start, examples), &want), 0.0);
            assert_eq!(used.history().len(), 3);
        }
    }
}

#[test]
fn fitting_a_model_again_trains_it_further() {
    let mut used = trainer();
    let once = fitted(&mut used, model(0), 20);
    let twice = fitted(&mut used, once.clone(), 20);
    assert!(distance(&twice, &once) > 0.1);
    assert_eq!(distance(&twice, &fitted(&mut trainer(), once, 20)), 0.0);
}

#[test]
fn an_error_carries_nothing_over() {
    let mut used = trainer();
    used.fit_with(&mut model(0), &grid(20), None, stop_in_epoch_2).unwrap_err();
    assert_eq!(distance(&fitted(&mut used, model(1), 20), &fitted(&mut trainer(), model(1), 20)), 0.0);
    let mut refused = model(2);
    used.with_patience(1).fit(&mut refused, &grid(20), None).unwrap_err();
    assert_eq!(distance(&refused, &model(2)), 0.0);
}

#[test]
fn an_unfinished_run_goes_on_only_with_its_own_model() {
    let folder = tempfile::tempdir().unwrap();
    let checkpoint = Checkpoint::new(folder.path().join("run")).with_interval(Duration::ZERO).with_resume(true);
    let mut used = trainer().with_checkpoint(checkpoint);
    let mut first = model(0);
    used.fit_with(&mut first, &grid(20), None, stop_in_epoch_2).unwrap_err();
    let mut other = model(1);
    let error = used.fit(&mut other, &grid(20), None).unwrap_err();
    assert!(error.to_string().ends_with("it holds the unfinished run of another model"), "{error}");
    assert_eq!(distance(&other, &model(1)), 0.0);
    let finished = fitted(&mut used, first, 20);
    assert_eq!(distance(&finished, &fitted(&mut trainer(), model(0), 20)), 0.0);
    let extended = fitted(&mut used.with_epochs(5), finished, 20);
    assert_eq!(distance(&extended, &fitted(&mut trainer().with_epochs(5), model(0), 20)), 0.0);
}

#[test]
fn a_used_optimizer_starts_afresh_for_another_model() {
    let mut used = trainer();
    let first = fitted(&mut used, model(0), 20);
    let other = fitted(&mut trainer_with(used.optimizer().clone()), model(1), 20);
    assert_eq!(distance(&other, &fitted(&mut trainer(), model(1), 20)), 0.0);
    let mut going_on = trainer_with(used.optimizer().clone());
    fitted(&mut going_on, first, 20);
    assert_eq!(going_on.optimizer().steps(), 2 * used.optimizer().steps());
}

#[test]
fn an_optimizer_with_state_refuses_another_model() {
    let step = |optimizer: &mut Optimizer, model: &mut Model| {
        let (x, y) = grid(8);
        Loss::from(CategoricalCrossentropy::new()).backward(model, x, y, Key::new(0, cpu())?)?;
        optimizer.step(model)
    };
    let mut adam = Optimizer::adam(0.1);
    let mut first = model(0);
    let mut twin = first.clone();
    step(&mut adam, &mut first).unwrap();
    step(&mut adam.clone(), &mut first.clone()).unwrap();
    first.reset();
    first.initialize(Init::new()).unwrap();
    for result in [step(&mut adam, &mut twin), step(&mut adam, &mut first), adam.averaged(&model(1)).map(drop)] {
        assert!(result.unwrap_err().to_string().contains("holds the state of another model"));
    }
    let mut stateless = Optimizer::sgd(0.1).with_averages(false);
    step(&mut stateless, &mut first).and_then(|()| step(&mut stateless, &mut twin)).unwrap();
}
