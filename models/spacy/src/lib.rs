//! Runs spaCy's trained pipelines without Python: the tokenizer, `tok2vec`, `tagger` and `ner`.
//!
//! ```
//! # let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/spacy/tiny");
//! // The folder that holds the pipeline's config.cfg, such as en_core_web_sm-3.8.0.
//! let pipeline = sinew_spacy::Pipeline::load(folder)?;
//! let document = pipeline.process("Ada doesn't live in Zürich.")?;
//! assert_eq!(document.words().collect::<Vec<_>>(), ["Ada", "does", "n't", "live", "in", "Zürich", "."]);
//! for entity in &document.entities {
//!     println!("{}: {}", entity.label, &document.text[entity.bytes.clone()]);
//! }
//! # Ok::<(), sinew_spacy::Error>(())
//! ```
//!
//! This crate never trains or writes a pipeline, and never runs code from its folder. The symbol numbers and base
//! norms in `data/tables.json` are spaCy's (MIT licence; ExplosionAI GmbH, spaCy GmbH, Matthew Honnibal).
#![forbid(unsafe_code)]

mod architectures;
mod components;
mod document;
mod msgpack;
mod ner;
mod part;
mod pattern;
mod pipeline;
mod tagger;
mod tokenizer;
mod vocabulary;

pub use architectures::{Architecture, register};
pub use document::{Document, Entity, Token};
pub use pipeline::{MAX_CHARS, Pipeline};
#[doc(no_inline)]
pub use {
    sinew_layers::Model,
    sinew_registry::{self as registry, Error, ErrorKind, Registry, Result},
};
