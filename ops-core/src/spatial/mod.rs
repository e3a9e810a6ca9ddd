//! Convolution, pooling and batch normalization. The ops are methods of [`Tensor`](crate::Tensor); their options are here.
//!
//! ```
//! use sinew_ops_core::spatial::{ConvOptions, PoolOptions};
//! use sinew_ops_core::{DType, Tensor};
//! use sinew_ops_cpu::cpu;
//!
//! let images = Tensor::ones([8, 3, 32, 32], DType::F32, cpu())?;
//! let weight = Tensor::ones([16, 3, 3, 3], DType::F32, cpu())?;
//! let features = images.conv2d(&weight, None, ConvOptions::new().padding(1))?.max_pool2d(PoolOptions::new(2))?;
//! assert_eq!(features.shape(), [8, 16, 16, 16]);
//! # Ok::<(), sinew_ops_core::Error>(())
//! ```
//!
//! Images have the shape `[batch, channels, height, width]` and any layout. On the CPU the results lie channels last
//! in memory, which element-wise ops keep, so a network converts its input once.

pub(crate) mod batch_norm;
mod conv;
pub(crate) mod conv_rules;
mod options;
pub(crate) mod pool;

pub use batch_norm::Normalizer;
pub use options::{ConvOptions, MAX_STEP, Pair, PoolOptions};

#[doc(no_inline)]
pub use crate::fusion::Epilogue;
