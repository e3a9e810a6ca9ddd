//! CPU kernels. They see both 8-bit dtypes as unsigned bytes, and images as channels last.

mod blocks;
mod bytes;
mod dot;
mod dynamic;
mod elementwise;
mod finisher;
mod half;
mod parts;
mod pool;
mod product;
mod streams;

pub(crate) use blocks::{block_linears, round_weight};
pub(crate) use dynamic::dynamic_linears;
pub(crate) use elementwise::{quantize, rescale};
pub(crate) use half::{bf16_linears, half_linears};
pub(crate) use parts::Projection;
pub(crate) use pool::pool;
pub(crate) use product::product;
