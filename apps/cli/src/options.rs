//! Arguments that several commands share.

use std::path::{Path, PathBuf};

use sinew_registry::{Config, Json, Result};
use sinew_tasks::data::Column;
use sinew_tasks::{Destination, ReadOptions, Source};

#[derive(clap::Args)]
pub(crate) struct Overrides {
    /// Replace a value in the config; may be repeated
    #[arg(long = "set", value_name = "SECTION.KEY=VALUE", value_parser = Config::parse_override)]
    pub(crate) values: Vec<(String, Json)>,
}

/// Each is also a key of a config's `[data]`.
#[derive(clap::Args)]
#[command(next_help_heading = "How the data is written, where a file doesn't make it plain")]
pub(crate) struct Notation {
    /// csv, jsonl, conll, conllu or text
    #[arg(long)]
    format: Option<String>,
    /// Such as windows-1252 [default: UTF-8, or UTF-16 with a byte-order mark]
    #[arg(long)]
    encoding: Option<String>,
    /// Whether a table's first row names its columns
    #[arg(long, value_name = "BOOL")]
    header: Option<bool>,
    /// A table's decimal mark: . or ,
    #[arg(long, value_name = "MARK")]
    decimal: Option<String>,
}

impl Notation {
    pub(crate) fn overrides(&self) -> impl Iterator<Item = (String, Json)> {
        let values = [
            ("format", self.format.as_deref().map(Json::from)),
            ("encoding", self.encoding.as_deref().map(Json::from)),
            ("header", self.header.map(Json::from)),
            ("decimal", self.decimal.as_deref().map(Json::from)),
        ];
        values.into_iter().filter_map(|(key, value)| Some((format!("data.{key}"), value?)))
    }
}

/// How to read a file for a model that is trained already.
#[derive(clap::Args)]
pub(crate) struct Reading {
    #[command(flatten)]
    notation: Notation,
    /// The column that holds the label: its name, or its position from 0, or from -1 at the end
    #[arg(long, value_name = "COLUMN", allow_negative_numbers = true)]
    label: Option<String>,
    /// No column holds the label
    #[arg(long, conflicts_with = "label")]
    no_label: bool,
    /// A column to leave out, such as an id; may be repeated
    #[arg(long, value_name = "COLUMN", allow_negative_numbers = true)]
    ignore: Vec<String>,
}

impl Reading {
    pub(crate) fn options(&self) -> Result<ReadOptions> {
        let Notation { format, encoding, header, decimal } = &self.notation;
        let mut options = ReadOptions::default();
        options.format = parse(format, "--format")?;
        options.encoding = parse(encoding, "--encoding")?;
        options.decimal = parse(decimal, "--decimal")?;
        options.header = *header;
        options.label = self.label.as_deref().map(Column::from);
        options.no_label = self.no_label;
        options.ignore = self.ignore.iter().map(|column| Column::from(column.as_str())).collect();
        Ok(options)
    }

    pub(crate) fn open(&self, path: &Path) -> Result<Source> {
        Source::open(path, self.options()?)
    }
}

fn parse<T: std::str::FromStr<Err = sinew_registry::Error>>(text: &Option<String>, flag: &str) -> Result<Option<T>> {
    text.as_deref().map(T::from_str).transpose().map_err(|error| error.within(flag))
}

#[derive(clap::Args)]
pub(crate) struct Replacing {
    /// Replace another run's model or checkpoint in the output folder
    #[arg(long)]
    overwrite: bool,
}

impl Replacing {
    pub(crate) fn destination(&self, folder: PathBuf) -> Destination {
        Destination::new(folder).with_overwrite(self.overwrite)
    }
}
