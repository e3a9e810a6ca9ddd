//! Measuring what a mean divides by, whatever its masks and weights.
//!
//! The gradient that one example gets from a mean falls as the weight of the others in its batch rises.

use sinew_layers::Value;
use sinew_ops_core::{Result, Tensor};

use super::count::neutral;
use super::{Loss, as_number};

/// What the yardstick itself weighs. Counts are whole numbers, and other examples may be much lighter.
const UNIT: f64 = (1 << 16) as f64;

/// One example, against which batches are weighed.
#[derive(Clone, Debug)]
pub(super) struct Yardstick {
    guesses: Tensor,
    truths: Tensor,
    /// The size of its gradient when it is alone.
    pull: f64,
}

impl Yardstick {
    /// There is none unless the guesses and the truths are arrays of rows, and the loss depends on these guesses.
    pub(super) fn new(loss: &Loss, guesses: &Value, truths: &Value) -> Option<Self> {
        let guesses = neutral(guesses.array().ok()?).ok()?;
        let truths = truths.array().ok()?.clone();
        let pull = pull(loss, &guesses, &truths, guesses.size(0).ok()?).ok()?;
        pull.is_normal().then_some(Self { guesses, truths, pull })
    }

    /// The weight of a batch. One that cannot join the yardstick, as with other lengths, is weighed by its size.
    pub(super) fn weigh(&self, loss: &Loss, guesses: &Value, truths: &Value) -> Result<usize> {
        let guesses = guesses.array()?;
        let diluted = || {
            let guesses = Tensor::concat(&[&self.guesses, &neutral(guesses)?], 0)?;
            let truths = Tensor::concat(&[&self.truths, truths.array()?], 0)?;
            pull(loss, &guesses, &truths, self.guesses.size(0)?)
        };
        let share = match diluted() {
            Ok(pull) if pull.is_normal() => self.pull / pull - 1.0,
            _ => guesses.len() as f64 / self.guesses.len() as f64,
        };
        Ok((share * UNIT).round() as usize)
    }
}

/// The size of the gradient of the first `rows`.
fn pull(loss: &Loss, guesses: &Tensor, truths: &Tensor, rows: usize) -> Result<f64> {
    let (_, gradient) = loss.differentiate(&guesses.into(), &truths.into())?;
    Ok(as_number(&gradient.array()?.narrow(0, 0, rows)?.abs()?.sum(..)?)? / loss.gradient_scale)
}
