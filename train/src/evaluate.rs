//! Scoring a model on held-out data.

use sinew_layers::{Mode, Model, Value};
use sinew_ops_core::{Error, Result};

use crate::{Dataset, Loss, minibatches};

/// How well a model does on a dataset.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Evaluation {
    /// The mean loss of an example.
    pub loss: f64,
    /// For a [categorical](Loss::is_categorical) loss, the share of labelled rows whose best guess is right.
    pub accuracy: Option<f64>,
}

impl Evaluation {
    /// Higher accuracy wins, and then lower loss.
    pub(crate) fn beats(&self, other: &Self) -> bool {
        (self.accuracy, -self.loss) > (other.accuracy, -other.loss)
    }
}

impl Loss {
    /// Scores `model` on all of `data`, in order, without dropout.
    pub fn evaluate(&self, model: &Model, data: &dyn Dataset, batch_size: usize) -> Result<Evaluation> {
        let count = data.count()?;
        if count == 0 {
            return Err(Error::invalid("there are no examples to evaluate on"));
        }
        let (loss, mode) = self.for_model(model, Mode::predict());
        let (mut total, mut correct, mut labelled) = (0.0, 0, 0);
        for indices in minibatches(count, &(batch_size as f64).into(), None)? {
            let (x, truths) = data.batch(&indices, model.device())?;
            let guesses: Value = model.predict_with(x, &mode)?;
            total += loss.total(&loss.value(&guesses, &truths)?, indices.len())?;
            if let Some(classes) = &loss.classes {
                let (right, rows) = classes.count_correct(&guesses, &truths)?;
                (correct, labelled) = (correct + right, labelled + rows);
            }
        }
        Ok(Evaluation {
            loss: total / count as f64,
            accuracy: (labelled > 0).then(|| correct as f64 / labelled as f64),
        })
    }
}
