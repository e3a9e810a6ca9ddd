//! Any model that transformers has saved.

use std::path::Path;

use sinew_registry::prelude::*;

use crate::architectures::Input;
use crate::blueprint::Blueprint;
use crate::folder::{CONFIG, Folder};
use crate::sentence::MODULES;
use crate::{Hub, TextModel};

/// A pretrained model, with what it takes to use it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Pretrained {
    /// One that takes texts.
    Text(TextModel),
    /// One that takes images.
    #[cfg(feature = "images")]
    Image(crate::ImageModel),
}

impl Pretrained {
    /// Loads a `source`: a folder that transformers or sentence-transformers saved, or `hf:OWNER/NAME`, or
    /// `hf:OWNER/NAME@REVISION`. Weights in `f16` or `bf16` become `f32`.
    pub fn load(source: impl AsRef<Path>, hub: &Hub, device: Device) -> Result<Self> {
        let repository = hub.open(source)?;
        let blueprint = Blueprint::read(Folder::new(&repository))?;
        match blueprint.architecture.input {
            Input::Text { .. } => {
                let mut loaded = TextModel::read(&blueprint)?;
                loaded.model.to_device(device)?;
                Ok(Self::Text(loaded))
            }
            #[cfg(feature = "images")]
            Input::Image => {
                let mut loaded = crate::ImageModel::read(&blueprint)?;
                loaded.model.to_device(device)?;
                Ok(Self::Image(loaded))
            }
            #[cfg(not(feature = "images"))]
            Input::Image => Err(blueprint.config.error("model_type", "a model of images needs the feature `images`")),
        }
    }

    /// Whether `source` is meant for [`load`](Self::load): its `config.json` has a `model_type`, and is not timm's.
    /// For an `hf:` name, that file is fetched.
    pub fn is_source(source: impl AsRef<Path>, hub: &Hub) -> Result<bool> {
        let source = source.as_ref();
        if Hub::name_in(source).is_none() {
            if source.join("config.cfg").exists() {
                return Ok(false);
            }
            if !source.join(CONFIG).is_file() {
                return Ok(source.join(MODULES).is_file());
            }
        }
        let config = Folder::new(&hub.open(source)?).settings(CONFIG)?;
        Ok(config.has("model_type") && !config.has("architecture"))
    }

    /// The layers, with their parameters.
    pub fn model(&self) -> &Model {
        match self {
            Self::Text(text) => &text.model,
            #[cfg(feature = "images")]
            Self::Image(image) => &image.model,
        }
    }

    /// The name of each class, in the order of the logits. An embedding model has none.
    pub fn labels(&self) -> &[String] {
        match self {
            Self::Text(text) => &text.labels,
            #[cfg(feature = "images")]
            Self::Image(image) => &image.labels,
        }
    }
}
