//! The set of functions that configs can name, and filling a config with their defaults.

use std::collections::BTreeMap;
use std::fmt;

use crate::config::{POSITIONAL, Table, excerpt, join};
use crate::{Config, Error, Function, Json, Result, builtin, did_you_mean};

/// The functions that a config can name, by table and versioned name. Add your own with [`register!`](crate::register).
#[derive(Clone)]
pub struct Registry {
    pub(crate) tables: BTreeMap<&'static str, BTreeMap<String, Function>>,
    /// Layers, each with an argument that a saved config has empty.
    omitted: Vec<(String, String)>,
}

impl Registry {
    /// A registry of every layer, initializer, loss, optimizer and schedule in sinew.
    pub fn new() -> Self {
        let mut registry = Self { tables: BTreeMap::new(), omitted: Vec::new() };
        builtin::register(&mut registry);
        registry
    }

    /// Adds a function, replacing any of the same table and name. [`register!`](crate::register) writes this call.
    pub fn add(&mut self, function: Function) {
        self.tables.entry(function.table).or_default().insert(function.name.clone(), function);
    }

    /// Leaves a text `argument` of a `layer` empty in each saved model. It is for what only initializing reads, such as
    /// the source of pretrained weights, which may be a local path or a private name.
    pub fn omit_when_saving(&mut self, layer: &str, argument: &str) {
        self.omitted.push((layer.to_owned(), argument.to_owned()));
    }

    /// The config without [those arguments' texts](Self::omit_when_saving).
    pub(crate) fn for_saving(&self, config: &Config) -> Config {
        let mut sections = config.sections.clone();
        let mut open = Vec::from_iter(sections.values_mut());
        while let Some(value) = open.pop() {
            for (layer, argument) in &self.omitted {
                if value["@layers"] == *layer {
                    value[argument] = "".into();
                }
            }
            match value {
                Json::Object(section) => open.extend(section.values_mut()),
                Json::Array(items) => open.extend(items),
                _ => {}
            }
        }
        config.with_sections(sections)
    }

    /// The names in a table, such as `"layers"`, in alphabetical order.
    pub fn names(&self, table: &str) -> impl Iterator<Item = &str> {
        self.tables.get(table).into_iter().flat_map(BTreeMap::keys).map(String::as_str)
    }

    /// The config with every function's defaults written out, so that it means the same when defaults change.
    ///
    /// An unknown function, or an unknown or missing argument, is an error. Nothing is built, so the values of the
    /// arguments are not checked until [`resolve`](Self::resolve) or [`build`](Self::build).
    pub fn fill(&self, config: &Config) -> Result<Config> {
        let mut sections = config.sections.clone();
        for (name, section) in &mut sections {
            self.fill_value(config, name, section)?;
        }
        Ok(config.with_sections(sections))
    }

    pub(crate) fn fill_value(&self, config: &Config, path: &str, value: &mut Json) -> Result<()> {
        let nests = |value: &Json| value.is_object() || value.is_array();
        match value {
            Json::Object(section) => {
                if let Some(function) = self.function(config, path, section)? {
                    fill_arguments(config, path, section, function)?;
                }
                let mut children = section.iter_mut().filter(|(_, child)| nests(child));
                children.try_for_each(|(key, child)| self.fill_value(config, &join(path, key), child))
            }
            Json::Array(items) => {
                let mut items = items.iter_mut().enumerate().filter(|(_, item)| nests(item));
                items.try_for_each(|(index, item)| self.fill_value(config, &format!("{path}.{index}"), item))
            }
            _ => Ok(()),
        }
    }

    /// The function that a section names with an `@` key, if it has one.
    pub(crate) fn function(&self, config: &Config, path: &str, section: &Table) -> Result<Option<&Function>> {
        // A name is a string. That leaves a vocabulary free to give `@user` a number.
        let known = |key: &str| self.tables.contains_key(&key[1..]);
        let mut keys = section.iter().filter(|(key, name)| key.starts_with('@') && (name.is_string() || known(key)));
        let Some((key, name)) = keys.next() else { return Ok(None) };
        let fail = |key: &str, message: String| Err(section_error(config, path, key, message));
        if let Some((second, _)) = keys.next() {
            return fail(second, format!("a section calls one function, but this has `{key}` and `{second}`"));
        }
        let Some(table) = self.tables.get(&key[1..]) else {
            let keys: Vec<_> = self.tables.keys().map(|table| format!("@{table}")).collect();
            return fail(
                key,
                format!("unknown registry `{key}`{}", did_you_mean(key, keys.iter().map(String::as_str))),
            );
        };
        match name.as_str().and_then(|name| table.get(name)) {
            Some(function) => Ok(Some(function)),
            None => {
                let wanted = name.as_str().unwrap_or_default();
                let hint = did_you_mean(wanted, self.names(&key[1..]));
                let stem = |name: &str| name.chars().take(64).take_while(|&c| c != '.').collect::<String>();
                let is_slip = table.keys().any(|known| strsim::osa_distance(&stem(wanted), &stem(known)) <= 2);
                let remedy = if is_slip { "" } else { " (one of your own must be registered first)" };
                fail(key, format!("`{key}` has no function {}{remedy}{hint}", excerpt(name)))
            }
        }
    }
}

fn fill_arguments(config: &Config, path: &str, section: &mut Table, function: &Function) -> Result<()> {
    let Function { name, parameters, table, .. } = function;
    let known = || parameters.iter().map(|parameter| parameter.name);
    let is_unknown = |key: &&String| key.strip_prefix('@') != Some(table) && known().all(|name| name != *key);
    if let Some(key) = section.keys().find(is_unknown) {
        let hint = did_you_mean(key, known());
        return Err(section_error(config, path, key, format!("{name} has no argument `{key}`{hint}")));
    }
    for parameter in parameters.iter().filter(|parameter| parameter.name != POSITIONAL) {
        if !section.contains_key(parameter.name) {
            let Some(default) = &parameter.default else {
                let message = format!("{name} needs the argument `{}`: {}", parameter.name, (parameter.expected)());
                return Err(section_error(config, path, parameter.name, message));
            };
            section.insert(parameter.name.to_owned(), default.clone());
        }
    }
    Ok(())
}

fn section_error(config: &Config, path: &str, key: &str, message: String) -> Error {
    config.locate(&join(path, key), Error::invalid(message).within(format!("[{path}]")))
}

impl Default for Registry {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Registry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.tables.iter().map(|(table, functions)| (table, functions.keys()))).finish()
    }
}
