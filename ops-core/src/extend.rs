//! What it takes to add an op: describe it as a [`Primitive`], and run it with [`apply`].
//!
//! An op that is element-wise needs only a [`Formula`](crate::elementwise::Formula).

pub use crate::apply::{apply, apply_in_place, apply_one};
pub use crate::axis::resolve_axis;
pub use crate::meta::{MAX_ELEMENTS, Meta, Shape, broadcast_shapes};
pub use crate::primitive::{Call, Derivatives, DynPrimitive, Primitive, Recorded, arity, map_all};
