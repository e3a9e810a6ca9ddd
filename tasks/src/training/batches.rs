//! A task's examples, as a trainer takes them.

use std::collections::BTreeMap;

use sinew_data::Example;
use sinew_registry::prelude::*;

use super::corpus::{Corpus, Part};
use super::scoring;
use crate::Task;

pub(super) struct Batches<'a> {
    pub(super) part: &'a Part,
    pub(super) task: &'a dyn Task,
    pub(super) corpus: &'a Corpus,
    /// The figures of the task's score that each epoch records.
    pub(super) figures: &'a [String],
}

impl Batches<'_> {
    fn examples(&self, indices: &[usize]) -> Vec<&Example> {
        indices.iter().map(|&index| &self.part.examples[index]).collect()
    }
}

impl Dataset for Batches<'_> {
    fn count(&self) -> Result<usize> {
        Ok(self.part.examples.len())
    }

    fn batch(&self, indices: &[usize], device: Device) -> Result<(Value, Value)> {
        let examples = self.examples(indices);
        Ok((self.task.inputs(&examples, device)?, self.corpus.truths(self.task, &examples)?))
    }

    fn augmented_batch(&self, indices: &[usize], seeds: &[u64], device: Device) -> Result<(Value, Value)> {
        let examples = self.examples(indices);
        Ok((self.task.augmented_inputs(&examples, seeds, device)?, self.corpus.truths(self.task, &examples)?))
    }

    fn figures(&self, model: &Model) -> Result<BTreeMap<String, f64>> {
        if self.figures.is_empty() {
            return Ok(BTreeMap::new());
        }
        let score = scoring::score(model, self.task, &self.part.examples, &self.corpus.classes)?;
        let figure = |name: &String| match score.get(name) {
            Some(value) => Ok((name.clone(), value)),
            None => Err(Error::invalid(format!("the score on the held-out data has no figure `{name}`"))),
        };
        self.figures.iter().map(figure).collect()
    }

    fn fingerprint(&self) -> Result<Option<u64>> {
        Ok(Some(self.part.fingerprint.rounded()))
    }
}
