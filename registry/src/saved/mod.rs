//! A model in a folder, with all that it takes to load it.

mod folder;
mod sync;

use std::fs;
use std::path::Path;

use serde::{Deserialize, Serialize};
use sinew_files::{expect_regular, load_json};
use sinew_layers::Model;
use sinew_ops_core::Device;

use self::folder::Folder;
use crate::{Config, Error, Json, Registry, Result};

const CONFIG: &str = "config.cfg";
const PARAMETERS: &str = "model.safetensors";
const META: &str = "meta.json";

const FORMAT_VERSION: u64 = 2;

/// A trained model with the config that builds it, as kept in a folder.
///
/// ```
/// use sinew_registry::prelude::*;
///
/// let registry = Registry::new();
/// let config: Config = "[model]\n@layers = \"Linear.v1\"\nnO = 2\nnI = 3".parse()?;
/// let mut model: Model = registry.build(&config, "model")?;
/// model.initialize(Init::new())?;
///
/// # let temporary = tempfile::tempdir().unwrap();
/// # let folder = temporary.path();
/// SavedModel::new(registry.fill(&config)?, model).save(folder, &registry)?;
/// assert_eq!(SavedModel::load(folder, &registry, cpu())?.model.param_count(), 8);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SavedModel {
    /// A [filled](Registry::fill) config, whose `[model]` builds the layers. Only that section is saved, since the
    /// others may hold local paths and private values.
    pub config: Config,
    /// The layers, with their parameters.
    pub model: Model,
    /// The name of each class, in the order of the model's outputs. It is empty if there are none.
    pub labels: Vec<String>,
    /// How data becomes the model's input. It means something only to the program that saved it.
    pub preprocessing: Json,
}

#[derive(Deserialize, Serialize)]
struct Meta {
    format_version: u64,
    labels: Vec<String>,
    preprocessing: Json,
    /// What the last save wrote, and so what the next may replace.
    files: Vec<String>,
}

impl SavedModel {
    /// A model without labels or preprocessing.
    pub fn new(config: Config, model: Model) -> Self {
        Self { config, model, labels: Vec::new(), preprocessing: Json::Null }
    }

    /// Loads a folder onto `device`. Only the config's `[model]` is built, so `registry` needs only the layers.
    pub fn load(folder: impl AsRef<Path>, registry: &Registry, device: Device) -> Result<Self> {
        let path = folder.as_ref();
        fs::metadata(path).map_err(|error| Error::io(path, error))?;
        let folder = Folder::for_reading(path);
        if !folder.file(META).is_file() {
            return Err(Error::invalid(format!("expected a saved model: a folder with {META}")).within(path.display()));
        }
        let Meta { format_version, labels, preprocessing, .. } = Meta::read(&folder.file(META))?;
        [CONFIG, PARAMETERS].iter().try_for_each(|name| expect_regular(&folder.file(name)))?;
        let config = Config::read(folder.file(CONFIG))?;
        let mut model: Model = registry.build(&config, "model")?;
        model.to_device(device)?;
        // Version 1 could be saved with settings, such as a dropout rate, that had changed since the config built them.
        if format_version == 1 {
            model.adopt_settings(folder.file(PARAMETERS))?;
        }
        model.load(folder.file(PARAMETERS))?;
        Ok(Self { config, model, labels, preprocessing })
    }

    /// Saves into a folder, which is created if need be. A model that is there is replaced whole or not at all. A
    /// file that sinew did not write is never changed: if one is in the way, that is an error.
    ///
    /// The saved config is [brought up to date](Self::sync_config) with the layers, and the model is first loaded back
    /// in memory with `registry`. So one that would not load is refused now, while you still have it.
    pub fn save(&self, folder: impl AsRef<Path>, registry: &Registry) -> Result<()> {
        self.save_with(folder, registry, &[])
    }

