//! Layer normalization.

use super::expect_axis;
use crate::extend::{Meta, Primitive, apply, apply_one, arity};
use crate::{Error, Result, Tensor};

impl Tensor {
    /// `(x - mean) / √(variance + eps) * weight + bias` over the trailing axes, whose sizes `shape` gives.
    /// The variance is the biased one. `weight` and `bias` have that shape too.
    pub fn layer_norm(
        &self,
        shape: impl AsRef<[usize]>,
        weight: Option<&Self>,
        bias: Option<&Self>,
        eps: f64,
    ) -> Result<Self> {
        let shape = shape.as_ref();
        let Some(leading) = self.shape().strip_suffix(shape).filter(|_| !shape.is_empty()) else {
            let expected = format!("the last sizes of {:?}", self.shape());
            return Err(Error::argument("layer_norm", "shape", expected, shape));
        };
        if !(eps >= 0.0 && eps.is_finite()) {
            return Err(Error::argument("layer_norm", "eps", "a finite number that isn't negative", eps));
        }
        let (width, meta) = (shape.iter().product(), self.meta().with_shape(shape));
        let vector = |given: Option<&Self>, name, default: f64| match given {
            Some(given) => given.meta().expect_like("layer_norm", name, &meta).and_then(|()| given.reshape([width])),
            None => Self::full([width], default, self.dtype(), self.device()),
        };
        let rows = self.reshape([leading, &[width]].concat())?;
        let inputs = [&rows, &vector(weight, "weight", 1.0)?, &vector(bias, "bias", 0.0)?];
        apply_one(&LayerNorm { eps }, &inputs)?.reshape(self.shape())
    }
}

/// Takes `x`, a weight and a bias, and normalizes the last axis.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct LayerNorm {
    /// What is added to the variance.
    pub eps: f64,
}

impl Primitive for LayerNorm {
    fn name(&self) -> &'static str {
        "layer_norm"
    }

    fn infer(&self, inputs: &[&Meta]) -> Result<Vec<Meta>> {
        let [x, weight, bias] = arity(self, inputs)?;
        expect_axis(self, 0, x)?;
        x.expect_float(self.name(), "x")?;
        let vector = x.with_shape(&x.shape[x.rank() - 1..]);
        weight.expect_like(self.name(), "weight", &vector)?;
        bias.expect_like(self.name(), "bias", &vector)?;
        Ok(vec![x.clone()])
    }

    fn decompose(&self, inputs: &[&Tensor]) -> Result<Vec<Tensor>> {
        let [x, weight, bias] = arity(self, inputs)?;
        Ok(vec![(x.standardize(&[x.rank() - 1], self.eps)? * weight + bias)?])
    }

    fn batch(&self, inputs: &[&Tensor], mapped: &[bool]) -> Result<Vec<Tensor>> {
        if mapped[1] || mapped[2] { Err(Error::unsupported(self.name(), "batching rule")) } else { apply(self, inputs) }
    }
}
