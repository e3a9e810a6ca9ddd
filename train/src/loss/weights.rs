//! Class weights for any loss that adds up rows.

use std::collections::BTreeMap;
use std::sync::Arc;

use sinew_layers::Value;
use sinew_ops_core::{DType, Error, Result, Tensor};

use super::{Count, Function, Loss};
use crate::trainer::abridged;

const OP: &str = "with_class_weights";

struct Weighting {
    weights: Vec<f64>,
    is_sum: bool,
    count: Option<Arc<Count>>,
}

impl Loss {
    /// Multiplies each row's loss by the weight of its class, so that a rare class can count as much as a common one.
    ///
    /// The truths must be class ids or, for a single output, 0 and 1. A mean still divides by what it did, as in
    /// scikit-learn and Keras; PyTorch's divides by the sum of the weights.
    ///
    /// ```
    /// use sinew_train::{CategoricalCrossentropy, Loss, Tensor, cpu};
    ///
    /// let loss = Loss::from(CategoricalCrossentropy::new()).with_class_weights(vec![1.0, 3.0])?;
    /// let guesses = Tensor::new([[0.5f32, 0.5], [0.5, 0.5]], cpu())?;
    /// let value = loss.value(guesses, Tensor::new([0i64, 1], cpu())?)?.item::<f32>()?;
    /// assert!((value - 2.0 * 2f32.ln()).abs() < 1e-6);
    /// # Ok::<(), sinew_train::Error>(())
    /// ```
    pub fn with_class_weights(self, weights: Vec<f64>) -> Result<Self> {
        let is_valid = |weight: &f64| weight.is_finite() && *weight >= 0.0;
        if !weights.iter().all(is_valid) || weights.iter().all(|&weight| weight == 0.0) {
            return Err(Error::argument(OP, "weights", "finite numbers from 0 up, not all 0", weights));
        }
        let name =
            self.name.as_ref().map(|name| format!("{name}, weighted by {}", abridged(format!("{weights:?}"))).into());
        let weighting = Arc::new(Weighting { weights, is_sum: self.is_sum, count: self.count.clone() });
        let weigh = |function: Arc<Function>| -> Arc<Function> {
            let weighting = weighting.clone();
            Arc::new(move |guesses: &Value, truths: &Value| weighting.apply(&*function, guesses, truths))
        };
        let of_logits = self.of_logits.map(|(activation, function)| (activation, weigh(function)));
        Ok(Self { function: weigh(self.function), of_logits, name, ..self })
    }
}

impl Weighting {
    /// Takes the loss of the rows of each weight apart.
    fn apply(&self, function: &Function, guesses: &Value, truths: &Value) -> Result<Tensor> {
        let [mut all_guesses, mut all_truths] = [rows_of(guesses)?, rows_of(truths)?];
        if all_guesses.rank() == 3 && all_truths.shape() == &all_guesses.shape()[..2] {
            [all_guesses, all_truths] = [all_guesses.flatten(0, 1)?, all_truths.flatten(0, 1)?];
        }
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for (row, weight) in (0i64..).zip(self.of_rows(&all_guesses, &all_truths)?) {
            groups.entry(weight.to_bits()).or_default().push(row);
        }
        let whole = self.count(guesses, truths, all_truths.len())?;
        let mut total: Option<Tensor> = None;
        for (weight, rows) in groups {
            // For a loss over sequences, the rows are one sequence.
            let pick = |all: &Tensor| -> Result<Value> {
                let picked = all.take(&Tensor::from_vec(rows.clone(), [rows.len()], all.device())?, 0)?;
                Ok(if let Value::Array(_) = guesses { picked.into() } else { vec![picked].into() })
            };
            let [own_guesses, own_truths] = [pick(&all_guesses)?, pick(&all_truths)?];
            let share = self.count(&own_guesses, &own_truths, rows.len())? / whole;
            // The mean of nothing may be NaN.
            if share > 0.0 {
                let part = function(&own_guesses, &own_truths)?.mul(f64::from_bits(weight) * share)?;
                total = Some(total.map_or(Ok(part.clone()), |total| total.add(&part))?);
            }
        }
        total.map_or_else(|| function(guesses, truths), Ok)
    }

    /// What the loss of so many `rows` is divided by.
    fn count(&self, guesses: &Value, truths: &Value, rows: usize) -> Result<f64> {
        match &self.count {
            _ if self.is_sum => Ok(1.0),
            Some(count) => Ok(count(guesses, truths)? as f64),
            None => Ok(rows as f64),
        }
    }

    fn of_rows(&self, guesses: &Tensor, truths: &Tensor) -> Result<Vec<f64>> {
        let &[rows, outputs] = guesses.shape() else {
            return Err(Error::argument(OP, "guesses", "shape [rows, classes]", guesses.shape()));
        };
        if self.weights.len() != outputs.max(2) {
            return Err(Error::argument(
                OP,
                "weights",
                format_args!("one for each of {} classes", outputs.max(2)),
                self.weights.len(),
            ));
        }
        let ids = truths.cast(DType::F64)?.to_vec::<f64>()?;
        if ids.len() != rows || ids.iter().any(|id| id.fract() != 0.0) {
            return Err(Error::argument(OP, "truths", "a class id for each row", truths.meta().to_string()));
        }
        // An id that is no class is for the loss itself to skip or to refuse.
        let weight = |id: f64| self.weights.get(id as usize).filter(|_| id >= 0.0).copied().unwrap_or(1.0);
        Ok(ids.into_iter().map(weight).collect())
    }
}

/// An array, or sequences end to end.
fn rows_of(value: &Value) -> Result<Tensor> {
    match value {
        Value::Array(rows) => Ok(rows.clone()),
        sequences => Ok(sequences.to_ragged()?.into_parts().0),
    }
}
