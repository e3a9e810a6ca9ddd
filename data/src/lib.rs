//! Streams examples from tables, texts and images, as people and spreadsheets really save them.
//!
//! Open a [`Source`], and hand it to the reader for what the model takes:
//!
//! ```
//! # #[cfg(feature = "tables")] {
//! use sinew_data::table::{self, Target};
//! use sinew_data::{Classes, Input, Label, ReadOptions, Source};
//!
//! let csv = "grams;age;label\r\n4100,5;2;cat\r\n9000;3;dog\r\n";
//! let source = Source::from_reader("pets.csv", csv.as_bytes(), ReadOptions::default())?;
//! let (columns, rows) = table::read_training(source, Target::Class(&Classes::default()))?;
//! assert_eq!(columns.describe_label(), "column \"label\"");
//! assert_eq!(rows[0].input, Input::Row(vec![4100.5, 2.0]));
//! assert_eq!(rows[0].label, Some(Label::Class("cat".into())));
//! # }
//! # Ok::<(), sinew_data::Error>(())
//! ```
//!
//! | Feature | Module | Reads |
//! |---|---|---|
//! | `tables` (default) | `table` | CSV, JSON Lines and IDX |
//! | `text` (default) | `text` | plain text, CSV, JSON Lines, CoNLL and CoNLL-U |
//! | `images` | `images` | PNG, JPEG and folders of them |
//! | `audio` | `audio` | WAV, FLAC, MP3 and Ogg Vorbis, through symphonia, which is under the MPL 2.0 |
//!
//! This crate never guesses. What a file makes plain is read; what is ambiguous is an error that names both readings
//! and the [option](ReadOptions) that decides. It knows nothing of models, and has no kernels.
#![forbid(unsafe_code)]
#![cfg_attr(docsrs, feature(doc_cfg))]
// Readers share the plumbing of files, which has no use without them.
#![cfg_attr(not(all(feature = "tables", feature = "text")), allow(dead_code))]

#[cfg(feature = "audio")]
pub mod audio;
mod cell;
mod classes;
mod example;
mod fingerprint;
#[cfg(feature = "images")]
pub mod images;
mod json;
mod lines;
mod options;
mod scaling;
mod source;
pub mod split;
mod stream;
#[cfg(feature = "tables")]
pub mod table;
#[cfg(feature = "text")]
pub mod text;

pub use cell::Cell;
pub use classes::Classes;
pub use example::{Example, Input, Label, Origin};
pub use fingerprint::Fingerprint;
pub use options::{Column, Decimal, Encoding, Format, ReadOptions};
pub use scaling::Scaling;
#[doc(no_inline)]
pub use sinew_ops_core::{Error, ErrorKind, Result};
pub use source::Source;
pub use stream::Examples;
