//! Tests of the public API.

mod config;
mod functions;
mod layers;
mod reference;
