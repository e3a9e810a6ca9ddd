//! Loads the encoders of Hugging Face's [transformers](https://github.com/huggingface/transformers) and
//! [sentence-transformers](https://sbert.net) as ordinary sinew models, with their heads and tokenizers: BERT,
//! DistilBERT, RoBERTa, XLM-R, MPNet and ModernBERT. The feature `images` adds ViT and DINOv2, with their image
//! processors. The feature `generation` adds the language models GPT-2, Llama, Qwen2 and Qwen3, with chat templates.
//! The feature `speech` adds Whisper.
//!
//! ```
//! use sinew_transformers::{Hub, Result, TextModel, cpu};
//!
//! /// How alike two texts are. `source` is a folder, or a name such as `hf:sentence-transformers/all-MiniLM-L6-v2`.
//! fn similarity(source: &str, texts: [&str; 2]) -> Result<f32> {
//!     let encoder = TextModel::load(source, &Hub::from_env(), cpu())?;
//!     let vectors = encoder.predict(texts)?;
//!     Ok(vectors[0].values.iter().zip(&vectors[1].values).map(|(a, b)| a * b).sum())
//! }
//!
//! // What cannot be loaded is an error that names the file.
//! let error = similarity("no-such-folder", ["A cat sleeps.", "A kitten naps."]).unwrap_err();
//! assert!(error.to_string().contains("no-such-folder"));
//! ```
//!
//! An [`Encoder`] is such a model with a new head, for fine-tuning, and writes the result as a folder that Python loads.
//! `sinew-tasks` trains them on files, and turns their outputs into classes, scores and entities.
//!
//! This crate never runs code from a model's folder, so it reads no pickles. It never pads a batch. It uses the network
//! only for an `hf:` source that isn't in the cache yet.
#![forbid(unsafe_code)]
#![cfg_attr(docsrs, feature(doc_cfg))]

mod activation;
mod architectures;
mod blueprint;
mod encoder;
mod export;
mod folder;
#[cfg(feature = "generation")]
mod generation;
mod head;
#[cfg(feature = "images")]
mod image;
mod layers;
mod pretrained;
mod processor;
mod quantize;
mod sections;
mod sentence;
#[cfg(feature = "speech")]
mod speech;
mod text;
mod tokenizer;
mod weights;

pub use encoder::{Encoder, register};
#[cfg(feature = "generation")]
pub use generation::{
    BatchGeneration, Completion, Decoder, Generation, GenerationOptions, LanguageModel, Message, PromptCache, Stop,
    Targets,
};
pub use head::{Head, NewHead};
#[cfg(feature = "images")]
pub use image::ImageModel;
pub use pretrained::Pretrained;
pub use processor::TextProcessor;
pub use quantize::Weights;
#[cfg(feature = "speech")]
#[doc(no_inline)]
pub use sinew_data::audio::Recording;
#[cfg(feature = "images")]
#[doc(no_inline)]
pub use sinew_data::images::{Picture, Preprocessing};
#[doc(no_inline)]
pub use sinew_hub::Hub;
#[doc(no_inline)]
pub use sinew_registry::{
    self as registry, Error, ErrorKind, Result,
    prelude::{Device, Model, Tensor, cpu},
};
#[cfg(feature = "speech")]
pub use speech::{Segment, SpeechModel, Transcript, TranscriptionOptions};
pub use text::{Prediction, TextModel};
pub use tokenizer::{Text, Tokenizer, Tokens, Word};
