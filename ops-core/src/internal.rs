//! What sinew's own devices and transforms are built on. This is not public API: like every hidden item, it may change
//! in any release. A backend that ignored a new field of a primitive would be wrong without a word, so the crates that
//! use this module require this crate's exact version.

pub use crate::device::{Backend, Replay, Routine};
pub use crate::dtype::{Slice, SliceMut};
pub use crate::elementwise::builder::Builder;
pub use crate::elementwise::program::Program;
pub use crate::elementwise::step::{Binary, Compare, Step, Unary};
pub use crate::fusion::attention::SpeltAttention;
pub use crate::fusion::rules::Bilinear;
pub use crate::fusion::terms::Term;
pub use crate::layout::Layout;
pub use crate::memo::Attachments;
pub use crate::storage::{Memory, Storage, Stored};
pub use crate::tape::{Recorder, Tape};
pub use crate::trace::{Scope, Trace, Tracer};
pub use crate::validated::{Validated, ValidatedInPlace, ValidatedVjp};
pub use crate::wide_vjp::{vjp_by_replay, widen_f16};
pub use crate::widen::decompose;

/// The standard primitives, for backends to give kernels to and for compilers to rewrite.
pub mod primitives {
    pub use crate::attention::{Attention, AttentionInputs};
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
    pub use crate::ops::rms_norm::RmsNorm;
    pub use crate::ops::rotary::Rotary;
    pub use crate::ops::slice::{Pad, Window};
    pub use crate::ops::softmax::Softmax;
    pub use crate::ops::sort::ArgSort;
    pub use crate::ops::squares::{Finish, Squares};
    pub use crate::ops::take::{IndexAdd, Take};
    pub use crate::sequence::embed::GatherAdd;
    pub use crate::sequence::hash::Murmur;
    pub use crate::sequence::lstm::Lstm;
    pub use crate::sequence::maxout::Maxout;
    pub use crate::sequence::pool::{SequenceArgMax, SequenceMean, SequenceSum};
    pub use crate::sequence::seq2col::{Seq2Col, Windows};
    pub use crate::spatial::batch_norm::BatchNorm;
    pub use crate::spatial::conv_rules::{Conv, ConvGeometry, ConvRole};
    pub use crate::spatial::pool::{Pool2d, PoolSpan};
}
