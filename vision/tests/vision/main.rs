//! The vision ops, through their public API.

mod boxes;
mod errors;
mod naive;
mod regions;
mod resize;
