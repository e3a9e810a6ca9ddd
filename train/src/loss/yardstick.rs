//! Measuring what a mean divides by, whatever its masks and weights.
//!
//! The gradient that one example gets from a mean falls as the weight of the others in its batch rises.

use sinew_layers::Value;
use sinew_ops_core::{Ragged, Result, Tensor};

use super::count::{elements, neutral};
use super::{Loss, as_number};

/// What the yardstick itself weighs. Counts are whole numbers, and other examples may be much lighter.
const UNIT: f64 = (1 << 16) as f64;

/// One example, against which batches are weighed.
#[derive(Clone, Debug)]
pub(super) struct Yardstick {
    guesses: Value,
    truths: Value,
    /// The size of its gradient when it is alone.
    pull: f64,
}

impl Yardstick {
    /// There is none unless the loss depends on these guesses.
    pub(super) fn new(loss: &Loss, guesses: &Value, truths: &Value) -> Option<Self> {
        let guesses = guesses.map(neutral).ok()?;
        let pull = pull(loss, &guesses, truths, &guesses).ok()?;
        pull.is_normal().then(|| Self { guesses, truths: truths.clone(), pull })
    }

    /// The weight of a batch. One that cannot join the yardstick, as an array of other lengths, is weighed by its size.
    pub(super) fn weigh(&self, loss: &Loss, guesses: &Value, truths: &Value) -> usize {
        let diluted = || {
            let guesses = join(&self.guesses, &guesses.map(neutral)?)?;
            pull(loss, &guesses, &join(&self.truths, truths)?, &self.guesses)
        };
        let share = match diluted() {
            Ok(pull) if pull.is_normal() => self.pull / pull - 1.0,
            _ => elements(guesses) as f64 / elements(&self.guesses) as f64,
        };
        (share * UNIT).round() as usize
    }
}

/// One batch of the examples of two.
fn join(first: &Value, second: &Value) -> Result<Value> {
    let sequences = || Ragged::from_list(&[first.to_ragged()?.to_list()?, second.to_ragged()?.to_list()?].concat());
    match (first, second) {
        (Value::Array(first), Value::Array(second)) => Tensor::concat(&[first, second], 0).map(Value::Array),
        (Value::Ragged(_), _) => sequences().map(Value::Ragged),
        (Value::Padded(_), _) => sequences()?.to_padded().map(Value::Padded),
        (Value::List(first), Value::List(second)) => Ok(Value::List([&first[..], second].concat())),
        (Value::Tuple(first), Value::Tuple(second)) => {
            first.iter().zip(second).map(|(first, second)| join(first, second)).collect::<Result<_>>().map(Value::Tuple)
        }
        (Value::Record(fields), _) => {
            let joined = fields.iter().map(|(name, first)| Ok((name.clone(), join(first, second.field(name)?)?)));
            joined.collect::<Result<_>>().map(Value::Record)
        }
        _ => Err(second.mismatch("a batch like the first")),
    }
}

/// The size of the gradient of the `first` examples among `guesses`.
fn pull(loss: &Loss, guesses: &Value, truths: &Value, first: &Value) -> Result<f64> {
    Ok(size_of_first(&loss.differentiate(guesses, truths)?.1, first)? / loss.gradient_scale)
}

fn size_of_first(gradient: &Value, first: &Value) -> Result<f64> {
    let of_rows = |all: &Tensor, first: &Tensor| as_number(&all.narrow(0, 0, first.size(0)?)?.abs()?.sum(..)?);
    match (gradient, first) {
        (Value::List(all), Value::List(first)) | (Value::Tuple(all), Value::Tuple(first)) => {
            all.iter().zip(first).map(|(all, first)| size_of_first(all, first)).sum()
        }
        (_, Value::Record(first)) => {
            first.iter().map(|(name, first)| size_of_first(gradient.field(name)?, first)).sum()
        }
        (Value::Array(all), _) => of_rows(all, first.array()?),
        _ => of_rows(gradient.to_ragged()?.data(), first.to_ragged()?.data()),
    }
}
