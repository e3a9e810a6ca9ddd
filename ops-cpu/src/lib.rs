//! CPU kernels for sinew's tensors, and the [`toolkit`] that other crates write theirs with.
//!
//! ```
//! use sinew_ops_cpu::{Tensor, cpu};
//!
//! let x = Tensor::new([[1.0f32, 2.0], [3.0, 4.0]], cpu())?;
//! assert_eq!(x.matmul(&x)?.to_vec::<f32>()?, [7.0, 10.0, 15.0, 22.0]);
//! # Ok::<(), sinew_ops_cpu::Error>(())
//! ```
//!
//! The instruction set is chosen when the program runs, so no `target-cpu` flag is needed. No result depends on the
//! number of threads. This crate never defines what an op means; `sinew-ops-core` does, and is
//! re-exported as [`ops`].
//!
//! | Variable | Effect |
//! |---|---|
//! | `SINEW_THREADS=N` | at most `N` threads compute, the caller's included; the default is one per core |
//! | `SINEW_ISA=avx512\|avx2-vnni\|avx2\|baseline` | the widest instruction set to use; on Arm, `baseline` is NEON without `sdot` |
//!
//! Unoptimised vector code is several hundred times slower, so put this in your `Cargo.toml`:
//!
//! ```toml
//! [profile.dev.package]
//! sinew-ops-cpu = { opt-level = 3, debug = false }
//! ```
//!
//! The `openblas` feature sends `matmul` and `linear` to the system's OpenBLAS. [`toolkit::math`] states the error
//! bounds of the elementary functions.

mod backend;
#[doc(hidden)]
pub mod internal;
mod kernels;
mod settings;
pub mod toolkit;

pub use backend::{Cpu, cpu};
pub use settings::{instruction_set, threads, with_threads};
#[doc(no_inline)]
pub use sinew_ops_core::{self as ops, DType, Device, Error, Keep, Key, Result, Tensor};
pub use toolkit::pool::release_buffers;
