//! The ops against plain loops, on whichever instruction set `SINEW_ISA` allows.

mod elementwise;
mod errors;
mod megengine;
mod pool;
mod product;
mod reference;
