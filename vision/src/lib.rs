//! Ops on images and boxes: [`interpolate`], [`roi_align`], [`roi_pooling`], [`nms`], [`batched_nms`] and [`box_iou`].
//!
//! ```
//! use sinew_vision::{Resize, Tensor, cpu, interpolate};
//!
//! let image = Tensor::new([[[[0.0f32, 6.0]]]], cpu())?;
//! let wider = interpolate(&image, &Resize::size([1, 4]))?;
//! assert_eq!(wider.to_vec::<f32>()?, [0.0, 1.5, 4.5, 6.0]);
//! # Ok::<(), sinew_vision::Error>(())
//! ```
//!
//! The ops on boxes also take plain ndarray views, in [`array`](mod@array):
//!
//! ```
//! use sinew_vision::{array::nms, ndarray::array};
//!
//! let boxes = array![[0.0f32, 0.0, 10.0, 10.0], [1.0, 0.0, 11.0, 10.0], [50.0, 50.0, 60.0, 60.0]];
//! let scores = array![0.7, 0.9, 0.8];
//! assert_eq!(nms(boxes.view(), scores.view(), 0.5, None)?, [1, 2]);
//! # Ok::<(), sinew_vision::Error>(())
//! ```
//!
//! Images are `[n, c, h, w]` in any memory layout, pairs are `[height, width]`, and a box is `x1, y1, x2, y2`.
//! The transforms of `sinew-autodiff` apply to these ops, but this crate doesn't depend on it or on `sinew-layers`, and
//! it never reads an image file. No result depends on the number of threads. The feature `cuda` adds kernels for
//! NVIDIA GPUs, and the function `cuda` that opens one.
//!
//! Unoptimised kernels are very slow, so put this in your `Cargo.toml`:
//!
//! ```toml
//! [profile.dev.package]
//! sinew-ops-cpu = { opt-level = 3, debug = false }
//! sinew-vision = { opt-level = 3, debug = false }
//! ```

#![deny(unsafe_code)]
#![cfg_attr(docsrs, feature(doc_cfg))]

pub mod array;
mod boxes;
mod nms;
mod real;
mod regions;
mod resize;
mod taps;
mod tasks;

pub use boxes::box_iou;
pub use nms::{batched_nms, nms};
pub use regions::{Pooling, RoiAlign, RoiPooling, roi_align, roi_pooling};
pub use resize::{Interpolation, Resize, interpolate};
#[cfg(feature = "cuda")]
#[doc(no_inline)]
pub use sinew_ops_cuda::cuda;
#[doc(no_inline)]
pub use {
    sinew_ops_core::{self as ops, DType, Device, Element, Error, ErrorKind, Result, Tensor, ndarray, spatial::Pair},
    sinew_ops_cpu::cpu,
};

fn no_kernel(op: &'static str, device: Device) -> Error {
    Error::unsupported(op, format!("kernel on {device}; for CUDA, turn on the `cuda` feature of sinew-vision"))
}
