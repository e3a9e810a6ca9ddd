//! What one int8 layer hands to the next.

use sinew_ops_core::{DType, Tensor};

use super::Value;
use crate::Result;

/// Integers that stand for `(value - zero_point) * scale`. They become those floats before they leave a chain or a
/// sum, or reach a layer that doesn't [take them](crate::Layer::takes_quantized).
#[derive(Clone, Debug)]
pub struct Quantized {
    /// The integers.
    pub values: Tensor,
    /// The step between two of them.
    pub scale: f32,
    /// The one that stands for zero.
    pub zero_point: i32,
}

impl Quantized {
    /// The numbers that the integers stand for, as `f32`.
    pub fn dequantize(&self) -> Result<Tensor> {
        self.values.cast(DType::F32)?.sub(f64::from(self.zero_point))?.mul(f64::from(self.scale))
    }

    pub(super) fn with_values(&self, values: Tensor) -> Self {
        Self { values, ..*self }
    }
}

impl Value {
    /// This value, in floats if it is quantized.
    pub(crate) fn dequantized(self) -> Result<Self> {
        if let Self::Quantized(x) = &self { x.dequantize().map(Self::Array) } else { Ok(self) }
    }

    /// [`map_array`](Self::map_array) for a change that only moves elements, and so suits a quantized array too.
    pub(crate) fn rearrange(&self, change: impl FnOnce(&Tensor) -> Result<Tensor>) -> Result<Self> {
        match self {
            Self::Quantized(x) => Ok(Self::Quantized(x.with_values(change(&x.values)?))),
            _ => self.map_array(change),
        }
    }
}
