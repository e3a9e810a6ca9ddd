//! Tests of the public API.

mod config;
#[cfg(feature = "cuda")]
mod cuda;
mod functions;
mod layers;
mod lora;
mod losses;
mod memory;
mod optimizers;
#[cfg(feature = "quant")]
mod quantized;
#[cfg(feature = "quant")]
mod reference;
mod saved;
