//! The ops against plain loops, on whichever instruction set `SINEW_ISA` allows.

#[cfg(feature = "layers")]
mod aware;
mod elementwise;
mod errors;
mod megengine;
#[cfg(feature = "layers")]
mod model;
mod pool;
mod product;
mod reference;
