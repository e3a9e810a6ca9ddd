//! The tensor type of sinew, with the shape and derivative rules of its ops.

mod error;

pub use error::{Error, ErrorKind, Result};
