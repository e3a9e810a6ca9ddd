//! Gives a class to each image.

use std::path::{Path, PathBuf};

use serde::Deserialize;
use sinew_data::images::{Augmentation, Picture, Preprocessing, class_of, images_in};
use sinew_data::{Classes, Example, Examples, Format, Input, Label, Origin, Source, split};
use sinew_registry::ops::sequence::murmur::hash64a;
use sinew_registry::ops_cpu::threads;
use sinew_registry::ops_cpu::toolkit::for_each;
use sinew_registry::prelude::*;
use sinew_registry::{ErrorKind, Json};

use crate::{Answer, Outcomes, Output, Ranking, Score, Settings, Task};

const TOP: usize = 5;
/// The images that each thread decodes at a time.
const READ_AHEAD: usize = 8;

#[derive(Clone)]
pub(crate) struct ImageClassification {
    preprocessing: Preprocessing,
    augmentation: Augmentation,
    /// The most bytes of crops that the training folder keeps in memory, and the held-out folder too.
    cache: usize,
}

/// An image that has not been opened yet.
type File = (PathBuf, Option<Label>);

impl Task for ImageClassification {
    fn describe(&self) -> String {
        "classification of images; the label is the subfolder".into()
    }

    fn data_keys(&self) -> &[&str] {
        &["shape", "flip", "crop", "cache_mib"]
    }

    /// A pretrained model gets the preprocessing that it was trained with, at the size of `data.shape` if that is set.
    fn read_training(&mut self, source: Source, settings: &Settings, model: &Model) -> Result<Vec<Example>> {
        if let Some(pretrained) = sinew_timm::preprocessing_of(model, settings.environment().hub())? {
            self.preprocessing = pretrained;
        }
        #[cfg(feature = "transformers")]
        if let Some(encoder) = sinew_transformers::Encoder::in_config(settings.config())? {
            self.preprocessing = encoder.preprocessing()?;
        }
        match settings.get::<Option<Vec<usize>>>("data.shape")?.as_deref() {
            None => {}
            Some(&[3, height, width]) => {
                self.preprocessing = self
                    .preprocessing
                    .with_size([height, width])
                    .map_err(|error| settings.error("data.shape", error))?;
            }
            Some(_) => return Err(settings.error("data.shape", "expected [3, height, width] for a folder of images")),
        }
        self.read_settings(settings)?;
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

    fn read_held_out(&self, source: Source, _: &Classes) -> Result<Vec<Example>> {
        self.cached(self.crops(source.origin(), list(&source, true)?))
    }

    fn read_sample(&self, source: Source, _: &Classes, most: usize) -> Result<Vec<Example>> {
        self.readable(source.origin(), split::spread(&list(&source, false)?, most))
    }

    fn inputs(&self, examples: &[&Example], device: Device) -> Result<Value> {
        self.batch(examples, device, |_, example| self.crop(example))
    }

    fn augmented_inputs(&self, examples: &[&Example], seeds: &[u64], device: Device) -> Result<Value> {
        self.batch(examples, device, |nth, example| {
            if let Some(path) = example.origin.path().filter(|_| self.augmentation.crops()) {
                return Ok(self.augmentation.apply(&Picture::open(path)?, &self.preprocessing, seeds[nth]));
            }
            let mut crop = self.crop(example)?;
            self.augmentation.flip(&mut crop, &self.preprocessing, seeds[nth]);
            Ok(crop)
        })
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
        serde_json::to_value(&self.preprocessing).map_err(Error::invalid)
    }

    fn load(&mut self, state: Json, classes: &Classes) -> Result<()> {
        if classes.is_empty() {
            return Err(Error::invalid("the model has no classes, so it gives only features"));
        }
        self.preprocessing = Preprocessing::deserialize(state).map_err(Error::invalid)?;
        Ok(())
    }
}

impl ImageClassification {
    pub(crate) fn new(preprocessing: Preprocessing) -> Self {
        Self { preprocessing, augmentation: Augmentation::default(), cache: usize::MAX }
    }

    fn read_settings(&mut self, settings: &Settings) -> Result<()> {
        self.augmentation =
            Augmentation::default().with_flips(settings.get::<Option<_>>("data.flip")?.unwrap_or(false));
        if let Some(area) = settings.get("data.crop")? {
            self.augmentation =
                self.augmentation.with_crops(area).map_err(|error| settings.error("data.crop", error))?;
        }
        // The first release's fingerprints are those of crops.
        if !settings.resumes_first_release {
            self.cache = settings.get::<usize>("data.cache_mib")?.saturating_mul(1 << 20);
        }
        Ok(())
    }

    /// The bytes of the central crop.
    fn crop(&self, example: &Example) -> Result<Vec<u8>> {
        let length = 3 * self.preprocessing.size().iter().product::<usize>();
        match (&example.input, example.origin.path()) {
            (Input::Bytes(crop), _) if crop.len() == length => Ok(crop.clone()),
            (Input::Image(picture), _) => Ok(self.preprocessing.crop(picture)),
            (Input::ImageFile(hash), Some(path)) => {
                let crop = self.preprocessing.crop(&Picture::open(path)?);
                if hash64a(&crop, 0) == *hash {
                    Ok(crop)
                } else {
                    Err(example.origin.error("this has changed since the run began"))
                }
            }
            (other, _) => Err(other.mismatch("an image")),
        }
    }

    /// Makes the `crop` of each example, given its place in the batch, on all threads.
    fn batch(
        &self,
        examples: &[&Example],
        device: Device,
        crop: impl Fn(usize, &Example) -> Result<Vec<u8>> + Sync,
    ) -> Result<Value> {
        let length = 3 * self.preprocessing.size().iter().product::<usize>();
        let mut crops = Vec::new();
        let bytes = examples.len().saturating_mul(length);
        crops.try_reserve_exact(bytes).map_err(|_| Error::out_of_memory("cpu", bytes))?;
        crops.resize(bytes, 0);
        let mut outcomes = Vec::from_iter(examples.iter().map(|_| Ok(())));
        for_each(crops.chunks_mut(length).zip(&mut outcomes).enumerate(), |(nth, (place, outcome))| {
            *outcome = crop(nth, examples[nth]).map(|crop| place.copy_from_slice(&crop));
        });
        outcomes.into_iter().collect::<Result<()>>()?;
        self.preprocessing.normalize(crops, device).map(Value::from)
    }

    /// Keeps the first crops in memory, and leaves the others to be decoded again when they are needed.
    fn cached(&self, crops: Examples) -> Result<Vec<Example>> {
        let mut room = self.cache;
        let origin = crops.origin().clone();
        let mut store = move |mut example: Example| {
            if let Input::Bytes(crop) = &example.input {
                match room.checked_sub(crop.len()) {
                    Some(rest) => room = rest,
                    None => example.input = Input::ImageFile(hash64a(crop, 0)),
                }
            }
            example
        };
        Examples::new(origin, crops.map(move |crop| crop.map(&mut store))).read_all()
    }

    /// Each file as the bytes of its crop, decoded on all threads.
    fn crops(&self, folder: &Origin, files: Vec<File>) -> Examples {
        let preprocessing = self.preprocessing.clone();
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
        self.cached(Examples::new(folder.clone(), self.crops(folder, files).filter(is_kept)))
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
