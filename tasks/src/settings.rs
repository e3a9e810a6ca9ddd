//! A config for training, with its defaults.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use serde::de::DeserializeOwned;
use sinew_data::{Classes, ReadOptions};
use sinew_registry::prelude::*;
use sinew_registry::{Argument, Json, Serde, json};

use crate::Environment;

const SECTIONS: [&str; 6] = ["model", "task", "data", "training", "optimizer", "loss"];
/// The keys of `[data]` that name, decode and split the files, whatever the task.
const COMMON_DATA_KEYS: [&str; 6] = ["train", "dev", "hold_out_every", "folds", "format", "encoding"];
/// What says where the data is and how it is written. Its fingerprint stands in for these, so that it may move.
const OF_THE_FILES: [&str; 5] = ["data.train", "data.dev", "data.format", "data.encoding", "data.decimal"];
/// The default of `data.hold_out_every`.
pub(crate) const STRATIFIED: &str = "stratified";

fn data_defaults() -> Json {
    json!({
        "train": null, "dev": null, "hold_out_every": STRATIFIED, "folds": null, "format": null, "encoding": null,
        "label": null, "header": null, "decimal": null, "ignore": [], "shape": null,
        "categories": null, "numbers": null, "missing": null, "day_first": null,
        "flip": null, "crop": null, "cache_mib": 256,
        "divide_by": 1, "standardize": false, "standardize_label": false,
        "features": ["lower", "prefix", "suffix", "shape"],
    })
}

fn training_defaults() -> Json {
    json!({
        "seed": 0, "epochs": 10, "batch_size": 32, "patience": null, "score": null, "class_weights": null,
        "quantization_aware": false,
        "micro_batch_size": null, "recompute": null, "compute_dtype": null,
    })
}

/// A config whose `[data]`, `[training]` and `[optimizer]` are complete and have no unknown key.
#[derive(Clone, Debug)]
pub struct Settings {
    environment: Environment,
    config: Config,
    /// The config's file name, without its extension.
    name: String,
    /// The folder that a path starts from, by its key, unless that is the current one.
    folders: BTreeMap<&'static str, PathBuf>,
    /// Whether the run goes on from a checkpoint of the first release, and must read its data as that did.
    pub(crate) resumes_first_release: bool,
}

impl Settings {
    /// Paths in `config` start from the current folder.
    pub fn new(mut config: Config, environment: &Environment) -> Result<Self> {
        refuse_misspelt_sections(&config)?;
        config.fill_section("data", data_defaults())?;
        config.fill_section("training", training_defaults())?;
        #[cfg(feature = "transformers")]
        sinew_transformers::Encoder::complete(&mut config, environment.hub())?;
        #[cfg(feature = "generation")]
        sinew_transformers::Decoder::complete(&mut config, environment.hub())?;
        let mut settings = Self {
            environment: environment.clone(),
            config,
            name: "model".into(),
            folders: [].into(),
            resumes_first_release: false,
        };
        settings.set_default("optimizer.@optimizers", "Adam.v1")?;
        Ok(settings)
    }

    /// Reads a `.cfg` file, and sets each dotted path of `overrides`, as `--set` does.
    ///
    /// A path that is written in the file starts from its folder, and one in `overrides` from the current folder.
    pub fn read(path: impl AsRef<Path>, overrides: &[(String, Json)], environment: &Environment) -> Result<Self> {
        let path = path.as_ref();
        let is_binary = path.extension().is_some_and(|extension| extension == "safetensors" || extension == "gz");
        if is_binary || path.is_dir() {
            return Err(Error::invalid("expected a config, such as `sinew init` writes").within(path.display()));
        }
        // A config may not stand without its overrides, and a pipe can be read only once.
        let as_written = path.is_file().then(|| Config::read(path).ok()).flatten();
        let starts_section = |(key, _): &(String, Json)| {
            let section = key.split('.').next().filter(|&name| name != "model" && SECTIONS.contains(&name));
            section.zip(as_written.as_ref()).is_some_and(|(section, config)| config.get(section).is_none())
        };
        let (new, existing): (Vec<_>, Vec<_>) = overrides.iter().cloned().partition(starts_section);
        let mut config = Config::read_with(path, &existing)?;
        refuse_misspelt_sections(&config)?;
        for (key, value) in new {
            config.set(&key, value)?;
        }

        let mut settings = Self::new(config, environment)?;
        settings.name = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        for key in ["data.train", "data.dev"] {
            let is_unchanged = as_written.as_ref().is_some_and(|written| written.get(key) == settings.config.get(key));
            if is_unchanged && overrides.iter().all(|(overridden, _)| overridden != key) {
                settings.folders.extend(path.parent().map(|folder| (key, folder.to_owned())));
            }
        }
        Ok(settings)
    }

