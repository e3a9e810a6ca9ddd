use sinew_layers::{Init, Model, chain, linear, relu, softmax, with_array};
use sinew_ops_core::{DType, Error, Key, Tensor};
use sinew_testkit::device;
use sinew_train::{CategoricalCrossentropy, Event, L2Distance, Loss, Optimizer, Trainer, minibatches};

use crate::tensor;

/// Points whose class is their largest coordinate.
fn points(seed: u64) -> (Tensor, Tensor) {
    let x = Key::new(seed, device()).unwrap().normal([150, 3], DType::F32).unwrap();
    (x.clone(), x.argmax(1).unwrap())
}

fn classifier() -> Model {
    let mut model = chain((relu(16).inputs(3).dropout(0.1), softmax(3).inputs(16)));
    model.initialize(Init::new().device(device())).unwrap();
    model
}

fn trainer() -> Trainer {
    Trainer::new(CategoricalCrossentropy::new(), Optimizer::adam(0.05)).with_epochs(6)
}

#[test]
fn the_model_that_is_kept_has_the_best_score() {
    let (mut model, mut trainer, dev) = (classifier(), trainer(), points(1));
    let best = trainer.fit(&mut model, &points(0), Some(&dev)).unwrap().dev.unwrap();
    assert!(best.accuracy > Some(0.9), "{best:?}");
    assert!(trainer.history().iter().all(|epoch| epoch.dev.as_ref().unwrap().accuracy <= best.accuracy));
    assert_eq!(Loss::from(CategoricalCrossentropy::new()).evaluate(&model, &dev, 256).unwrap(), best);
}

#[test]
fn patience_stops_a_run_that_only_gets_worse() {
    let (x, y) = (tensor([[1.0f32]]), tensor([[10.0f32]]));
    let mut model: Model = linear(1).into();
    model.initialize(Init::new().input(&x)).unwrap();
    let dev = (x.clone(), y.neg().unwrap());
    let mut trainer = Trainer::new(L2Distance::new(), Optimizer::sgd(0.1)).with_epochs(50).with_patience(3);
    let best = trainer.fit(&mut model, &(x, y), Some(&dev)).unwrap();
    assert_eq!((best.number, trainer.history().len()), (1, 4));
    assert_eq!(Some(Loss::from(L2Distance::new()).evaluate(&model, &dev, 1).unwrap()), best.dev);
}

#[test]
fn the_seed_alone_decides_the_result() {
    let run = |seed| {
        let mut model = classifier();
        trainer().with_epochs(2).with_seed(seed).fit(&mut model, &points(0), None).unwrap();
        model.to_bytes().unwrap()
    };
    assert!(run(1) == run(1) && run(1) != run(2));
}

#[test]
fn a_loss_that_is_not_finite_stops_training() {
    let (x, y) = points(0);
    let (mut model, poisoned) = (classifier(), (x.mul(f64::NAN).unwrap(), y));
    let error = trainer().fit(&mut model, &poisoned, None).unwrap_err();
    assert!(error.to_string().starts_with("the loss became NaN at batch 1 of epoch 1"), "{error}");
    assert_eq!(model.to_bytes().unwrap(), classifier().to_bytes().unwrap());
}

#[test]
fn an_observer_sees_every_step_and_can_stop_the_run() {
    let (mut seen_so_far, mut trainer) = (Vec::new(), trainer().with_batch_size(64));
    let outcome = trainer.fit_with(&mut classifier(), &points(0), None, |event| match event {
        Event::Step { seen, .. } => {
            seen_so_far.push(seen);
            Ok(())
        }
        _ => Err(Error::invalid("enough")),
    });
    assert_eq!(outcome.unwrap_err().to_string(), "enough");
    assert_eq!((seen_so_far, trainer.history().len()), (vec![64, 128, 150], 1));
}

#[test]
fn lists_of_sequences_are_a_dataset() {
    let (x, y) = points(0);
    let data = (x.split([10; 15], 0).unwrap(), y.split([10; 15], 0).unwrap());
    let mut trainer = Trainer::new(CategoricalCrossentropy::over_sequences(), Optimizer::adam(0.05)).with_batch_size(4);
    let best = trainer.fit(&mut with_array(classifier()), &data, Some(&data)).unwrap();
    assert!(best.dev.as_ref().unwrap().accuracy > Some(0.9), "{best:?}");
}

#[test]
fn bad_settings_are_errors() {
    let (x, y) = points(0);
    let cases = [
        (trainer().with_epochs(0), points(0), "`epochs`"),
        (trainer().with_batch_size(0), points(0), "a batch size of at least 1"),
        (trainer().with_patience(2), points(0), "needs held-out data"),
        (trainer(), (x, y.narrow(0, 0, 5).unwrap()), "one for each of 150 inputs, got 5"),
    ];
    for (mut trainer, data, expected) in cases {
        let error = trainer.fit(&mut classifier(), &data, None).unwrap_err();
        assert!(error.to_string().contains(expected), "{error}");
    }
}

#[test]
fn shuffled_batches_hold_each_example_once() {
    let mut order = minibatches(100, 7, Some(&Key::new(0, device()).unwrap())).unwrap().concat();
    assert!(!order.is_sorted());
    order.sort_unstable();
    assert!(order.into_iter().eq(0..100));
}
