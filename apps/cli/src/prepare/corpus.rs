//! The training and held-out data of a run.

use std::rc::Rc;

use sinew_registry::Serde;
use sinew_registry::prelude::*;

use super::Settings;
use super::predictor::output_rows;
use super::preprocessing::Preprocessing;
use super::scaling::Scaling;
use super::words::Feature;
use crate::data::{
    Answers, Column, CsvOptions, DataFile, Examples, Inputs, TagColumn, Wanted, look_alikes, sort_labels,
};
use crate::report;

pub(crate) struct Corpus {
    pub(crate) preprocessing: Preprocessing,
    /// Empty in regression.
    pub(crate) labels: Vec<String>,
    train: Part,
    dev: Option<Part>,
}

/// Some of a file's examples.
struct Part {
    examples: Rc<Examples>,
    indices: Vec<usize>,
}

impl Part {
    fn whole(examples: Examples) -> Self {
        Self { indices: (0..examples.len()).collect(), examples: Rc::new(examples) }
    }

    fn label_names(&self) -> &[String] {
        if let Answers::Classes(labels) = &self.examples.answers { &labels.names } else { &[] }
    }
}

impl Corpus {
    /// Reads the data that the config names. The loss comes with it, since each decides something about the other.
    pub(crate) fn read(settings: &mut Settings, model: &Model) -> Result<(Self, Loss)> {
        let unset = || settings.error("data.train", "name the training data, here or with --set data.train=PATH");
        let file = DataFile::open(&settings.file("data.train")?.ok_or_else(unset)?)?;
        let loss = settings.loss(model, file.is_conllu())?;
        let wanted = if loss.is_categorical() { Wanted::Classes } else { Wanted::Numbers };
        let (mut preprocessing, examples) = match file.is_conllu() {
            true if wanted == Wanted::Numbers => return Err(settings.error("loss", "tags need a cross-entropy loss")),
            true => read_sentences(settings, &file)?,
            false if file.is_folder() => read_images(settings, &file, model, wanted)?,
            false => read_rows(settings, &file, wanted)?,
        };
        let mut train = Part::whole(examples);
        let dev = match (settings.file("data.dev")?, settings.at_least("data.hold_out_every", 2)?) {
            (Some(path), _) => Some(Part::whole(preprocessing.read(&DataFile::open(&path)?, wanted)?)),
            (None, Some(every)) if train.indices.len() < every => {
                let message = format!("there are too few examples to hold out one in {every}; set data.dev");
                return Err(file.error(message + ", or data.hold_out_every to null"));
            }
            (None, Some(every)) => {
                let held_out = train.indices.extract_if(.., |index| *index % every == every - 1).collect();
                Some(Part { examples: train.examples.clone(), indices: held_out })
            }
            (None, None) => None,
        };
        standardize(settings, &mut preprocessing, &train)?;
        let labels =
            if wanted == Wanted::Classes { classes(settings, &file, &train, dev.as_ref())? } else { Vec::new() };
        Ok((Self { preprocessing, labels, train, dev }, loss))
    }

    pub(crate) fn train(&self) -> impl Dataset {
        Batches::new(self, &self.train)
    }

    pub(crate) fn dev(&self) -> Option<impl Dataset> {
        self.dev.as_ref().map(|dev| Batches::new(self, dev))
    }

