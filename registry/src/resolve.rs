//! Calls the functions that a config names.

use std::any::Any;
use std::cell::Cell;
use std::collections::HashMap;
use std::fmt;

use sinew_layers::Model;

use crate::config::{POSITIONAL, join};
use crate::size::Size;
use crate::{Argument, Call, Config, Error, Json, Registry, Result, Slot};

impl Registry {
    /// Builds the one value at a dotted path, such as `"model"`, and whatever it takes as arguments. A path that the
    /// config lacks counts as null, so ask for an `Option` if it may be absent.
    pub fn build<T: Argument>(&self, config: &Config, path: &str) -> Result<T> {
        let builder = Builder { registry: self, config, built: &Cell::default() };
        let Some(value) = config.get(path) else {
            return builder.read(path.to_owned(), &Json::Null).map_err(|_| missing(config, path, T::expected()));
        };
        let mut value = value.clone();
        self.fill_value(config, path, &mut value)?;
        builder.read(path.to_owned(), &value)
    }

    /// Fills the config and builds every function in it, so that any mistake shows now.
    pub fn resolve(&self, config: &Config) -> Result<Resolved<'_>> {
        let config = self.fill(config)?;
        let (mut built, size) = (HashMap::new(), Cell::default());
        for (name, section) in &config.sections {
            Builder { registry: self, config: &config, built: &size }.call_all(name.clone(), section, &mut built)?;
        }
        Ok(Resolved { registry: self, config, built })
    }
}

/// A filled config, and the result of each outermost function in it.
pub struct Resolved<'a> {
    registry: &'a Registry,
    config: Config,
    built: HashMap<String, Box<dyn Any + Send>>,
}

impl Resolved<'_> {
    /// The filled config.
    pub fn config(&self) -> &Config {
        &self.config
    }

    /// Moves out what was built at a dotted path. Anything else, such as a plain setting or a second copy, is read as
    /// by [`Registry::build`].
    pub fn take<T: Argument + 'static>(&mut self, path: &str) -> Result<T> {
        match self.built.remove(path).and_then(|built| built.downcast().ok()) {
            Some(built) => Ok(*built),
            None => self.registry.build(&self.config, path),
        }
    }
}

/// Reads values that are already filled. `config` only says where they were written.
#[derive(Clone, Copy)]
pub(crate) struct Builder<'a> {
    registry: &'a Registry,
    pub(crate) config: &'a Config,
    /// All the models so far, since copies of a section can multiply them without end.
    built: &'a Cell<Size>,
}

impl Builder<'_> {
    pub(crate) fn read<T: Argument>(self, path: String, value: &Json) -> Result<T> {
        T::read(&Slot { builder: self, path, value, expected: T::expected })
    }

    /// Calls the function that `value` names, if it names one.
    pub(crate) fn call(self, path: &str, value: &Json) -> Result<Option<Box<dyn Any + Send>>> {
        let Json::Object(section) = value else { return Ok(None) };
        let Some(function) = self.registry.function(self.config, path, section)? else { return Ok(None) };
        let before = self.built.get();
        let result = (function.body)(&Call { builder: self, path, section })?;
        if let Some(model) = result.downcast_ref::<Model>() {
            self.built.set(before.plus(model));
            if self.built.get().most_copies() == 0 {
                return Err(self
                    .config
                    .locate(path, Error::invalid(format!("the model grows past {}", Size::limits()))));
            }
        }
        Ok(Some(match (child_name(path), result.downcast::<Model>()) {
            (Some(name), Ok(model)) => Box::new(model.named(name.to_owned())),
            (None, Ok(model)) => model,
            (_, Err(other)) => other,
        }))
    }

    fn call_all(self, path: String, value: &Json, built: &mut HashMap<String, Box<dyn Any + Send>>) -> Result<()> {
        if let Some(result) = self.call(&path, value)? {
            built.insert(path, result);
            return Ok(());
        }
        match value {
            Json::Object(section) => {
                section.iter().try_for_each(|(key, child)| self.call_all(join(&path, key), child, built))
            }
            Json::Array(items) => {
                (0..).zip(items).try_for_each(|(index, item)| self.call_all(format!("{path}.{index}"), item, built))
            }
            _ => Ok(()),
        }
    }
}

/// The name that a section such as `[model.*.hidden]` gives its layer. One that is numbered goes by position.
fn child_name(path: &str) -> Option<&str> {
    let mut parts = path.rsplit('.');
    let name = parts.next().filter(|name| Model::is_valid_name(name))?;
    (parts.next() == Some(POSITIONAL)).then_some(name)
}

fn missing(config: &Config, path: &str, expected: String) -> Error {
    let (parent, name) = path.rsplit_once('.').unwrap_or(("", path));
    let section = if parent.is_empty() { Some(&config.sections) } else { config.get(parent).and_then(Json::as_object) };
    let misspelt = section.and_then(|section| section.keys().find(|sibling| strsim::osa_distance(name, sibling) <= 2));
    let hint = misspelt.map_or_else(String::new, |sibling| format!("; is it misspelt as `{sibling}`?"));
    config.locate(path, Error::invalid(format!("`{path}` is missing; it must be {expected}{hint}")))
}

impl fmt::Debug for Resolved<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Resolved").field("config", &self.config).finish_non_exhaustive()
    }
}
