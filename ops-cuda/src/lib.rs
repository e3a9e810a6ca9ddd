//! NVIDIA GPUs as devices for sinew's tensors.
//!
//! Building needs no CUDA toolkit, and a program starts without a GPU: the driver and libraries are loaded when they
//! are first needed. This crate never computes on the host, and never waits for the card unless a tensor is read.
//!
//! ```
//! use sinew_ops_cuda::Tensor;
//!
//! let device = sinew_ops_cuda::cuda(0).unwrap_or_else(|why| {
//!     eprintln!("{why}");
//!     sinew_ops_cpu::cpu()
//! });
//! let x = Tensor::new([[1.0f32, 2.0], [3.0, 4.0]], device)?;
//! assert_eq!(x.matmul(&x)?.sum(..)?.item::<f32>()?, 54.0);
//! # Ok::<(), sinew_ops_cuda::Error>(())
//! ```
//!
//! To give an op of your own a kernel, see [`toolkit`].

mod allocator;
mod backend;
mod compiler;
mod driver;
mod event;
mod kernels;
mod library;
mod nccl;
mod open;
mod precision;
mod replay;
mod staging;
pub mod toolkit;
mod transfer;
mod versions;

pub use backend::{Cuda, Usage};
// For `sinew-train`, which is how users reach it.
#[doc(hidden)]
pub use nccl::Nccl;
pub use open::{cuda, device_count};
pub use precision::allow_tf32;
#[doc(no_inline)]
pub use sinew_ops_core::{self as ops, DType, Device, Error, Keep, Key, Result, Tensor};
