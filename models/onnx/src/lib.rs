//! Loads an ONNX file as a sinew [`Model`], which runs and trains like any other, and exports models to ONNX.
//!
//! ```no_run
//! use sinew_onnx::{DType, Tensor, cpu};
//!
//! let model = sinew_onnx::load("mobilenet.onnx", cpu())?;
//! let images = Tensor::zeros([1, 3, 224, 224], DType::F32, cpu())?;
//! let logits: Tensor = model.predict(&images)?;
//! # Ok::<(), sinew_onnx::Error>(())
//! ```
//!
//! | The model takes | and gives |
//! |---|---|
//! | a map from the inputs' names to tensors | a map from the outputs' names to tensors |
//! | a tensor, or a tuple in the graph's order | a tensor, or with several outputs a tuple in the graph's order |
//!
//! The nodes run as ordinary ops, so `grad`, `vmap` and `jit` apply, and the weights are the model's parameters. An op,
//! an attribute or a dtype that is not supported is an error when the file is loaded, and [`inspect`] lists them all.
//!
//! This crate never reads a file outside the model's folder, and needs no C++ library.
#![forbid(unsafe_code)]

mod attributes;
mod dtype;
mod export;
mod import;
mod layer;
mod ops;
mod passes;
mod plan;
mod port;
mod proto;
mod run;
mod summary;

use std::path::Path;

#[doc(no_inline)]
pub use sinew_layers::{DType, Device, Error, Model, Result, Tensor, cpu};

pub use self::export::Export;
use self::import::Imported;
pub use self::layer::Graph;
pub use self::port::{Dim, Port};
pub use self::summary::Summary;

/// The model in an ONNX file, with the weights that it keeps in other files of its folder.
pub fn load(path: impl AsRef<Path>, device: Device) -> Result<Model> {
    let path = path.as_ref();
    read(path)?.into_model(device).map_err(|error| error.within(path.display()))
}

/// The model in the bytes of an ONNX file that holds all its weights.
pub fn from_bytes(bytes: impl Into<Vec<u8>>, device: Device) -> Result<Model> {
    Imported::new(bytes.into().into(), None)?.into_model(device)
}

/// The inputs, outputs and ops of an ONNX file, and all in it that is not supported.
pub fn inspect(path: impl AsRef<Path>) -> Result<Summary> {
    Ok(read(path.as_ref())?.summary)
}

fn read(path: &Path) -> Result<Imported> {
    sinew_files::expect_regular(path)?;
    let bytes = std::fs::read(path).map_err(|error| Error::io(path, error))?;
    Imported::new(bytes.into(), Some(path)).map_err(|error| error.within(path.display()))
}
