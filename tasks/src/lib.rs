//! Takes raw rows, texts and images to answers, for every model that the `sinew` command trains or runs.
//!
//! A [`Pipeline`] is a model with all that it learnt about its input, such as the columns and their scaling. A
//! [`Training`] makes one from a config, as `sinew train` does:
//!
//! ```
//! use sinew_tasks::{Destination, Environment, Pipeline, Settings, Training};
//!
//! # let folder = tempfile::tempdir().unwrap();
//! # std::env::set_current_dir(&folder).unwrap();
//! # let row = |i: usize| format!("{},{},{}\n", 3000 + i % 2 * 9000 + i * 10, i % 7, ["cat", "dog"][i % 2]);
//! # std::fs::write("pets.csv", format!("grams,age,label\n{}", (0..40).map(row).collect::<String>())).unwrap();
//! let config = r#"
//! [data]
//! train = "pets.csv"
//! standardize = true
//!
//! [model]
//! @layers = "Softmax.v2"
//! "#;
//! let settings = Settings::new(config.parse()?, &Environment::new())?;
//! Training::new(settings, Destination::new("pets"))?.fit()?;
//!
//! let pets = Pipeline::open("pets")?;
//! assert_eq!(pets.classify([("grams", 12_400.0), ("age", 3.0)])?.label, "dog");
//! # Ok::<(), sinew_tasks::Error>(())
//! ```
//!
//! A [`Task`] is what joins a kind of data to a model. One of your own needs no change to this crate.
//!
//! | Feature | Adds |
//! |---|---|
//! | `generation` (default) | language models, with their chat templates |
//! | `images` (default) | classifying images, and timm's models |
//! | `onnx` (default) | running ONNX files, and exporting to ONNX |
//! | `spacy` (default) | spaCy's pipelines |
//! | `speech` (default) | transcribing recordings with Whisper; its decoder of audio files is under the MPL 2.0 |
//! | `transformers` (default) | running, fine-tuning and exporting Hugging Face's encoders of texts and, with `images`, ViT and DINOv2 |
//!
//! This crate never prints. Its few warnings go to the `log` crate.
#![forbid(unsafe_code)]
#![cfg_attr(docsrs, feature(doc_cfg))]

mod answer;
mod builtin;
mod destination;
mod entities;
mod environment;
#[cfg(feature = "generation")]
pub mod generation;
#[cfg(feature = "onnx")]
pub mod onnx;
mod output;
mod pipeline;
mod score;
mod settings;
mod task;
mod training;
#[cfg(feature = "transformers")]
mod transformers;

pub use answer::{Answer, Class, Ranking, Tagged, printable};
pub use destination::Destination;
pub use entities::{Entities, Entity};
pub use environment::Environment;
pub use output::Output;
#[cfg(any(feature = "onnx", feature = "transformers"))]
pub use pipeline::ExportFormat;
#[cfg(feature = "spacy")]
pub use pipeline::spacy::DocumentRecord;
pub use pipeline::{Answers, Comparison, Pipeline};
pub use score::{ClassScore, Outcomes, Score};
pub use settings::Settings;
#[doc(no_inline)]
pub use sinew_data::{self as data, Cell, Example, Input, ReadOptions, Source};
#[doc(no_inline)]
pub use sinew_hub::Hub;
#[doc(no_inline)]
pub use sinew_registry::{self as registry, Error, ErrorKind, Result};
#[cfg(feature = "transformers")]
#[doc(no_inline)]
pub use sinew_transformers::Weights;
#[cfg(feature = "speech")]
#[doc(no_inline)]
pub use sinew_transformers::{Recording, Segment, Transcript, TranscriptionOptions};
pub use task::Task;
pub use training::{CrossValidation, Trained, Training};
#[cfg(feature = "transformers")]
pub use transformers::{Classified, Embedding, Ranked, Scored};
