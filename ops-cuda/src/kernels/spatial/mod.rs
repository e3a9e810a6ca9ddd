//! The kernels of models that read images.

pub(super) mod batch_norm;
pub(super) mod conv;
mod cudnn;
mod format;
pub(super) mod pool;

pub(crate) use cudnn::{Convolutions, version as cudnn_version};
