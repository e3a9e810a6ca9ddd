#![doc = include_str!("../README.md")]

mod driver;
mod ffi;
mod float;
mod instructions;
mod libraries;
mod machine;
mod memory;
mod ptx;
mod settings;
mod simd;
mod status;
#[cfg(test)]
mod tests;
