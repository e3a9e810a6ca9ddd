//! Quantized tensors, and convolutions and products that really compute in int8.
//!
//! ```
//! use sinew_ops_core::Tensor;
//! use sinew_ops_cpu::cpu;
//! use sinew_quant::{Epilogue, Float, QDType, Quantization, quantize, quantized_linear};
//!
//! let x = Tensor::new([[0.5f32, 2.0]], cpu())?;
//! let weight = Tensor::new([[1.0f32, -1.0], [0.2, 0.4]], cpu())?;
//!
//! let x = quantize(&x, &Quantization::covering(QDType::QUInt8, 0.0, 2.0)?)?;
//! let weight = quantize(&weight, &Quantization::for_weight(&weight)?)?;
//! let y = quantized_linear(&x, &weight, Epilogue::new(), Float)?;
//! assert_eq!(format!("{y:.1}"), "[[-1.5, 0.9]]");
//! # Ok::<(), sinew_ops_core::Error>(())
//! ```
//!
//! Sums are exact, halves round to even, and values out of range saturate. No result ever depends on the instruction
//! set or the number of threads. Integers never have derivatives: train through [`fake_quant`].
//!
//! The feature `layers` adds `Quantizer`, which converts a whole model, and `quantization_aware`. The feature `cuda`
//! adds kernels for the devices of `sinew-ops-cuda`, which give the same bytes.
//!
//! Unoptimised vector code is several hundred times slower, so put this in your `Cargo.toml`:
//!
//! ```toml
//! [profile.dev.package]
//! sinew-ops-cpu.opt-level = 3
//! sinew-quant.opt-level = 3
//! ```
#![deny(unsafe_code)]

#[cfg(feature = "cuda")]
#[allow(unsafe_code)]
mod cuda;
#[allow(unsafe_code)]
mod kernels;
#[cfg(feature = "layers")]
mod model;
mod ops;
mod order;
mod quantization;
mod tensor;

#[cfg(feature = "layers")]
pub use model::{Calibration, Calibrator, Quantizer, float_layers, quantization_aware};
pub use ops::conv::{Format, conv_bias_activation};
pub use ops::fake_quant::fake_quant;
pub use ops::finish::{Activation, Float, Output};
pub use ops::linear::quantized_linear;
pub use ops::product::{Epilogue, MAX_TERMS};
pub use ops::quantize::quantize;
pub use quantization::{QDType, Quantization};
pub use tensor::QTensor;
