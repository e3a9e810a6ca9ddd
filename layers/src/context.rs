//! What travels beside the input.

use sinew_ops_core::{Lengths, Tensor};

use crate::Value;

/// What every layer of one call can read beside its input, through [`Pass::context`](crate::Pass::context).
///
/// A caller gives it to [`Mode::with_context`](crate::Mode::with_context), and a layer gives one to those inside it by
/// [`Pass::with_context`](crate::Pass::with_context). The layers that read a mask or positions decide their shapes.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Context {
    /// The sequences that the input's rows form. Layers get them from [`Pass::sequences`](crate::Pass::sequences).
    pub lengths: Option<Lengths>,
    /// Which steps may be attended to.
    pub mask: Option<Tensor>,
    /// The position of each step, where that is not simply its index.
    pub positions: Option<Tensor>,
    /// Another sequence to attend to, such as an encoder's output.
    pub memory: Option<Value>,
}

impl Context {
    /// A context that holds nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the [`lengths`](Self::lengths).
    #[must_use]
    pub fn with_lengths(self, lengths: Lengths) -> Self {
        Self { lengths: Some(lengths), ..self }
    }

    /// Sets the [`mask`](Self::mask).
    #[must_use]
    pub fn with_mask(self, mask: Tensor) -> Self {
        Self { mask: Some(mask), ..self }
    }

    /// Sets the [`positions`](Self::positions).
    #[must_use]
    pub fn with_positions(self, positions: Tensor) -> Self {
        Self { positions: Some(positions), ..self }
    }

    /// Sets the [`memory`](Self::memory).
    #[must_use]
    pub fn with_memory(self, memory: impl Into<Value>) -> Self {
        Self { memory: Some(memory.into()), ..self }
    }
}
