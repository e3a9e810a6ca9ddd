use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use sinew_layers::{
    Init, Initializer, Model, Value, batch_norm_with, chain, dropout, embed, linear, list2array, list2ragged, relu,
    softmax, with_array,
};
use sinew_ops_core::{DType, Device, Error, Result, Tensor};
use sinew_ops_cpu::cpu;
use sinew_train::{CategoricalCrossentropy, Checkpoint, Dataset, Event, L2Distance, Loss, Optimizer, Ranks, Trainer};

use crate::samples::{Words, distance, grid, initialized, normalized, sequences};
use crate::threads::job;

fn classifier(seed: u64) -> Model {
    initialized(chain((relu(8).inputs(3), softmax(3).inputs(8))), Init::new().seed(seed))
}

/// Twenty steps on eleven examples. Nothing is clipped, since that would hide a gradient of the wrong size.
fn sgd(loss: impl Into<Loss>) -> Trainer {
    let optimizer = Optimizer::sgd(0.05).with_grad_clip(0.0).with_weight_decay(0.1).with_averages(false);
    Trainer::new(loss, optimizer).with_epochs(10).with_batch_size(9).with_dev_batch_size(4)
}

/// Scales only a batch that has a first coordinate above 1, so some ranks get no gradient. `never` gets none at all.
fn sometimes() -> Model {
    let layer = Model::from_fn("sometimes", |x, pass| {
        let (x, gain) = (x.array()?, pass.param("gain")?);
        let chosen = x.narrow(1, 0, 1)?.gt(1.0)?;
        Ok(if chosen.any(..)?.item()? { chosen.select(&x.mul(gain)?, x)? } else { x.clone() }.into())
    });
    let one = || Initializer::constant(1.0);
    layer.with_dim("nO", 3).with_param("gain", ["nO"], one()).with_param("never", ["nO"], one())
}

#[test]
fn any_number_of_ranks_trains_as_one_does() {
    let ((x, y), new) = (grid(11), Init::new);
    let (rows, regression, wide) = (grid(11), (x.clone(), x.neg().unwrap()), (x.cast(DType::F64).unwrap(), y.clone()));
    let ids = (Tensor::from_vec((0..11i64).map(|id| id % 7 * 9000).collect(), [11], cpu()).unwrap(), y);
    let (tagger, sum) =
        (with_array(classifier(0)), |loss: CategoricalCrossentropy| Loss::from(loss.with_normalize(false)));
    let per_word = Loss::from_fn(|guesses, _| guesses.ragged()?.data().square()?.mean(..))
        .with_count(|guesses, _| Ok(guesses.ragged()?.data().len()));
    let (lists, words) = (sequences(), Words(sequences()));
    let own = Loss::from_fn(|guesses, _| guesses.array()?.square()?.mean(..));
    let masked = Loss::from_fn(|guesses, truths| {
        let mask = truths.array()?.ne(1)?.cast(DType::F32)?;
        guesses.array()?.at(1, 0)?.mul(&mask)?.sum(..)?.div(&mask.sum(..)?.maximum(1.0)?)
    });
    let cases: [(_, Loss, Model, &(dyn Dataset + Sync)); 12] = [
        ("an own mean over words", own, chain((list2array(), classifier(0))), &words),
        ("an own mean over some rows", masked, classifier(0), &rows),
        ("a mean over rows", CategoricalCrossentropy::new().into(), classifier(0), &rows),
        ("a sum over rows", sum(CategoricalCrossentropy::new()), classifier(0), &rows),
        ("a mean over sequences", CategoricalCrossentropy::over_sequences().into(), tagger.clone(), &lists),
        ("a sum over sequences", sum(CategoricalCrossentropy::over_sequences()), tagger.clone(), &lists),
        ("a mean over words", CategoricalCrossentropy::new().into(), chain((list2array(), classifier(0))), &words),
        ("a count of the caller's", per_word, chain((list2ragged(), tagger)), &lists),
        ("a distance", Loss::from(L2Distance::new()), initialized(linear(3).inputs(3), new()), &regression),
        (
            "f64",
            CategoricalCrossentropy::new().into(),
            initialized(softmax(3).inputs(3), new().dtype(DType::F64)),
            &wide,
        ),
        (
            "a table too large for a bucket",
            CategoricalCrossentropy::new().into(),
            initialized(chain((embed(5, 60_000), softmax(3).inputs(5))), new()),
            &ids,
        ),
        (
            "gradients that only some ranks have",
            CategoricalCrossentropy::new().into(),
            initialized(chain((sometimes(), softmax(3).inputs(3))), new()),
            &rows,
        ),
    ];
    for (name, loss, start, data) in cases {
        let train = |ranks| {
            let (mut model, mut trainer) = (start.clone(), sgd(loss.clone()).with_ranks(ranks));
            let last = trainer.fit(&mut model, data, None).unwrap();
            (model, last.loss)
        };
        let (alone, loss) = train(Ranks::default());
        assert!(distance(&alone, &start) > 0.01, "{name}");
        // The last batch has two examples.
        for size in [2, 3, 7] {
            let results = job(size, train);
            let (first, first_loss) = &results[0];
            assert!(distance(first, &alone) < 1e-5, "{name} on {size}: {}", distance(first, &alone));
            assert!((first_loss - loss).abs() < 1e-5 * loss, "{name} on {size}: {first_loss} against {loss}");
            assert!(results.iter().all(|(model, loss)| distance(model, first) == 0.0 && loss == first_loss), "{name}");
        }
    }
}

