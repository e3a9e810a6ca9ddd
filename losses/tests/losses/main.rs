//! The losses, through their public API.

mod errors;
mod extremes;
mod transforms;
mod values;