    /// The value at a dotted path, or what the function there builds.
    pub fn get<T: Argument>(&self, path: &str) -> Result<T> {
        self.environment.registry.build(&self.config, path)
    }

    /// An error that names a setting, with its file and line.
    pub fn error(&self, path: &str, message: impl Display) -> Error {
        self.config.locate(path, Error::invalid(format!("`{path}`: {message}")))
    }

    /// The file that the setting at `key`, such as `data.train`, names.
    pub fn file(&self, key: &str) -> Result<Option<PathBuf>> {
        let folder = self.folders.get(key).map_or(Path::new(""), PathBuf::as_path);
        Ok(self.get::<Option<String>>(key)?.map(|path| if path == "-" { path.into() } else { folder.join(path) }))
    }

    /// The classes that `loss.names` lists. There are none without it.
    pub fn named_classes(&self) -> Result<Classes> {
        Ok(Classes::new(self.get::<Option<_>>("loss.names")?.unwrap_or_default()))
    }

    /// What it was read with.
    pub fn environment(&self) -> &Environment {
        &self.environment
    }

    pub(crate) fn config(&self) -> &Config {
        &self.config
    }

    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    pub(crate) fn has(&self, path: &str) -> bool {
        self.config.get(path).is_some_and(|value| !value.is_null())
    }

    pub(crate) fn set(&mut self, path: &str, value: Json) -> Result<()> {
        self.config.set(path, value)
    }

    /// Names the function of a section that names none, and writes out the defaults of all functions.
    pub(crate) fn set_default(&mut self, path: &str, function: &str) -> Result<()> {
        let section = path.split_once('.').and_then(|(section, _)| self.config.get(section)?.as_object());
        if !section.is_some_and(|section| section.keys().any(|key| key.starts_with('@'))) {
            self.set(path, function.into())?;
        }
        self.config = self.environment.registry.fill(&self.config)?;
        Ok(())
    }

    /// A count that must be at least `least`, if it is set.
    pub(crate) fn at_least(&self, path: &str, least: usize) -> Result<Option<usize>> {
        match self.get::<Option<usize>>(path)? {
            Some(count) if count < least => Err(self.error(path, format!("expected at least {least}, got {count}"))),
            count => Ok(count),
        }
    }

    /// How the training data and the held-out data are written.
    pub(crate) fn dev_options(&self) -> Result<ReadOptions> {
        let mut options = ReadOptions::default();
        options.format = self.parsed("data.format")?;
        options.encoding = self.parsed("data.encoding")?;
        options.decimal = self.parsed("data.decimal")?;
        options.header = self.get("data.header")?;
        options.as_trained = self.has("data.label");
        Ok(options)
    }

