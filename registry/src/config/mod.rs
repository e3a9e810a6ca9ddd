//! Thinc's `.cfg` format: INI sections that nest, JSON values, and variables.

mod interpolate;
mod overrides;
mod parse;
mod print;

use std::collections::HashMap;
use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::str::FromStr;

use serde_json::Map;

use crate::{Error, Json, Result, did_you_mean};

/// The most bytes of text in a config, before and after its variables are substituted.
const MAX_BYTES: usize = 32 << 20;
/// The most values in a config once its variables are substituted.
const MAX_VALUES: usize = 1_000_000;
/// The most levels of sections, lists and variables inside each other.
const MAX_DEPTH: usize = 64;

/// The key of a function's positional arguments.
pub(crate) const POSITIONAL: &str = "*";

const NO_OVERRIDES: &[(&str, Json)] = &[];

pub(crate) type Table = Map<String, Json>;

/// A parsed config with its variables substituted: a tree of JSON values. It prints as `.cfg` text.
///
/// ```
/// use sinew_registry::{Config, json};
///
/// let text = "[hyper]\nwidth = 64\n\n[model]\nnO = ${hyper.width}";
/// let config = Config::parse_with(text, &[("hyper.width", json!(128))])?;
/// assert_eq!(config.get("model.nO"), Some(&json!(128)));
/// assert_eq!(config.to_string().parse::<Config>()?, config);
/// # Ok::<(), sinew_registry::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Config {
    pub(crate) sections: Table,
    source: Source,
}

impl Config {
    /// Reads a UTF-8 file. Errors name the file, now and when the config is built. For text, use `text.parse()`.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        Self::read_with(path, NO_OVERRIDES)
    }

    /// Parses `text`, sets each dotted path of `overrides` to its value, and then substitutes variables.
    pub fn parse_with(text: &str, overrides: &[(impl AsRef<str>, Json)]) -> Result<Self> {
        Self::from_source(text, Source::default(), overrides)
    }

    /// As [`read`](Self::read), with `overrides` as in [`parse_with`](Self::parse_with).
    pub fn read_with(path: impl AsRef<Path>, overrides: &[(impl AsRef<str>, Json)]) -> Result<Self> {
        let path = path.as_ref();
        let mut bytes = Vec::new();
        File::open(path)
            .and_then(|file| file.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes))
            .map_err(|error| Error::io(path, error))?;
        let text = if bytes.len() > MAX_BYTES { Err(too_large()) } else { sinew_files::utf8(&bytes) };
        let text = text.map_err(|error| error.within(path.display()))?;
        Self::from_source(text, Source { file: Some(path.display().to_string()), ..Source::default() }, overrides)
    }

    fn from_source(text: &str, mut source: Source, overrides: &[(impl AsRef<str>, Json)]) -> Result<Self> {
        let mut tree = parse::parse(text, &mut source)?;
        for (path, value) in overrides {
            let path = path.as_ref();
            overrides::apply(&mut tree, path, value).map_err(|error| error.within(format!("override of `{path}`")))?;
            source.forget(path);
        }
        let sections = interpolate::interpolate(&tree, &source)?;
        Ok(Self { sections, source })
    }

    /// A config from a JSON object whose values are all objects. Strings are taken as they are, without variables.
    pub fn from_json(sections: Json) -> Result<Self> {
        let Json::Object(sections) = sections else {
            return Err(Error::invalid(format!("expected a table of sections, got {}", excerpt(&sections))));
        };
        if let Some((name, _)) = sections.iter().find(|(name, value)| !print::is_section(name, value)) {
            return Err(Error::invalid(format!("`{name}` cannot be written as a section")));
        }
        Ok(Self { sections, source: Source::default() })
    }

    /// The whole config as one JSON object.
    pub fn to_json(&self) -> Json {
        Json::Object(self.sections.clone())
    }

    /// Splits `section.key=value`, as typed on a command line, into an override.
    pub fn parse_override(assignment: &str) -> Result<(String, Json)> {
        match assignment.split_once('=') {
            Some((path, value)) => Ok((path.trim().to_owned(), literal(value.trim()))),
            None => Err(Error::invalid(format!("expected section.key=value, got `{assignment}`"))),
        }
    }

    /// The value or section at a dotted path.
    pub fn get(&self, path: &str) -> Option<&Json> {
        let mut names = path.split('.');
        let section = self.sections.get(names.next()?)?;
        names.try_fold(section, |value, name| value.get(name))
    }

    /// Sets the value at a dotted path, creating its sections if need be. No variable is substituted.
    pub fn set(&mut self, path: &str, value: Json) -> Result<()> {
        let refuse = || Error::invalid(format!("cannot set `{path}`: expected a path like `section.key`"));
        let (parents, key) = path.rsplit_once('.').ok_or_else(refuse)?;
        if path.split('.').count() > MAX_DEPTH || !path.split('.').all(print::is_key) {
            return Err(refuse());
        }
        let mut section = &mut self.sections;
        for name in parents.split('.') {
            section = section.entry(name).or_insert_with(|| Table::new().into()).as_object_mut().ok_or_else(refuse)?;
        }
        section.insert(key.to_owned(), value);
        self.source.forget(path);
        Ok(())
    }

    /// Completes a top-level section of plain settings, creating it if need be. The keys of the object `defaults` are
    /// the only ones allowed in it, so that a misspelt setting is an error rather than ignored.
    pub fn fill_section(&mut self, name: &str, defaults: Json) -> Result<()> {
        let Json::Object(defaults) = defaults else {
            return Err(Error::argument("fill_section", "defaults", "an object", defaults));
        };
        let mut section = self.sections.get(name).and_then(Json::as_object).cloned().unwrap_or_default();
        if let Some(key) = section.keys().find(|key| !defaults.contains_key(*key)) {
            let hint = did_you_mean(key, defaults.keys().map(String::as_str));
            return Err(self.locate(&join(name, key), Error::invalid(format!("[{name}] has no setting `{key}`{hint}"))));
        }
        for (key, value) in defaults {
            section.entry(key).or_insert(value);
        }
        self.sections.insert(name.to_owned(), Json::Object(section));
        Ok(())
    }

    /// Adds to `error` the file and line of the value or section at a dotted path.
    pub fn locate(&self, path: &str, error: Error) -> Error {
        self.source.locate(path, error)
    }

    /// Without any other section.
    pub(crate) fn only(&self, name: &str) -> Self {
        self.with_sections(self.sections.get(name).map(|section| (name.into(), section.clone())).into_iter().collect())
    }

    /// Other sections, with this config's file and lines.
    pub(crate) fn with_sections(&self, sections: Table) -> Self {
        Self { sections, source: self.source.clone() }
    }
}

