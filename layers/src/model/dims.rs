//! Dimensions.

use std::borrow::Cow;

use super::{Model, find, put};
use crate::{Error, Result};

/// # Dimensions
///
/// The names are Thinc's: `nI` and `nO` are the widths of the input and the output.
impl Model {
    /// Declares a dimension. `None` leaves it to be inferred.
    #[must_use]
    pub fn with_dim(mut self, name: impl Into<Cow<'static, str>>, value: impl Into<Option<usize>>) -> Self {
        put(&mut self.dims, name.into(), value.into());
        self
    }

    /// Each dimension, with its value if it is set.
    pub fn dims(&self) -> impl Iterator<Item = (&str, Option<usize>)> {
        self.dims.iter().map(|(name, value)| (&**name, *value))
    }

    /// Whether the layer has such a dimension, set or not.
    pub fn has_dim(&self, name: &str) -> bool {
        find(&self.dims, name).is_some()
    }

    /// A dimension, if the layer has it and it is set.
    pub fn maybe_dim(&self, name: &str) -> Option<usize> {
        *find(&self.dims, name)?
    }

    /// A dimension. It is an error if it is unset.
    pub fn dim(&self, name: &str) -> Result<usize> {
        find(&self.dims, name).ok_or_else(|| self.no_dim(name))?.ok_or_else(|| {
            let remedy = match name {
                "nI" => ", or initialize with a sample input",
                "nO" => ". A hidden layer needs its width given; only the last can take it from a sample output",
                _ => "",
            };
            Error::invalid(format!("`{name}` is not known: set it{remedy}"))
        })
    }

    /// Sets a dimension. It is an error if it already has another value.
    pub fn set_dim(&mut self, name: &str, value: usize) -> Result<()> {
        match *find(&self.dims, name).ok_or_else(|| self.no_dim(name))? {
            Some(old) if old != value => Err(Error::invalid(format!("expected `{name}` = {old}, found {value}"))),
            _ => {
                self.overwrite_dim(name, Some(value));
                Ok(())
            }
        }
    }

    /// Sets a dimension from a sample, if the layer has it and the sample tells.
    pub fn infer_dim(&mut self, name: &str, seen: Option<usize>) -> Result<()> {
        match seen.filter(|_| self.has_dim(name)) {
            Some(seen) => self.set_dim(name, seen).map_err(|error| error.within("the sample doesn't fit")),
            None => Ok(()),
        }
    }

    /// For a combinator, whose dimensions only report those of its children.
    pub(crate) fn report_dim(&mut self, name: &str, value: Option<usize>) {
        if value.is_some() {
            self.overwrite_dim(name, value);
        }
    }

    pub(crate) fn overwrite_dim(&mut self, name: &str, value: Option<usize>) {
        self.dims.iter_mut().filter(|(key, _)| key == name).for_each(|(_, old)| *old = value);
    }

    /// Whether a sample output could tell this layer its width. A combinator without an `nO` asks for its children.
    pub(crate) fn needs_output_width(&self) -> bool {
        find(&self.dims, "nO").map_or_else(|| self.children.iter().any(Self::needs_output_width), Option::is_none)
    }

    /// Whether this layer's output is as wide as its input, whatever that is.
    pub(crate) fn keeps_width(&self) -> bool {
        self.layer.keeps_width(self)
    }

    fn no_dim(&self, name: &str) -> Error {
        self.lacks("dimension", name, self.dims.iter().map(|(name, _)| name))
    }
}
