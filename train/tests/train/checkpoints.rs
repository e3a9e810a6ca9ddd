use std::cell::Cell;
use std::fs;
use std::path::Path;
use std::time::Duration;

use sinew_layers::{Model, Value};
use sinew_ops_core::{DType, Device, Error, Result, Tensor};
use sinew_train::{CategoricalCrossentropy, Checkpoint, Dataset, Loss, Optimizer, Schedule, Trainer};

use crate::samples::{Own, distance, grid, normalized};

/// It has schedules, moments, averages and patience, and saves each step.
fn trainer(path: &Path) -> Trainer {
    Trainer::new(CategoricalCrossentropy::new(), Optimizer::adam(Schedule::decaying(0.1, 0.05)))
        .with_batch_size(Schedule::compounding(6.0, 10.0, 1.1))
        .with_epochs(4)
        .with_patience(3)
        .with_checkpoint(Checkpoint::new(path).with_interval(Duration::ZERO).with_resume(true))
}

/// Trains until it has seen `most` events, and gives the model if that was enough to finish.
fn run(trainer: &mut Trainer, most: usize) -> Result<Model> {
    let (mut model, mut events) = (normalized(0.2), 0);
    trainer.fit_with(&mut model, &grid(30), Some(&grid(9)), |_| {
        events += 1;
        if events < most { Ok(()) } else { Err(Error::invalid("stopped")) }
    })?;
    Ok(model)
}

#[test]
fn a_run_that_is_stopped_anywhere_ends_with_the_same_bytes() {
    let folder = tempfile::tempdir().unwrap();
    let whole = folder.path().join("whole");
    let expected = run(&mut trainer(&whole), usize::MAX).unwrap().to_bytes().unwrap();
    let unsaved = run(&mut trainer(&whole).with_checkpoint(None), usize::MAX).unwrap();
    assert!(unsaved.to_bytes().unwrap() == expected);
    for most in [1, 3] {
        let path = folder.path().join(format!("new/{most}"));
        let (stops, model) = (0..99).find_map(|stops| Some((stops, run(&mut trainer(&path), most).ok()?))).unwrap();
        assert!(stops >= 15 / most && model.to_bytes().unwrap() == expected, "{most}");
        assert!(fs::read(&path).unwrap() == fs::read(&whole).unwrap(), "{most}");
    }
}

#[test]
fn patience_counts_the_epochs_before_the_stop() {
    let folder = tempfile::tempdir().unwrap();
    let ((x, y), path) = (grid(30), folder.path().join("run"));
    // The better it learns, the worse it does on these.
    let dev = (x.neg().unwrap(), y.clone());
    let fit = |mut trainer: Trainer| {
        let best = trainer.fit(&mut normalized(0.0), &(x.clone(), y.clone()), Some(&dev)).unwrap();
        (best.number, trainer.history().len())
    };
    let (best, epochs) = fit(trainer(&path).with_epochs(50).with_checkpoint(None));
    fit(trainer(&path).with_epochs(epochs - 1));
    assert_eq!(fit(trainer(&path).with_epochs(50)), (best, best + 3));
    assert!(Checkpoint::new(&path).saved_run().unwrap().unwrap().is_finished);
}

#[test]
fn a_checkpoint_in_the_first_format_resumes() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("run");
    fs::copy(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/checkpoint-v1.safetensors"), &path).unwrap();
    let saved = Checkpoint::new(&path).saved_run().unwrap().unwrap();
    assert_eq!((saved.epochs, saved.batches, saved.is_finished), (2, 2, false));
    let resumed = run(&mut trainer(&path), 7).unwrap();
    assert!(distance(&resumed, &run(&mut trainer(&path).with_checkpoint(None), usize::MAX).unwrap()) < 1e-3);
}

/// Three epochs in `bf16`, with steps that are too small for it, unless it stops after `most` events.
fn run_in_half_precision(path: &Path, most: usize) -> Result<Model> {
    let (x, y) = grid(16);
    let mut model = normalized(0.0);
    model.cast(DType::BF16)?;
    let checkpoint = Checkpoint::new(path).with_interval(Duration::ZERO).with_resume(true);
    let trainer = Trainer::new(CategoricalCrossentropy::new(), Optimizer::adam(1e-3)).with_checkpoint(checkpoint);
    let mut events = 0;
    trainer.with_epochs(3).with_batch_size(4).fit_with(&mut model, &Own((x.cast(DType::BF16)?, y)), None, |_| {
        events += 1;
        if events < most { Ok(()) } else { Err(Error::invalid("stopped")) }
    })?;
    Ok(model)
}

#[test]
fn master_weights_are_resumed() {
    let folder = tempfile::tempdir().unwrap();
    let (whole, cut) = (folder.path().join("whole"), folder.path().join("cut"));
    run_in_half_precision(&whole, usize::MAX).unwrap();
    assert!((0..99).position(|_| run_in_half_precision(&cut, 2).is_ok()) > Some(5));
    assert!(fs::read(&cut).unwrap() == fs::read(&whole).unwrap());
}

