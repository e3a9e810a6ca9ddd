//! Code cannot be compared, so a run's identity holds samples of what its code gives. Checkpoints keep them, so the
//! way they are taken must never change.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use sinew_layers::{Mode, Model, Value};
use sinew_ops_core::{Device, Result, Tensor};

use super::Trainer;
use crate::fingerprint::hash_value;
use crate::loss::as_number;
use crate::{Dataset, Loss};

/// This many examples are read from the start of the data, and at most as many from all the rest.
const EXAMPLES: usize = 256;
/// The examples that a loss is tried on.
const LOSS_EXAMPLES: usize = 16;

/// What may be random is sampled twice, and left out if it is. So only the samples that both runs have are compared.
#[derive(Clone, Default, Deserialize, Serialize)]
pub(super) struct Samples {
    /// By the name of what was hashed.
    hashes: BTreeMap<String, String>,
    losses: [Option<f64>; 2],
}

impl Samples {
    /// Those of the schedules and the loss.
    pub(super) fn of_settings(trainer: &Trainer, model: &Model, train: &dyn Dataset) -> Self {
        let mut samples = Self::default();
        for (name, schedule) in trainer.optimizer.schedules() {
            samples.add(format!("the schedule for {name}"), schedule.fingerprint());
        }
        samples.add("the schedule for the batch size".to_owned(), trainer.batch_size.fingerprint());
        if !trainer.loss.is_named() {
            samples.losses = of_loss(&trainer.loss, model, train);
        }
        samples
    }

    pub(super) fn add_data(&mut self, name: &str, data: &dyn Dataset, device: Device) -> Result<()> {
        for (part, hash) in ["inputs", "truths"].into_iter().zip(of_data(data, device)?) {
            if let Some(hash) = hash {
                self.add(format!("{name}'s {part}"), hash);
            }
        }
        Ok(())
    }

    fn add(&mut self, name: String, hash: u64) {
        self.hashes.insert(name, format!("{hash:016x}"));
    }

    /// The first way in which these differ from `other`, which are found `there`.
    pub(super) fn difference(&self, other: &Self, there: &str) -> Option<String> {
        for (name, own) in &self.hashes {
            if let Some(other) = other.hashes.get(name).filter(|&other| other != own) {
                return Some(format!("the fingerprint of {name} is {own} here, but {other} {there}"));
            }
        }
        let mut losses = self.losses.into_iter().zip(other.losses).filter_map(|(own, other)| own.zip(other));
        let (own, other) = losses.find(|&(own, other)| !are_close(own, other))?;
        Some(format!("the loss is another function: a trial gives {own:.5e} here, but {other:.5e} {there}"))
    }
}

/// Hashes of some inputs and of their truths.
fn of_data(data: &dyn Dataset, device: Device) -> Result<[Option<u64>; 2]> {
    let count = data.count()?;
    let first = count.min(EXAMPLES);
    let indices = (0..first).chain((first..count).rev().step_by((count - first).div_ceil(EXAMPLES).max(1)));
    let take = || {
        // One at a time, since examples may be too large or too unlike for a batch.
        indices.clone().try_fold([0, 0], |[inputs, truths], index| -> Result<_> {
            let example = data.batch(&[index], device)?;
            Ok([hash_value(&example.0, inputs)?, hash_value(&example.1, truths)?])
        })
    };
    let (once, again) = (take()?, take()?);
    Ok([0, 1].map(|part| (once[part] == again[part]).then_some(once[part])))
}

/// The loss of made-up guesses: first of some between 0 and 1, then of larger ones of both signs.
///
/// The model gives only their form. A loss may refuse either kind, which is no error.
fn of_loss(loss: &Loss, model: &Model, data: &dyn Dataset) -> [Option<f64>; 2] {
    let (loss, mode) = loss.for_model(model, Mode::predict());
    let take = |range: [f32; 2]| {
        let values = (0..data.count()?.min(LOSS_EXAMPLES)).map(|index| {
            let (x, truths) = data.batch(&[index], model.device())?;
            let guesses = model.predict_with::<Value>(x, &mode)?.map(|like| made_up(like, index, range))?;
            as_number(&loss.value(guesses, truths)?)
        });
        // An empty sequence may have no mean.
        values.filter(|value| !value.as_ref().is_ok_and(|value| value.is_nan())).sum::<Result<f64>>()
    };
    [[0.0, 1.0], [-8.0, 8.0]].map(|range| {
        let (once, again) = (take(range).ok()?, take(range).ok()?);
        (once.is_finite() && are_close(once, again)).then_some(once)
    })
}

/// Another device or instruction set rounds differently.
fn are_close(a: f64, b: f64) -> bool {
    (a - b).abs() <= 1e-4 * a.abs().max(b.abs())
}

fn made_up(like: &Tensor, seed: usize, [low, high]: [f32; 2]) -> Result<Tensor> {
    if !like.dtype().is_float() {
        return Ok(like.clone());
    }
    let fraction = |at: usize| (1 + (at % 61 * 37 + seed * 11) % 61) as f32 / 64.0;
    let values = (0..like.len()).map(|at| low + (high - low) * fraction(at)).collect();
    Tensor::from_vec(values, like.shape(), like.device())?.cast(like.dtype())
}
