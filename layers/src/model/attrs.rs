//! Attributes.

use std::borrow::Cow;
use std::sync::Arc;

use super::{Model, Name, find, put};
use crate::combinators::noop::Noop;
use crate::kinds::Chain;
use crate::setting::Setting;
use crate::{Attr, Error, FromAttr, Layer, Pass, Result, Value};

/// # Attributes
///
/// An attribute is a setting, such as a stride, which a file must agree with to be loaded. Or it is data, such as a
/// hash seed, which loading replaces.
impl Model {
    /// Declares a setting.
    ///
    /// On a built-in layer, what [`set_attr`](Self::set_attr) would refuse is an error once the layer is initialized
    /// or run. A `chain` or a `noop` can carry a note of yours, as data, under a name that no layer inside reads.
    #[must_use]
    pub fn with_attr(mut self, name: impl Into<Cow<'static, str>>, value: impl Into<Attr>) -> Self {
        let (name, value) = (name.into(), value.into());
        match self.expect_readable(&name, &value) {
            Ok(()) => put(&mut self.attrs, name, value),
            Err(_) if self.carries_note(&name) => self.put_data(name, value),
            Err(error) => self.layer = Arc::new(Refused(error.to_string())),
        }
        self
    }

    /// Declares an attribute that loading replaces, such as a seed that is drawn or a vocabulary that is collected.
    #[must_use]
    pub fn with_data_attr(self, name: impl Into<Cow<'static, str>>, value: impl Into<Attr>) -> Self {
        let (name, value) = (name.into(), value.into());
        let mut model = self.with_attr(name.clone(), value.clone());
        model.put_data(name, value);
        model
    }

    /// Says where the layer's pretrained weights come from. That may be a local path or a private name, so unlike an
    /// attribute it is never saved.
    #[must_use]
    pub fn with_source(self, source: &str) -> Self {
        Self { source: Some(source.into()), ..self }
    }

    /// What [`with_source`](Self::with_source) was given.
    pub fn source(&self) -> Option<&str> {
        self.source.as_deref()
    }

    /// Makes setting any attribute an error, for a layer that has built its attributes into its weights.
    #[must_use]
    pub fn with_fixed_attrs(self) -> Self {
        self.reading(&[])
    }

    /// This layer, as one that reads no attributes but `settings`.
    pub(crate) fn reading(self, settings: &'static [Setting]) -> Self {
        Self { settings: Some(settings), ..self }
    }

    /// Declares an attribute that Thinc's files have, and that describes the layer without being read.
    pub(crate) fn with_label(mut self, name: &'static str, value: impl Into<Attr>) -> Self {
        put(&mut self.attrs, name.into(), value.into());
        self
    }

    /// Each attribute.
    pub fn attrs(&self) -> impl Iterator<Item = (&str, &Attr)> {
        self.attrs.iter().map(|(name, value)| (&**name, value))
    }

    /// Whether the layer has such an attribute.
    pub fn has_attr(&self, name: &str) -> bool {
        find(&self.attrs, name).is_some()
    }

    /// An attribute, as a `T`.
    pub fn attr<T: FromAttr>(&self, name: &str) -> Result<T> {
        let own = find(&self.attrs, name);
        let default = if own.is_none_or(|own| *own == Attr::None) { self.default_attr(name) } else { None };
        let known = self.attrs.iter().map(|(name, _)| name);
        let attr = default.as_ref().or(own).ok_or_else(|| self.lacks("attribute", name, known))?;
        T::from_attr(attr).ok_or_else(|| Error::argument(self.name(), name, T::EXPECTED, attr))
    }

    /// Sets an attribute, or adds one to a layer of your own.
    ///
    /// It is an error, which changes nothing, if a built-in layer doesn't read that attribute, or if the value is of
    /// the wrong type, makes no sense or doesn't fit the parameters.
    pub fn set_attr(&mut self, name: impl Into<Cow<'static, str>>, value: impl Into<Attr>) -> Result<()> {
        let (name, value) = (name.into(), value.into());
        self.expect_readable(&name, &value)?;
        let mut changed = self.clone();
        put(&mut changed.attrs, name.clone(), value);
        // A layer of your own may be only half declared.
        if changed.settings.is_some() {
            changed.layer.check(&changed)?;
            changed.expect_shapes().map_err(|error| error.within(format_args!("cannot set `{name}`")))?;
        }
        *self = changed;
        Ok(())
    }

    /// Sets `dropout_rate` in every layer that has one.
    pub fn set_dropout_rate(&mut self, rate: f64) {
        if self.has_attr("dropout_rate") {
            put(&mut self.attrs, "dropout_rate".into(), rate.into());
        }
        self.children.iter_mut().for_each(|child| child.set_dropout_rate(rate));
    }

    /// Refuses senseless settings of this layer, such as a dropout rate above 1, without waiting for `initialize`.
    pub fn check(&self) -> Result<()> {
        self.layer.check(self)?;
        self.children.iter().try_for_each(Self::check)
    }

    pub(crate) fn put_data(&mut self, name: Name, value: Attr) {
        if !self.data_attrs.contains(&name) {
            self.data_attrs.push(name.clone());
        }
        put(&mut self.attrs, name, value);
    }

    pub(crate) fn default_attr(&self, name: &str) -> Option<Attr> {
        Some(self.setting(name)?.default?())
    }

    fn setting(&self, name: &str) -> Option<&'static Setting> {
        self.settings?.iter().find(|setting| setting.name == name)
    }

    fn expect_readable(&self, name: &str, value: &Attr) -> Result<()> {
        match (self.settings, self.setting(name)) {
            (Some(settings), None) => Err(self.unread(name, settings)),
            (_, Some(setting)) if !(setting.accepts)(value) => {
                Err(Error::argument(self.name(), name, setting.expected, value))
            }
            _ => Ok(()),
        }
    }

    #[cold]
    fn unread(&self, name: &str, settings: &[Setting]) -> Error {
        let names = settings.iter().map(|setting| setting.name).collect::<Vec<_>>().join(", ");
        let hint = match self.reader_of(name) {
            Some((path, layer)) => format!("; the {} at `{path}` inside it does", layer.name()),
            None if names.is_empty() => String::new(),
            None => format!("; it reads {names}"),
        };
        Error::invalid(format!("{} doesn't read an attribute `{name}`{hint}", self.name()))
    }

    fn reader_of(&self, name: &str) -> Option<(String, &Model)> {
        self.walk().find(|(_, layer)| match layer.settings {
            Some(_) => layer.setting(name).is_some(),
            None => layer.has_attr(name),
        })
    }

    fn carries_note(&self, name: &str) -> bool {
        let only_holds = self.downcast::<Chain>().is_some() || self.downcast::<Noop>().is_some();
        let is_label = self.has_attr(name) && !self.data_attrs.iter().any(|data| data == name);
        only_holds && !is_label && self.reader_of(name).is_none()
    }
}

/// Takes the place of a layer that was given an attribute or a name that it can't have, since a builder can't fail.
pub(super) struct Refused(pub(super) String);

impl Layer for Refused {
    fn forward(&self, _: &Value, _: &Pass) -> Result<Value> {
        Err(Error::invalid(&self.0))
    }

    fn check(&self, _: &Model) -> Result<()> {
        Err(Error::invalid(&self.0))
    }
}
