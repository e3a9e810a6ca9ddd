//! One file for each subcommand.

pub(crate) mod completions;
pub(crate) mod eval;
pub(crate) mod export;
pub(crate) mod generate;
pub(crate) mod init;
pub(crate) mod inspect;
pub(crate) mod predict;
pub(crate) mod quantize;
pub(crate) mod train;
mod transcribe;
