//! The vision ops, through their public API.

mod any_input;
mod boxes;
#[cfg(feature = "cuda")]
mod cuda;
mod errors;
mod naive;
mod regions;
mod resize;
