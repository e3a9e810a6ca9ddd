//! The figures that each epoch records, and the one that chooses the best.

use sinew_data::{Classes, Example};
use sinew_registry::prelude::*;
use sinew_registry::train::Criterion;

use super::corpus::Corpus;
use super::weights;
use crate::{Score, Settings, Task};

const KEY: &str = "training.score";

pub(super) struct Scoring {
    pub(super) criterion: Criterion,
    /// Those to take from the task's score. There are none if the trainer's own count will do.
    pub(super) figures: Vec<String>,
}

impl Scoring {
    pub(super) fn new(
        settings: &Settings,
        task: &dyn Task,
        corpus: &Corpus,
        model: &Model,
        loss: &Loss,
    ) -> Result<Self> {
        let named: Option<String> = settings.get(KEY)?;
        if let Some(name) = &named {
            expect_figure(name, task, corpus, model).map_err(|message| settings.error(KEY, message))?;
        }
        // Accuracy would choose the epoch that has learnt least from the weights.
        let chosen = named.as_deref().or(task.default_score()).or(settings.has(weights::KEY).then_some("f1"));
        let criterion = match chosen {
            None | Some("accuracy") => Criterion::Accuracy,
            Some(name) if name == "loss" || task.is_lower_better(name) => Criterion::Lowest(name.into()),
            Some(name) => Criterion::Highest(name.into()),
        };
        let usual: &[&str] = if corpus.classes.is_empty() { &[] } else { &["accuracy"] };
        let mut figures = task.epoch_scores().unwrap_or(usual).to_vec();
        figures.extend(chosen.filter(|name| *name != "loss" && !figures.contains(name)));
        if figures == ["accuracy"] && loss.is_categorical() {
            figures.clear();
        }
        Ok(Self { criterion, figures: figures.into_iter().map(String::from).collect() })
    }
}

/// Tries the score on two examples, so that a slip doesn't cost an epoch.
fn expect_figure(name: &str, task: &dyn Task, corpus: &Corpus, model: &Model) -> Result<(), String> {
    let Some(dev) = &corpus.dev else { return Err("no examples are held out to score".into()) };
    // A task may need more examples than these.
    let Ok(trial) = score(model, task, &dev.examples[..dev.examples.len().min(2)], &corpus.classes) else {
        return Ok(());
    };
    let figures = || trial.figures().as_object().into_iter().flatten();
    // Not every class is among the two.
    let is_of_a_class = name.starts_with("classes.") && figures().any(|(key, _)| key == "classes");
    if name == "loss" || is_of_a_class || trial.get(name).is_some() {
        return Ok(());
    }
    let names = figures().filter(|(key, value)| value.is_f64() && *key != "loss").map(|(key, _)| format!("`{key}`"));
    Err(format!("expected one of `loss`, {}, got `{name}`", Vec::from_iter(names).join(", ")))
}

/// In the batches that `eval` forms, so that the two agree.
pub(super) fn score(model: &Model, task: &dyn Task, examples: &[Example], classes: &Classes) -> Result<Score> {
    let mut answers = Vec::new();
    for batch in examples.chunks(task.batch_size().max(1)) {
        answers.extend(task.answer(&Vec::from_iter(batch), model, classes)?);
    }
    task.score(&mut examples.iter().cloned().zip(answers), classes)
}
