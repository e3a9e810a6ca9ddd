//! The quantized tensor type.

use std::fmt::{self, Debug};

use sinew_ops_core::{Device, Error, Index, Result, Tensor};

use crate::Quantization;

/// A tensor of integers, with the [`Quantization`] that says what they stand for. Cloning one copies no elements.
#[derive(Clone)]
pub struct QTensor {
    pub(crate) values: Tensor,
    pub(crate) quantization: Quantization,
}

impl QTensor {
    /// Takes integers that are quantized already. [`quantize`](crate::quantize) makes them from floats.
    ///
    /// They must have the [dtype](crate::QDType::storage) that `quantization` names, and a shape that fits its scales.
    pub fn new(values: Tensor, quantization: Quantization) -> Result<Self> {
        let dtype = quantization.dtype();
        if values.dtype() != dtype.storage() {
            let expected = format_args!("{}, which holds {dtype}", dtype.storage());
            return Err(Error::argument("QTensor::new", "values", expected, values.dtype()));
        }
        quantization.expect_fit("QTensor::new", values.shape())?;
        Ok(Self { values, quantization })
    }

    /// The integers.
    pub fn values(&self) -> &Tensor {
        &self.values
    }

    /// What the integers stand for.
    pub fn quantization(&self) -> &Quantization {
        &self.quantization
    }

    /// The size of each axis.
    pub fn shape(&self) -> &[usize] {
        self.values.shape()
    }

    /// The same on another device.
    pub fn to_device(&self, device: Device) -> Result<Self> {
        Ok(self.with_values(self.values.to_device(device)?))
    }

    /// As [`Tensor::reshape`], for a tensor with one scale.
    pub fn reshape<I: Index>(&self, shape: impl AsRef<[I]>) -> Result<Self> {
        self.quantization.single_scale("reshape", "self")?;
        Ok(self.with_values(self.values.reshape(shape)?))
    }

    /// The caller sees to it that the dtype stays, and so does any axis with scales.
    pub(crate) fn with_values(&self, values: Tensor) -> Self {
        Self { values, quantization: self.quantization.clone() }
    }
}

impl Debug for QTensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}, {}", self.values, self.quantization)
    }
}
