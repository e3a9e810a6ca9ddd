//! Writing a language model as a folder of transformers.

use std::collections::BTreeMap;
use std::path::Path;

use sinew_registry::prelude::*;

use super::LanguageModel;
use super::decoder::{IS_TIED, Layout};
use crate::Weights;
use crate::export::{expect_floats, torch_tensors, write};
use crate::folder::{CONFIG, Files, Folder, WEIGHTS};

/// # Exporting
impl LanguageModel {
    /// Writes the layers of `model`, which these [`files`](Self::read_files) describe, as a folder that transformers and
    /// [`load`](Self::load) take. Adapters are merged.
    ///
    /// The folder must be new or empty. After an error it is as it was.
    pub fn export(files: &BTreeMap<String, String>, model: &Model, folder: impl AsRef<Path>) -> Result<()> {
        save(files, model, None, folder.as_ref())
    }

    /// As [`export`](Self::export), with the `weights` converted. Only this crate loads that folder, and it maps them.
    pub fn save_quantized(
        files: &BTreeMap<String, String>,
        model: &Model,
        weights: Weights,
        folder: impl AsRef<Path>,
    ) -> Result<()> {
        save(files, model, Some(weights), folder.as_ref())
    }
}

fn save(files: &Files, model: &Model, narrow: Option<Weights>, folder: &Path) -> Result<()> {
    let mut model = model.clone();
    model.merge_adapters()?;
    expect_floats(&model)?;
    let mut layout = Layout::read(&Folder::of(files))?;
    layout.config.set(IS_TIED, !model.tied_paths().is_empty());
    layout.config.remove(&["torch_dtype"]);
    layout.config.set("dtype", "float32");
    layout.layers()?.load_from(&model).map_err(|error| error.within("transformers has no class for this model"))?;
    if let Some(narrow) = narrow {
        narrow.convert(&mut model)?;
        narrow.describe_in(&mut layout.config);
    }
    let weights = BTreeMap::from([(WEIGHTS.into(), torch_tensors(&model, narrow)?)]);
    write(folder, files, (CONFIG, &layout.config.to_text()), &weights)
}
