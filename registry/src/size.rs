//! How large a model a config may ask for. A slip in it should give a message, not use up the memory.

use sinew_layers::Model;

const MAX_LAYERS: usize = 100_000;
const MAX_TENSORS: usize = 500_000;

/// The numbers of layers and of their parameter tensors.
#[derive(Clone, Copy, Default)]
pub(crate) struct Size {
    layers: usize,
    tensors: usize,
}

impl Size {
    pub(crate) fn plus(self, model: &Model) -> Self {
        let own = Self { layers: self.layers + 1, tensors: self.tensors + model.param_names().count() };
        model.children().iter().fold(own, Self::plus)
    }

    /// How many copies are within the limits.
    pub(crate) fn most_copies(self) -> usize {
        (MAX_LAYERS / self.layers.max(1)).min(MAX_TENSORS / self.tensors.max(1))
    }

    pub(crate) fn limits() -> String {
        format!("the limit of {MAX_LAYERS} layers or {MAX_TENSORS} parameter tensors")
    }
}
