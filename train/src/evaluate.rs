//! Scoring a model on held-out data.

use std::collections::BTreeMap;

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
    /// The data's own [figures](Dataset::figures), by name, apart from `accuracy`.
    pub figures: BTreeMap<String, f64>,
}

/// What makes one epoch better than another. A tie goes to the lower loss.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub enum Criterion {
    /// The highest accuracy, if there is one.
    #[default]
    Accuracy,
    /// The highest value of the [figure](Evaluation::get) with this name.
    Highest(String),
    /// Its lowest value.
    Lowest(String),
}

impl Evaluation {
    /// The `loss`, the `accuracy` or one of the `figures`.
    pub fn get(&self, name: &str) -> Option<f64> {
        match name {
            "loss" => Some(self.loss),
            "accuracy" => self.accuracy,
            _ => self.figures.get(name).copied(),
        }
    }

    /// The accuracy, if there is one, and the other figures.
    pub fn scores(&self) -> impl Iterator<Item = (&str, f64)> {
        let figures = self.figures.iter().map(|(name, &value)| (name.as_str(), value));
        self.accuracy.map(|accuracy| ("accuracy", accuracy)).into_iter().chain(figures)
    }
}

impl Criterion {
    pub(crate) fn prefers(&self, new: &Evaluation, old: &Evaluation) -> bool {
        (self.merit(new), -new.loss) > (self.merit(old), -old.loss)
    }

    /// Fails if `evaluation` lacks the figure.
    pub(crate) fn check(&self, evaluation: &Evaluation) -> Result<()> {
        match self {
            Self::Highest(name) | Self::Lowest(name) if evaluation.get(name).is_none() => {
                Err(Error::invalid(format!("the best epoch is chosen by `{name}`, but the held-out data gives none")))
            }
            _ => Ok(()),
        }
    }

    /// There are no words for the default, which earlier checkpoints don't name.
    pub(crate) fn describe(&self) -> Option<String> {
        match self {
            Self::Accuracy => None,
            Self::Highest(name) => Some(format!("that with the highest {name}")),
            Self::Lowest(name) => Some(format!("that with the lowest {name}")),
        }
    }

    fn merit(&self, evaluation: &Evaluation) -> Option<f64> {
        match self {
            Self::Accuracy => evaluation.accuracy,
            Self::Highest(name) => evaluation.get(name),
            Self::Lowest(name) => evaluation.get(name).map(|value| -value),
        }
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
        let loss = Tally { total, count }.mean();
        // A model that has diverged has no answers to score, and its loss says so better than they would.
        let mut figures = if loss.is_finite() { shared_figures(ranks, model, data)? } else { BTreeMap::new() };
        let accuracy =
            if figures.is_empty() { (labelled > 0.0).then(|| correct / labelled) } else { figures.remove("accuracy") };
        Ok(Evaluation { loss, accuracy, figures })
    }
}

/// Rank 0 works them out for all, so that all choose the same epoch.
fn shared_figures(ranks: &Ranks, model: &Model, data: &dyn Dataset) -> Result<BTreeMap<String, f64>> {
    let figures = if ranks.rank() == 0 { data.figures(model)? } else { BTreeMap::new() };
    if let Some((name, value)) = figures.iter().find(|(_, value)| !value.is_finite()) {
        return Err(Error::invalid(format!("the held-out data's `{name}` is {value}")));
    }
    let bytes = ranks.broadcast(serde_json::to_vec(&figures).map_err(Error::invalid)?)?;
    serde_json::from_slice(&bytes).map_err(Error::invalid)
}