#[test]
fn all_start_from_rank_0_and_score_as_one_process_does() {
    let results = job(3, |ranks| {
        let mut model = classifier(ranks.rank() as u64);
        let best =
            sgd(CategoricalCrossentropy::new()).with_ranks(ranks).fit(&mut model, &grid(11), Some(&grid(30))).unwrap();
        (model, best.dev)
    });
    let mut alone = classifier(0);
    sgd(CategoricalCrossentropy::new()).fit(&mut alone, &grid(11), Some(&grid(30))).unwrap();
    for (model, score) in results {
        assert!(distance(&model, &alone) < 1e-5);
        assert_eq!(score, Loss::from(CategoricalCrossentropy::new()).evaluate(&model, &grid(30), 4).ok());
    }
}

/// A layer that changes nothing, and keeps what it is given.
fn spy() -> (Model, Arc<Mutex<Vec<Vec<f32>>>>) {
    let seen = Arc::new(Mutex::new(Vec::new()));
    let kept = seen.clone();
    let layer = Model::from_fn("spy", move |x, _| {
        kept.lock().unwrap().push(x.array()?.stop_gradient()?.to_vec()?);
        Ok(x.clone())
    });
    (layer, seen)
}

#[test]
fn shares_are_disjoint_and_have_dropout_of_their_own() {
    let x = Tensor::arange(1.0, 7.0, 1.0, DType::F32, cpu()).unwrap().reshape([6, 1]).unwrap();
    let x = x.mul(&Tensor::ones([6, 64], DType::F32, cpu()).unwrap()).unwrap();
    let shares = job(3, |ranks| {
        let (spy, seen) = spy();
        let mut model = chain((dropout(0.5), spy, initialized(linear(64).inputs(64), Init::new())));
        let mut trainer = sgd(Loss::from(L2Distance::new())).with_epochs(1).with_ranks(ranks);
        trainer.fit(&mut model, &(x.clone(), x.clone()), None).unwrap();
        seen.lock().unwrap().concat()
    });
    let mut rows: Vec<_> = shares.concat().chunks(64).map(|row| row.iter().fold(0.0, |a, &b| b.max(a)) as u8).collect();
    rows.sort_unstable();
    assert_eq!(rows, [2, 4, 6, 8, 10, 12]);
    let masks: Vec<Vec<_>> = shares.iter().map(|share| share.iter().map(|&x| x == 0.0).collect()).collect();
    assert!(masks[0] != masks[1] && masks[1] != masks[2] && masks[0] != masks[2]);
}

