//! Quantized tensors, and convolutions and products that really compute in int8.
//!
//! ```
//! use sinew_quant::{Epilogue, Float, QDType, Quantization, Tensor, cpu, quantize, quantized_linear};
//!
//! let x = Tensor::new([[0.5f32, 2.0]], cpu())?;
//! let weight = Tensor::new([[1.0f32, -1.0], [0.2, 0.4]], cpu())?;
//!
//! let x = quantize(&x, &Quantization::covering(QDType::QUInt8, 0.0, 2.0)?)?;
//! let weight = quantize(&weight, &Quantization::for_weight(&weight)?)?;
//! let y = quantized_linear(&x, &weight, Epilogue::new(), Float)?;
//! assert_eq!(format!("{y:.1}"), "[[-1.5, 0.9]]");
//! # Ok::<(), sinew_quant::Error>(())
//! ```
//!
//! Sums are exact, halves round to even, and values out of range saturate. No integer ever depends on the instruction
//! set or the number of threads. Integers never have derivatives: train through [`fake_quant`].
//!
//! Four products take and give floats, and need no calibration. [`dynamic_linear`] rounds each row of its input as it
//! comes, [`block_linear`] rounds it in blocks for a weight of 8 or 4 bits, [`half_linear`] reads a weight of 16, and
//! [`bf16_linear`] rounds its input to 16 too. [`narrow_linears`] does any of them for several weights at once.
//!
//! The feature `layers` adds `Quantizer`, which converts a whole model, and `quantization_aware`. The feature `cuda`
//! adds kernels for NVIDIA GPUs, which give the same bytes, and the function `cuda` that opens one.
//!
//! Unoptimised vector code is several hundred times slower, so put this in your `Cargo.toml`:
//!
//! ```toml
//! [profile.dev.package]
//! sinew-ops-cpu = { opt-level = 3, debug = false }
//! sinew-quant = { opt-level = 3, debug = false }
//! ```
#![deny(unsafe_code)]
#![cfg_attr(docsrs, feature(doc_cfg))]

mod block_weight;
#[cfg(feature = "cuda")]
#[allow(unsafe_code)]
mod cuda;
#[allow(unsafe_code)]
mod kernels;
#[cfg(feature = "layers")]
mod model;
mod operations;
mod order;
mod quantization;
mod tensor;

pub use block_weight::{Bits, BlockWeight};
#[cfg(feature = "layers")]
pub use model::{Calibration, Calibrator, Plan, Quantizer, float_layers, quantization_aware};
pub use operations::blocks::block_linear;
pub use operations::conv::{Format, conv_bias_activation};
pub use operations::dynamic::{dynamic_linear, dynamic_weight};
pub use operations::fake_quant::fake_quant;
pub use operations::finish::{Activation, Float, Output};
pub use operations::half::{bf16_linear, half_linear};
pub use operations::linear::quantized_linear;
pub use operations::linears::{NarrowWeight, narrow_linears};
pub use operations::product::Epilogue;
pub use operations::quantize::quantize;
pub use quantization::{QDType, Quantization};
#[cfg(feature = "layers")]
#[doc(no_inline)]
pub use sinew_layers::{Model, Value};
#[cfg(feature = "cuda")]
#[doc(no_inline)]
pub use sinew_ops_cuda::cuda;
pub use tensor::QTensor;
#[doc(no_inline)]
pub use {
    sinew_ops_core::spatial::{ConvOptions, Pair, PoolOptions},
    sinew_ops_core::{self as ops, DType, Device, Error, ErrorKind, Index, Result, Tensor, ndarray},
    sinew_ops_cpu::cpu,
};