    /// The same, with the choice of columns, which the training data makes for all later files.
    pub(crate) fn train_options(&self) -> Result<ReadOptions> {
        let mut options = self.dev_options()?;
        options.label = self.get::<Serde<_>>("data.label")?.0;
        options.ignore = self.get::<Serde<_>>("data.ignore")?.0;
        options.categories = self.list("data.categories")?;
        options.all_numbers =
            self.resumes_first_release || self.config.get("data.numbers").is_some_and(|it| it == "all");
        options.numbers = if options.all_numbers { Vec::new() } else { self.list("data.numbers")? };
        let mark = |mark: Json| mark.as_str().map_or_else(|| mark.to_string(), str::to_owned);
        options.missing = self.list("data.missing")?.into_iter().map(mark).collect();
        options.day_first = self.get("data.day_first")?;
        Ok(options)
    }

    /// Whether the training data or the held-out data can be read only once.
    pub(crate) fn is_piped(&self) -> Result<bool> {
        let is_pipe = |path: &PathBuf| path == Path::new("-") || path.exists() && !path.is_file() && !path.is_dir();
        Ok([self.file("data.train")?, self.file("data.dev")?].iter().flatten().any(is_pipe))
    }

    fn list<T: DeserializeOwned>(&self, path: &str) -> Result<Vec<T>> {
        Ok(self.get::<Serde<Option<_>>>(path)?.0.unwrap_or_default())
    }

    fn parsed<T: FromStr<Err = Error>>(&self, path: &str) -> Result<Option<T>> {
        let Some(text) = self.get::<Option<String>>(path)? else { return Ok(None) };
        text.parse().map(Some).map_err(|error| self.error(path, error))
    }

    pub(crate) fn is_default(&self, data_key: &str) -> bool {
        let [own, default] =
            [self.config.get(&format!("data.{data_key}")), data_defaults().get(data_key)].map(|value| {
                // 1 and 1.0 are different JSON.
                value.map(|value| value.as_f64().map_or_else(|| value.clone(), Json::from))
            });
        own == default
    }

    /// A setting that nothing reads would be ignored without a word.
    pub(crate) fn expect_only_data_keys(&self, read: &[&str]) -> Result<()> {
        let keys = self.config.get("data").and_then(Json::as_object).into_iter().flat_map(|data| data.keys());
        let mut unread = keys.filter(|key| !COMMON_DATA_KEYS.contains(&key.as_str()) && !read.contains(&key.as_str()));
        let Some(key) = unread.find(|key| !self.is_default(key)) else { return Ok(()) };
        let task = self.config.get("task.@tasks").unwrap_or(&Json::Null);
        Err(self.error(&format!("data.{key}"), format!("the task {task} has no use for this; delete it")))
    }

    /// Each value that decides what a run does, by its path.
    pub(crate) fn of_the_run(&self) -> BTreeMap<String, String> {
        let mut open: Vec<_> =
            SECTIONS.iter().filter_map(|&name| Some((name.to_owned(), self.config.get(name)?))).collect();
        let mut values = BTreeMap::new();
        while let Some((path, value)) = open.pop() {
            match value {
                Json::Object(table) => open.extend(table.iter().map(|(key, value)| (format!("{path}.{key}"), value))),
                // The folds have models of their own.
                _ if OF_THE_FILES.contains(&path.as_str()) || path == "data.folds" => {}
                _ => _ = values.insert(path, value.to_string()),
            }
        }
        values
    }
}

/// Other sections are free to hold variables, but one that is nearly `[training]` was meant to be it.
fn refuse_misspelt_sections(config: &Config) -> Result<()> {
    let Json::Object(sections) = config.to_json() else { return Ok(()) };
    let names_task = |name: &str| sections[name].get("@tasks").is_some();
    for known in SECTIONS.into_iter().filter(|known| !sections.contains_key(*known)) {
        let is_near = |name: &&String| {
            if known == "task" {
                return names_task(name);
            }
            let name = name.to_lowercase();
            known.starts_with(&name) && name.len() > 4
                || name.len() < 16 && strsim::osa_distance(&name, known) <= known.len() / 4
        };
        if let Some(name) = sections.keys().find(is_near) {
            let message = format!("unknown section [{name}]; did you mean [{known}]?");
            return Err(config.locate(name, Error::invalid(message)));
        }
    }
    Ok(())
}
