//! What joins a kind of data to a model.

use sinew_data::{Classes, Example, Examples, Label, Source};
use sinew_registry::layers::FinalActivation;
use sinew_registry::prelude::*;
use sinew_registry::{Json, Registered};

use crate::{Answer, Outcomes, Output, Score, Settings};

/// How files become examples, examples a model's batches, and its outputs answers.
///
/// The defaults are those of a classifier with one output row for each example. A config names a task in its `[task]`
/// section, and the saved model keeps that name with what [`save`](Self::save) gives:
///
/// ```
/// use sinew_tasks::data::{Classes, Examples, Label, text};
/// use sinew_tasks::registry::prelude::*;
/// use sinew_tasks::{Environment, Example, Input, Source, Task};
///
/// /// Tells a word's language by its letters. A labelled line is the word, a space and the language.
/// struct Language;
///
/// impl Task for Language {
///     fn describe(&self) -> String {
///         "telling languages; the label is the second word".into()
///     }
///
///     fn read(&self, source: Source, _: &Classes, needs_label: bool) -> Result<Examples> {
///         let lines = text::read_sentences(source, None)?;
///         Ok(Examples::new(lines.origin().clone(), lines.map(move |line| {
///             let Example { input: Input::Words(words), origin, .. } = line? else { unreachable!() };
///             let label = words.get(1).filter(|_| needs_label).cloned().map(Label::Class);
///             Ok(origin.example(Input::Text(words[0].clone()), label))
///         })))
///     }
///
///     fn inputs(&self, examples: &[&Example], device: Device) -> Result<Value> {
///         let mut counts = Vec::new();
///         for example in examples {
///             let Input::Text(word) = &example.input else { return Err(example.input.mismatch("a word")) };
///             counts.extend(('a'..='z').map(|letter| word.matches(letter).count() as f32));
///         }
///         Tensor::from_vec(counts, [examples.len(), 26], device).map(Value::from)
///     }
/// }
///
/// let mut environment = Environment::new();
/// register! { environment.registry,
///     /// Tells a word's language by its letters.
///     "language.v1"() -> Box<dyn Task> { Ok(Box::new(Language)) }
/// }
/// ```
pub trait Task: Send + Sync {
    /// What is being solved and where the label is, in a few words. Training starts by saying it.
    fn describe(&self) -> String;

    /// The examples in a file, with their labels if it `needs_label`. `classes` are the model's.
    fn read(&self, source: Source, classes: &Classes, needs_label: bool) -> Result<Examples>;

    /// The model's input for a batch.
    fn inputs(&self, examples: &[&Example], device: Device) -> Result<Value>;

    /// The keys of `[data]` that this task reads, beside those that name and split the files. Setting another is an
    /// error. Settings of your own are arguments of the registered function.
    fn data_keys(&self) -> &[&str] {
        &[]
    }

    /// Reads the training data, and may learn from it how to read later files. `model` is not initialized yet.
    fn read_training(&mut self, source: Source, settings: &Settings, _model: &Model) -> Result<Vec<Example>> {
        self.read(source, &settings.named_classes()?, true)?.read_all()
    }

    /// Reads the file that `data.dev` names.
    fn read_held_out(&self, source: Source, classes: &Classes) -> Result<Vec<Example>> {
        self.read(source, classes, true)?.read_all()
    }

    /// Learns what it needs, such as scalings, from the examples that are not held out.
    fn fit(&mut self, _train: &[Example], _settings: &Settings) -> Result<()> {
        Ok(())
    }

    /// How it has [learnt](Self::fit) to treat its input, such as each column of a table, a line for each.
    fn describe_inputs(&self) -> Vec<String> {
        Vec::new()
    }

    /// As [`inputs`](Self::inputs), for a training step, with any random changes. Each example has a seed of its own.
    fn augmented_inputs(&self, examples: &[&Example], _seeds: &[u64], device: Device) -> Result<Value> {
        self.inputs(examples, device)
    }

    /// What the loss compares the model's output with, on the CPU.
    fn truths(&self, examples: &[&Example], classes: &Classes) -> Result<Value> {
        class_ids(examples, classes).map(Value::from)
    }

    /// The registered loss for a config that names none, given the model's final activation.
    fn default_loss(&self, activation: Option<FinalActivation>) -> &str {
        match activation {
            Some(_) => "CategoricalCrossentropy.v3",
            None => "cross_entropy.v1",
        }
    }

    /// An answer for each example of a batch.
    fn decode(&self, examples: &[&Example], output: &Output) -> Result<Vec<Answer>> {
        Ok(output.best_classes(examples.len())?.into_iter().map(Answer::Class).collect())
    }

    /// The answers of `model`, which has these `classes`. By default it runs once, on the [`inputs`](Self::inputs), and
    /// its output is [decoded](Self::decode). A task may instead divide the examples into batches of its own.
    fn answer(&self, examples: &[&Example], model: &Model, classes: &Classes) -> Result<Vec<Answer>> {
        self.decode(examples, &Output::of(model, self.inputs(examples, model.device())?, classes)?)
    }

    /// How good the answers are.
    fn score(&self, outcomes: Outcomes, classes: &Classes) -> Result<Score> {
        Score::accuracy(outcomes, classes, "examples")
    }

    /// The figure of the [score](Self::score) that chooses the best epoch, unless `training.score` names another. With
    /// none, it is the accuracy if there are classes, and otherwise the loss.
    fn default_score(&self) -> Option<&str> {
        None
    }

    /// The figures that are shown and recorded for each epoch, beside the one that chooses. The default is the accuracy,
    /// if there are classes. Any other takes a second pass over the held-out data.
    fn epoch_scores(&self) -> Option<&[&str]> {
        None
    }

    /// Whether less of this figure is better.
    fn is_lower_better(&self, figure: &str) -> bool {
        ["rmse", "mae", "perplexity"].contains(&figure)
    }

    /// The examples in a batch when scoring. Training and `eval` use the same, so that they agree to the bit.
    fn batch_size(&self) -> usize {
        256
    }

    /// The same when predicting.
    fn prediction_batch_size(&self) -> usize {
        self.batch_size()
    }

    /// Unlabelled examples to calibrate on. No more than `most` of them are used, so a task may read only that many.
    fn read_sample(&self, source: Source, classes: &Classes, _most: usize) -> Result<Vec<Example>> {
        self.read(source, classes, false)?.read_all()
    }

    /// What it has learnt, for the saved model.
    fn save(&self) -> Result<Json> {
        Ok(Json::Null)
    }

    /// Takes back what [`save`](Self::save) gave. A user may have edited it.
    fn load(&mut self, _state: Json, _classes: &Classes) -> Result<()> {
        Ok(())
    }
}

impl Registered for Box<dyn Task> {
    const TABLE: &'static str = "tasks";
    const DESCRIPTION: &'static str = "a task";
}

/// The class of each row or word, end to end.
pub(crate) fn class_ids(examples: &[&Example], classes: &Classes) -> Result<Tensor> {
    let mut ids = Vec::new();
    for example in examples {
        if !matches!(example.label, Some(Label::Class(_) | Label::Tags(_))) {
            return Err(example.origin.error("expected a class as the label"));
        }
        for label in example.classes() {
            let unknown = || example.origin.error(format!("the label {label:?} is not one of the classes"));
            ids.push(classes.position(label).ok_or_else(unknown)? as i64);
        }
    }
    let shape = [ids.len()];
    Tensor::from_vec(ids, shape, cpu())
}
