//! What every reader gives.

use std::fmt::Display;
use std::num::NonZero;
use std::path::Path;
use std::sync::Arc;

#[cfg(feature = "images")]
use crate::images::Picture;
use crate::{Cell, Error, Result};

/// One raw input, with its right answer if that was read.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Example {
    /// What the model is asked about.
    pub input: Input,
    /// The right answer.
    pub label: Option<Label>,
    /// Where it was read.
    pub origin: Origin,
}

impl Example {
    /// An example that comes from no file.
    pub fn new(input: impl Into<Input>, label: impl Into<Option<Label>>) -> Self {
        Origin::default().example(input.into(), label.into())
    }

    /// The class of a row, or that of each word. There is none if the label is a number, or absent.
    pub fn classes(&self) -> &[String] {
        match &self.label {
            Some(Label::Class(class)) => std::slice::from_ref(class),
            Some(Label::Tags(tags)) => tags,
            Some(Label::Number(_)) | None => &[],
        }
    }

    /// The label, if it is a number.
    pub fn number(&self) -> Option<f64> {
        match self.label {
            Some(Label::Number(number)) => Some(number),
            _ => None,
        }
    }
}

/// An input as the user has it, before any scaling or hashing.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Input {
    /// Numbers in the order of the training data's columns.
    Row(Vec<f64>),
    /// The same with text or missing cells among them.
    Cells(Vec<Cell>),
    /// Cells with their columns' names, in any order.
    Record(Vec<(String, Cell)>),
    /// Pixels, which take an eighth of a row's memory.
    Bytes(Vec<u8>),
    /// A text that has not been split.
    Text(String),
    /// Two texts that are read together, such as a query and a passage.
    Pair(Box<[String; 2]>),
    /// A conversation: the role and the content of each message.
    Chat(Vec<[String; 2]>),
    /// The words of a sentence.
    Words(Vec<String>),
    /// A picture of any size.
    #[cfg(feature = "images")]
    Image(Box<Picture>),
    /// A picture that stays in the example's [file](Origin::path) until it is needed, with a hash of its pixels.
    #[cfg(feature = "images")]
    ImageFile(u64),
}

impl Input {
    #[inline]
    pub(crate) fn number_at(&self, at: usize) -> Option<f64> {
        match self {
            Self::Row(values) => values.get(at).copied(),
            Self::Cells(cells) => {
                if let Cell::Number(number) = cells.get(at)? {
                    Some(*number)
                } else {
                    None
                }
            }
            _ => None,
        }
    }

    pub(crate) fn text_at(&self, at: usize) -> Option<&str> {
        let Self::Cells(cells) = self else { return None };
        if let Cell::Text(text) = cells.get(at)? { Some(text) } else { None }
    }

    /// The error for a model that takes `expected` instead of this.
    pub fn mismatch(&self, expected: impl Display) -> Error {
        let got = match self {
            Self::Row(values) => format!("a row of {} numbers", values.len()),
            Self::Cells(cells) => format!("a row of {} cells", cells.len()),
            Self::Record(cells) => format!("{} named cells", cells.len()),
            Self::Bytes(values) => format!("{} pixel values", values.len()),
            Self::Text(_) => "a text".into(),
            Self::Chat(_) => "a conversation".into(),
            Self::Pair(_) => "a pair of texts".into(),
            Self::Words(_) => "words".into(),
            #[cfg(feature = "images")]
            Self::Image(_) | Self::ImageFile(_) => "an image".into(),
        };
        Error::invalid(format!("the model takes {expected}, but got {got}"))
    }
}

macro_rules! inputs {
    ($($(#[$attribute:meta])* $(const $length:ident,)? |$name:ident: $type:ty| $input:expr;)+) => {$(
        $(#[$attribute])*
        impl$(<const $length: usize>)? From<$type> for Input {
            fn from($name: $type) -> Self {
                $input
            }
        }
    )+};
}

inputs! {
    |row: Vec<f64>| Self::Row(row);
    |row: &[f64]| Self::Row(row.to_vec());
    const N, |row: [f64; N]| Self::Row(row.into());
    |cells: Vec<Cell>| Self::Cells(cells);
    const N, |cells: [Cell; N]| Self::Cells(cells.into());
    |record: Vec<(String, Cell)>| Self::Record(record);
    |text: String| Self::Text(text);
    |text: &str| Self::Text(text.into());
    |pair: (&str, &str)| Self::Pair(Box::new([pair.0.into(), pair.1.into()]));
    |words: Vec<String>| Self::Words(words);
    const N, |words: [&str; N]| Self::Words(words.map(String::from).into());
    #[cfg(feature = "images")]
    |picture: Picture| Self::Image(picture.into());
}

impl<T: Into<Cell>, const N: usize> From<[(&str, T); N]> for Input {
    fn from(record: [(&str, T); N]) -> Self {
        Self::Record(record.map(|(name, cell)| (name.to_owned(), cell.into())).into())
    }
}

/// The right answer to an [`Input`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Label {
    /// The name of a class.
    Class(String),
    /// A quantity.
    Number(f64),
    /// A class for each word.
    Tags(Vec<String>),
}

/// A file, and maybe a line in it. The default is no place.
#[derive(Clone, Debug, Default)]
pub struct Origin {
    path: Option<Arc<Path>>,
    line: Option<NonZero<usize>>,
}

impl Origin {
    /// A whole file.
    pub fn file(path: impl AsRef<Path>) -> Self {
        Self { path: Some(path.as_ref().into()), line: None }
    }

    /// A line of this file, counted from 1.
    #[must_use]
    pub fn at_line(&self, line: usize) -> Self {
        Self { path: self.path.clone(), line: NonZero::new(line) }
    }

    /// The file, if there is one.
    pub fn path(&self) -> Option<&Path> {
        self.path.as_deref()
    }

    /// An example that was read here.
    pub fn example(self, input: Input, label: Option<Label>) -> Example {
        Example { input, label, origin: self }
    }

    /// An error that starts with this place.
    pub fn error(&self, message: impl Display) -> Error {
        self.blame(Error::invalid(message))
    }

    /// Puts this place before an error's message.
    pub fn blame(&self, error: Error) -> Error {
        match (self.path(), self.line) {
            (Some(path), Some(line)) => error.within(format_args!("{}:{line}", path.display())),
            (Some(path), None) => error.within(path.display()),
            (None, _) => error,
        }
    }

    /// It is 0 for a whole file.
    pub(crate) fn line(&self) -> usize {
        self.line.map_or(0, NonZero::get)
    }

    pub(crate) fn io_error(&self, error: std::io::Error) -> Error {
        Error::io(self.path().unwrap_or(Path::new("")), error)
    }

    /// An empty vector with room for `count` items. Running out of memory any other way would abort the process.
    pub(crate) fn reserve<T>(&self, count: usize) -> Result<Vec<T>> {
        let mut room = Vec::new();
        room.try_reserve_exact(count).map_err(|_| self.error("out of memory"))?;
        Ok(room)
    }
}
