//! Element-wise programs. Each becomes C++, and runs as one kernel, alone or inside a reduction.
//!
//! Sizes, strides and numbers are arguments, so a program is compiled only a few times however it is used.

mod code;
mod map;
mod reduce;
mod walk;

pub(super) use map::{assign, map, map_in_place};
pub(super) use reduce::{map_reduce, reduce};
pub(super) use walk::{Place, Walk, bits};
