//! What it takes to write a kernel: sources, launches, memory, and errors from the card.
//!
//! A kernel is CUDA C++ that may include `"sinew.cuh"` and [one header](Source::with_header) of its own, but none of
//! the CUDA toolkit. It is compiled when it is first used.
//!
//! ```
//! use sinew_ops_core::{Result, Tensor};
//! use sinew_ops_cuda::toolkit::{Grid, Source};
//! use sinew_ops_cuda::{Cuda, launch};
//!
//! static SOURCE: Source = Source::new("reverse.cu", r#"
//!     #include "sinew.cuh"
//!     template <typename T> __global__ void reverse(T* y, const T* x, i64 count) {
//!         FOR_EACH(i, count) y[i] = x[count - 1 - i];
//!     }"#);
//!
//! // The body of a `Primitive::kernel`.
//! fn reverse(x: &Tensor) -> Result<Option<Vec<Tensor>>> {
//!     let Some(gpu) = Cuda::of(x.device()) else { return Ok(None) };
//!     let (x, y) = (x.contiguous()?, gpu.empty(x.meta())?);
//!     let kernel = gpu.kernel(&SOURCE, format_args!("reverse<{}>", x.dtype()))?;
//!     // SAFETY: both tensors hold `len` elements in a row, and `y` is new.
//!     unsafe { launch!(kernel, Grid::for_each(x.len()), &y, &x, x.len())? };
//!     Ok(Some(vec![y]))
//! }
//! # if let Ok(device) = sinew_ops_cuda::cuda(0) {
//! #     assert_eq!(reverse(&Tensor::new([1, 2, 3], device)?)?.unwrap()[0].to_vec::<i32>()?, [3, 2, 1]);
//! # }
//! # Ok::<(), sinew_ops_core::Error>(())
//! ```
//!
//! Under `jit` a kernel's launches may be recorded and replayed, so they must depend on nothing but its inputs.
//!
//! # `sinew.cuh`
#![doc = concat!("```cpp\n", include_str!("sinew.cuh"), "```")]

mod argument;
mod bounds;
mod derived;
pub(crate) mod faults;
mod grid;
mod kernel;
pub(crate) mod memory;
mod positions;

pub use argument::Argument;
pub use derived::derived;
pub use faults::{Describe, Fault, Faults};
pub use grid::{Grid, Teams};
pub use kernel::{Kernel, Source};

pub use crate::compiler::nvrtc::architectures;