impl FromStr for Config {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::parse_with(text, NO_OVERRIDES)
    }
}

/// Configs are equal if their values are, wherever they were read from.
impl PartialEq for Config {
    fn eq(&self, other: &Self) -> bool {
        self.sections == other.sections
    }
}

/// Where each section and key was written.
#[derive(Clone, Debug, Default)]
struct Source {
    file: Option<String>,
    /// By dotted path. An overridden value has no line.
    lines: HashMap<String, Option<usize>>,
}

impl Source {
    fn forget(&mut self, path: &str) {
        self.lines.retain(|known, _| !known.strip_prefix(path).is_some_and(|rest| rest.starts_with('.')));
        self.lines.insert(path.to_owned(), None);
    }

    /// Blames the line of `path` or, for a default or a part of a value, of the nearest thing around it.
    fn locate(&self, path: &str, error: Error) -> Error {
        let mut enclosing = std::iter::successors(Some(path), |path| Some(path.rsplit_once('.')?.0));
        match (enclosing.find_map(|path| Some((path, *self.lines.get(path)?))), &self.file) {
            (Some((_, Some(line))), _) => self.at_line(line, error),
            (Some((path, None)), _) => error.within(format!("override of `{path}`")),
            (None, Some(file)) => error.within(file),
            (None, None) => error,
        }
    }

    fn at_line(&self, line: usize, error: Error) -> Error {
        match &self.file {
            Some(file) => error.within(format!("{file}:{line}")),
            None => error.within(format!("line {line}")),
        }
    }
}

/// Reads a value that has no variables: JSON, one of Python's constants, or else a string.
pub(crate) fn literal(text: &str) -> Json {
    match text {
        "True" => Json::Bool(true),
        "False" => Json::Bool(false),
        "None" => Json::Null,
        _ => serde_json::from_str(text).unwrap_or_else(|_| Json::String(text.to_owned())),
    }
}

pub(crate) fn join(section: &str, key: &str) -> String {
    if section.is_empty() { key.to_owned() } else { format!("{section}.{key}") }
}

/// The start of a value, short enough for a message.
pub(crate) fn excerpt(value: &Json) -> String {
    let text = value.to_string();
    match text.char_indices().nth(60) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text,
    }
}

fn too_deep() -> Error {
    Error::invalid(format!("sections, lists and variables nest past the limit of {MAX_DEPTH} levels"))
}

fn too_large() -> Error {
    Error::invalid(format!("the config grows past the limit of {MAX_VALUES} values or {} MiB", MAX_BYTES >> 20))
}
