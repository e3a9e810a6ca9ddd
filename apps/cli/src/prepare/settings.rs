//! The sections of a config that the command reads for itself.

use std::path::{Path, PathBuf};

use sinew_registry::layers::FinalActivation;
use sinew_registry::prelude::*;
use sinew_registry::{Argument, Json, json};

#[derive(clap::Args)]
pub(crate) struct Overrides {
    /// Replace a value in the config; may be repeated
    #[arg(long = "set", value_name = "SECTION.KEY=VALUE", value_parser = Config::parse_override)]
    pub(crate) values: Vec<(String, Json)>,
}

/// A config with `[data]`, `[training]` and `[optimizer]` complete and checked for unknown keys.
pub(crate) struct Settings<'a> {
    registry: &'a Registry,
    pub(crate) config: Config,
    /// The config without its overrides, if it stands without them.
    as_written: Option<Config>,
    overrides: &'a Overrides,
    path: &'a Path,
}

const SECTIONS: [&str; 5] = ["model", "data", "training", "optimizer", "loss"];
const FREE_TO_CHANGE: [&str; 4] = ["data.train", "data.dev", "training.epochs", "training.patience"];

fn defaults() -> [(&'static str, Json); 2] {
    let data = json!({
        "train": null, "dev": null, "hold_out_every": 5, "label": null,
        "header": null, "ignore": [], "shape": null, "divide_by": 1, "standardize": false, "standardize_label": false,
        "features": ["lower", "prefix", "suffix", "shape"],
    });
    let training = json!({"seed": 0, "epochs": 10, "batch_size": 32, "patience": null, "quantization_aware": false});
    [("data", data), ("training", training)]
}

impl<'a> Settings<'a> {
    pub(crate) fn read(path: &'a Path, overrides: &'a Overrides, registry: &'a Registry) -> Result<Self> {
        let is_binary = path.extension().is_some_and(|extension| extension == "safetensors" || extension == "gz");
        if is_binary || path.is_dir() {
            return Err(Error::invalid("expected a config, such as `sinew init` writes").within(path.display()));
        }
        let as_written = path.is_file().then(|| Config::read(path).ok()).flatten();
        // A config from Thinc has no [data] to override, so such overrides start the section instead.
        let starts_section = |(path, _): &(String, Json)| {
            let section =
                path.rsplit_once('.').map(|(section, _)| section).filter(|name| ["data", "training"].contains(name));
            section.zip(as_written.as_ref()).is_some_and(|(section, config)| config.get(section).is_none())
        };
        let (later, now): (Vec<_>, Vec<_>) = overrides.values.iter().cloned().partition(starts_section);
        let mut config = Config::read_with(path, &now)?;
        refuse_misspelt_sections(&config)?;
        for (section, defaults) in defaults() {
            let in_section = |(path, value): &(String, Json)| {
                Some((path.strip_prefix(section)?.strip_prefix('.')?.to_owned(), value.clone()))
            };
            if config.get(section).is_none() {
                config.fill_section(section, Json::Object(later.iter().filter_map(in_section).collect()))?;
            }
            config.fill_section(section, defaults)?;
        }
        if config.get("optimizer").is_none() {
            config.fill_section("optimizer", json!({"@optimizers": "Adam.v1"}))?;
        }
        Ok(Self { registry, config: registry.fill(&config)?, as_written, overrides, path })
    }

    pub(crate) fn get<T: Argument>(&self, path: &str) -> Result<T> {
        self.registry.build(&self.config, path)
    }

    /// A count that must be at least `least`, if it is set.
    pub(crate) fn at_least(&self, path: &str, least: usize) -> Result<Option<usize>> {
        match self.get::<Option<usize>>(path)? {
            Some(count) if count < least => Err(self.error(path, format!("expected at least {least}, got {count}"))),
            count => Ok(count),
        }
    }

    pub(crate) fn error(&self, path: &str, message: impl std::fmt::Display) -> Error {
        self.config.locate(path, Error::invalid(format!("`{path}`: {message}")))
    }

    /// A path that is written in the config starts from its folder, and one from `--set` from the current folder.
    pub(crate) fn file(&self, key: &str) -> Result<Option<PathBuf>> {
        let is_written = self.as_written.as_ref().is_some_and(|written| written.get(key) == self.config.get(key))
            && self.overrides.values.iter().all(|(path, _)| path != key);
        let folder = self.path.parent().filter(|_| is_written).unwrap_or(Path::new(""));
        Ok(self.get::<Option<String>>(key)?.map(|path| if path == "-" { path.into() } else { folder.join(path) }))
    }

    /// Each value that decides what a step does, by its path. The data is left to its fingerprint, so that it may move.
    pub(crate) fn of_the_run(&self) -> Vec<(String, &Json)> {
        let mut open: Vec<_> =
            SECTIONS.iter().filter_map(|&name| Some((name.into(), self.config.get(name)?))).collect();
        let mut values = Vec::<(String, _)>::new();
        while let Some((path, value)) = open.pop() {
            match value {
                Json::Object(table) => open.extend(table.iter().map(|(key, value)| (format!("{path}.{key}"), value))),
                _ if FREE_TO_CHANGE.contains(&&path[..]) => {}
                _ => values.push((path, value)),
            }
        }
        values
    }

    /// The config's loss. If it has none, it gains the usual one for this model and data.
    pub(crate) fn loss(&mut self, model: &Model, over_sentences: bool) -> Result<Loss> {
        if self.config.get("loss").is_none() {
            let name = match model.final_activation() {
                _ if over_sentences => "SequenceCategoricalCrossentropy.v3",
                Some(FinalActivation::Softmax) => "CategoricalCrossentropy.v3",
                Some(FinalActivation::Sigmoid) => "binary_cross_entropy.v1",
                _ => "mse_loss.v1",
            };
            self.config.fill_section("loss", json!({"@losses": name}))?;
            self.config = self.registry.fill(&self.config)?;
        }
        for key in ["loss.missing_value", "loss.neg_prefix"] {
            if self.config.get(key).is_some_and(|value| !value.is_null()) {
                return Err(self.error(key, "the command takes every label as a class; this setting needs the library"));
            }
        }
        self.get("loss")
    }
}

/// Other sections are free to hold variables, but one that is nearly `[training]` was meant to be it.
fn refuse_misspelt_sections(config: &Config) -> Result<()> {
    let Json::Object(sections) = config.to_json() else { return Ok(()) };
    for known in SECTIONS.into_iter().filter(|known| !sections.contains_key(*known)) {
        let is_near = |name: &&String| {
            let name = name.to_lowercase();
            known.starts_with(&name) && name.len() > 4
                || name.len() < 16 && strsim::osa_distance(&name, known) <= known.len() / 4
        };
        if let Some(name) = sections.keys().find(is_near) {
            return Err(
                config.locate(name, Error::invalid(format!("unknown section [{name}]; did you mean [{known}]?")))
            );
        }
    }
    Ok(())
}
