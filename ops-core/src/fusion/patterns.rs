//! Which steps fuse with which.

use super::{Activation, Epilogue};

/// The part that an op or a layer can play in a fused kernel.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Role {
    /// A convolution layer. It is [`Linear`](Self::Linear), and can fold a batch norm into its own bias.
    Conv,
    /// A matmul or a convolution whose epilogue is empty.
    Linear,
    /// One whose epilogue ends with its scale.
    Scaled,
    /// One whose epilogue ends with its bias.
    Biased,
    /// One whose epilogue ends with its residual, so that only an activation can follow.
    Summed,
    /// Multiplies by one number per channel.
    Scale,
    /// Adds one number per channel.
    Bias,
    /// Adds a tensor of the same shape.
    Residual,
    /// Applies a function to each element.
    Activation(Activation),
    /// A batch norm.
    BatchNorm {
        /// Whether it measures the batch, and so is more than a scale and a bias.
        training: bool,
    },
    /// Joins each row with its neighbours.
    Windows,
    /// A linear map and the largest of its pieces.
    Maxout,
    /// Fuses with nothing.
    Other,
}

impl Role {
    /// The role of this step and the `next` as one, if a kernel does both.
    ///
    /// These are all the patterns. `jit`, chains of layers and int8 conversion only say what role each step has.
    pub fn fuse(self, next: Self) -> Option<Self> {
        use Role::{BatchNorm, Bias, Biased, Conv, Linear, Maxout, Other, Residual, Scale, Scaled, Summed, Windows};
        Some(match (self, next) {
            (Conv, BatchNorm { training: false }) => Biased,
            (Linear, Scale) => Scaled,
            (Linear | Scaled, Bias) => Biased,
            (Conv | Linear | Scaled | Biased, Residual) => Summed,
            (Conv | Linear | Scaled | Biased | Summed, Self::Activation(_)) => Other,
            (BatchNorm { .. }, Self::Activation(Activation::Relu)) => Other,
            (Windows, Maxout) => Other,
            _ => return None,
        })
    }

    /// The role of a matmul or a convolution that has this epilogue.
    pub fn after<T: ?Sized>(epilogue: &Epilogue<'_, T>) -> Self {
        match epilogue {
            _ if epilogue.activation != Activation::Identity => Self::Other,
            Epilogue { residual: Some(_), .. } => Self::Summed,
            Epilogue { bias: Some(_), .. } => Self::Biased,
            Epilogue { scale: Some(_), .. } => Self::Scaled,
            _ => Self::Linear,
        }
    }
}
