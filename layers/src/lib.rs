//! Thinc's layers and combinators: small parts that infer their widths and compose into a [`Model`].
//!
//! ```
//! use sinew_layers::{Init, Tensor, chain, cpu, relu, softmax};
//!
//! let x = Tensor::new([[0.0f32, 0.0], [0.0, 1.0], [1.0, 0.0], [1.0, 1.0]], cpu())?;
//! let y = Tensor::new([[1.0f32, 0.0], [0.0, 1.0], [0.0, 1.0], [1.0, 0.0]], cpu())?;
//! let mut model = chain((relu(16), softmax(None)));
//! model.initialize(Init::new().input(&x).output(&y))?;
//!
//! let mut descend = |_, weights: &mut Tensor, gradient: &Tensor| weights.add_in_place(&(gradient * -0.5)?);
//! for _ in 0..300 {
//!     let (guess, backprop) = model.begin_update::<Tensor>(&x)?;
//!     backprop.accumulate((guess - &y)?)?;
//!     model.finish_update(&mut descend)?;
//! }
//! assert_eq!(model.predict::<Tensor>(&x)?.argmax(1)?.to_vec::<i64>()?, [0, 1, 1, 0]);
//! # Ok::<(), sinew_layers::Error>(())
//! ```
//!
//! [`Layer`] shows how to add your own. [`ops`] and [`autodiff`] are the crates of tensors and of transforms, so this
//! one can be your only dependency; `sinew-train` adds optimizers and a training loop.
//!
//! This crate never writes a backward pass: a [`Layer`] says what it computes, and its gradient follows from the ops.
//! It keeps no global state, so the seed alone decides the parameters and the dropout.
#![forbid(unsafe_code)]

mod attr;
mod cache;
mod combinators;
mod context;
mod fusion;
mod init;
mod initializer;
mod layer;
mod layers;
mod mode;
mod model;
mod pass;
mod pattern;
mod saved;
mod setting;
mod value;

#[doc(no_inline)]
pub use {
    sinew_autodiff as autodiff,
    sinew_files::Archive,
    sinew_ops_core as ops,
    sinew_ops_core::fusion::{Activation, Epilogue, Role},
    sinew_ops_core::spatial::{Pair, PoolOptions},
    sinew_ops_core::{DType, Device, Error, ErrorKind, Key, Padded, Ragged, Result, Tensor},
    sinew_ops_cpu::cpu,
};

pub use self::attr::{Attr, AttrKey, FromAttr};
pub use self::cache::Cache;
pub use self::combinators::*;
pub use self::context::Context;
pub use self::fusion::Tail;
pub use self::init::Init;
pub use self::initializer::Initializer;
pub use self::layer::{FinalActivation, Layer};
pub use self::layers::*;
pub use self::mode::Mode;
pub use self::model::{Backprop, Lora, Model, ShapeRule, UpdateRule};
pub use self::pass::Pass;
pub use self::pattern::PathPattern;
pub use self::saved::LoadReport;
pub use self::value::{FromValue, Quantized, Value};

/// The types of the built-in layers, for [`Model::downcast`], which tells them from other layers of the same name.
pub mod kinds {
    pub use crate::combinators::add::Add;
    pub use crate::combinators::chain::Chain;
    pub use crate::combinators::residual::Residual;
    pub use crate::layers::activation::Activate;
    pub use crate::layers::dense::Dense;
    pub use crate::layers::dropout::Dropout;
    pub use crate::layers::maxout::Maxout;
    pub use crate::layers::softmax::Softmax;
    pub use crate::layers::spatial::batch_norm::BatchNorm;
    pub use crate::layers::spatial::conv::Conv;
    pub use crate::layers::spatial::pool::Pool;
}
