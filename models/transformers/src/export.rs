//! Writing a model as a folder of transformers or sentence-transformers.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Component, Path, PathBuf};

use sinew_registry::Json;
use sinew_registry::files::{save, save_safetensors_with};
use sinew_registry::prelude::*;

use crate::Weights;
use crate::architectures::Top;
use crate::blueprint::Blueprint;
use crate::folder::{CONFIG, Files, Folder, WEIGHTS};
use crate::layers::{is_bf16_weight, is_scales};
use crate::sentence::Modules;
use crate::weights::{swap_layout, torch_name};

type Tensors = BTreeMap<String, Tensor>;

/// `files` describe the model, but for its `labels`. With `narrow` weights, only this crate loads the folder.
pub(crate) fn export(
    files: &Files,
    model: &Model,
    labels: &[String],
    narrow: Option<Weights>,
    folder: &Path,
) -> Result<()> {
    let mut blueprint = Blueprint::read(Folder::of(files))?;
    let mut model = model.clone();
    model.merge_adapters()?;
    describe(&mut blueprint, labels)?;
    expect_same_parameters(&model, &blueprint)?;
    if let Some(narrow) = narrow {
        narrow.convert(&mut model)?;
        narrow.describe_in(&mut blueprint.config);
    }

    let mut files = files.clone();
    if blueprint.embeds_texts() && !blueprint.modules.has_pooling() {
        files.extend(Modules::of_plain_encoder(blueprint.architecture.build(&blueprint.config, Top::None)?.width));
    }
    write(folder, &files, (&blueprint.path(CONFIG), &blueprint.config.to_text()), &weights(&model, &blueprint, narrow)?)
}

/// Fills a folder that is new or empty. The `config`, as a path and a text, takes the place of that among the `files`.
pub(crate) fn write(
    folder: &Path,
    files: &Files,
    config: (&str, &str),
    weights: &BTreeMap<String, Tensors>,
) -> Result<()> {
    let mut draft = Draft::start(folder)?;
    for (name, tensors) in weights {
        save_safetensors_with(draft.add(name)?, tensors, "format", "pt")?;
    }
    for (name, text) in files.iter().filter(|(name, _)| *name != config.0) {
        save(&draft.add(name)?, text.as_bytes())?;
    }
    // Nothing loads a folder without it, so one that was cut short is never taken for a model.
    save(&draft.add(config.0)?, config.1.as_bytes())?;
    draft.keep();
    Ok(())
}

/// Brings the config up to date with the weights.
fn describe(blueprint: &mut Blueprint, labels: &[String]) -> Result<()> {
    let config = &mut blueprint.config;
    config.remove(&["torch_dtype", "num_labels"]);
    config.set("dtype", "float32");
    if blueprint.architecture.model_type == "dinov2" {
        // Only pretraining reads it, so it was never loaded.
        config.set("use_mask_token", false);
    }
    if blueprint.top != Top::None {
        let numbered = || labels.iter().map(String::as_str).enumerate();
        config.set("id2label", Json::from_iter(numbered().map(|(id, label)| (id.to_string(), label))));
        config.set("label2id", Json::from_iter(numbered().map(|(id, label)| (label, id))));
        (blueprint.top, _) = Top::of(config)?;
    } else if !labels.is_empty() {
        return Err(not_alone("its classes come from layers after the encoder"));
    }
    Ok(())
}

/// Python would draw what is missing and drop what is spare, with no more than a warning.
fn expect_same_parameters(model: &Model, blueprint: &Blueprint) -> Result<()> {
    expect_floats(model)?;
    if model.at(blueprint.architecture.prefix).is_err() {
        return Err(not_alone("it has layers around the encoder"));
    }
    blueprint.layers()?.load_from(model).map_err(|error| not_alone(&error.to_string()))
}

pub(crate) fn expect_floats(model: &Model) -> Result<()> {
    let is_quantized = |(path, tensor): &(String, &Tensor)| !tensor.dtype().is_float() || is_bf16_weight(model, path);
    if let Some((path, _)) = model.named_parameters().find(is_quantized) {
        return Err(Error::invalid(format!("`{path}` is quantized; export the model that it was converted from")));
    }
    Ok(())
}

fn not_alone(cause: &str) -> Error {
    Error::invalid(format!("transformers has no class for this model, since {cause}; use the encoder's own `head`"))
}

/// The tensors of each file of weights.
fn weights(model: &Model, blueprint: &Blueprint, narrow: Option<Weights>) -> Result<BTreeMap<String, Tensors>> {
    // A base model's names have no prefix.
    let encoder = if blueprint.top == Top::None { model.at(blueprint.architecture.prefix)? } else { model };
    let mut files = BTreeMap::from([(blueprint.path(WEIGHTS), torch_tensors(encoder, narrow)?)]);
    for (subfolder, path) in blueprint.modules.with_weights() {
        files.insert(format!("{subfolder}/{WEIGHTS}"), torch_tensors(model.at(&path)?, None)?);
    }
    Ok(files)
}

/// The parameters under a checkpoint's names and in its layout, in `f32` unless they were made `narrow`.
pub(crate) fn torch_tensors(model: &Model, narrow: Option<Weights>) -> Result<Tensors> {
    let stored = |(path, tensor): (String, &Tensor)| {
        let is_bf16 = narrow == Some(Weights::Bf16) && tensor.dtype() == DType::BF16;
        let is_quantized = is_bf16 || !tensor.dtype().is_float() || is_scales(&path);
        let tensor = if is_quantized { tensor.clone() } else { tensor.cast(DType::F32)? };
        Ok((torch_name(&path), swap_layout(&path, tensor)?))
    };
    model.named_parameters().map(stored).collect()
}

/// A folder that was empty. Unless it is kept, what was added to it is removed again.
struct Draft<'a> {
    folder: &'a Path,
    /// Files and folders, each after the folder that holds it.
    added: Vec<PathBuf>,
}

impl<'a> Draft<'a> {
    /// A file that stayed from another model, such as a tokenizer's, could change what Python loads.
    fn start(folder: &'a Path) -> Result<Self> {
        if folder.exists() && fs::read_dir(folder).map_err(|error| Error::io(folder, error))?.next().is_some() {
            let message = "this folder is not empty, and nothing is ever replaced; export to a new one";
            return Err(Error::invalid(message).within(folder.display()));
        }
        Ok(Self { folder, added: Vec::new() })
    }

    /// Where to write a file. Its name comes from a saved model, which may be a stranger's.
    fn add(&mut self, name: &str) -> Result<PathBuf> {
        if !Path::new(name).components().all(|part| matches!(part, Component::Normal(_))) {
            return Err(Error::invalid(format!("the model's file {name:?} would lie outside its folder")));
        }
        let path = self.folder.join(name);
        let absent: Vec<_> = path.ancestors().take_while(|path| !path.exists()).map(Path::to_owned).collect();
        self.added.extend(absent.into_iter().rev());
        let parent = path.parent().unwrap_or(self.folder);
        fs::create_dir_all(parent).map_err(|error| Error::io(parent, error))?;
        Ok(path)
    }

    fn keep(mut self) {
        self.added.clear();
    }
}

impl Drop for Draft<'_> {
    fn drop(&mut self) {
        for path in self.added.iter().rev() {
            // The error that led here says more than one from tidying up would.
            let _ = fs::remove_file(path).or_else(|_| fs::remove_dir(path));
        }
    }
}
