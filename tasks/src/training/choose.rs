//! The task and the loss of a config that leaves them out.

use std::collections::HashSet;

use sinew_data::table::{self, Target};
use sinew_data::{Classes, Example, Format, Source, text};
use sinew_registry::layers::FinalActivation;
use sinew_registry::prelude::*;

use super::corpus::Corpus;
use crate::builtin::{CLASSIFICATION, ENTITIES, IMAGES, REGRESSION, TAGGING, TEXTS, takes_words};
use crate::{Settings, Task};

/// So few different numbers could be classes, even if none is repeated.
const FEW_LABELS: usize = 20;
/// The losses that make the one output of a model without a sigmoid a logit.
const OF_A_LOGIT: [&str; 2] = ["binary_cross_entropy_with_logits.v1", "sigmoid_focal_loss.v1"];

/// Whether nothing but the labels can tell classification from regression.
pub(super) fn is_task_open(settings: &Settings, model: &Model) -> bool {
    !settings.has("task.@tasks") && !settings.has("loss.@losses") && model.final_activation().is_none()
}

/// A pretrained encoder's head decides, or else the kind of file and of model. For a table, it is the loss or else the
/// model's last layer.
pub(super) fn task(settings: &mut Settings, source: &mut Source, model: &Model) -> Result<Box<dyn Task>> {
    let takes_classes = if settings.has("loss.@losses") {
        settings.get::<Loss>("loss")?.is_categorical()
    } else {
        model.final_activation() == Some(FinalActivation::Softmax)
    };
    let name = match source.format() {
        Format::Folder => IMAGES,
        Format::Conllu => TAGGING,
        _ if source.has_key("words")? => TAGGING,
        _ if takes_words(model) && text::has_entity_tags(source)? => ENTITIES,
        Format::Conll => TAGGING,
        _ if takes_words(model) => TEXTS,
        _ if takes_classes => CLASSIFICATION,
        _ if is_sigmoid(settings, model) && has_classes(settings)? => CLASSIFICATION,
        _ => REGRESSION,
    };
    #[cfg(feature = "transformers")]
    let name = crate::transformers::choose(settings, model)?.unwrap_or(name);
    #[cfg(feature = "generation")]
    let name = crate::generation::choose(settings)?.unwrap_or(name);
    settings.set_default("task.@tasks", name)?;
    let task: Box<dyn Task> = settings.get("task")?;
    settings.expect_only_data_keys(task.data_keys())?;
    Ok(task)
}

/// Whether the model's output is one probability, or its logit.
fn is_sigmoid(settings: &Settings, model: &Model) -> bool {
    let loss = settings.config().get("loss.@losses").and_then(|name| name.as_str());
    let is_logit = model.final_activation().is_none() && loss.is_some_and(|name| OF_A_LOGIT.contains(&name));
    (is_logit || model.final_activation() == Some(FinalActivation::Sigmoid)) && !settings.resumes_first_release
}

/// A sigmoid's labels are classes, unless they are more than two numbers. A file that cannot be read says so when it is read again.
fn has_classes(settings: &Settings) -> Result<bool> {
    let is_open = !settings.has("task.@tasks") && !settings.is_piped()?;
    let Some(path) = settings.file("data.train")?.filter(|_| is_open) else { return Ok(true) };
    let read = table::read_training(Source::open(path, settings.train_options()?)?, Target::Class(&Classes::default()));
    let classes = read.map(|(_, examples)| Classes::of(&examples)).unwrap_or_default();
    let is_number = |label: &String| label.replace(',', ".").parse::<f64>().is_ok();
    Ok(classes.len() <= 2 || !classes.names().iter().any(is_number))
}

/// For an [open](is_task_open) task: labels that were read as quantities must not be what classes would be too.
pub(super) fn expect_quantities(examples: &[Example], source: &sinew_data::Origin) -> Result<()> {
    let Some(labels) = examples.iter().map(Example::number).collect::<Option<Vec<_>>>() else { return Ok(()) };
    let distinct = HashSet::<u64>::from_iter(labels.iter().map(|label| label.to_bits())).len();
    let are_whole = labels.iter().all(|label| label.fract() == 0.0);
    if !are_whole || (distinct > FEW_LABELS && 2 * distinct > labels.len()) {
        return Ok(());
    }
    Err(source.error(format!(
        "the labels are {distinct} different whole numbers, which could be classes or quantities; say which task is \
         meant with --set task.@tasks={CLASSIFICATION} or {REGRESSION}, or with a [loss]"
    )))
}

pub(super) fn compute_dtype(settings: &Settings) -> Result<DType> {
    const KEY: &str = "training.compute_dtype";
    match settings.get::<Option<String>>(KEY)?.as_deref() {
        None | Some("f32") => Ok(DType::F32),
        Some("bf16") => Ok(DType::BF16),
        Some(other) => Err(settings.error(KEY, format!("expected \"bf16\" or \"f32\", got {other:?}"))),
    }
}

/// Also notes in `corpus` whether one output stands for its two classes.
pub(super) fn loss(settings: &mut Settings, task: &dyn Task, model: &Model, corpus: &mut Corpus) -> Result<Loss> {
    let classes = corpus.classes.len();
    let is_sigmoid = is_sigmoid(settings, model);
    let default = match task.default_loss(model.final_activation()) {
        "CategoricalCrossentropy.v3" if is_sigmoid => "binary_cross_entropy.v1",
        default => default,
    };
    settings.set_default("loss.@losses", default)?;
    if let Some(key) = ["loss.missing_value", "loss.neg_prefix"].into_iter().find(|key| settings.has(key)) {
        return Err(settings.error(key, "a task takes every label as a class; this setting needs `Trainer`"));
    }
    let loss: Loss = settings.get("loss")?;
    corpus.is_binary = is_sigmoid && classes == 2 && !loss.is_categorical();
    match (classes, loss.is_categorical()) {
        (0, true) => Err(settings.error("loss", "this loss takes classes, but the labels are not")),
        (3.., false) if is_sigmoid => {
            Err(settings.error("model", format!("a sigmoid tells two classes apart, but there are {classes}")))
        }
        (1.., false) if !corpus.is_binary => {
            Err(settings.error("loss", "the labels are classes, which need a cross-entropy loss"))
        }
        _ => Ok(loss),
    }
}
