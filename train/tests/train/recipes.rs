//! The settings for fine-tuning, all at once.

use std::fs;
use std::path::Path;
use std::time::Duration;

use sinew_ops_core::{DType, Error, Result};
use sinew_testkit::{assert_error, values};
use sinew_train::{CategoricalCrossentropy, Checkpoint, Model, Optimizer, ParamGroup, Ranks, Schedule, Trainer};

use crate::samples::{distance, grid, normalized};
use crate::threads::job;

fn trainer(optimizer: Optimizer, path: &Path) -> Trainer {
    let optimizer = optimizer.with_max_grad_norm(0.5).with_group(ParamGroup::new(["b", "G"]).with_weight_decay(0.0));
    Trainer::new(CategoricalCrossentropy::new(), optimizer)
        .with_epochs(2)
        .with_batch_size(8)
        .with_micro_batch_size(2)
        .with_compute_dtype(DType::BF16)
        .with_checkpoint(Checkpoint::new(path).with_interval(Duration::ZERO).with_resume(true))
}

fn rate() -> Schedule {
    Schedule::cosine_decay(0.05, 0.2).unwrap()
}

fn momentum() -> Optimizer {
    Optimizer::momentum(rate(), 0.9).with_dampening(0.1).with_weight_decay(0.01)
}

/// Trains until it has seen `most` events, and gives the model if that was enough to finish.
fn run(mut trainer: Trainer, most: usize) -> Result<Model> {
    let mut model = normalized(0.2);
    // These zeros are the same on every machine, as the fingerprint of a frozen weight needs.
    model.freeze_param("2.b")?;
    model.recompute_layers("*")?;
    let mut events = 0;
    trainer.fit_with(&mut model, &grid(16), Some(&grid(9)), |_| {
        events += 1;
        if events < most { Ok(()) } else { Err(Error::invalid("stopped")) }
    })?;
    Ok(model)
}

#[test]
fn a_run_resumes_to_the_same_bytes_on_any_number_of_ranks() {
    let folder = tempfile::tempdir().unwrap();
    for (optimizer, size) in [(Optimizer::adamw(rate()), 2), (momentum(), 1)] {
        let [whole, cut] = ["whole", "cut"].map(|name| folder.path().join(format!("{name}-{size}")));
        let train = |path: &Path, most| {
            job(size, |ranks: Ranks| run(trainer(optimizer.clone(), path).with_ranks(ranks), most)).remove(size - 1)
        };
        let expected = train(&whole, usize::MAX).unwrap();
        assert!(values(expected.param_at("2.W").unwrap()).iter().any(|weight| weight.abs() > 0.005));
        let (stops, model) = (0..9).find_map(|stops| Some((stops, train(&cut, 2).ok()?))).unwrap();
        assert!(stops >= 2 && distance(&model, &expected) == 0.0);
        assert!(fs::read(&cut).unwrap() == fs::read(&whole).unwrap());
    }
}

#[test]
fn a_checkpoint_in_the_third_format_resumes() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("run");
    fs::write(&path, include_bytes!("../fixtures/checkpoint-v3.safetensors")).unwrap();
    let saved = Checkpoint::new(&path).saved_run().unwrap().unwrap();
    assert_eq!((saved.epochs, saved.batches, saved.is_finished), (1, 1, false));
    let resumed = run(trainer(momentum(), &path), 3).unwrap();
    assert!(distance(&resumed, &run(trainer(momentum(), &path).with_checkpoint(None), usize::MAX).unwrap()) < 1e-3);
}

#[test]
fn mixed_precision_is_part_of_the_run() {
    let folder = tempfile::tempdir().unwrap();
    let mixed = trainer(momentum(), &folder.path().join("run"));
    let plain = mixed.clone().with_compute_dtype(DType::F32);
    let model = run(mixed, usize::MAX).unwrap();
    assert_eq!(model.dtype(), Some(DType::F32));
    assert!(distance(&model, &run(plain.clone().with_checkpoint(None), usize::MAX).unwrap()) > 0.0);
    assert_error(run(plain, usize::MAX), "the compute dtype is absent here, but bf16 in the checkpoint");
}