#[test]
fn running_statistics_are_the_mean_over_the_whole_batch() {
    // Five rows are too few for a batch norm on each of four ranks, and twelve would leave a last batch of one.
    for count in [11, 5, 2, 12] {
        let data = grid(count);
        let means = job(4, |ranks| {
            let mut model = initialized(chain((batch_norm_with(3, 1e-5, 1.0), softmax(3).inputs(3))), Init::new());
            let mut trainer = sgd(CategoricalCrossentropy::new()).with_batch_size(11).with_epochs(2).with_ranks(ranks);
            trainer.fit(&mut model, &data, None).unwrap();
            model.state().swap_remove(0)
        });
        means.iter().for_each(|mean| crate::assert_near(mean, &data.0.mean(0).unwrap().to_vec().unwrap()));
    }
}

#[test]
fn ranks_that_disagree_stop_with_what_differs() {
    type Change = fn(Trainer) -> (Trainer, Model, (Tensor, Tensor));
    let cases: [(Change, _); 6] = [
        (|t| (t.with_seed(1), classifier(0), grid(11)), "the seed is 1 here, but 0 on rank 0"),
        (|t| (t.with_epochs(3), classifier(0), grid(11)), "the number of epochs is 3 here, but 10 on rank 0"),
        (|t| (t.with_setting("crop", 24), classifier(0), grid(11)), "`crop` is 24 here, but absent on rank 0"),
        (|t| (t, normalized(0.0), grid(11)), "layer 0 is "),
        (|t| (t, classifier(0), grid(12)), "the training data is 12 examples"),
        (|t| (t, classifier(0), (grid(11).0.neg().unwrap(), grid(11).1)), "is 11 examples with the fingerprint"),
    ];
    for (change, expected) in cases {
        for message in job(3, |ranks| {
            let trainer = sgd(CategoricalCrossentropy::new()).with_ranks(ranks.clone());
            let (mut trainer, mut model, data) =
                if ranks.rank() == 2 { change(trainer) } else { (trainer, classifier(0), grid(11)) };
            trainer.fit(&mut model, &data, None).unwrap_err().to_string()
        }) {
            assert!(message.starts_with("rank 2: the ranks disagree: ") && message.contains(expected), "{message}");
        }
    }
}

#[test]
fn ranks_that_drift_apart_are_stopped() {
    for message in job(2, |ranks| {
        let rate = if ranks.rank() == 1 { 0.2 } else { 0.1 };
        // The ranks' schedules are alike when they are compared.
        let has_begun = Arc::new(AtomicBool::new(false));
        let seen = has_begun.clone();
        let rate = sinew_train::Schedule::from_fn(move |step| if step == 3 && seen.load(Relaxed) { rate } else { 0.1 });
        let mut trainer = Trainer::new(CategoricalCrossentropy::new(), Optimizer::sgd(rate)).with_ranks(ranks);
        let begin = |_| {
            has_begun.store(true, Relaxed);
            Ok(())
        };
        trainer.fit_with(&mut classifier(0), &grid(11), None, begin).unwrap_err().to_string()
    }) {
        assert!(message.starts_with("rank 1: the parameters differ from those of rank 0 after epoch 4"), "{message}");
    }
}

/// Fails to give a batch, if it is told to.
struct Flaky((Tensor, Tensor), bool);

impl Dataset for Flaky {
    fn count(&self) -> Result<usize> {
        self.0.count()
    }

    fn batch(&self, indices: &[usize], device: Device) -> Result<(Value, Value)> {
        if self.1 { Err(Error::invalid("broken")) } else { self.0.batch(indices, device) }
    }
}