    /// Initializes `model` from the first examples, and checks that it has an output for each label.
    pub(crate) fn initialize(&mut self, model: &mut Model, settings: &Settings, device: Device) -> Result<()> {
        let Part { examples, indices } = &self.train;
        let sample = &indices[..indices.len().min(2)];
        let rows: usize = sample.iter().map(|&index| examples.span(index).len()).sum();
        let needed = self.labels.len().max(1);
        let x = self.preprocessing.inputs(examples, sample, device)?;
        let y = self.preprocessing.per_example(Tensor::zeros([rows, needed], DType::F32, device)?, examples, sample)?;
        let init = Init::new().input(&x).output(y).seed(settings.get("training.seed")?).device(device);
        let output = model.initialize(init).and_then(|()| output_rows(model.predict(x)?, rows));
        let task = if self.labels.is_empty() { "a number".to_owned() } else { format!("{needed} classes") };
        let explain = |error: Error| {
            // The labels are to blame only if a layer's `nO` clashed with their number.
            let message = error.to_string();
            let is_clash = message.contains("expected `nO` = ") && message.ends_with(&format!(", found {needed}"));
            settings.error("model", if is_clash { format!("{message} (the data asks for {task})") } else { message })
        };
        let outputs = output.map_err(explain)?.shape()[1];
        if self.labels.is_empty() && outputs != 1 {
            return Err(settings.error("model", format!("regression needs 1 output, but there are {outputs}")));
        }
        if outputs < needed {
            return Err(
                settings.error("model", format!("there are {outputs} outputs, but the data has {needed} classes"))
            );
        }
        if outputs > needed {
            report::note(format_args!("warning: the model has {outputs} outputs, but the data has {needed} classes"));
            self.labels.extend((needed..outputs).map(|output| format!("(unused output {output})")));
        }
        Ok(())
    }
}

fn read_sentences(settings: &Settings, file: &DataFile) -> Result<(Preprocessing, Examples)> {
    let tags = settings.get::<Option<Serde<TagColumn>>>("data.label")?.map_or(TagColumn::Upos, |tags| tags.0);
    let Serde::<Vec<Feature>>(features) = settings.get("data.features")?;
    let preprocessing = Preprocessing::Sentences { tags, features };
    let examples = preprocessing.read(file, Wanted::Classes)?;
    Ok((preprocessing, examples))
}

/// A pretrained model gets the preprocessing that it was trained with, unless `data.shape` asks for another size.
fn read_images(
    settings: &Settings,
    folder: &DataFile,
    model: &Model,
    wanted: Wanted,
) -> Result<(Preprocessing, Examples)> {
    if wanted == Wanted::Numbers {
        return Err(settings.error("loss", "a folder of images needs a cross-entropy loss"));
    }
    let for_size =
        |size| sinew_timm::Preprocessing::for_size(size).map_err(|error| settings.error("data.shape", error));
    let images = match settings.get::<Option<Vec<usize>>>("data.shape")?.as_deref() {
        None => sinew_timm::preprocessing_of(model, &super::hub())?.map_or_else(|| for_size([224, 224]), Ok)?,
        Some(&[3, height, width]) => for_size([height, width])?,
        Some(_) => return Err(settings.error("data.shape", "expected [3, height, width] for a folder of images")),
    };
    let preprocessing = Preprocessing::Images(images);
    let examples = preprocessing.read(folder, wanted)?;
    match &examples.answers {
        Answers::Classes(labels) if labels.names.len() == 1 => {
            Err(folder.error(format!("all images are in {:?}; expected a subfolder for each class", labels.names[0])))
        }
        _ => Ok((preprocessing, examples)),
    }
}

fn read_rows(settings: &Settings, file: &DataFile, wanted: Wanted) -> Result<(Preprocessing, Examples)> {
    let Serde::<Option<Column>>(label) = settings.get("data.label")?;
    let Serde::<Vec<Column>>(ignore) = settings.get("data.ignore")?;
    let (examples, columns) =
        file.first_rows(&CsvOptions { header: settings.get("data.header")?, label, ignore }, wanted)?;
    if examples.len() == 0 {
        return Err(file.error("there are no examples"));
    }
    let width = columns.input_count();
    let shape = settings.get::<Option<Vec<usize>>>("data.shape")?.unwrap_or_else(|| vec![width]);
    let divide_by: f32 = settings.get("data.divide_by")?;
    if !divide_by.is_normal() {
        return Err(settings.error("data.divide_by", format!("cannot divide by {divide_by}")));
    }
    let preprocessing = Preprocessing::Rows { columns, shape, divide_by, scalings: None, label_scaling: None };
    if !preprocessing.is_consistent() {
        return Err(settings.error("data.shape", format!("the sizes must multiply to {width}, the inputs in each row")));
    }
    Ok((preprocessing, examples))
}

