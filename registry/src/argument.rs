//! The types that a registered function can take.

use std::any::Any;
use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;

use serde::de::DeserializeOwned;

use crate::config::{excerpt, join};
use crate::resolve::Builder;
use crate::{Error, Json, Result};

/// A type that registered functions return, and so can also take. It says which `@table` they are listed in.
///
/// ```
/// struct Tokenizer;
///
/// impl sinew_registry::Registered for Tokenizer {
///     const TABLE: &'static str = "tokenizers"; // Configs write `@tokenizers = "name.v1"`.
///     const DESCRIPTION: &'static str = "a tokenizer";
/// }
/// ```
pub trait Registered: Any + Send + Sized {
    /// The key, without its `@`, that names such a function in a config.
    const TABLE: &'static str;
    /// What a value of this type is called in messages, such as "a layer".
    const DESCRIPTION: &'static str;

    /// Reads a plain value written in place of a function, as a number can stand for a schedule.
    fn from_plain(_value: &Json) -> Option<Self> {
        None
    }
}

/// A type that can be read from a config: numbers, `bool`, `String`, `PathBuf`, [`Json`], any [`Registered`] type,
/// [`Serde`] for your own structs and enums, and `Option`, `Vec`, arrays and string-keyed maps of these. It is sealed.
#[diagnostic::on_unimplemented(
    message = "a config cannot give a `{Self}`",
    note = "wrap a type that serde can read in `Serde<_>`, or implement `Registered` for one that a function builds"
)]
pub trait Argument: Sized {
    /// What the value must be, such as "a number".
    fn expected() -> String;

    /// Reads the value, building any function that it names.
    fn read(slot: &Slot) -> Result<Self>;
}

/// A value in a config on its way to becoming an [`Argument`]. Other crates cannot name it, which seals that trait.
pub struct Slot<'a> {
    pub(crate) builder: Builder<'a>,
    pub(crate) path: String,
    pub(crate) value: &'a Json,
    /// Describes the outermost type, so that `Option<T>` is blamed rather than `T`.
    pub(crate) expected: fn() -> String,
}

impl<'a> Slot<'a> {
    /// The value as written.
    pub(crate) fn value(&self) -> &'a Json {
        self.value
    }

    /// The error for a value of the wrong type. It names the file, the line and the path.
    pub(crate) fn mismatch(&self) -> Error {
        let got = match self.value.as_object().and_then(|table| table.iter().find(|(key, _)| key.starts_with('@'))) {
            Some((key, name)) => format!("{key} = {}", excerpt(name)),
            None => excerpt(self.value),
        };
        let commented = self.value.as_str().is_some_and(|text| text.contains(" #") || text.contains(" ;"));
        let hint = if commented { "; a comment needs a line of its own" } else { "" };
        self.error(format!("expected {}, got {got}{hint}", (self.expected)()))
    }

    pub(crate) fn error(&self, message: String) -> Error {
        self.builder.config.locate(&self.path, Error::invalid(format!("`{}`: {message}", self.path)))
    }

    pub(crate) fn child<T: Argument>(&self, key: &str, value: &'a Json) -> Result<T> {
        self.builder.read(join(&self.path, key), value)
    }

    pub(crate) fn entries<T: Argument, C: FromIterator<(String, T)>>(&self) -> Result<C> {
        let table = self.value.as_object().ok_or_else(|| self.mismatch())?;
        table.iter().map(|(key, value)| Ok((key.clone(), self.child(key, value)?))).collect()
    }
}

impl<T: Registered> Argument for T {
    fn expected() -> String {
        T::DESCRIPTION.to_owned()
    }

    fn read(slot: &Slot) -> Result<Self> {
        match slot.builder.call(&slot.path, slot.value)? {
            Some(built) => built.downcast().ok().map(|built| *built),
            None => T::from_plain(slot.value),
        }
        .ok_or_else(|| slot.mismatch())
    }
}

macro_rules! plain_arguments {
    ($($($type:ty),+ => $expected:literal;)+) => {$($(
        impl Argument for $type {
            fn expected() -> String {
                $expected.to_owned()
            }

            fn read(slot: &Slot) -> Result<Self> {
                serde::Deserialize::deserialize(slot.value).map_err(|_| slot.mismatch())
            }
        }
    )+)+};
}

plain_arguments! {
    bool => "true or false";
    usize, u64 => "a whole number";
    u32 => "a 32-bit whole number";
    u16 => "a 16-bit whole number";
    u8 => "an 8-bit whole number";
    isize, i64 => "an integer";
    i32 => "a 32-bit integer";
    i16 => "a 16-bit integer";
    i8 => "an 8-bit integer";
    f32, f64 => "a number";
    String, PathBuf => "a string";
    Json => "any value";
}

/// An argument of any type that serde can deserialize.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Serde<T>(pub T);

impl<T: DeserializeOwned> Argument for Serde<T> {
    fn expected() -> String {
        let full_name = std::any::type_name::<T>();
        let without_modules: String =
            full_name.split_inclusive(['<', ' ', '(', '[', ':']).filter(|part| !part.ends_with(':')).collect();
        format!("a `{without_modules}`")
    }

    fn read(slot: &Slot) -> Result<Self> {
        T::deserialize(slot.value).map(Self).map_err(|error| slot.error(error.to_string()))
    }
}

impl<T: Argument> Argument for Option<T> {
    fn expected() -> String {
        format!("{} or null", T::expected())
    }

    fn read(slot: &Slot) -> Result<Self> {
        if slot.value.is_null() { Ok(None) } else { T::read(slot).map(Some) }
    }
}

impl<T: Argument> Argument for Vec<T> {
    fn expected() -> String {
        format!("a list (each {})", T::expected())
    }

    fn read(slot: &Slot) -> Result<Self> {
        let items = slot.value.as_array().ok_or_else(|| slot.mismatch())?;
        items.iter().enumerate().map(|(index, item)| slot.child(&index.to_string(), item)).collect()
    }
}

impl<T: Argument, const N: usize> Argument for [T; N] {
    fn expected() -> String {
        format!("a list of {N} (each {})", T::expected())
    }

    fn read(slot: &Slot) -> Result<Self> {
        Vec::read(slot)?.try_into().map_err(|_| slot.mismatch())
    }
}

macro_rules! map_arguments {
    ($($map:ident),+) => {$(
        impl<T: Argument> Argument for $map<String, T> {
            fn expected() -> String {
                format!("a table (each value {})", T::expected())
            }

            fn read(slot: &Slot) -> Result<Self> {
                slot.entries()
            }
        }
    )+};
}

map_arguments!(BTreeMap, HashMap);
