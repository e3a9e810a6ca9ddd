//! From PTX text to kernels that the machine can run.

mod builder;
mod decoder;
mod kernel;
mod module;
mod parser;
mod syntax;
mod tokens;
mod types;

pub(crate) use decoder::{Decoder, Location};
pub(crate) use kernel::{Action, Kernel, Region, Register};
pub(crate) use module::Module;
pub(crate) use syntax::{Operand, Space};
pub(crate) use types::{Kind, Type};

/// The error is a message for the person who wrote the kernel.
pub(crate) type Parsed<T = ()> = Result<T, String>;