#[test]
fn a_checkpoint_in_the_second_format_resumes() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("run");
    fs::copy(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/checkpoint-v2.safetensors"), &path).unwrap();
    let saved = Checkpoint::new(&path).saved_run().unwrap().unwrap();
    assert_eq!((saved.epochs, saved.batches, saved.is_finished), (1, 2, false));
    let resumed = run_in_half_precision(&path, 9).unwrap();
    assert!(distance(&resumed, &run_in_half_precision(&folder.path().join("whole"), usize::MAX).unwrap()) < 0.01);
}

#[test]
fn the_first_format_resumes_with_a_dataset_that_has_no_fingerprint() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("run");
    // The first format gave only the count of such a dataset.
    let mut bytes = include_bytes!("../fixtures/checkpoint-v1.safetensors").to_vec();
    let old = r#" with the fingerprint 2b0a8617262424db\""#;
    let at = bytes.windows(old.len()).position(|window| window == old.as_bytes()).unwrap();
    bytes.splice(at..at + old.len(), format!("{:1$}", r#"\""#, old.len()).into_bytes());
    fs::write(&path, bytes).unwrap();
    let mut model = normalized(0.2);
    let mut resumed = trainer(&path);
    resumed.fit(&mut model, &Own(grid(30)), Some(&grid(9))).unwrap();
    assert_eq!(resumed.history()[0].duration, Duration::ZERO);
    let mut whole = trainer(&path).with_checkpoint(None);
    assert!(distance(&model, &run(&mut whole, usize::MAX).unwrap()) < 1e-3);
    assert!((resumed.history()[2].loss - whole.history()[2].loss).abs() < 1e-3);
}

#[test]
fn code_that_gives_other_results_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("run");
    let fit = |cap: f64, rates: [f64; 4], data: &dyn Dataset| {
        let loss = Loss::from_fn(move |guesses, _| guesses.array()?.square()?.minimum(cap)?.mean(..));
        let trainer = Trainer::new(loss, Optimizer::sgd(Schedule::listed(rates.into())?)).with_batch_size(500);
        let mut trainer = trainer.with_epochs(1).with_checkpoint(Checkpoint::new(&path).with_resume(true));
        trainer.fit(&mut normalized(0.0), data, None)
    };
    let ((x, y), rates) = (grid(1000), [0.1; 4]);
    let last_differs = Tensor::concat(&[y.narrow(0, 0, 999).unwrap(), y.narrow(0, 0, 1).unwrap().add(7).unwrap()], 0);
    fit(4.0, rates, &Own(grid(1000))).unwrap();
    assert_eq!(fit(4.0, rates, &Own(grid(1000))).unwrap().duration, Duration::ZERO);
    let cases = [
        (fit(4.0, rates, &Own((x.neg().unwrap(), y))), "the fingerprint of the training data's inputs is"),
        (fit(4.0, rates, &Own((x, last_differs.unwrap()))), "the fingerprint of the training data's truths is"),
        (fit(4.0, [0.1, 0.1, 0.2, 0.1], &Own(grid(1000))), "the fingerprint of the schedule for learn_rate is"),
        (fit(9.0, rates, &Own(grid(1000))), "the loss is another function"),
    ];
    for (result, expected) in cases {
        let message = result.unwrap_err().to_string();
        assert!(message.contains(expected), "{message}");
    }
}

/// Its inputs are shifted a little further each time.
struct Augmented((Tensor, Tensor), Cell<f64>);

impl Dataset for Augmented {
    fn count(&self) -> Result<usize> {
        self.0.count()
    }

    fn batch(&self, indices: &[usize], device: Device) -> Result<(Value, Value)> {
        let (x, truths) = self.0.batch(indices, device)?;
        Ok((x.array()?.add(self.1.replace(self.1.get() + 1e-3))?.into(), truths))
    }
}

#[test]
fn random_inputs_are_compared_by_their_truths() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("run");
    let fit =
        |data, shift: f64| trainer(&path).fit(&mut normalized(0.0), &Augmented(data, shift.into()), Some(&grid(9)));
    fit(grid(30), 0.0).unwrap();
    assert_eq!(fit(grid(30), 0.5).unwrap().duration, Duration::ZERO);
    let error = fit((grid(30).0, grid(30).1.zeros_like().unwrap()), 0.0).unwrap_err();
    assert!(error.to_string().contains("the training data's truths"), "{error}");
}