#[test]
fn an_error_on_one_rank_is_an_error_on_all() {
    for place in ["before", "training data", "held-out data", "step", "last epoch", "after"] {
        for message in job(3, |ranks| {
            let fails = |here| ranks.rank() == 1 && place == here;
            let fail = |here| if fails(here) { Err(Error::invalid("broken")) } else { Ok(()) };
            let (train, dev) = (Flaky(grid(11), fails("training data")), Flaky(grid(11), fails("held-out data")));
            let mut trainer = sgd(CategoricalCrossentropy::new()).with_ranks(ranks.clone());
            let outcome = ranks.together(|| {
                fail("before")?;
                trainer.fit_with(&mut classifier(0), &train, Some(&dev), |event| match event {
                    Event::Step { epoch: 2, .. } => fail("step"),
                    Event::Epoch { epoch, .. } if epoch.number == 10 => fail("last epoch"),
                    _ => Ok(()),
                })?;
                fail("after")
            });
            // They are still in step.
            sgd(CategoricalCrossentropy::new())
                .with_ranks(ranks.clone())
                .fit(&mut classifier(0), &grid(11), None)
                .unwrap();
            outcome.unwrap_err().to_string()
        }) {
            assert_eq!(message, "rank 1: broken", "{place}");
        }
    }
}

#[test]
fn nobody_waits_for_a_rank_that_has_gone() {
    let fit = |ranks| sgd(CategoricalCrossentropy::new()).with_ranks(ranks).fit(&mut classifier(0), &grid(11), None);
    let messages = job(2, |ranks| (ranks.rank() == 0).then(|| fit(ranks).unwrap_err().to_string()));
    assert_eq!(messages[0].as_deref(), Some("rank 1 stopped before the others"));

    let messages = job(2, |ranks| {
        let work = move || if ranks.rank() == 0 { fit(ranks).unwrap_err().to_string() } else { panic!("on purpose") };
        catch_unwind(AssertUnwindSafe(work)).ok()
    });
    assert_eq!(messages[0].as_deref(), Some("aborted: this rank has panicked"));
}

#[test]
fn ranks_resume_from_a_file_that_only_rank_0_has() {
    let folder = tempfile::tempdir().unwrap();
    let train = |size, name: &str, epochs| {
        job(size, |ranks| {
            let path = folder.path().join(format!("{name}-{}", ranks.rank()));
            let trainer = Trainer::new(CategoricalCrossentropy::new(), Optimizer::adam(0.05)).with_batch_size(8);
            let mut trainer = trainer.with_epochs(epochs).with_checkpoint(Checkpoint::new(path).with_resume(true));
            let (mut model, mut trained) = (normalized(0.2), 0);
            trainer = trainer.with_ranks(ranks);
            let count = |event| {
                trained += usize::from(matches!(event, Event::Epoch { .. }));
                Ok(())
            };
            trainer.fit_with(&mut model, &grid(30), Some(&grid(9)), count).unwrap();
            (trained, model.to_bytes().unwrap())
        })
    };
    let (_, whole) = train(2, "whole", 5).remove(0);
    train(2, "cut", 2);
    assert!(train(2, "cut", 5) == [(3, whole.clone()), (3, whole)]);
    assert_eq!(std::fs::read_dir(&folder).unwrap().count(), 2);
    assert!(train(3, "cut", 6).iter().all(|(trained, _)| *trained == 1));
}

#[test]
fn half_precision_is_shared_and_resumed() {
    let (folder, (x, y)) = (tempfile::tempdir().unwrap(), grid(16));
    let data = (x.cast(DType::BF16).unwrap(), y);
    let train = |size, name: &str, epochs| {
        let mut models = job(size, |ranks| {
            let mut model = initialized(softmax(3).inputs(3), Init::new().dtype(DType::BF16));
            let checkpoint = Checkpoint::new(folder.path().join(name)).with_resume(true);
            let trainer =
                Trainer::new(CategoricalCrossentropy::new(), Optimizer::adam(0.05)).with_checkpoint(checkpoint);
            trainer.with_epochs(epochs).with_ranks(ranks).fit(&mut model, &data, None).unwrap();
            model
        });
        models.swap_remove(size - 1)
    };
    let (alone, whole, early) = (train(1, "alone", 6), train(2, "whole", 6), train(2, "cut", 2));
    assert!(distance(&whole, &alone) < 0.01 && distance(&whole, &early) > 0.1);
    assert_eq!(distance(&train(2, "cut", 6), &whole), 0.0);
}
