//! Ways to draw a parameter's first value.

use std::fmt;
use std::sync::Arc;

use sinew_ops_core::{DType, Key, Tensor};

use crate::{Error, Result};

/// Draws the first value of a parameter.
///
/// As in Thinc, a weight's first axis is its fan-out and its second its fan-in. Further axes don't count.
#[derive(Clone)]
pub struct Initializer(Arc<Draw>);

type Draw = dyn Fn(&Key, &[usize], DType) -> Result<Tensor> + Send + Sync;

impl Initializer {
    /// Your own rule. It gets a key that is on the parameter's device, the shape and the dtype.
    pub fn from_fn(draw: impl Fn(&Key, &[usize], DType) -> Result<Tensor> + Send + Sync + 'static) -> Self {
        Self(Arc::new(draw))
    }

    /// A value of this shape and dtype, on the key's device. One in half precision is drawn in `f32` and rounded.
    pub fn draw(&self, key: &Key, shape: &[usize], dtype: DType) -> Result<Tensor> {
        let drawn = self.0(key, shape, dtype.computed_in())?;
        if drawn.dtype() == dtype.computed_in() { drawn.cast(dtype) } else { Ok(drawn) }
    }

    /// Every element is `value`.
    pub fn constant(value: f64) -> Self {
        Self::from_fn(move |key, shape, dtype| {
            Tensor::full(shape, value, dtype, key.as_tensor().device())?.contiguous()
        })
    }

    /// Every element is zero.
    pub fn zeros() -> Self {
        Self::constant(0.0)
    }

    /// Uniform between `low` and `high`.
    pub fn uniform(low: f64, high: f64) -> Self {
        Self::from_fn(move |key, shape, dtype| key.uniform(shape, dtype)?.mul(high - low)?.add(low))
    }

    /// Normal, with mean 0.
    pub fn normal(deviation: f64) -> Self {
        Self::from_fn(move |key, shape, dtype| key.normal(shape, dtype)?.mul(deviation))
    }

    /// Uniform, with variance `2 / (fan_in + fan_out)`.
    pub fn glorot_uniform() -> Self {
        Self::scaled("glorot_uniform", Self::centred_uniform, |outputs, inputs| 2.0 / (inputs + outputs))
    }

    /// Normal, with variance `2 / (fan_in + fan_out)`.
    pub fn glorot_normal() -> Self {
        Self::scaled("glorot_normal", Self::normal, |outputs, inputs| 2.0 / (inputs + outputs))
    }

    /// Uniform, with variance `2 / fan_in`.
    pub fn he_uniform() -> Self {
        Self::scaled("he_uniform", Self::centred_uniform, |_, inputs| 2.0 / inputs)
    }

    /// Normal, with variance `2 / fan_in`.
    pub fn he_normal() -> Self {
        Self::scaled("he_normal", Self::normal, |_, inputs| 2.0 / inputs)
    }

    /// Uniform, with variance `1 / fan_in`.
    pub fn lecun_uniform() -> Self {
        Self::scaled("lecun_uniform", Self::centred_uniform, |_, inputs| 1.0 / inputs)
    }

    /// Normal, with variance `1 / fan_in`.
    pub fn lecun_normal() -> Self {
        Self::scaled("lecun_normal", Self::normal, |_, inputs| 1.0 / inputs)
    }

    fn centred_uniform(deviation: f64) -> Self {
        let limit = deviation * 3f64.sqrt();
        Self::uniform(-limit, limit)
    }

    fn scaled(name: &'static str, with_deviation: fn(f64) -> Self, variance: fn(f64, f64) -> f64) -> Self {
        Self::from_fn(move |key, shape, dtype| {
            let &[outputs, inputs, ..] = shape else {
                return Err(Error::argument(name, "shape", "at least two axes", shape));
            };
            with_deviation(variance(outputs as f64, inputs.max(1) as f64).sqrt()).draw(key, shape, dtype)
        })
    }
}

impl fmt::Debug for Initializer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Initializer")
    }
}
