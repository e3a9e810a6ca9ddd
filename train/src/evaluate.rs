//! Scoring a model on held-out data.

use sinew_layers::{Mode, Model, Value};
use sinew_ops_core::{Error, Result};

use crate::loss::{Tally, as_number};
use crate::{Dataset, Loss, Ranks, minibatches};

/// How well a model does on a dataset.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Evaluation {
    /// The mean over all of [what the loss counts](Loss::with_count) or, if it is a sum, over the examples.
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
        self.evaluate_on(&Ranks::default(), model, data, batch_size)
    }

    /// The ranks take whole batches in turn, and add them up in order, so their number doesn't change a bit of it.
    pub(crate) fn evaluate_on(
        &self,
        ranks: &Ranks,
        model: &Model,
        data: &dyn Dataset,
        batch_size: usize,
    ) -> Result<Evaluation> {
        let count = data.count()?;
        if count == 0 {
            return Err(Error::invalid("there are no examples to evaluate on"));
        }
        let (loss, mode) = self.tried_on(model, data).for_model(model, Mode::predict());
        let batches = minibatches(count, batch_size, None)?;
        let mut scores = vec![[0.0; 4]; batches.len()];
        for (indices, score) in batches.iter().zip(&mut scores).skip(ranks.rank()).step_by(ranks.size()) {
            let (x, truths) = data.batch(indices, model.device())?;
            let guesses: Value = model.predict_with(x, &mode)?;
            let value = as_number(&loss.value(&guesses, &truths)?)?;
            let Tally { total, count } = loss.tally(value, loss.count(&guesses, &truths, indices.len())?);
            let (correct, labelled) =
                loss.classes.as_ref().map_or(Ok((0, 0)), |classes| classes.count_correct(&guesses, &truths))?;
            *score = [total, count, correct as f64, labelled as f64];
        }
        let scores = ranks.sum(scores.concat())?;
        let [total, count, correct, labelled] =
            [0, 1, 2, 3].map(|first| scores[first..].iter().step_by(4).sum::<f64>());
        Ok(Evaluation { loss: Tally { total, count }.mean(), accuracy: (labelled > 0.0).then(|| correct / labelled) })
    }
}