/// Only the training part is measured, so that nothing of the held-out data leaks into the model.
fn standardize(settings: &Settings, preprocessing: &mut Preprocessing, train: &Part) -> Result<()> {
    let (Preprocessing::Rows { scalings, label_scaling, .. }, Inputs::Rows(rows)) =
        (preprocessing, &train.examples.inputs)
    else {
        return Ok(());
    };
    let indices = &train.indices;
    if settings.get("data.standardize")? {
        *scalings = Some(Scaling::fit(rows.width, indices.len(), |at, row| rows.append_row(indices[at], row)));
    }
    if settings.get("data.standardize_label")? {
        let Answers::Numbers(numbers) = &train.examples.answers else {
            return Err(settings.error("data.standardize_label", "this is for regression, but the loss takes classes"));
        };
        *label_scaling = Scaling::fit(1, indices.len(), |at, row| row.push(numbers[indices[at]])).pop();
    }
    Ok(())
}

/// The classes in the order of the model's outputs: the loss's `names`, or else all the labels, sorted.
fn classes(settings: &Settings, file: &DataFile, train: &Part, dev: Option<&Part>) -> Result<Vec<String>> {
    let mut labels = train.label_names().to_vec();
    sort_labels(&mut labels);
    let trained = labels.len();
    let numbers: Option<Vec<f64>> = labels.iter().map(|label| label.replace(',', ".").parse().ok()).collect();
    if trained > 20 && numbers.is_some_and(|numbers| numbers.iter().any(|number| number.fract() != 0.0)) {
        let message =
            format!("the labels are {trained} different numbers, some with fractions, but the loss takes classes");
        return Err(file.error(message + "; set data.label, or regress with a loss such as mse_loss.v1"));
    }
    labels.extend_from_slice(dev.map_or(&[], Part::label_names));
    sort_labels(&mut labels);
    if labels.len() > trained {
        report::note(format_args!("warning: {} held-out labels are not in the training data", labels.len() - trained));
    }
    if let Some([one, other]) = look_alikes(&labels) {
        report::note(format_args!("warning: the labels {one:?} and {other:?} look alike, but count as two classes"));
    }
    if let Some(names) = settings.get::<Option<Vec<String>>>("loss.names")? {
        return match labels.iter().find(|label| !names.contains(label)) {
            Some(label) => Err(settings.error("loss.names", format!("the data also has the label {label:?}"))),
            None => Ok(names),
        };
    }
    if trained < 2 {
        return Err(file.error(format!("every label is {:?}; is data.label the right column?", train.label_names()[0])));
    }
    Ok(labels)
}

struct Batches<'a> {
    preprocessing: &'a Preprocessing,
    part: &'a Part,
    /// The class of each row or word in the file.
    classes: Vec<Option<usize>>,
}

impl<'a> Batches<'a> {
    fn new(corpus: &'a Corpus, part: &'a Part) -> Self {
        let classes = match &part.examples.answers {
            Answers::Classes(labels) => labels.positions_in(&corpus.labels),
            _ => Vec::new(),
        };
        Self { preprocessing: &corpus.preprocessing, part, classes }
    }
}

impl Dataset for Batches<'_> {
    fn count(&self) -> Result<usize> {
        Ok(self.part.indices.len())
    }

    fn batch(&self, indices: &[usize], device: Device) -> Result<(Value, Value)> {
        let examples = &self.part.examples;
        let indices: Vec<_> = indices.iter().map(|&index| self.part.indices[index]).collect();
        let rows: Vec<_> = indices.iter().flat_map(|&index| examples.span(index)).collect();
        let truths = if let Answers::Numbers(numbers) = &examples.answers {
            let scale = |value| self.preprocessing.label_scaling().map_or(value, |scaling| scaling.apply(value));
            Tensor::from_vec(rows.iter().map(|&row| scale(numbers[row])).collect(), [rows.len(), 1], cpu())?
        } else {
            let id = |&row: &usize| self.classes[row].map_or(-1, |class| class as i64);
            Tensor::from_vec(rows.iter().map(id).collect(), [rows.len()], cpu())?
        };
        Ok((
            self.preprocessing.inputs(examples, &indices, device)?,
            self.preprocessing.per_example(truths, examples, &indices)?,
        ))
    }

    fn fingerprint(&self) -> Result<Option<u64>> {
        Ok(Some(self.part.examples.fingerprint(&self.part.indices)))
    }
}
