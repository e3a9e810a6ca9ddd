//! Gives a class to each image.

use std::path::{Path, PathBuf};

use serde::Deserialize;
use sinew_data::images::{Picture, Preprocessing, class_of, images_in};
use sinew_data::{Classes, Example, Examples, Format, Input, Label, Origin, Source, split};
use sinew_registry::ops_cpu::threads;
use sinew_registry::ops_cpu::toolkit::for_each;
use sinew_registry::prelude::*;
use sinew_registry::{ErrorKind, Json};

use crate::{Answer, Outcomes, Output, Ranking, Score, Settings, Task};

const TOP: usize = 5;
/// The images that each thread decodes at a time.
const READ_AHEAD: usize = 8;

#[derive(Clone)]
pub(crate) struct ImageClassification(pub(crate) Preprocessing);

/// An image that has not been opened yet.
type File = (PathBuf, Option<Label>);

impl Task for ImageClassification {
    fn describe(&self) -> String {
        "classification of images; the label is the subfolder".into()
    }

    fn data_keys(&self) -> &[&str] {
        &["shape"]
    }

    /// A pretrained model gets the preprocessing that it was trained with, at the size of `data.shape` if that is set.
    fn read_training(&mut self, source: Source, settings: &Settings, model: &Model) -> Result<Vec<Example>> {
        if let Some(pretrained) = sinew_timm::preprocessing_of(model, settings.environment().hub())? {
            self.0 = pretrained;
        }
        #[cfg(feature = "transformers")]
        if let Some(encoder) = sinew_transformers::Encoder::in_config(settings.config())? {
            self.0 = encoder.preprocessing()?;
        }
        match settings.get::<Option<Vec<usize>>>("data.shape")?.as_deref() {
            None => {}
            Some(&[3, height, width]) => {
                self.0 = self.0.with_size([height, width]).map_err(|error| settings.error("data.shape", error))?;
            }
            Some(_) => return Err(settings.error("data.shape", "expected [3, height, width] for a folder of images")),
        }
        let files = list(&source, true)?;
        let labelled = |(_, label): &File| Example::new(Vec::<f64>::new(), label.clone());
        let classes = Classes::of(&Vec::from_iter(files.iter().map(labelled)));
        let examples = self.readable(source.origin(), files)?;
        let read = Classes::of(&examples);
        if let Some(lost) = classes.names().iter().find(|class| read.position(class).is_none()) {
            return Err(source.origin().error(format!("no image in {lost:?} can be read")));
        }
        if let [only] = classes.names() {
            return Err(source
                .origin()
                .error(format!("all images are in {only:?}; expected a subfolder for each class")));
        }
        Ok(examples)
    }

    fn read(&self, source: Source, _: &Classes, needs_label: bool) -> Result<Examples> {
        let origin = source.origin().clone();
        if source.format() == Format::Folder || needs_label {
            return Ok(self.crops(&origin, list(&source, needs_label)?));
        }
        if source.format() != Format::Image {
            return Err(origin.error("this is not a PNG or JPEG image"));
        }
        let picture = Picture::read(source.into_bytes()?).map_err(|error| origin.blame(error))?;
        Ok(Examples::new(origin.clone(), std::iter::once(Ok(origin.example(picture.into(), None)))))
    }

    fn read_sample(&self, source: Source, _: &Classes, most: usize) -> Result<Vec<Example>> {
        self.readable(source.origin(), split::spread(&list(&source, false)?, most))
    }

    fn inputs(&self, examples: &[&Example], device: Device) -> Result<Value> {
        let length = 3 * self.0.size().iter().product::<usize>();
        let mut crops = Vec::new();
        let bytes = examples.len().saturating_mul(length);
        crops.try_reserve_exact(bytes).map_err(|_| Error::out_of_memory("cpu", bytes))?;
        for example in examples {
            match &example.input {
                Input::Bytes(crop) if crop.len() == length => crops.extend_from_slice(crop),
                Input::Image(picture) => crops.extend(self.0.crop(picture)),
                other => return Err(other.mismatch("an image")),
            }
        }
        self.0.normalize(crops, device).map(Value::from)
    }