#[test]
fn another_run_is_refused_with_what_differs() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("run");
    run(&mut trainer(&path), usize::MAX).unwrap();
    let (before, same) = (fs::read(&path).unwrap(), || trainer(&path));
    let other = |loss: Loss, optimizer| {
        let trainer = Trainer::new(loss, optimizer).with_batch_size(Schedule::compounding(6.0, 10.0, 1.1));
        trainer.with_checkpoint(Checkpoint::new(&path).with_resume(true))
    };
    let (smooth, relabelled) =
        (CategoricalCrossentropy::new().with_label_smoothing(0.1), grid(30).1.zeros_like().unwrap());
    let cases = [
        (same().with_seed(1), 0.2, grid(30), "the seed is 1 here, but 0 in the checkpoint"),
        (same().with_batch_size(6), 0.2, grid(30), "the batch size is 6 here, but [6, 6.6, 10, "),
        (same().with_epochs(3), 0.2, grid(30), "it has 4 epochs, which is more than the 3 asked for"),
        (same().with_setting("crop", 24), 0.2, grid(30), "`crop` is 24 here, but absent"),
        (
            other(CategoricalCrossentropy::new().into(), Optimizer::sgd(0.1)),
            0.2,
            grid(30),
            "method is SGD here, but Adam",
        ),
        (other(smooth.into(), Optimizer::adam(0.1)), 0.2, grid(30), "(label_smoothing = 0.1) here"),
        (same(), 0.5, grid(30), "dropout_rate = 0.5"),
        (same(), 0.2, grid(31), "the training data is 31 examples"),
        (same(), 0.2, (grid(30).0, relabelled), "the training data is 30 examples with the fingerprint"),
    ];
    for (mut trainer, dropout, data, expected) in cases {
        let mut model = normalized(dropout);
        let message = trainer.fit(&mut model, &data, Some(&grid(9))).unwrap_err().to_string();
        assert!(message.contains("run: cannot resume: ") && message.contains(expected), "{message}");
        assert!(distance(&model, &normalized(dropout)) == 0.0 && fs::read(&path).unwrap() == before);
    }
}

#[test]
fn a_trainer_tells_whether_a_checkpoint_is_its_own() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("run");
    let differences =
        |trainer: Trainer| trainer.checkpoint_differences(&normalized(0.2), &grid(30), Some(&grid(9))).unwrap();
    assert_eq!(differences(trainer(&path).with_seed(1)), None);
    run(&mut trainer(&path), usize::MAX).unwrap();
    assert_eq!(differences(trainer(&path).with_epochs(1)), None);
    assert_eq!(differences(trainer(&path).with_seed(1)).unwrap(), "the seed is 1 here, but 0 in the checkpoint");
}

#[test]
fn another_unfinished_run_is_replaced_only_on_request() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("run");
    run(&mut trainer(&path), 3).unwrap_err();
    let other = |checkpoint: Checkpoint| run(&mut trainer(&path).with_seed(1).with_checkpoint(checkpoint), usize::MAX);
    let before = fs::read(&path).unwrap();
    let refusal = other(Checkpoint::new(&path)).unwrap_err().to_string();
    assert!(refusal.contains("another run, which has not finished (the seed is 1 here"), "{refusal}");
    assert!(fs::read(&path).unwrap() == before);
    other(Checkpoint::new(&path).with_overwrite(true)).unwrap();
}

#[test]
fn only_a_whole_checkpoint_is_resumed_or_replaced() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("run");
    run(&mut trainer(&path), usize::MAX).unwrap();
    let whole = fs::read(&path).unwrap();
    let edited = |old: &str, new: &str| {
        let at = whole.windows(old.len()).position(|window| window == old.as_bytes()).unwrap();
        [&whole[..at], new.as_bytes(), &whole[at + old.len()..]].concat()
    };
    let cases = [
        (b"my notes".to_vec(), "this is not a checkpoint"),
        (normalized(0.2).to_bytes().unwrap(), "this is not a checkpoint; move the file"),
        (whole[..whole.len() - 1].to_vec(), "or is damaged"),
        (edited(r#"version\":3"#, r#"version\":4"#), "the format version is 4, but this sinew reads 1 to 3"),
        (
            edited(r#"batches\":0,\"total_loss\":0.0"#, r#"batches\":99,\"total_loss\":0 "#),
            "the checkpoint is damaged: its counts",
        ),
        (edited("model/1.mean", "model/1.meal"), "the tensor model/1.mean is missing"),
        (edited("mean_square/1.G", "mean_square/1.H"), "the tensor mean_square/1.G is missing"),
    ];
    for (bytes, expected) in cases {
        fs::write(&path, &bytes).unwrap();
        let message = run(&mut trainer(&path), usize::MAX).unwrap_err().to_string();
        assert!(message.contains(expected) && fs::read(&path).unwrap() == bytes, "{message}");
    }
    fs::write(&path, "my notes").unwrap();
    assert!(run(&mut trainer(&path).with_checkpoint(Checkpoint::new(&path)), usize::MAX).is_err());
    assert_eq!(fs::read(&path).unwrap(), b"my notes");
}

#[test]
fn what_a_killed_save_left_is_removed_and_nothing_else() {
    let folder = tempfile::tempdir().unwrap();
    let names = ["run.12-0.partial", "run.partial", "run.old-1.partial", "run2.12-0.partial"];
    names.iter().for_each(|name| fs::write(folder.path().join(name), "").unwrap());
    run(&mut trainer(&folder.path().join("run")).with_epochs(1), usize::MAX).unwrap();
    assert_eq!(names.map(|name| folder.path().join(name).exists()), [false, true, true, true]);
}
