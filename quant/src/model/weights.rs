//! The weights of an int8 layer, from those of the float layers that it replaces.

use sinew_layers::Model;
use sinew_ops_core::spatial::Normalizer;
use sinew_ops_core::{DType, Error, Result, Tensor};

use super::affine::{Affine, has_bias};
use crate::quantization::magnitudes;
use crate::{QDType, Quantization, quantize};

/// A bias may take half of the range of `i32`, which leaves the rest to the sum.
const LARGEST_BIAS: f64 = (1 << 30) as f64;
/// The scale of a bias, which is a product of two, must stay a normal `f32`.
const FINEST_BIAS: f64 = 1e-30;

/// A float layer's weight and bias, each with the output channels first.
pub(super) struct Weights {
    weight: Tensor,
    bias: Tensor,
}

impl Weights {
    pub(super) fn of(affine: Affine, layer: &Model) -> Result<Self> {
        let weight = affine.by_channel(layer.param("W")?)?;
        if weight.dtype() != DType::F32 {
            return Err(Error::argument("quantize", "W", "f32", weight.dtype()));
        }
        let bias = match has_bias(layer) {
            true => affine.by_channel(layer.param("b")?)?,
            false => Tensor::zeros([weight.size(0)?], DType::F32, weight.device())?,
        };
        Ok(Self { weight, bias })
    }

    /// The weights that do the work of the batch norm `norm` too.
    pub(super) fn fold(self, norm: &Model) -> Result<Self> {
        let normalizer = Normalizer::new(norm.param("mean")?, norm.param("variance")?).eps(norm.attr("eps")?);
        let [scale, bias] = normalizer.weight(norm.param("G")?).bias(norm.param("b")?).fold(Some(&self.bias))?;
        let column = (1..self.weight.rank()).try_fold(scale, |scale, _| scale.unsqueeze(-1))?;
        Ok(Self { weight: self.weight.mul(&column)?, bias })
    }

    pub(super) fn store(&self, layer: &mut Model, input: &Quantization, per_channel: bool) -> Result<()> {
        // A channel whose weights are next to nothing gets a coarser scale than they ask for, so that its bias fits.
        let step = f64::from(input.scales()[0]);
        let scale = |(weight, bias): (f64, f64)| (weight / 127.0).max((bias / LARGEST_BIAS).max(FINEST_BIAS) / step);
        let largest = magnitudes("W", &self.weight)?.into_iter().zip(magnitudes("b", &self.bias)?);
        let mut scales: Vec<_> = largest.map(|largest| (scale(largest) as f32).max(f32::MIN_POSITIVE)).collect();
        if !per_channel {
            let coarsest = scales.iter().copied().fold(0.0, f32::max);
            scales.fill(coarsest);
        }
        let quantization = Quantization::per_channel(QDType::QInt8, &scales[..], 0, 0)?;
        layer.set_param("W", quantize(&self.weight, &quantization)?.values)?;
        layer.set_param("b", quantize(&self.bias, &Quantization::for_bias(input, &quantization)?)?.values)?;
        layer.set_param("scale", Tensor::from_vec(scales, self.bias.shape(), self.bias.device())?)
    }
}
