//! Runs spaCy's trained pipelines without Python: tokens, sentences, tags, lemmas, dependencies, entities, categories
//! and word vectors.
//!
//! ```
//! # let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/spacy/tiny");
//! // The folder that holds the pipeline's config.cfg, such as en_core_web_sm-3.8.0.
//! let pipeline = sinew_spacy::Pipeline::load(folder)?;
//! let document = pipeline.process("Ada doesn't live in Zürich.")?;
//! assert_eq!(document.words().collect::<Vec<_>>(), ["Ada", "does", "n't", "live", "in", "Zürich", "."]);
//! for sentence in document.sentences() {
//!     for token in &document.tokens[sentence.tokens] {
//!         println!("{:?} {:?} {:?}", token.lemma, token.pos, token.dep);
//!     }
//! }
//! for entity in &document.entities {
//!     println!("{}: {}", entity.label, &document.text[entity.bytes.clone()]);
//! }
//! # Ok::<(), sinew_spacy::Error>(())
//! ```
//!
//! This crate never trains or writes a pipeline, and never runs code from its folder. The symbol numbers and word
//! lists in `data` are spaCy's (MIT licence; ExplosionAI GmbH, spaCy GmbH, Matthew Honnibal).
#![forbid(unsafe_code)]

mod architectures;
mod attribute;
mod batch;
mod components;
mod document;
mod encoder;
mod load;
mod matcher;
mod maxout;
mod msgpack;
mod pattern;
mod pipeline;
mod tokenizer;
mod transition;
mod vocabulary;

pub use architectures::{Architecture, register};
pub use document::{Category, Document, Entity, Sentence, Token};
pub use pipeline::{MAX_CHARS, Pipeline};
#[doc(no_inline)]
pub use {
    sinew_layers::Model,
    sinew_registry::{self as registry, Error, ErrorKind, Registry, Result},
};

/// Most keys here are hashes already, and std's hasher would take longer than the rest of a lookup.
type HashMap<K, V> = std::collections::HashMap<K, V, foldhash::fast::RandomState>;
type HashSet<T> = std::collections::HashSet<T, foldhash::fast::RandomState>;
