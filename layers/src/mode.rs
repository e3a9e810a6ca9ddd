//! How a model is run.

use sinew_ops_core::Key;

/// Whether a model is training or predicting, and what the caller needs from it.
#[derive(Clone, Debug)]
pub struct Mode {
    /// Present in training.
    pub(crate) key: Option<Key>,
    pub(crate) logits: bool,
    pub(crate) input_gradient: bool,
}

impl Mode {
    /// Nothing is dropped out, and running statistics are used as they are.
    pub fn predict() -> Self {
        Self { key: None, logits: false, input_gradient: true }
    }

    /// Dropout draws from `key`, so give each step a new one. Running statistics are updated.
    pub fn train(key: Key) -> Self {
        Self { key: Some(key), ..Self::predict() }
    }

    /// Leaves out the model's [final activation](crate::Model::final_activation). It is an error if there is none.
    #[must_use]
    pub fn logits(self) -> Self {
        Self { logits: true, ..self }
    }

    /// Spares [`begin_update_with`](crate::Model::begin_update_with) the work of differentiating by the input.
    #[must_use]
    pub fn without_input_gradient(self) -> Self {
        Self { input_gradient: false, ..self }
    }
}
