//! What a user can say about a file that does not make it plain.

use std::fmt::{self, Display};
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// How to read a file. The default leaves everything to the file itself.
///
/// Messages name each option as the `sinew` command does: `data.header` in a config, and `--header` as a flag.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ReadOptions {
    /// The kind of file. By default its name or its first line tells.
    pub format: Option<Format>,
    /// The encoding of a text without a byte-order mark: UTF-8 by default.
    pub encoding: Option<Encoding>,
    /// Whether a table's first row names its columns.
    pub header: Option<bool>,
    /// A table's decimal mark. The other mark may then stand between thousands.
    pub decimal: Option<Decimal>,
    /// The column that holds the label.
    pub label: Option<Column>,
    /// Says that no column holds the label.
    pub no_label: bool,
    /// Says that the columns are where the training data had them, whatever their values suggest.
    pub as_trained: bool,
    /// Columns that are neither inputs nor the label.
    pub ignore: Vec<Column>,
    /// Columns of the training data that hold categories, even if they look like numbers or identifiers.
    pub categories: Vec<Column>,
    /// Columns of the training data that hold quantities, even if they look like identifiers.
    pub numbers: Vec<Column>,
    /// Says that of every input that is not among the `categories`.
    pub all_numbers: bool,
    /// More marks of a missing cell in the training data, such as `unknown` or `-999`. A model remembers them.
    pub missing: Vec<String>,
    /// Whether `01/02/2024` in the training data is in February.
    pub day_first: Option<bool>,
}

/// The kind of a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// Rows of cells, with commas, semicolons, tabs, bars or spaces between them.
    Csv,
    /// A JSON object on each line.
    JsonLines,
    /// The format of Universal Dependencies.
    Conllu,
    /// A word and its tags on each line, as in CoNLL-2003.
    Conll,
    /// Lines of text that show no other format.
    Text,
    /// The format of MNIST.
    Idx,
    /// A PNG or JPEG file.
    Image,
    /// A folder.
    Folder,
}

/// The binary formats are known by their first bytes, so only those of text have names.
impl FromStr for Format {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name {
            "csv" | "tsv" => Ok(Self::Csv),
            "jsonl" | "ndjson" => Ok(Self::JsonLines),
            "conllu" => Ok(Self::Conllu),
            "conll" | "iob" | "iob2" | "bio" => Ok(Self::Conll),
            "text" | "txt" => Ok(Self::Text),
            _ => Err(Error::invalid(format!("expected csv, jsonl, conll, conllu or text, got {name:?}"))),
        }
    }
}

impl Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Csv => "CSV",
            Self::JsonLines => "JSON Lines",
            Self::Conllu => "CoNLL-U",
            Self::Conll => "CoNLL",
            Self::Text => "plain text",
            Self::Idx => "an IDX file",
            Self::Image => "an image",
            Self::Folder => "a folder",
        })
    }
}

/// A text encoding, parsed from a name that browsers know, such as `windows-1252` or `shift_jis`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Encoding(pub(crate) &'static encoding_rs::Encoding);

impl FromStr for Encoding {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let known = encoding_rs::Encoding::for_label_no_replacement(name.as_bytes());
        let unknown = || format!("expected an encoding such as utf-8, utf-16le or windows-1252, got {name:?}");
        known.map(Self).ok_or_else(|| Error::invalid(unknown()))
    }
}

/// The mark between a number's whole part and its fraction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Decimal {
    /// As in `1,234.5`.
    Point,
    /// As in `1.234,5`.
    Comma,
}

impl FromStr for Decimal {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name {
            "." | "point" => Ok(Self::Point),
            "," | "comma" => Ok(Self::Comma),
            _ => Err(Error::invalid(format!("expected \".\" or \",\", got {name:?}"))),
        }
    }
}

/// A column of a table.
#[derive(Clone, Debug, Deserialize, PartialEq, Eq, Serialize)]
#[serde(untagged, expecting = "expected a column's name or position")]
pub enum Column {
    /// Counted from 0, or from -1 at the end.
    Position(i64),
    /// Its name in the header, in any case.
    Name(String),
}

/// A whole number is a position, and anything else a name.
impl From<&str> for Column {
    fn from(text: &str) -> Self {
        text.parse().map_or_else(|_| Self::Name(text.to_owned()), Self::Position)
    }
}
