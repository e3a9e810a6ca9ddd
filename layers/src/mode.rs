//! How a model is run.

use sinew_ops_core::{DType, Key};

use crate::Context;

/// Whether a model is training or predicting, and what the caller needs from it.
#[derive(Clone, Debug)]
pub struct Mode {
    /// Present in training.
    pub(crate) key: Option<Key>,
    pub(crate) logits: bool,
    pub(crate) input_gradient: bool,
    pub(crate) loss_is_scaled: bool,
    pub(crate) context: Context,
    /// The dtype of the products, if that is not the model's.
    pub(crate) compute_dtype: Option<DType>,
}

impl Mode {
    /// Nothing is dropped out, and running statistics are used as they are.
    pub fn predict() -> Self {
        Self {
            key: None,
            logits: false,
            input_gradient: true,
            loss_is_scaled: false,
            context: Context::new(),
            compute_dtype: None,
        }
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

    /// What the layers get beside the input. To [`begin_update_with`](crate::Model::begin_update_with) it is a
    /// constant, so a part that needs a gradient belongs in the input, from which a layer
    /// [hands it on](crate::Pass::with_context).
    #[must_use]
    pub fn with_context(self, context: Context) -> Self {
        Self { context, ..self }
    }

    /// With `BF16`, the matmuls, convolutions and attention of an `f32` model compute in that, as under PyTorch's
    /// `autocast`. The parameters, their gradients and all other ops stay in `f32`. With `F32` nothing changes, and
    /// any other dtype is an error when the model runs.
    #[must_use]
    pub fn with_compute_dtype(self, dtype: DType) -> Self {
        Self { compute_dtype: Some(dtype).filter(|&dtype| dtype != DType::F32), ..self }
    }

    /// Spares [`begin_update_with`](crate::Model::begin_update_with) the work of differentiating by the input.
    #[must_use]
    pub fn without_input_gradient(self) -> Self {
        Self { input_gradient: false, ..self }
    }

    /// Says whether the output's gradient will be scaled to suit `f16`. The backward pass can then stay in that dtype,
    /// which is faster on a GPU.
    pub fn with_scaled_loss(self, loss_is_scaled: bool) -> Self {
        Self { loss_is_scaled, ..self }
    }
}
