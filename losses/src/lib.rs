//! Losses: how far predictions are from their labels.
//!
//! ```
//! use sinew_losses::{Reduction, Tensor, cpu, cross_entropy};
//!
//! let logits = Tensor::new([[110.0f32, 0.0], [0.0, 0.0]], cpu())?;
//! let labels = Tensor::new([1, 0], cpu())?;
//! let losses = cross_entropy(&logits, &labels, Reduction::None)?;
//! assert_eq!(losses.to_vec::<f32>()?, [110.0, 2f32.ln()]);
//! # Ok::<(), sinew_losses::Error>(())
//! ```
//!
//! Each loss is an ordinary function of tensors, so every transform of `sinew-autodiff` applies to it. This crate knows
//! nothing of models or training, and it never broadcasts a label: `[n]` against `[n, 1]` is an error.
//!
//! # Shapes and dtypes
//!
//! `pred` has any float dtype, which is also that of the result. Except for the class ids of [`cross_entropy`], `label`
//! has the shape and the device of `pred`. It has its dtype too, or holds integers or booleans, or is `f32` beside half
//! precision. Anything else is an error. [`Reduction::Mean`] and [`Reduction::Sum`] give a scalar, and
//! [`Reduction::None`] gives the shape of `pred` unless the loss says otherwise. A loss that reads a NaN is NaN.
//!
//! The feature `cuda` adds kernels for NVIDIA GPUs, and the function `cuda` that opens one. Unoptimised kernels are
//! very slow, so put this in your `Cargo.toml`:
//!
//! ```toml
//! [profile.dev.package]
//! sinew-ops-cpu = { opt-level = 3, debug = false }
//! sinew-losses = { opt-level = 3, debug = false }
//! ```

#![deny(unsafe_code)]
#![cfg_attr(docsrs, feature(doc_cfg))]

mod binary;
mod checks;
mod cross_entropy;
mod hinge;
mod reduction;
mod regression;

pub use binary::{binary_cross_entropy, binary_cross_entropy_with_logits, sigmoid_focal_loss};
pub use cross_entropy::{CrossEntropy, cross_entropy};
pub use hinge::{Norm, hinge_loss};
pub use reduction::Reduction;
pub use regression::{l1_loss, mse_loss, smooth_l1_loss};
#[cfg(feature = "cuda")]
#[doc(no_inline)]
pub use sinew_ops_cuda::cuda;
#[doc(no_inline)]
pub use {
    sinew_ops_core::{self as ops, DType, Device, Error, ErrorKind, Result, Tensor, ndarray},
    sinew_ops_cpu::cpu,
};
