//! The tensor type of sinew, with the shape and derivative rules of its ops.
//!
//! This crate never computes on elements: a [`Device`] from `sinew-ops-cpu` does. It has no `unsafe` code.
//!
//! ```
//! use sinew_ops_core::{Keep, Tensor};
//! use sinew_ops_cpu::cpu;
//!
//! let x = Tensor::new([[1.0f32, 3.0], [2.0, 6.0]], cpu())?;
//! let centred = (&x - x.mean(Keep(-1)))?;
//! assert_eq!((centred * 2.0)?.to_string(), "[[-2, 2],\n [-4, 4]]");
//! # Ok::<(), sinew_ops_core::Error>(())
//! ```
//!
//! Ops are methods of [`Tensor`]. To add one, write an [`elementwise::Formula`] or an [`extend::Primitive`].
#![forbid(unsafe_code)]

mod apply;
mod axis;
mod backward;
mod device;
mod dtype;
pub mod elementwise;
mod error;
mod layout;
mod memo;
mod meta;
mod ops;
mod primitive;
mod scalar;
pub mod sequence;
pub mod spatial;
mod storage;
mod tape;
mod tensor;
mod trace;
mod widen;

pub use axis::{Axes, Index, Keep};
pub use device::Device;
pub use dtype::{DType, Element};
pub use error::{Error, ErrorKind, Result};
pub use half::{bf16, f16};
pub use ndarray;
pub use ops::random::Key;
pub use scalar::{Operand, Scalar};
pub use sequence::{Lengths, Padded, Ragged};
pub use tensor::{Literal, Tensor};

/// What it takes to add an op, a device or a transform.
pub mod extend {
    pub use crate::apply::{apply, apply_in_place, apply_one};
    pub use crate::axis::resolve_axis;
    pub use crate::device::{Backend, Replay, Routine};
    pub use crate::dtype::{Slice, SliceMut};
    pub use crate::layout::Layout;
    pub use crate::memo::Attachments;
    pub use crate::meta::{MAX_ELEMENTS, Meta, Shape, broadcast_shapes};
    pub use crate::primitive::{Call, Derivatives, DynPrimitive, Primitive, arity, map_all};
    pub use crate::storage::{Memory, Storage, Stored};
    pub use crate::tape::{Recorder, Tape};
    pub use crate::trace::{Scope, Trace, Tracer};
    pub use crate::widen::decompose;
}

/// The standard primitives, for backends to give kernels to and for compilers to rewrite.
pub mod primitives {
    pub use crate::elementwise::map::Map;
    pub use crate::ops::arg_reduce::ArgReduce;
    pub use crate::ops::compact::Compact;
    pub use crate::ops::concat::Concat;
    pub use crate::ops::cumsum::Cumsum;
    pub use crate::ops::fill::{Fill, Iota};
    pub use crate::ops::gather::{Gather, Scatter};
    pub use crate::ops::layer_norm::LayerNorm;
    pub use crate::ops::map_reduce::MapReduce;
    pub use crate::ops::matmul::MatMul;
    pub use crate::ops::random::Threefry;
    pub use crate::ops::reduce::{Reduce, Reducer};
    pub use crate::ops::slice::{Pad, Window};
    pub use crate::ops::softmax::Softmax;
    pub use crate::ops::sort::ArgSort;
    pub use crate::ops::take::{IndexAdd, Take};
    pub use crate::sequence::embed::GatherAdd;
    pub use crate::sequence::hash::Murmur;
    pub use crate::sequence::lstm::Lstm;
    pub use crate::sequence::maxout::Maxout;
    pub use crate::sequence::pool::{SequenceArgMax, SequenceSum};
    pub use crate::sequence::seq2col::{Seq2Col, Windows};
    pub use crate::spatial::batch_norm::BatchNorm;
    pub use crate::spatial::conv_rules::{Conv, ConvGeometry, ConvRole};
    pub use crate::spatial::pool::{Pool2d, PoolSpan};
}
