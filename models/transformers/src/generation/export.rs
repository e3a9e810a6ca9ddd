//! Writing a language model as a folder of transformers.

use std::collections::BTreeMap;
use std::path::Path;

use sinew_registry::files::{save, save_safetensors_with};
use sinew_registry::prelude::*;

use super::LanguageModel;
use super::decoder::{IS_TIED, Layout};
use crate::export::{Draft, expect_floats, torch_tensors};
use crate::folder::{CONFIG, Folder, WEIGHTS};

/// # Exporting
impl LanguageModel {
    /// Writes the layers of `model`, which these [`files`](Self::read_files) describe, as a folder that transformers and
    /// [`load`](Self::load) take. Adapters are merged.
    ///
    /// The folder must be new or empty. After an error it is as it was.
    pub fn export(files: &BTreeMap<String, String>, model: &Model, folder: impl AsRef<Path>) -> Result<()> {
        let mut model = model.clone();
        model.merge_adapters()?;
        expect_floats(&model)?;
        let mut layout = Layout::read(&Folder::of(files))?;
        layout.config.set(IS_TIED, !model.tied_paths().is_empty());
        layout.config.remove(&["torch_dtype"]);
        layout.config.set("dtype", "float32");
        layout.layers()?.load_from(&model).map_err(|error| error.within("transformers has no class for this model"))?;

        let mut draft = Draft::start(folder.as_ref())?;
        save_safetensors_with(draft.add(WEIGHTS)?, &torch_tensors(&model)?, "format", "pt")?;
        for (name, text) in files.iter().filter(|(name, _)| *name != CONFIG) {
            save(&draft.add(name)?, text.as_bytes())?;
        }
        // Nothing loads a folder without it, so it comes last.
        save(&draft.add(CONFIG)?, layout.config.to_text().as_bytes())?;
        draft.keep();
        Ok(())
    }
}
