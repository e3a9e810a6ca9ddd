//! What a built-in layer reads among its attributes.

use crate::{Attr, FromAttr};

/// An attribute that a built-in layer reads.
#[derive(Clone, Copy)]
pub(crate) struct Setting {
    pub(crate) name: &'static str,
    pub(crate) expected: &'static str,
    pub(crate) accepts: fn(&Attr) -> bool,
    /// What the layer goes by when it lacks the attribute, or that is [`Attr::None`].
    pub(crate) default: Option<fn() -> Attr>,
}

impl Setting {
    /// An attribute that is read as a `T`.
    pub(crate) const fn of<T: FromAttr>(name: &'static str) -> Self {
        Self { name, expected: T::EXPECTED, accepts: |attr| T::from_attr(attr).is_some(), default: None }
    }

    /// An attribute that the layer can do without.
    pub(crate) const fn or(self, default: fn() -> Attr) -> Self {
        Self { default: Some(default), ..self }
    }
}
