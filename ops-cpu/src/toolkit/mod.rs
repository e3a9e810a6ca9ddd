//! What CPU kernels are written with: instruction-set dispatch, vector math, matmul, threads and pooled buffers.
//!
//! Write the vector code once, generic over [`Simd`] and marked `#[inline(always)]`. Split the work first, and
//! [`vectorize!`](crate::vectorize) inside each task, since a closure that crosses threads loses the instruction set:
//!
//! ```
//! use sinew_ops_cpu::toolkit::{Buffer, Simd, for_each_chunk, map_vectors, math, rows_per_task};
//! use sinew_ops_cpu::vectorize;
//!
//! #[inline(always)]
//! fn bell<S: Simd>(simd: S, x: &[f32], y: &mut [f32]) {
//!     map_vectors(simd, x, y, #[inline(always)] |x| math::exp(simd, -(x * x)));
//! }
//!
//! let x = vec![0.0; 100_000];
//! let mut y = Buffer::<f32>::new(x.len())?;
//! for_each_chunk(&mut y, rows_per_task(1), |start, y| vectorize!(simd => bell(simd, &x[start..][..y.len()], y)));
//! assert_eq!(y.into_tensor([x.len()])?.sum(..)?.item::<f32>()?, 100_000.0);
//! # Ok::<(), sinew_ops_core::Error>(())
//! ```
//!
//! To get the same bits at any thread count, let sizes alone decide where a sum is split.

pub mod activation;
mod buffer;
mod derived;
pub(crate) mod dots;
pub(crate) mod exponentials;
pub mod gemm;
pub(crate) mod half;
pub(crate) mod isa;
pub mod math;
mod memcheck;
mod pace;
pub(crate) mod pool;
mod positions;
mod scratch;
mod streaming;
pub(crate) mod strided;
pub(crate) mod tasks;
pub(crate) mod transpose;
pub(crate) mod vectors;
mod workers;

pub use buffer::Buffer;
pub use derived::{derived_on_reuse, release_pages};
pub use fearless_simd::prelude::*;
pub(crate) use isa::Isa;
pub use positions::positions;
pub(crate) use scratch::Scratch;
pub use streaming::{read_ahead, start_streaming};
pub(crate) use tasks::try_for_each;
pub use tasks::{for_each, for_each_chunk, for_each_index, rows_per_task};
pub(crate) use transpose::transpose;
pub(crate) use vectors::{CACHE_LINE, prefetch, prefetch_all, prefetch_near, prefetch_to_write};
pub use vectors::{for_vectors, lanes, load, map_vectors, splat, store, sum_vectors};
