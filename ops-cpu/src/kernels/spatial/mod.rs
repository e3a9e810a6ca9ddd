//! Kernels over `f32` images. They compute channels last, with vectors along the channels.

pub(super) mod batch_norm;
pub(super) mod conv;
mod images;
pub(super) mod pool;
