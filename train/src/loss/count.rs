//! What a loss is a mean over, which decides how the losses of several batches add up.

use sinew_layers::{Mode, Model, Value};
use sinew_ops_core::{Result, Tensor};

use super::yardstick::Yardstick;
use super::{Loss, as_number};
use crate::Dataset;

/// The most examples that are tried to see how a loss weighs them.
const TRIED: usize = 32;
/// A guess that is a valid probability, logit and quantity, and at which no usual loss is flat.
const NEUTRAL_GUESS: f64 = 0.3719;
/// Means that differ by less than this share may differ only by rounding.
const ROUNDING: f64 = 1e-5;

/// What a loss that doesn't say is taken to be a mean over.
#[derive(Clone, Debug)]
pub(super) enum Over {
    Examples,
    /// The elements of the guesses.
    Elements,
    /// Those of them that the loss depends on.
    Unmasked,
    /// Rows or steps that have weights of their own, which may be zero.
    Weighted(Yardstick),
}

/// The loss of one example alone, and what it might count there.
struct Trial {
    value: f64,
    elements: usize,
    unmasked: usize,
    guesses: Value,
    truths: Value,
}

/// The sum of some things' losses, and their number.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Tally {
    pub(crate) total: f64,
    pub(crate) count: f64,
}

impl Tally {
    /// The mean of nothing is 0.
    pub(crate) fn mean(self) -> f64 {
        self.total / self.count.max(1.0)
    }
}

impl Loss {
    /// Whether this is a sum, or a mean that says what it divides by.
    pub(crate) fn is_additive(&self) -> bool {
        self.is_sum || self.count.is_some()
    }

    /// What the loss of these guesses and truths, which are those of so many `examples`, is reported for each of.
    pub(crate) fn count(&self, guesses: &Value, truths: &Value, examples: usize) -> Result<usize> {
        match &self.count {
            _ if self.is_sum => Ok(examples),
            Some(count) => count(guesses, truths),
            None => match &self.seems_over {
                Over::Examples => Ok(examples),
                Over::Elements => Ok(elements(guesses)),
                Over::Unmasked => self.unmasked(guesses, truths),
                Over::Weighted(yardstick) => Ok(yardstick.weigh(self, guesses, truths)),
            },
        }
    }

    /// The tally of a batch, given its loss and its [count](Self::count).
    pub(crate) fn tally(&self, value: f64, count: usize) -> Tally {
        let total = match count {
            _ if self.is_sum => value,
            // The mean of nothing may be NaN, which no weight would cancel.
            0 => 0.0,
            _ => value * count as f64,
        };
        Tally { total, count: count as f64 }
    }

    /// How many elements of the guesses have a gradient. That is asked at neutral guesses, since a model's own may be
    /// so good that the gradient vanishes.
    fn unmasked(&self, guesses: &Value, truths: &Value) -> Result<usize> {
        let (_, gradient) = self.differentiate(&guesses.map(neutral)?, truths)?;
        let nonzero = |x: &Tensor| Ok(as_number(&x.abs()?.gt(0)?.sum(..)?)? as usize);
        gradient.tensors().into_iter().map(nonzero).sum()
    }

    /// This loss, having found out what it is a mean over, if it doesn't say.
    ///
    /// That only decides how it is reported, so a trial that fails is no error.
    pub(crate) fn tried_on(&self, model: &Model, data: &dyn Dataset) -> Self {
        if self.is_additive() {
            return self.clone();
        }
        Self { seems_over: self.best_fit(model, data).unwrap_or(Over::Examples), ..self.clone() }
    }

    /// Compares the loss of a batch with each mean of its examples' losses.
    fn best_fit(&self, model: &Model, data: &dyn Dataset) -> Result<Over> {
        let (loss, mode) = self.for_model(model, Mode::predict());
        let run = |indices: &[usize]| -> Result<Trial> {
            let (x, truths) = data.batch(indices, model.device())?;
            let guesses: Value = model.predict_with(x, &mode)?;
            let value = as_number(&loss.value(&guesses, &truths)?)?;
            let elements = elements(&guesses);
            // A loss that is only evaluated need have no derivative.
            let unmasked = loss.unmasked(&guesses, &truths).unwrap_or(elements);
            Ok(Trial { value, elements, unmasked, guesses, truths })
        };
        let count = data.count()?;
        let mut indices = Vec::new();
        let mut trials = Vec::new();
        for index in (0..count).step_by(count.div_ceil(TRIED).max(1)) {
            let trial = run(&[index])?;
            if trial.value.is_finite() || trial.unmasked == 0 {
                indices.push(index);
                trials.push(trial);
            }
        }
        let Some(first) = trials.iter().find(|trial| trial.elements > 0) else { return Ok(Over::Elements) };
        let has_mask = trials.iter().any(|trial| trial.unmasked * first.elements != first.unmasked * trial.elements);
        let whole = run(&indices)?.value;
        let miss = |weight: &dyn Fn(&Trial) -> usize| {
            let weighted = Vec::from_iter(trials.iter().map(|trial| (trial.value, weight(trial) as f64)));
            let counted = || weighted.iter().filter(|(_, weight)| *weight > 0.0);
            let total: f64 = counted().map(|(value, weight)| value * weight).sum();
            let miss = (whole - total / counted().map(|(_, weight)| weight).sum::<f64>()).abs();
            if miss.is_nan() { f64::INFINITY } else { miss }
        };
        // This also follows masks and weights that none of the trials has met.
        if let Some(yardstick) = trials.iter().find_map(|trial| Yardstick::new(&loss, &trial.guesses, &trial.truths)) {
            let weight = |trial: &Trial| yardstick.weigh(&loss, &trial.guesses, &trial.truths);
            if miss(&weight) <= ROUNDING * whole.abs() {
                return Ok(Over::Weighted(yardstick));
            }
        }
        // An untrained model may give every element the same loss. All means fit then, and the first is taken.
        let means = [
            (Over::Unmasked, if has_mask { miss(&|trial| trial.unmasked) } else { f64::INFINITY }),
            (Over::Elements, miss(&|trial| trial.elements)),
            (Over::Examples, miss(&|_| 1)),
        ];
        let least = means.iter().map(|&(_, miss)| miss).fold(f64::INFINITY, f64::min);
        let best = means.into_iter().find(|&(_, miss)| miss.is_finite() && miss <= least + ROUNDING * whole.abs());
        Ok(best.map_or(Over::Elements, |(over, _)| over))
    }
}

/// Guesses of the same shape that say nothing.
pub(super) fn neutral(guesses: &Tensor) -> Result<Tensor> {
    if guesses.dtype().is_float() { guesses.widen()?.full_like(NEUTRAL_GUESS) } else { Ok(guesses.clone()) }
}

/// The count of a mean over the rows of an array.
pub(super) fn rows(guesses: &Value, _: &Value) -> Result<usize> {
    guesses.array()?.size(0)
}

/// Padding doesn't count.
pub(super) fn elements(value: &Value) -> usize {
    match value {
        Value::Padded(batch) => {
            batch.lengths().iter().sum::<usize>() * batch.data().shape()[2..].iter().product::<usize>()
        }
        Value::List(items) | Value::Tuple(items) => items.iter().map(elements).sum(),
        Value::Record(fields) => fields.values().map(elements).sum(),
        _ => value.tensors().into_iter().map(Tensor::len).sum(),
    }
}