    /// As [`save`](Self::save), with more files, such as reports, that are replaced along with the model.
    pub fn save_with(&self, folder: impl AsRef<Path>, registry: &Registry, extras: &[(&str, &[u8])]) -> Result<()> {
        let names = file_names(&extras.iter().map(|(name, _)| *name).collect::<Vec<_>>())?;
        let (labels, preprocessing) = (self.labels.clone(), self.preprocessing.clone());
        let meta = Meta { format_version: FORMAT_VERSION, labels, preprocessing, files: names };
        let meta_text = serde_json::to_string_pretty(&meta).map_err(Error::invalid)? + "\n";
        let load_back = || -> Result<String> {
            let config = registry.for_saving(&self.synced_config(registry)?.only("model")).to_string();
            let mut rebuilt: Model = registry.build(&config.parse()?, "model")?;
            rebuilt.to_device(self.model.device())?;
            rebuilt.load_from(&self.model).map(|()| config)
        };
        let config =
            load_back().map_err(|error| error.within("not saved, since the model would not load with its config"))?;
        let own = [(CONFIG, config.as_bytes()), (META, meta_text.as_bytes())];

        let folder = Folder::for_writing(folder.as_ref())?;
        let earlier = replaceable(&folder, &meta.files)?;
        folder.replace(|staging| {
            own.iter().chain(extras).try_for_each(|(name, bytes)| sinew_files::save(&staging.join(name), bytes))?;
            self.model.save(staging.join(PARAMETERS))
        })?;
        for stale in earlier.iter().filter(|name| is_plain_name(name) && !meta.files.contains(name)) {
            // The new model is whole without this.
            let _ = fs::remove_file(folder.path.join(stale));
        }
        Ok(())
    }

    /// Rewrites the sections of the config whose layers were [replaced](Model::replace) or changed, such as a new head.
    ///
    /// It writes those of dense layers, norms, dropout, activations and chains of them. Any other layer that differs
    /// from its section is an error, and so is a new number of outputs that the `labels` don't have.
    pub fn sync_config(&mut self, registry: &Registry) -> Result<()> {
        self.config = self.synced_config(registry)?;
        Ok(())
    }

    fn synced_config(&self, registry: &Registry) -> Result<Config> {
        let config = registry.synced(&self.config, &self.model)?;
        let labels = self.labels.len();
        match self.model.output_layer().maybe_dim("nO") {
            Some(outputs) if labels > 0 && outputs != labels && config != self.config => {
                Err(Error::invalid(format!("the model has {outputs} outputs but {labels} labels; set `labels` too")))
            }
            _ => Ok(config),
        }
    }

    /// Fails now if a save into `folder`, with extra files of these names, would be refused. Call it before training.
    pub fn check_destination(folder: impl AsRef<Path>, extras: &[&str]) -> Result<()> {
        let path = folder.as_ref();
        let absent: Vec<_> = path.ancestors().take_while(|path| !path.exists()).collect();
        let outcome = Folder::for_writing(path).and_then(|folder| {
            replaceable(&folder, &file_names(extras)?)?;
            folder.probe()
        });
        // Only the folders that the probe made are removed, and only while they are empty.
        let _ = absent.into_iter().try_for_each(fs::remove_dir);
        outcome
    }
}

impl Meta {
    fn read(path: &Path) -> Result<Self> {
        load_json(path, |text| {
            let json: Json = serde_json::from_slice(text).map_err(Error::invalid)?;
            match json.get("format_version") {
                Some(version) if !(1..=FORMAT_VERSION).any(|known| *version == known) => Err(Error::invalid(format!(
                    "the format version is {version}, but this sinew reads 1 to {FORMAT_VERSION}"
                ))),
                _ => serde_json::from_value(json).map_err(Error::invalid),
            }
        })
    }
}

fn file_names(extras: &[&str]) -> Result<Vec<String>> {
    let mut names = [CONFIG, PARAMETERS, META].map(String::from).to_vec();
    for &name in extras {
        if !is_plain_name(name) || names.iter().any(|known| known == name) {
            return Err(Error::argument("save", "extras", "distinct names of files in the folder", name));
        }
        names.push(name.to_owned());
    }
    Ok(names)
}

fn is_plain_name(name: &str) -> bool {
    !name.starts_with('.') && Path::new(name).file_name().is_some_and(|last| last == name)
}

/// The files of the model that is in `folder` now. It is an error if one of `names` is there and is not among them.
fn replaceable(folder: &Folder, names: &[String]) -> Result<Vec<String>> {
    let earlier = Meta::read(&folder.file(META)).map(|meta| meta.files).unwrap_or_default();
    for name in names {
        let path = folder.file(name);
        if path.symlink_metadata().is_ok_and(|about| about.is_dir() || !earlier.contains(name)) {
            let message = "this is not part of a saved model, and would be overwritten; move it or save elsewhere";
            return Err(Error::invalid(message).within(path.display()));
        }
    }
    Ok(earlier)
}
