//! The ops: their checks, and decompositions that give the kernels' bytes on any device.

pub(crate) mod blocks;
pub(crate) mod conv;
pub(crate) mod dynamic;
pub(crate) mod fake_quant;
pub(crate) mod finish;
pub(crate) mod half;
pub(crate) mod linear;
pub(crate) mod linears;
pub(crate) mod pool;
pub(crate) mod product;
pub(crate) mod quantize;
pub(crate) mod rescale;
