//! The tensor type of sinew, with the shape and derivative rules of its ops.
//!
//! This crate never computes on elements: a [`Device`] from `sinew-ops-cpu` does. It has no `unsafe` code.
//!
//! ```
//! use sinew_ops_core::{Keep, Tensor};
//! use sinew_ops_cpu::cpu;
//!
//! let x = Tensor::new([[1.0f32, 3.0], [2.0, 6.0]], cpu())?;
//! let centred = (&x - x.mean(Keep(-1)))?;
//! assert_eq!((centred * 2.0)?.to_string(), "[[-2, 2],\n [-4, 4]]");
//! # Ok::<(), sinew_ops_core::Error>(())
//! ```
//!
//! Ops are methods of [`Tensor`]. To add one, write an [`elementwise::Formula`] or an [`extend::Primitive`].
#![forbid(unsafe_code)]

mod apply;
mod attention;
mod axis;
mod backward;
mod device;
mod dtype;
pub mod elementwise;
mod error;
pub mod extend;
pub mod fusion;
#[doc(hidden)]
pub mod internal;
mod layout;
mod memo;
mod meta;
mod ops;
mod primitive;
mod scalar;
pub mod sequence;
pub mod spatial;
mod storage;
mod suggest;
mod tape;
mod tensor;
mod trace;
mod validated;
mod wide_vjp;
mod widen;

pub use attention::AttentionOptions;
pub use axis::{Axes, Index, Keep};
pub use device::Device;
pub use dtype::{DType, Element};
pub use error::{Error, ErrorKind, Result};
pub use half::{bf16, f16};
pub use ndarray;
pub use ops::random::Key;
pub use ops::rotary::rotary_frequencies;
pub use scalar::{Operand, Scalar};
pub use sequence::{Lengths, Padded, Ragged};
pub use suggest::did_you_mean;
pub use tensor::{Literal, Tensor};
