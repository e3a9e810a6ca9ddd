//! Element-wise work as small programs.
//!
//! Every element-wise op is a [`Formula`]. It becomes a [`Program`] for the dtypes that it meets, which a backend runs
//! in one pass over memory. Its derivatives are programs too, derived from the steps, and `jit` joins programs.

mod builder;
mod derivative;
mod expr;
mod formula;
mod halves;
pub(crate) mod map;
mod program;
mod rules;
mod step;

pub use builder::Builder;
pub use expr::{Expr, IntoExpr};
pub use formula::Formula;
pub use program::Program;
pub use step::{Binary, Compare, Step, Unary};
