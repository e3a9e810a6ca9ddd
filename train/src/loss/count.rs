//! What a loss is a mean over, which decides how the losses of several batches add up.

use sinew_layers::{Mode, Model, Value};
use sinew_ops_core::{Result, Tensor};

use super::{Loss, as_number};
use crate::Dataset;

/// The most examples that are tried to see how a loss weighs them.
const TRIED: usize = 16;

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
            None if self.seems_over_examples => Ok(examples),
            None => Ok(elements(guesses)),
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

    /// This loss, having found out whether it is a mean over examples or over elements, if it doesn't say.
    ///
    /// That only decides how it is reported, so a trial that fails is no error.
    pub(crate) fn tried_on(&self, model: &Model, data: &dyn Dataset) -> Self {
        let seems_over_examples = !self.is_additive() && self.weighs_examples_alike(model, data).unwrap_or(true);
        Self { seems_over_examples, ..self.clone() }
    }

    /// Compares the loss of a batch with the two means of its examples' losses.
    fn weighs_examples_alike(&self, model: &Model, data: &dyn Dataset) -> Result<bool> {
        let (loss, mode) = self.for_model(model, Mode::predict());
        let score = |indices: &[usize]| -> Result<(f64, usize)> {
            let (x, truths) = data.batch(indices, model.device())?;
            let guesses: Value = model.predict_with(x, &mode)?;
            Ok((as_number(&loss.value(&guesses, truths)?)?, elements(&guesses)))
        };
        let count = data.count()?;
        let mut indices = Vec::new();
        let mut sizes = Vec::new();
        let mut plain_total = 0.0;
        let mut weighted_total = 0.0;
        for index in (0..count).step_by(count.div_ceil(TRIED).max(1)) {
            let (value, size) = score(&[index])?;
            if value.is_finite() {
                indices.push(index);
                sizes.push(size);
                plain_total += value;
                weighted_total += value * size as f64;
            }
        }
        if sizes.iter().all(|&size| size == sizes[0]) {
            return Ok(false);
        }
        let (whole, _) = score(&indices)?;
        let over_examples = plain_total / indices.len() as f64;
        let over_elements = weighted_total / sizes.iter().sum::<usize>() as f64;
        // An untrained model may give every element the same loss, and rounding should not decide then.
        Ok((whole - over_examples).abs() + 1e-5 * whole.abs() < (whole - over_elements).abs())
    }
}

/// The count of a mean over the rows of an array.
pub(super) fn rows(guesses: &Value, _: &Value) -> Result<usize> {
    guesses.array()?.size(0)
}

/// Padding doesn't count.
fn elements(value: &Value) -> usize {
    match value {
        Value::Padded(batch) => {
            batch.lengths().iter().sum::<usize>() * batch.data().shape()[2..].iter().product::<usize>()
        }
        Value::List(items) | Value::Tuple(items) => items.iter().map(elements).sum(),
        Value::Record(fields) => fields.values().map(elements).sum(),
        _ => value.tensors().into_iter().map(Tensor::len).sum(),
    }
}
