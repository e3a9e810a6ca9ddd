//! A model's files, and the settings in them.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use serde::de::DeserializeOwned;
use sinew_hub::Repository;
use sinew_registry::files::{load_json, utf8};
use sinew_registry::{Error, Json, Result, json};

pub(crate) const CONFIG: &str = "config.json";
pub(crate) const WEIGHTS: &str = "model.safetensors";

/// The texts of files, by their paths in a model's folder.
pub(crate) type Files = BTreeMap<String, String>;

/// A repository or the files that were kept of one, or a folder inside either.
#[derive(Clone)]
pub(crate) struct Folder<'a> {
    store: Store<'a>,
    /// Empty, or a path that ends in a slash.
    prefix: String,
    /// All that has been parsed, here or in another folder of the same store.
    parsed: Rc<RefCell<Files>>,
}

#[derive(Clone, Copy)]
enum Store<'a> {
    Repository(&'a Repository),
    Kept(&'a Files),
}

impl<'a> Folder<'a> {
    pub(crate) fn new(repository: &'a Repository) -> Self {
        Self { store: Store::Repository(repository), prefix: String::new(), parsed: Rc::default() }
    }

    pub(crate) fn of(files: &'a Files) -> Self {
        Self { store: Store::Kept(files), prefix: String::new(), parsed: Rc::default() }
    }

    pub(crate) fn subfolder(&self, path: &str) -> Self {
        let slash = if path.is_empty() { "" } else { "/" };
        Self { prefix: format!("{}{path}{slash}", self.prefix), ..self.clone() }
    }

    /// The weights' one file, or the index of their shards, which are then all at hand.
    pub(crate) fn weights(&self) -> Result<PathBuf> {
        let Store::Repository(repository) = self.store else { return Err(self.missing(WEIGHTS)) };
        match &repository.safetensors(&self.name(WEIGHTS))?[..] {
            [whole] if whole.ends_with(WEIGHTS) => Ok(whole.clone()),
            _ => repository.get(&self.name(&format!("{WEIGHTS}.index.json"))),
        }
    }

    /// What `parse` makes of a file's text. An error names the file.
    pub(crate) fn parse<T>(&self, file: &str, parse: impl FnOnce(&str) -> Result<T>) -> Result<T> {
        let name = self.name(file);
        let parse_and_keep = |text: &str| {
            self.parsed.borrow_mut().insert(name.clone(), text.to_owned());
            parse(text)
        };
        match self.store {
            Store::Repository(repository) => load_json(&repository.get(&name)?, |text| parse_and_keep(utf8(text)?)),
            Store::Kept(files) => {
                parse_and_keep(files.get(&name).ok_or_else(|| self.missing(file))?).map_err(|error| error.within(&name))
            }
        }
    }

    pub(crate) fn has(&self, file: &str) -> Result<bool> {
        match self.store {
            Store::Repository(repository) => Ok(repository.get_optional(&self.name(file))?.is_some()),
            Store::Kept(files) => Ok(files.contains_key(&self.name(file))),
        }
    }

    pub(crate) fn json<T: DeserializeOwned>(&self, file: &str) -> Result<T> {
        self.parse(file, |text| serde_json::from_str(text).map_err(Error::invalid))
    }

    pub(crate) fn settings(&self, file: &str) -> Result<Settings> {
        Ok(Settings { values: Json::Object(self.json(file)?), place: self.place(file) })
    }

    /// A file that is absent sets nothing.
    pub(crate) fn optional_settings(&self, file: &str) -> Result<Settings> {
        if self.has(file)? { self.settings(file) } else { Ok(Settings::empty(self.name(file))) }
    }

    /// The files in this folder that have been parsed so far.
    pub(crate) fn parsed(&self) -> Files {
        let inside = |(name, text): (&String, &String)| Some((name.strip_prefix(&self.prefix)?.into(), text.clone()));
        self.parsed.borrow().iter().filter_map(inside).collect()
    }

    /// The error for a file that is known to be absent.
    pub(crate) fn missing(&self, file: &str) -> Error {
        let error = self.path(file).and_then(Result::err);
        error.unwrap_or_else(|| Error::invalid(format!("there is no {}", self.name(file))))
    }

    /// What errors call a file that is there.
    pub(crate) fn place(&self, file: &str) -> String {
        self.path(file).and_then(Result::ok).as_deref().unwrap_or(Path::new(&self.name(file))).display().to_string()
    }

    fn path(&self, file: &str) -> Option<Result<PathBuf>> {
        if let Store::Repository(repository) = self.store { Some(repository.get(&self.name(file))) } else { None }
    }

    fn name(&self, file: &str) -> String {
        format!("{}{file}", self.prefix)
    }
}

/// A JSON object whose errors name their file and key. A null counts as absent.
pub(crate) struct Settings {
    place: String,
    values: Json,
}

impl Settings {
    pub(crate) fn empty(place: String) -> Self {
        Self { place, values: json!({}) }
    }

    pub(crate) fn set(&mut self, key: &str, value: impl Into<Json>) {
        self.values[key] = value.into();
    }

    pub(crate) fn remove(&mut self, keys: &[&str]) {
        if let Json::Object(values) = &mut self.values {
            values.retain(|key, _| !keys.contains(&key.as_str()));
        }
    }

    /// The text of a file with these settings.
    pub(crate) fn to_text(&self) -> String {
        format!("{:#}\n", self.values)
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

/// Python writes paths of the machine that it ran on under these keys, and reads none of them back.
const PATHS: [&str; 7] = [
    "_name_or_path",
    "name_or_path",
    "special_tokens_map_file",
    "tokenizer_file",
    "vocab_file",
    "merges_file",
    "cache_dir",
];

/// These `files`, fit to be saved on another machine.
pub(crate) fn without_paths(mut files: Files) -> Result<Files> {
    let is_config =
        |name: &&String| [CONFIG, "tokenizer_config.json"].contains(&name.rsplit('/').next().unwrap_or(name));
    for name in Vec::from_iter(files.keys().filter(is_config).cloned()) {
        let mut settings = Folder::of(&files).settings(&name)?;
        settings.remove(&PATHS);
        files.insert(name, settings.to_text());
    }
    Ok(files)
}
