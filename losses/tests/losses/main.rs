//! The losses, through their public API.

mod any_input;
mod errors;
mod extremes;
mod transforms;
mod values;
