//! Calls that have passed their op's shape rule. Kernels index memory on the strength of that, so only this crate can
//! make one.

use crate::Tensor;
use crate::extend::{Call, Meta, Primitive};

/// An op on untraced tensors of one device.
#[non_exhaustive]
pub struct Validated<'a> {
    /// The op.
    pub op: &'a dyn Primitive,
    /// Its inputs.
    pub inputs: &'a [&'a Tensor],
    /// What it must compute. Some output isn't empty.
    pub outputs: &'a [Meta],
}

/// The vjp of an op, on untraced tensors of one device.
#[non_exhaustive]
pub struct ValidatedVjp<'a> {
    /// The op.
    pub op: &'a dyn Primitive,
    /// Its inputs and outputs.
    pub call: Call<'a>,
    /// A tensor like each output, or `None` for zero. Some cotangent isn't empty.
    pub cotangents: &'a [Option<Tensor>],
    /// Whether each input needs a gradient.
    pub wanted: &'a [bool],
}

/// An op on untraced `targets` followed by `others`, whose output `i` is like target `i`.
#[non_exhaustive]
pub struct ValidatedInPlace<'a, 'b> {
    /// The op.
    pub op: &'a dyn Primitive,
    /// The inputs to write over.
    pub targets: &'a mut [&'b mut Tensor],
    /// The other inputs.
    pub others: &'a [&'a Tensor],
}
