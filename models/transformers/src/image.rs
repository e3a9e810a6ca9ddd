//! A model of images, with its image processor.

use serde::Deserialize;
use sinew_data::images::{Interpolation, Preprocessing, Resize};
use sinew_registry::prelude::*;

use crate::Encoder;
use crate::blueprint::{Blueprint, PROCESSOR};
use crate::folder::{Folder, Settings};

/// A pretrained encoder of images.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ImageModel {
    /// The layers, under the checkpoint's names. They give each image's logits or, if there are no labels, its
    /// embedding: the last state of the class token.
    pub model: Model,
    /// The name of each class, in the order of the logits.
    pub labels: Vec<String>,
    /// How pictures become the model's input.
    pub preprocessing: Preprocessing,
    /// What a config says to build the same layers.
    pub encoder: Encoder,
}

/// The forms that a processor's sizes come in.
#[derive(Clone, Copy, Deserialize)]
#[serde(untagged, deny_unknown_fields, expecting = "expected a number, `height` and `width`, or `shortest_edge`")]
enum Size {
    Bare(usize),
    Exact { height: usize, width: usize },
    Shortest { shortest_edge: usize },
}

impl ImageModel {
    pub(crate) fn read(blueprint: &Blueprint) -> Result<Self> {
        blueprint.config.expect("problem_type", "single_label_classification")?;
        let mut model = blueprint.layers()?;
        let preprocessing = preprocessing(&blueprint.root)?;
        blueprint.fill(&mut model)?;
        Ok(Self { model, labels: blueprint.labels.clone(), preprocessing, encoder: Encoder::of(blueprint)? })
    }
}

pub(crate) fn preprocessing(folder: &Folder) -> Result<Preprocessing> {
    let config = &folder.settings(PROCESSOR)?;
    let key = if config.has("image_processor_type") { "image_processor_type" } else { "feature_extractor_type" };
    // The two classes differ only in their defaults.
    let is_bit = match config.get_or::<String>(key, "ViTImageProcessor")?.trim_end_matches("Fast") {
        "ViTImageProcessor" | "ViTFeatureExtractor" => false,
        "BitImageProcessor" => true,
        _ => return Err(config.unimplemented(key, "ViTImageProcessor or BitImageProcessor")),
    };
    config.expect("do_resize", true)?;
    config.expect("do_pad", false)?;
    let resize = match config.get_or("size", Size::Bare(224))? {
        Size::Bare(side) if !is_bit => Resize::Exact([side, side]),
        Size::Exact { height, width } => Resize::Exact([height, width]),
        Size::Bare(side) | Size::Shortest { shortest_edge: side } => Resize::ShortestEdge(side),
    };
    let size = match (config.get_or("do_center_crop", is_bit)?, config.get_or("crop_size", Size::Bare(224))?, resize) {
        (true, Size::Bare(side), _) => [side, side],
        (true, Size::Exact { height, width }, _) => [height, width],
        (false, _, Resize::Exact(size)) => size,
        _ => return Err(config.error("crop_size", "images of differing sizes are not implemented; expected a crop")),
    };
    let interpolation = match config.get_or::<u8>("resample", if is_bit { 3 } else { 2 })? {
        2 => Interpolation::Bilinear,
        3 => Interpolation::Bicubic,
        _ => return Err(config.unimplemented("resample", "2, which is bilinear, or 3, which is bicubic")),
    };
    let [mean, std] = statistics(config, is_bit)?;
    Preprocessing::of_transformers(resize, interpolation, size, mean, std).map_err(|error| config.error("size", error))
}

/// The mean and the deviation to normalize with, for values from 0 to 1.
fn statistics(config: &Settings, is_bit: bool) -> Result<[[f64; 3]; 2]> {
    const CLIP: [[f64; 3]; 2] = [[0.48145466, 0.4578275, 0.40821073], [0.26862954, 0.26130258, 0.27577711]];
    let [mean, std] = if is_bit { CLIP } else { [[0.5; 3]; 2] };
    let stated = match config.get_or("do_normalize", true)? {
        true => [config.get_or("image_mean", mean)?, config.get_or("image_std", std)?],
        false => [[0.0; 3], [1.0; 3]],
    };
    let factor = if config.get_or("do_rescale", true)? { config.get_or("rescale_factor", 1.0 / 255.0)? } else { 1.0 };
    if factor <= 0.0 {
        return Err(config.error("rescale_factor", "expected a number above 0"));
    }
    Ok(stated.map(|channels| channels.map(|value| value / (255.0 * factor))))
}
