//! Builds models, optimizers and the rest from config files in Thinc's `.cfg` format, and saves and loads models as
//! folders. It re-exports the other sinew crates, with a [`prelude`], for those who want one dependency.
//!
//! ```
//! use sinew_registry::prelude::*;
//!
//! let config: Config = r#"
//! [model]
//! @layers = "Softmax.v2"
//!
//! [optimizer]
//! @optimizers = "SGD.v1"
//! learn_rate = 0.5
//! "#
//! .parse()?;
//! let registry = Registry::new();
//! let mut resolved = registry.resolve(&config)?;
//! let (mut model, optimizer): (Model, Optimizer) = (resolved.take("model")?, resolved.take("optimizer")?);
//!
//! let (x, y) = (Tensor::new([[-1.0f32], [1.0]], cpu())?, Tensor::new([0i64, 1], cpu())?);
//! model.initialize(Init::new().input(&x).output(&y))?;
//! Trainer::new(CategoricalCrossentropy::new(), optimizer).fit(&mut model, &(x.clone(), y), None)?;
//! assert_eq!(model.predict::<Tensor>(x)?.argmax(1)?.to_vec::<i64>()?, [0, 1]);
//! # Ok::<(), Error>(())
//! ```
//!
//! This crate never keeps global state: a [`Registry`] is a value, and a config can call only what is in it.
#![forbid(unsafe_code)]
#![cfg_attr(docsrs, feature(doc_cfg))]

mod argument;
mod builtin;
mod config;
mod device;
mod function;
#[cfg(feature = "quant")]
mod quantized;
mod reference;
mod registry;
mod resolve;
mod saved;
mod size;

pub use argument::{Argument, Registered, Serde};
pub use config::Config;
pub use device::device;
pub use function::{Call, Function, Parameter};
pub use registry::Registry;
pub use resolve::Resolved;
pub use saved::SavedModel;
pub use serde_json::{Value as Json, json};
pub use sinew_autodiff as autodiff;
pub use sinew_files as files;
pub use sinew_layers as layers;
pub use sinew_losses as losses;
pub use sinew_ops_core as ops;
pub use sinew_ops_core::{Error, ErrorKind, Result};
pub use sinew_ops_cpu as ops_cpu;
#[cfg(feature = "cuda")]
pub use sinew_ops_cuda as ops_cuda;
#[cfg(feature = "quant")]
pub use sinew_quant as quant;
pub use sinew_train as train;
pub use sinew_vision as vision;

use self::argument::Slot;
use self::ops::did_you_mean;

/// The names that most programs need. Layers stay in [`layers`], since theirs are common words.
pub mod prelude {
    pub use sinew_autodiff::{grad, jit, value_and_grad, vmap};
    pub use sinew_layers::{self as layers, Init, Initializer, Layer, Mode, Model, Pass, Value};
    pub use sinew_ops_core::{DType, Device, Error, Keep, Key, Ragged, Result, Tensor};
    pub use sinew_ops_cpu::cpu;
    pub use sinew_train::{CategoricalCrossentropy, Dataset, Loss, Optimizer, ParamGroup, Schedule, Trainer};

    pub use crate::{Config, Registry, SavedModel, register};
}
