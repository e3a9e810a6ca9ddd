//! A saved model, ready to run on files.

use std::path::Path;

use serde::Deserialize;
use sinew_registry::layers::FinalActivation;
use sinew_registry::prelude::*;
use sinew_timm::Pretrained;

use super::preprocessing::Preprocessing;
use crate::data::{DataFile, Examples, Wanted};

pub(crate) struct Predictor {
    model: Model,
    pub(crate) labels: Vec<String>,
    preprocessing: Preprocessing,
}

/// The answer for one row or word.
#[derive(Clone, Copy)]
pub(crate) enum Prediction {
    Class { index: usize, probability: f32 },
    Number(f32),
}

impl Predictor {
    pub(crate) fn load(folder: &Path, registry: &Registry, device: Device) -> Result<Self> {
        Self::new(Self::saved_model(folder, registry, device)?, folder)
    }

    /// A saved model, or a timm model as it would be saved.
    pub(crate) fn saved_model(folder: &Path, registry: &Registry, device: Device) -> Result<SavedModel> {
        if is_pipeline(folder) {
            return Err(
                Error::invalid("this is a spaCy pipeline, which only `sinew predict` takes").within(folder.display())
            );
        }
        if !Pretrained::is_source(folder) {
            return SavedModel::load(folder, registry, device);
        }
        let Pretrained { config, model, labels, preprocessing, .. } = Pretrained::load(folder, &super::hub(), device)?;
        let mut saved = SavedModel::new(registry.fill(&config)?, model);
        saved.labels = labels;
        saved.preprocessing = serde_json::to_value(Preprocessing::Images(preprocessing)).map_err(Error::invalid)?;
        Ok(saved)
    }

    /// Errors name `folder` as the model's place.
    pub(crate) fn new(saved: SavedModel, folder: &Path) -> Result<Self> {
        let SavedModel { model, labels, preprocessing, .. } = saved;
        let refuse = |message: &str| Error::invalid(message).within(folder.join("meta.json").display());
        if preprocessing.is_null() {
            return Err(refuse("this model was not saved by `sinew train`, so it is not known how to read its input"));
        }
        let preprocessing = Preprocessing::deserialize(preprocessing).map_err(|error| refuse(&error.to_string()))?;
        if labels.is_empty() && matches!(preprocessing, Preprocessing::Images(_)) {
            return Err(Error::invalid("the model has no classes, so it gives only features").within(folder.display()));
        }
        if !preprocessing.is_consistent() || (labels.is_empty() && !matches!(preprocessing, Preprocessing::Rows { .. }))
        {
            return Err(refuse("the labels, columns, shape and scalings disagree"));
        }
        Ok(Self { model, labels, preprocessing })
    }

    /// How pictures become the input, if that is what the model takes.
    pub(crate) fn images(&self) -> Option<&sinew_timm::Preprocessing> {
        if let Preprocessing::Images(images) = &self.preprocessing { Some(images) } else { None }
    }

    pub(crate) fn model(&self) -> &Model {
        &self.model
    }

    pub(crate) fn batch_size(&self) -> usize {
        self.preprocessing.batch_size()
    }

    pub(crate) fn device(&self) -> Device {
        self.model.device()
    }

    pub(crate) fn read(&self, file: &DataFile, with_answers: bool) -> Result<Examples> {
        let answers = if self.labels.is_empty() { Wanted::Numbers } else { Wanted::Classes };
        self.preprocessing.read(file, if with_answers { answers } else { Wanted::Nothing })
    }

    /// Inputs without their answers. Of a folder of images, no more than `most` are read.
    pub(crate) fn read_sample(&self, file: &DataFile, most: usize) -> Result<Examples> {
        self.images().map_or_else(|| self.read(file, false), |images| file.some_images(images, most))
    }

    /// The model's input for these examples, batch by batch, with the number of rows that its output must have.
    pub(crate) fn batches(
        &self,
        examples: &Examples,
        indices: &[usize],
    ) -> impl Iterator<Item = Result<(Value, usize)>> {
        indices.chunks(self.batch_size()).map(|indices| {
            let rows = indices.iter().map(|&index| examples.span(index).len()).sum();
            Ok((self.preprocessing.inputs(examples, indices, self.model.device())?, rows))
        })
    }

    /// A prediction for each row or word.
    pub(crate) fn predict(&self, examples: &Examples) -> Result<Vec<Prediction>> {
        let mut predictions = Vec::new();
        for batch in self.batches(examples, &(0..examples.len()).collect::<Vec<_>>()) {
            let (x, rows) = batch?;
            predictions.extend(self.predict_batch(x, rows)?);
        }
        let is_finite =
            |&(Prediction::Class { probability: x, .. } | Prediction::Number(x)): &Prediction| x.is_finite();
        match predictions.iter().position(|prediction| !is_finite(prediction)) {
            Some(at) => Err(Error::invalid(format!("output {} is not finite; is its input far too large?", at + 1))),
            None => Ok(predictions),
        }
    }

    /// The model's output for each row or word, before a final softmax, and the same as probabilities.
    pub(crate) fn scores(&self, x: Value, rows: usize) -> Result<(Tensor, Tensor)> {
        let activation = self.model.final_activation();
        let is_softmax = activation == Some(FinalActivation::Softmax) && !self.labels.is_empty();
        let mode = if is_softmax { Mode::predict().logits() } else { Mode::predict() };
        let x = x.cast_floats(self.model.dtype().unwrap_or(DType::F32))?;
        let output = output_rows(self.model.predict_with(x, &mode)?, rows)?.cast(DType::F32)?;
        if output.shape()[1] != self.labels.len().max(1) {
            return Err(Error::invalid(format!(
                "the model has {} outputs but {} labels",
                output.shape()[1],
                self.labels.len()
            )));
        }
        let probabilities =
            if activation == Some(FinalActivation::Sigmoid) { output.clone() } else { output.softmax(1)? };
        Ok((output, probabilities))
    }

    fn predict_batch(&self, x: Value, rows: usize) -> Result<Vec<Prediction>> {
        let (output, probabilities) = self.scores(x, rows)?;
        if self.labels.is_empty() {
            let unscale = |value| self.preprocessing.label_scaling().map_or(value, |scaling| scaling.undo(value));
            return Ok(output.to_vec()?.into_iter().map(unscale).map(Prediction::Number).collect());
        }
        let best = output.argmax(1)?.to_vec::<i64>()?.into_iter().zip(probabilities.max(1)?.to_vec()?);
        Ok(best.map(|(index, probability)| Prediction::Class { index: index as usize, probability }).collect())
    }
}

/// Whether the folder is spaCy's. Either sign is enough, so that a pipeline that lacks a file is told so.
pub(crate) fn is_pipeline(folder: &Path) -> bool {
    (folder.join("tokenizer").is_file() || folder.join("vocab").is_dir()) && !folder.join("model.safetensors").exists()
}

/// A model's output as a matrix, which must have a row for each row or word that went in.
pub(super) fn output_rows(output: Value, rows: usize) -> Result<Tensor> {
    let matrix = match &output {
        Value::Array(x) => x.clone(),
        sequences => sequences.to_ragged()?.into_parts().0,
    };
    match *matrix.shape() {
        [count, _] if count == rows => Ok(matrix),
        _ => Err(output.mismatch(format_args!("an output with {rows} rows, one for each row or word"))),
    }
}
