//! A model's files, and the settings in them.

use std::fmt::Display;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use sinew_hub::Repository;
use sinew_registry::files::load_json;
use sinew_registry::{Error, Json, Result, json};

pub(crate) const CONFIG: &str = "config.json";

/// A repository, or a folder inside one.
pub(crate) struct Folder<'a> {
    repository: &'a Repository,
    /// Empty, or a path that ends in a slash.
    prefix: String,
}

impl<'a> Folder<'a> {
    pub(crate) fn new(repository: &'a Repository) -> Self {
        Self { repository, prefix: String::new() }
    }

    pub(crate) fn subfolder(&self, path: &str) -> Self {
        let slash = if path.is_empty() { "" } else { "/" };
        Self { repository: self.repository, prefix: format!("{}{path}{slash}", self.prefix) }
    }

    pub(crate) fn get(&self, file: &str) -> Result<PathBuf> {
        self.repository.get(&self.name(file))
    }

    pub(crate) fn get_optional(&self, file: &str) -> Result<Option<PathBuf>> {
        self.repository.get_optional(&self.name(file))
    }

    /// The weights' one file, or the index of their shards, which are then all at hand.
    pub(crate) fn weights(&self) -> Result<PathBuf> {
        const WEIGHTS: &str = "model.safetensors";
        match &self.repository.safetensors(&self.name(WEIGHTS))?[..] {
            [whole] if whole.ends_with(WEIGHTS) => Ok(whole.clone()),
            _ => self.get(&format!("{WEIGHTS}.index.json")),
        }
    }

    pub(crate) fn settings(&self, file: &str) -> Result<Settings> {
        Settings::read(&self.get(file)?)
    }

    /// A file that is absent sets nothing.
    pub(crate) fn optional_settings(&self, file: &str) -> Result<Settings> {
        match self.get_optional(file)? {
            Some(path) => Settings::read(&path),
            None => Ok(Settings::empty(self.name(file))),
        }
    }

    /// The error for a file that is known to be absent.
    pub(crate) fn missing(&self, file: &str) -> Error {
        self.get(file).err().unwrap_or_else(|| Error::invalid(format!("there was no {}", self.name(file))))
    }

    fn name(&self, file: &str) -> String {
        format!("{}{file}", self.prefix)
    }
}

pub(crate) fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T> {
    load_json(path, |text| serde_json::from_slice(text).map_err(Error::invalid))
}

/// A JSON object whose errors name their file and key. A null counts as absent.
pub(crate) struct Settings {
    place: String,
    values: Json,
}

impl Settings {
    pub(crate) fn read(path: &Path) -> Result<Self> {
        Ok(Self { place: path.display().to_string(), values: Json::Object(read_json(path)?) })
    }

    pub(crate) fn empty(place: String) -> Self {
        Self { place, values: json!({}) }
    }

    pub(crate) fn has(&self, key: &str) -> bool {
        !self.values[key].is_null()
    }

    pub(crate) fn get<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        serde_json::from_value(self.values[key].clone()).map_err(|error| self.error(key, error))
    }

    pub(crate) fn get_or<T: DeserializeOwned>(&self, key: &str, default: impl Into<T>) -> Result<T> {
        Ok(self.get(key)?.unwrap_or_else(|| default.into()))
    }

    pub(crate) fn require<T: DeserializeOwned>(&self, key: &str) -> Result<T> {
        self.get(key)?.ok_or_else(|| self.error(key, "this setting is missing"))
    }

    /// A width or a count. Sums and small multiples of such cannot overflow.
    pub(crate) fn size(&self, key: &str, default: usize) -> Result<usize> {
        self.size_up_to(key, default, 1 << 28)
    }

    pub(crate) fn size_up_to(&self, key: &str, default: usize, most: usize) -> Result<usize> {
        match self.get_or(key, default)? {
            size if (1..=most).contains(&size) => Ok(size),
            size => Err(self.error(key, format_args!("expected a number from 1 to {most}, got {size}"))),
        }
    }

    /// The object under `key`, which may be absent.
    pub(crate) fn section(&self, key: &str) -> Result<Self> {
        let values = Json::Object(self.get(key)?.unwrap_or_default());
        Ok(Self { place: format!("{}: `{key}`", self.place), values })
    }

    /// Refuses a setting that would change the computation, unless it has the one value that is implemented.
    pub(crate) fn expect(&self, key: &str, implemented: impl Into<Json>) -> Result<()> {
        let implemented = implemented.into();
        if !self.has(key) || self.values[key] == implemented {
            return Ok(());
        }
        Err(self.unimplemented(key, implemented))
    }

    pub(crate) fn unimplemented(&self, key: &str, known: impl Display) -> Error {
        self.error(key, format_args!("{} is not implemented; expected {known}", self.values[key]))
    }

    pub(crate) fn error(&self, key: &str, message: impl Display) -> Error {
        Error::invalid(format!("`{key}`: {message}")).within(&self.place)
    }
}
