//! A node's attributes. One that its op never asks for is an error, since it might change the result.

use std::cell::Cell;
use std::fmt::Display;

use sinew_ops_core::{DType, Error, Result};

use crate::dtype;
use crate::proto::{self, Attribute};

/// All that an op may know about its node before it runs.
#[derive(Default)]
pub(crate) struct Attributes<'a> {
    /// Each attribute, with its name here and whether it was asked for.
    entries: Vec<(&'a str, &'a Attribute, Cell<bool>)>,
    /// The version of the standard.
    pub(crate) opset: i64,
    /// How many outputs the node has, up to the last that it names.
    pub(crate) outputs: usize,
}

impl<'a> Attributes<'a> {
    pub(crate) fn new(named: Vec<(&'a str, &'a Attribute)>, opset: i64, outputs: usize) -> Self {
        let entries = named.into_iter().map(|(name, attribute)| (name, attribute, Cell::new(false))).collect();
        Self { entries, opset, outputs }
    }

    /// The attribute, of any type.
    pub(crate) fn any(&self, name: &str) -> Option<&'a Attribute> {
        let (_, attribute, is_read) = self.entries.iter().find(|(known, ..)| *known == name)?;
        is_read.set(true);
        Some(attribute)
    }

    fn typed(&self, name: &str, kind: i32, described: &str) -> Result<Option<&'a Attribute>> {
        match self.any(name) {
            Some(attribute) if attribute.kind != kind => {
                Err(Error::invalid(format!("attribute `{name}` must be {described}")))
            }
            found => Ok(found),
        }
    }

    /// Accepts attributes that cannot change the result.
    pub(crate) fn ignore(&self, names: &[&str]) {
        for name in names {
            self.any(name);
        }
    }

    pub(crate) fn expect_all_read(&self) -> Result<()> {
        match self.entries.iter().find(|(.., is_read)| !is_read.get()) {
            Some((name, ..)) => Err(Error::invalid(format!("attribute `{}` is not supported", name.escape_debug()))),
            None => Ok(()),
        }
    }

    pub(crate) fn int(&self, name: &str) -> Result<Option<i64>> {
        Ok(self.typed(name, Attribute::INT, "an integer")?.map(Attribute::i))
    }

    pub(crate) fn int_or(&self, name: &str, default: i64) -> Result<i64> {
        Ok(self.int(name)?.unwrap_or(default))
    }

    pub(crate) fn flag(&self, name: &str, default: bool) -> Result<bool> {
        Ok(self.int(name)?.map_or(default, |value| value != 0))
    }

    /// A number from 1 to 2³¹.
    pub(crate) fn count(&self, name: &str) -> Result<Option<usize>> {
        match self.int(name)? {
            Some(count) if !(1..=1 << 31).contains(&count) => Err(unsupported(name, count)),
            count => Ok(count.map(|count| count as usize)),
        }
    }

    pub(crate) fn float(&self, name: &str) -> Result<Option<f64>> {
        Ok(self.typed(name, Attribute::FLOAT, "a float")?.map(|attribute| attribute.f().into()))
    }

    pub(crate) fn float_or(&self, name: &str, default: f32) -> Result<f64> {
        Ok(self.float(name)?.unwrap_or(default.into()))
    }

    pub(crate) fn ints(&self, name: &str) -> Result<Option<Vec<i64>>> {
        Ok(self.typed(name, Attribute::INTS, "a list of integers")?.map(|attribute| attribute.ints.clone()))
    }

    pub(crate) fn floats(&self, name: &str) -> Result<Option<Vec<f64>>> {
        let found = self.typed(name, Attribute::FLOATS, "a list of floats")?;
        Ok(found.map(|attribute| attribute.floats.iter().map(|&value| value.into()).collect()))
    }

    pub(crate) fn text(&self, name: &str) -> Result<Option<String>> {
        let found = self.typed(name, Attribute::STRING, "a string")?;
        Ok(found.map(|attribute| String::from_utf8_lossy(attribute.s()).into_owned()))
    }

    pub(crate) fn texts(&self, name: &str) -> Result<Option<Vec<String>>> {
        let found = self.typed(name, Attribute::STRINGS, "a list of strings")?;
        Ok(found.map(|attribute| attribute.strings.iter().map(|text| String::from_utf8_lossy(text).into()).collect()))
    }

    /// What a string stands for. The first choice is the default.
    pub(crate) fn choice<T: Copy>(&self, name: &str, choices: &[(&str, T)]) -> Result<T> {
        let Some(text) = self.text(name)? else { return Ok(choices[0].1) };
        let found = choices.iter().find(|(known, _)| *known == text);
        found.map(|&(_, meaning)| meaning).ok_or_else(|| unsupported(name, text.escape_debug()))
    }

    /// An element type. The number 0 stands for none.
    pub(crate) fn dtype(&self, name: &str) -> Result<Option<DType>> {
        self.int(name)?.filter(|&code| code != 0).map(dtype::from_code).transpose()
    }

    pub(crate) fn tensor(&self, name: &str) -> Result<Option<&'a proto::Tensor>> {
        Ok(self.typed(name, Attribute::TENSOR, "a tensor")?.and_then(|attribute| attribute.t.as_deref()))
    }

    pub(crate) fn graph(&self, name: &str) -> Result<&'a proto::Graph> {
        let found = self.typed(name, Attribute::GRAPH, "a graph")?;
        found.and_then(|attribute| attribute.g.as_deref()).ok_or_else(|| missing(name))
    }
}

pub(crate) fn missing(name: &str) -> Error {
    Error::invalid(format!("attribute `{name}` is missing"))
}

pub(crate) fn unsupported(name: &str, value: impl Display) -> Error {
    Error::invalid(format!("attribute `{name}` = {value} is not supported"))
}
