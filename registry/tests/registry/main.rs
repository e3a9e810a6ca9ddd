//! Tests of the public API.

mod config;
mod functions;
mod layers;
mod losses;
mod reference;
mod saved;
