//! Gets the files of a model on the [Hugging Face hub](https://huggingface.co), all from one commit. It shares the
//! cache and the environment variables of Python's `huggingface_hub`.
//!
//! ```
//! use std::path::PathBuf;
//!
//! use sinew_hub::{Hub, Result};
//!
//! /// `source` is a folder, or a name such as `hf:sentence-transformers/all-MiniLM-L6-v2`.
//! fn files_of(source: &str) -> Result<Vec<PathBuf>> {
//!     let repository = Hub::from_env().open(source)?;
//!     let mut files = vec![repository.get("config.json")?];
//!     files.extend(repository.get_optional("1_Pooling/config.json")?);
//!     files.extend(repository.safetensors("model.safetensors")?);
//!     Ok(files)
//! }
//!
//! // A name that could lead out of the cache is refused before anything is sent.
//! assert!(files_of("hf:../model").is_err());
//! ```
//!
//! A download that fails is retried, and resumes where it stopped. What the cache has is used without asking the
//! server, and so is the knowledge that an optional file is absent.
//!
//! HTTPS needs no C compiler. It runs on x86-64 since about 2015, and on AArch64 with the cryptography extension, which a
//! Raspberry Pi 4 lacks. On other processors, turn on the feature `ring`.
//!
//! This crate never uploads, never runs what it downloads, and never sends the token anywhere but to the hub's own
//! scheme, host and port.
#![forbid(unsafe_code)]

mod cache;
mod download;
mod environment;
mod http;
mod hub;
mod names;
mod progress;
mod remote;
mod repository;
mod shards;

pub use hub::Hub;
pub use progress::Progress;
pub use repository::Repository;
#[doc(no_inline)]
pub use sinew_ops_core::{Error, ErrorKind, Result};
