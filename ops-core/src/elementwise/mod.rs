//! Element-wise work as small programs.
//!
//! Every element-wise op is a [`Formula`]. It becomes a program for the dtypes that it meets, which a device runs
//! in one pass over memory. Its derivatives are programs too, derived from the steps, and `jit` joins programs.

pub(crate) mod builder;
mod derivative;
mod expr;
mod formula;
mod halves;
pub(crate) mod map;
pub(crate) mod program;
mod rules;
pub(crate) mod step;

pub use expr::{Expr, IntoExpr};
pub use formula::Formula;

pub(crate) use crate::internal::{Binary, Builder, Compare, Program, Step, Unary};
