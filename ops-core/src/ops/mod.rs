//! The standard ops. Each file has the methods that users call, and the primitive behind them with all its rules.

pub(crate) mod activations;
pub(crate) mod arg_reduce;
mod arithmetic;
mod broadcast;
pub(crate) mod compact;
pub(crate) mod concat;
pub(crate) mod cumsum;
mod dropout;
pub(crate) mod fill;
pub(crate) mod gather;
pub(crate) mod layer_norm;
mod logic;
pub(crate) mod map_reduce;
mod math;
pub(crate) mod matmul;
mod operators;
mod permute;
pub(crate) mod random;
pub(crate) mod reduce;
mod reshape;
pub(crate) mod rms_norm;
pub(crate) mod rotary;
pub(crate) mod slice;
pub(crate) mod softmax;
pub(crate) mod sort;
pub(crate) mod squares;
mod standardize;
mod stop_gradient;
pub(crate) mod take;
mod transfer;
mod triangle;

use crate::extend::{Derivatives, Meta, Primitive};
use crate::{Error, Result, Tensor};

/// Defines methods of [`Tensor`] that are one formula each, of the tensor and any further operands.
macro_rules! formulas {
    ($($(#[$doc:meta])* fn $name:ident($x:ident $(, $other:ident)*) = $body:expr;)*) => {$(
        $(#[$doc])*
        #[allow(clippy::needless_lifetimes, reason = "the further operands, if there are any, need it")]
        pub fn $name<'a>(&'a self $(, $other: impl Into<$crate::Operand<'a>>)*) -> $crate::Result<Self> {
            const ARGUMENTS: usize = [stringify!($x) $(, stringify!($other))*].len();
            static FORMULA: $crate::elementwise::Formula<ARGUMENTS> = $crate::elementwise::Formula::new(
                stringify!($name),
                [stringify!($x) $(, stringify!($other))*],
                |[$x $(, $other)*]| [$body],
            );
            FORMULA.apply([self.into() $(, $other.into())*])
        }
    )*};
}
use formulas;

/// The vjp of an op with one output that depends smoothly on its first input alone.
fn pull_first(
    inputs: usize,
    cotangents: &[Option<Tensor>],
    rule: impl FnOnce(&Tensor) -> Result<Tensor>,
) -> Result<Derivatives> {
    let mut gradients = vec![None; inputs];
    gradients[0] = cotangents[0].as_ref().map(rule).transpose()?;
    Ok(gradients)
}

/// Guards primitives whose fields are public. The methods of `Tensor` have resolved their axes already.
fn expect_axis(op: &dyn Primitive, axis: usize, x: &Meta) -> Result<()> {
    crate::axis::resolve_axis(op.name(), axis, x.rank()).map(drop)
}

fn expect_dtype(op: &dyn Primitive, argument: &str, x: &Meta, like: &Meta) -> Result<()> {
    if x.dtype == like.dtype {
        return Ok(());
    }
    Err(Error::argument(op.name(), argument, format_args!("dtype {}", like.dtype), x.dtype))
}
