//! Function transforms that compose in any order and to any depth: [`grad`], [`vjp`], [`jvp`], [`vmap`] and [`jit`].
//!
//! ```
//! use sinew_autodiff::{Tensor, grad, jit, vmap};
//!
//! let cube = |x: &Tensor| x * x * x;
//! let curvature = jit(vmap(grad(grad(cube))));
//! let x = Tensor::new([1.0f32, 2.0, 3.0], sinew_ops_cpu::cpu())?;
//! assert_eq!(curvature(&x)?.to_vec::<f32>()?, [6.0, 12.0, 18.0]);
//! # Ok::<(), sinew_autodiff::Error>(())
//! ```
//!
//! A transformed function takes one [`Tree`] by reference and returns one. Whatever else it reads, it captures, and
//! the transform holds that constant. This crate has no kernels and knows no device, and it records nothing outside a
//! transform.
#![forbid(unsafe_code)]

mod check;
mod check_primitive;
mod checkpoint;
mod custom_vjp;
mod forward;
mod jacobian;
mod jit;
mod reverse;
mod run;
mod structure;
mod tree;
mod vmap;

pub use check::check_grads;
pub use check_primitive::check_primitive;
pub use checkpoint::checkpoint;
pub use custom_vjp::custom_vjp;
pub use forward::jvp;
pub use jacobian::{hessian, jacfwd, jacrev};
pub use jit::{Graph, Jit, jit};
pub use reverse::{
    Pullback, grad, grad_with_aux, stop_gradient, value_and_grad, value_and_grad_with_aux, vjp, vjp_with_aux,
};
#[doc(no_inline)]
pub use sinew_ops_core::{self as ops, Error, Result, Tensor};
pub use tree::{Fixed, Tree, Walker, leaves, map_leaves};
pub use vmap::{Along, vmap, vmap_axes};
