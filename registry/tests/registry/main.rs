//! Tests of the public API.

mod config;
mod functions;
mod layers;
mod losses;
#[cfg(feature = "quant")]
mod quantized;
#[cfg(feature = "quant")]
mod reference;
mod saved;
