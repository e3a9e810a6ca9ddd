//! A model's output for one batch, on its way to becoming answers.

use sinew_data::Classes;
use sinew_registry::layers::FinalActivation;
use sinew_registry::prelude::*;

use crate::Class;

/// What a [`Task`](crate::Task) decodes.
#[derive(Debug)]
#[non_exhaustive]
pub struct Output<'a> {
    /// The model's output. A classifier's final softmax is left out, and a single output for two classes is spread
    /// over two columns.
    pub value: Value,
    /// The model's classes. There are none in regression.
    pub classes: &'a Classes,
    is_sigmoid: bool,
}

impl<'a> Output<'a> {
    /// Runs `model`, which has these `classes`, on `x`.
    pub fn of(model: &Model, x: Value, classes: &'a Classes) -> Result<Self> {
        let activation = model.final_activation();
        let is_softmax = activation == Some(FinalActivation::Softmax) && !classes.is_empty();
        let mode = if is_softmax { Mode::predict().logits() } else { Mode::predict() };
        let x = x.cast_floats(model.dtype().unwrap_or(DType::F32))?;
        let is_sigmoid = activation == Some(FinalActivation::Sigmoid);
        let value = match model.predict_with(x, &mode)? {
            Value::Array(second) if classes.len() == 2 && matches!(second.shape(), [_, 1]) => {
                // The softmax of 0 and a logit is its sigmoid.
                let second = second.cast(DType::F32)?;
                let first = if is_sigmoid { second.neg()?.add(1.0)? } else { second.zeros_like()? };
                Tensor::concat(&[first, second], 1)?.into()
            }
            value => value,
        };
        Ok(Self { value, classes, is_sigmoid })
    }

    /// The output as an `f32` matrix of `count` rows, with sequences end to end, and a column for each class if there
    /// are classes. It is an error if a value is not finite.
    pub fn rows(&self, count: usize) -> Result<Tensor> {
        let matrix = as_matrix(&self.value)?.cast(DType::F32)?;
        let [rows, columns] = [matrix.size(0)?, matrix.size(1)?];
        if rows != count {
            return Err(self.value.mismatch(format_args!("an output with {count} rows, one for each row or word")));
        }
        if !self.classes.is_empty() && columns != self.classes.len() {
            return Err(Error::invalid(format!("the model has {columns} outputs but {} labels", self.classes.len())));
        }
        if !matrix.to_vec::<f32>()?.iter().all(|value| value.is_finite()) {
            return Err(Error::invalid("the model's output is not finite; is its input far too large?"));
        }
        Ok(matrix)
    }

    /// The probabilities that these [`rows`](Self::rows) stand for.
    pub fn probabilities(&self, rows: &Tensor) -> Result<Tensor> {
        if self.is_sigmoid { Ok(rows.clone()) } else { rows.softmax(1) }
    }

    /// The likeliest class in each of `count` rows.
    pub fn best_classes(&self, count: usize) -> Result<Vec<Class>> {
        let rows = self.rows(count)?;
        let best = rows.argmax(1)?.to_vec::<i64>()?;
        let probabilities = self.probabilities(&rows)?.max(1)?.to_vec()?;
        best.into_iter()
            .zip(probabilities)
            .map(|(index, probability)| self.class(index as usize, probability))
            .collect()
    }

    pub(crate) fn class(&self, index: usize, probability: f32) -> Result<Class> {
        let label = self.classes.names().get(index).ok_or_else(|| Error::invalid("the model has no classes"))?;
        Ok(Class { index, label: label.clone(), probability })
    }
}

/// An array, or sequences end to end.
pub(crate) fn as_matrix(value: &Value) -> Result<Tensor> {
    let matrix = match value {
        Value::Array(x) => x.clone(),
        sequences => sequences.to_ragged()?.into_parts().0,
    };
    if matrix.rank() == 2 { Ok(matrix) } else { Err(value.mismatch("an output with a row for each row or word")) }
}
