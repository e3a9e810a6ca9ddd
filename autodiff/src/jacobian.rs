//! Whole Jacobians and Hessians, as derivatives mapped over a basis.

use sinew_ops_core::{Result, Tensor};

use crate::tree::{Tree, leaves, map_leaves, rebuild};
use crate::{jvp, vjp, vmap, vmap_axes};

/// The Jacobian by forward mode, which suits more outputs than inputs. It has the structure of the argument, and each
/// tensor in it has the result's axes followed by its own.
pub fn jacfwd<A: Tree>(function: impl Fn(&A) -> Result<Tensor>) -> impl Fn(&A) -> Result<A> {
    move |argument| {
        let inputs = leaves(argument);
        let by_input = |(position, input): (usize, &Tensor)| {
            let with_only = |x: &Tensor| {
                let mut inputs = inputs.clone();
                inputs[position] = x.clone();
                function(&rebuild(argument, inputs))
            };
            let columns = vmap_axes(|tangent| Ok(jvp(with_only, input, tangent)?.1), 0, -1)(&basis(input)?)?;
            columns.reshape([&columns.shape()[..columns.rank() - 1], input.shape()].concat())
        };
        Ok(rebuild(argument, inputs.iter().enumerate().map(by_input).collect::<Result<_>>()?))
    }
}

/// The same as [`jacfwd`] by reverse mode, which suits more inputs than outputs.
pub fn jacrev<A: Tree>(function: impl Fn(&A) -> Result<Tensor>) -> impl Fn(&A) -> Result<A> {
    move |argument| {
        let (result, pullback) = vjp(&function, argument)?;
        let rows = vmap(|cotangent| pullback.call(cotangent))(&basis(&result)?)?;
        map_leaves([&rows], |[rows]| rows.reshape([result.shape(), &rows.shape()[1..]].concat()))
    }
}

/// The second derivatives: the result's axes, then the argument's twice.
pub fn hessian(function: impl Fn(&Tensor) -> Result<Tensor>) -> impl Fn(&Tensor) -> Result<Tensor> {
    jacfwd(jacrev(function))
}

/// One tensor like `x` for each of its elements, which is 1 there and 0 elsewhere.
fn basis(x: &Tensor) -> Result<Tensor> {
    Tensor::eye(x.len(), x.len(), x.dtype(), x.device())?.reshape(x.meta().shape.insert(0, x.len()))
}
