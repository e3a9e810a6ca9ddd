//! One file for each subcommand.

pub(crate) mod completions;
pub(crate) mod eval;
pub(crate) mod init;
pub(crate) mod inspect;
pub(crate) mod predict;
mod predict_images;
mod predict_spacy;
pub(crate) mod quantize;
pub(crate) mod train;
