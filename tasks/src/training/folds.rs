//! Cross-validation.

use std::fmt::{self, Display};

use sinew_data::{Example, split};
use sinew_registry::prelude::*;
use sinew_registry::train::Ranks;

use super::{Training, scoring};
use crate::{Score, Settings};

pub(super) const KEY: &str = "data.folds";

/// The scores of a config on each fold of its training data. It prints the mean and deviation of each figure.
///
/// Each fold is scored by a model that was trained on the others just as it would be on all, so neither its scalings
/// nor the choice of its epoch have seen the fold.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct CrossValidation {
    /// One for each fold.
    pub scores: Vec<Score>,
}

/// One of `count` folds, from 0.
#[derive(Clone, Copy)]
pub(super) struct Fold {
    index: usize,
    count: usize,
}

impl CrossValidation {
    /// Trains and scores a model for each of so many `folds`, and saves none.
    pub fn run(settings: &Settings, folds: usize) -> Result<Self> {
        Self::on_ranks(settings, folds, &Ranks::default())
    }

    pub(super) fn on_ranks(settings: &Settings, count: usize, ranks: &Ranks) -> Result<Self> {
        if count < 2 {
            return Err(Error::argument("cross-validation", "folds", "at least 2", count));
        }
        if settings.is_piped()? {
            return Err(settings.error("data.train", "each fold reads the data again, so it cannot come from a pipe"));
        }
        let mut settings = settings.clone();
        settings.set(KEY, Default::default())?;
        let mut scores = Vec::new();
        for index in 0..count {
            let mut training = Training::prepare(settings.clone(), None, ranks, Some(Fold { index, count }))?;
            let best = training.train(|_| Ok(()))?;
            let Training { model, task, corpus, .. } = training;
            let score = scoring::score(&model, &*task, &corpus.fold, &corpus.classes)?;
            log::info!("fold {}/{count} (epoch {}): {}", index + 1, best.number, score.summary());
            scores.push(score);
        }
        Ok(Self { scores })
    }

    /// The mean of a [figure](Score::get), if every fold has it.
    pub fn mean(&self, name: &str) -> Option<f64> {
        Some(self.scores.iter().map(|score| score.get(name)).sum::<Option<f64>>()? / self.scores.len() as f64)
    }

    /// Its sample standard deviation over the folds.
    pub fn deviation(&self, name: &str) -> Option<f64> {
        let mean = self.mean(name)?;
        let squares: f64 = self.scores.iter().filter_map(|score| score.get(name)).map(|it| (it - mean).powi(2)).sum();
        Some((squares / (self.scores.len() as f64 - 1.0)).sqrt())
    }
}

impl Fold {
    /// Takes this fold out of `examples`.
    pub(super) fn take(self, examples: &mut Vec<Example>, settings: &Settings) -> Result<Vec<Example>> {
        if self.count > examples.len() {
            return Err(settings.error(KEY, format!("{} folds need more than {} examples", self.count, examples.len())));
        }
        let mut folds = split::folds(examples, self.count, settings.get("training.seed")?).into_iter();
        Ok(examples.extract_if(.., |_| folds.next() == Some(self.index)).collect())
    }
}

impl Display for CrossValidation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let figures = self.scores.first().and_then(|score| score.figures().as_object()).into_iter().flatten();
        let describe = |name: &String| {
            let deviation = Score::describe_value(name, self.deviation(name)?);
            Some(format!("{} ± {deviation}", Score::describe_figure(name, self.mean(name)?)))
        };
        let parts: Vec<_> =
            figures.filter(|(_, value)| value.is_f64()).filter_map(|(name, _)| describe(name)).collect();
        write!(f, "over {} folds: {}", self.scores.len(), parts.join(", "))
    }
}
