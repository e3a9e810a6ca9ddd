//! The training and held-out examples of a run.

use sinew_data::{Classes, Example, Fingerprint, Label, Origin, Source, split};
use sinew_registry::prelude::*;

use crate::{Settings, Task};

/// The share that is held out by default is one in so many.
const HELD_OUT_EVERY: usize = 5;

pub(super) struct Corpus {
    pub(super) train: Part,
    pub(super) dev: Option<Part>,
    pub(super) classes: Classes,
    /// Whether the model has one output for two classes: the probability of the second, or its logit.
    pub(super) is_binary: bool,
    /// In cross-validation, the examples that the run is scored on once it is over.
    pub(super) fold: Vec<Example>,
}

pub(super) struct Part {
    pub(super) examples: Vec<Example>,
    pub(super) fingerprint: Fingerprint,
}

impl Part {
    fn new(examples: Vec<Example>) -> Self {
        Self { fingerprint: Fingerprint::of(&examples), examples }
    }
}

impl Corpus {
    /// `examples` are those of the training file, `origin`. The task learns from those that are not held out.
    pub(super) fn new(
        examples: Vec<Example>,
        origin: &Origin,
        task: &mut dyn Task,
        settings: &Settings,
    ) -> Result<Self> {
        let named = settings.named_classes()?;
        let trained = Classes::of(&examples);
        if trained.len() == 1 && named.is_empty() {
            return Err(
                origin.error(format!("every label is {:?}; is data.label the right column?", trained.names()[0]))
            );
        }
        let (train, dev) = match settings.file("data.dev")? {
            Some(path) => {
                let known = if named.is_empty() { &trained } else { &named };
                task.fit(&examples, settings)?;
                (examples, Some(read_dev(Source::open(path, settings.dev_options()?)?, task, known)?))
            }
            None => {
                let (train, dev) = hold_out(examples, origin, settings)?;
                task.fit(&train, settings)?;
                (train, dev)
            }
        };
        let found = Classes::of(train.iter().chain(dev.iter().flatten()));
        if found.len() > trained.len() {
            log::warn!("{} held-out labels are not in the training data", found.len() - trained.len());
        }
        let classes = if named.is_empty() {
            expect_distinct(&found, &train[0], origin)?;
            found
        } else if let Some(label) = found.names().iter().find(|label| named.position(label).is_none()) {
            return Err(settings.error("loss.names", format!("the data also has the label {label:?}")));
        } else {
            named
        };
        Ok(Self { train: Part::new(train), dev: dev.map(Part::new), classes, is_binary: false, fold: Vec::new() })
    }

    /// What the loss compares the model's output with.
    pub(super) fn truths(&self, task: &dyn Task, examples: &[&Example]) -> Result<Value> {
        let truths = task.truths(examples, &self.classes)?;
        if self.is_binary { truths.map(|ids| ids.cast(DType::F32)?.unsqueeze(1)) } else { Ok(truths) }
    }
}

fn read_dev(source: Source, task: &dyn Task, known: &Classes) -> Result<Vec<Example>> {
    let origin = source.origin().clone();
    let dev = task.read_held_out(source, known)?;
    if dev.is_empty() {
        return Err(origin.error("there are no examples"));
    }
    let labels = Classes::of(&dev);
    match labels.names().first().zip(known.names().first()) {
        Some((label, trained)) if labels.names().iter().all(|label| known.position(label).is_none()) => {
            Err(origin.error(format!("the labels are like {label:?}, but those in training are like {trained:?}")))
        }
        _ => Ok(dev),
    }
}

type Split = (Vec<Example>, Option<Vec<Example>>);

fn hold_out(mut examples: Vec<Example>, origin: &Origin, settings: &Settings) -> Result<Split> {
    const KEY: &str = "data.hold_out_every";
    let is_held_out = if settings.is_default("hold_out_every") {
        split::stratified(&examples, HELD_OUT_EVERY, settings.get("training.seed")?)
    } else if let Some(every) = settings.at_least(KEY, 2)? {
        split::periodic(examples.len(), every)
    } else {
        return Ok((examples, None));
    };
    let mut is_held_out = is_held_out.into_iter();
    let dev: Vec<_> = examples.extract_if(.., |_| is_held_out.next() == Some(true)).collect();
    if dev.is_empty() {
        return Err(origin.error(format!("there are too few examples to hold any out; set data.dev, or {KEY} to null")));
    }
    let trained = Classes::of(&examples);
    if let Some(class) = Classes::of(&dev).names().iter().find(|class| trained.position(class).is_none()) {
        let message = format!("this holds out every example of {class:?}; delete it for a split within each class");
        return Err(settings.error(KEY, message));
    }
    Ok((examples, Some(dev)))
}

/// A class with a slip in its name would take examples from the right one. A treebank's tags are not typed by hand.
fn expect_distinct(classes: &Classes, example: &Example, origin: &Origin) -> Result<()> {
    let Some([one, other]) = classes.look_alikes() else { return Ok(()) };
    if let Some(Label::Tags(_)) = example.label {
        log::warn!("the tags {one:?} and {other:?} look alike, but count as two");
        return Ok(());
    }
    Err(origin.error(format!(
        "the labels {one:?} and {other:?} could be one class or two; spell them alike, or list all in loss.names"
    )))
}