    fn decode(&self, examples: &[&Example], output: &Output) -> Result<Vec<Answer>> {
        let rows = output.rows(examples.len())?;
        let width = output.classes.len();
        let logits = rows.to_vec::<f32>()?;
        let probabilities = output.probabilities(&rows)?.to_vec::<f32>()?;
        let answer = |(row, example): (usize, &&Example)| {
            let logits = logits[row * width..][..width].to_vec();
            let mut best: Vec<_> = (0..width).collect();
            best.sort_by(|&a, &b| logits[b].total_cmp(&logits[a]));
            let class = |&index: &usize| output.class(index, probabilities[row * width + index]);
            let top = best.iter().take(TOP).map(class).collect::<Result<_>>()?;
            Ok(Answer::Ranking(Ranking { image: example.origin.path().map(Path::to_owned), top, logits }))
        };
        examples.iter().enumerate().map(answer).collect()
    }

    fn score(&self, outcomes: Outcomes, classes: &Classes) -> Result<Score> {
        Score::accuracy(outcomes, classes, "images")
    }

    fn batch_size(&self) -> usize {
        16
    }

    /// So that no image affects the last bits of another's result.
    fn prediction_batch_size(&self) -> usize {
        1
    }

    fn save(&self) -> Result<Json> {
        serde_json::to_value(&self.0).map_err(Error::invalid)
    }

    fn load(&mut self, state: Json, classes: &Classes) -> Result<()> {
        if classes.is_empty() {
            return Err(Error::invalid("the model has no classes, so it gives only features"));
        }
        self.0 = Preprocessing::deserialize(state).map_err(Error::invalid)?;
        Ok(())
    }
}

impl ImageClassification {
    pub(super) fn new() -> Result<Self> {
        Preprocessing::for_size([224, 224]).map(Self)
    }

    /// Each file as the bytes of its crop, decoded on all threads.
    fn crops(&self, folder: &Origin, files: Vec<File>) -> Examples {
        let preprocessing = self.0.clone();
        let mut files = files.into_iter();
        let rounds = std::iter::from_fn(move || {
            let round: Vec<_> = files.by_ref().take(READ_AHEAD * threads()).collect();
            let mut crops = Vec::from_iter(round.iter().map(|_| None));
            for_each(round.into_iter().zip(&mut crops), |((path, label), crop)| {
                let input = Picture::open(&path).map(|picture| Input::Bytes(preprocessing.crop(&picture)));
                *crop = Some(input.map(|input| Origin::file(path).example(input, label)));
            });
            (!crops.is_empty()).then_some(crops)
        });
        Examples::new(folder.clone(), rounds.flatten().flatten())
    }

    /// Leaves out broken files, with a warning. That is only for learning from: a score must count every image.
    fn readable(&self, folder: &Origin, files: Vec<File>) -> Result<Vec<Example>> {
        let is_kept = |crop: &Result<Example>| match crop {
            Err(error) if !matches!(error.kind(), ErrorKind::OutOfMemory { .. }) => {
                log::warn!("skipped {error}");
                false
            }
            _ => true,
        };
        Examples::new(folder.clone(), self.crops(folder, files).filter(is_kept)).read_all()
    }
}

fn list(source: &Source, needs_label: bool) -> Result<Vec<File>> {
    let Some(folder) = source.origin().path().filter(|_| source.format() == Format::Folder) else {
        let expected = if needs_label { "a folder with a subfolder for each class" } else { "a folder of them" };
        return Err(source.origin().error(format!("the model takes images: expected {expected}")));
    };
    let file = |path: PathBuf| {
        let label = if needs_label { Some(Label::Class(class_of(folder, &path)?)) } else { None };
        Ok((path, label))
    };
    images_in(folder)?.into_iter().map(file).collect()
}
