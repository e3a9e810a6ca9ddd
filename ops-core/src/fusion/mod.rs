//! Running several ops as one kernel.
//!
//! A matmul or a convolution can scale, add to and activate each result before it stores it, which saves those passes
//! over memory. These steps are its [`Epilogue`].
//!
//! ```
//! use sinew_ops_core::Tensor;
//! use sinew_ops_core::fusion::{Activation, Epilogue};
//!
//! let x = Tensor::new([[1.0f32, -3.0]], sinew_ops_cpu::cpu())?;
//! let weight = Tensor::new([[2.0f32, 0.0], [0.0, 2.0]], x.device())?;
//! let y = x.linear_with(&weight, Epilogue::new().residual(&x).activation(Activation::Relu))?;
//! assert_eq!(y.to_vec::<f32>()?, [3.0, 0.0]);
//! # Ok::<(), sinew_ops_core::Error>(())
//! ```
//!
//! `jit` and chains of layers fill in epilogues by themselves, by the patterns of [`Role::fuse`].

pub(crate) mod attention;
mod epilogue;
mod patterns;
pub(crate) mod rules;
pub(crate) mod terms;

pub use self::epilogue::Epilogue;
pub use self::patterns::Role;
pub use crate::ops::activations::Activation;
