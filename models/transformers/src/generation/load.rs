//! A decoder's folder as a language model.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use sinew_registry::prelude::*;

use super::decoder::Layout;
use super::{GenerationOptions, LanguageModel, Template};
use crate::architectures::is_language_model;
use crate::folder::{CONFIG, Folder, without_paths};
use crate::sentence::MODULES;
use crate::tokenizer::Vocabulary;
use crate::weights::{Halves, HeadWeights};
use crate::{Hub, Pretrained};

/// # Loading
impl LanguageModel {
    /// Loads a `source`: a folder that transformers saved, or `hf:OWNER/NAME`, or `hf:OWNER/NAME@REVISION`. Matrices in
    /// `f16` or `bf16` stay so, and are computed in `f32`. To train them, [cast](Model::cast) the model to `f32`.
    pub fn load(source: impl AsRef<Path>, hub: &Hub, device: Device) -> Result<Self> {
        let repository = hub.open(source)?;
        let folder = Folder::new(&repository);
        // What is refused costs no download of weights.
        let mut loaded = Self::without_weights(&folder)?;
        let layout = Layout::read(&folder)?.with_head_of(&folder)?;
        loaded.model = layout.layers()?;
        layout.fill(&mut loaded.model, &folder, HeadWeights::Loaded, Halves::Kept)?;
        loaded.model.to_device(device)?;
        Ok(loaded)
    }

    /// Whether `source` was saved as a language model, and not as an embedding model. For an `hf:` name, its
    /// `config.json` is fetched.
    pub fn is_source(source: impl AsRef<Path>, hub: &Hub) -> Result<bool> {
        if !Pretrained::is_source(&source, hub)? {
            return Ok(false);
        }
        let repository = hub.open(source)?;
        let folder = Folder::new(&repository);
        Ok(is_language_model(&folder.optional_settings(CONFIG)?)? && !folder.has(MODULES)?)
    }

    /// The texts of the files that [`load`](Self::load) reads beside the weights, by their names.
    pub fn read_files(source: impl AsRef<Path>, hub: &Hub) -> Result<BTreeMap<String, String>> {
        let repository = hub.open(source)?;
        let folder = Folder::new(&repository);
        Self::without_weights(&folder)?;
        without_paths(folder.parsed())
    }

    /// The model that [such files](Self::read_files) describe. It tokenizes, but its layers have no weights: replace
    /// them with those that you have trained.
    pub fn from_files(files: &BTreeMap<String, String>) -> Result<Self> {
        Self::without_weights(&Folder::of(files))
    }

    fn without_weights(folder: &Folder) -> Result<Self> {
        let layout = Layout::read(folder)?;
        let class = layout.tokenizer_class()?;
        Ok(Self {
            model: layout.layers()?,
            options: GenerationOptions::read(folder, &layout.config, layout.kind.end)?,
            vocabulary: Arc::new(Vocabulary::read(folder, &class)?),
            template: Template::read(folder, &class)?.map(Arc::new),
            context_length: layout.context_length,
        })
    }
}
