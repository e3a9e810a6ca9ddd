//! Recognising `softmax(queries · keys * scale + bias) · values`, and running it as one kernel.

use super::terms::Term;
use crate::extend::broadcast_shapes;
use crate::{AttentionOptions, DType, Result, Tensor};

/// A bias below this hides its key, whatever the score.
const HIDDEN: f32 = -1e30;

/// Attention as a graph spells it out. The operands are the numbers of its values, or their tensors.
#[derive(Clone, Copy, Debug)]
pub struct SpeltAttention<T> {
    /// `[…, queries, width]`
    pub queries: T,
    /// `[…, width, keys]`
    pub keys: T,
    /// `[…, keys, width]`
    pub values: T,
    /// What is added to the scores.
    pub bias: Option<T>,
    /// What the products are multiplied by.
    pub scale: f64,
}

impl SpeltAttention<usize> {
    /// The attention whose result is `value`, if its softmax is over the keys. That is for the caller to check.
    pub fn recognize(value: usize, terms: &dyn Fn(usize) -> Term) -> Option<Self> {
        let Term::MatMul(weights, values) = terms(value) else { return None };
        let Term::Softmax(scores) = terms(weights) else { return None };
        let readings = match terms(scores) {
            Term::Sum(a, b) => vec![(a, Some(b)), (b, Some(a))],
            _ => vec![(scores, None)],
        };
        readings.into_iter().find_map(|(scaled, bias)| {
            let (products, scale) = match terms(scaled) {
                Term::Scaled(products, scale) => (products, scale),
                _ => (scaled, 1.0),
            };
            let Term::MatMul(queries, keys) = terms(products) else { return None };
            Some(Self { queries, keys, values, bias, scale })
        })
    }
}

impl SpeltAttention<&Tensor> {
    /// What the softmax is taken of.
    pub fn scores(&self) -> Result<Tensor> {
        let scores = self.queries.matmul(self.keys)?.mul(self.scale)?;
        match self.bias {
            Some(bias) => scores.add(bias),
            None => Ok(scores),
        }
    }

    /// The result, if there is a fused kernel that gives what the separate ops would.
    pub fn fused(&self) -> Result<Option<Tensor>> {
        if !self.suits_kernel()? {
            return Ok(None);
        }
        let options = self.bias.into_iter().fold(AttentionOptions::new().scale(self.scale), AttentionOptions::bias);
        let time_first = |x: &Tensor| x.transpose(-3, -2);
        let keys = time_first(&self.keys.t()?)?;
        time_first(&time_first(self.queries)?.attention(&keys, &time_first(self.values)?, &options)?).map(Some)
    }

    fn suits_kernel(&self) -> Result<bool> {
        let Self { queries, keys, values, bias, scale } = *self;
        let rank = queries.rank();
        let is_like_queries = |x: &Tensor| x.rank() == rank && x.shape()[..rank - 2] == queries.shape()[..rank - 2];
        let is_plain = rank >= 3 && is_like_queries(keys) && is_like_queries(values) && !keys.is_empty();
        let has_kernel = queries.dtype() == DType::F32 && queries.device().backend().name() == "cpu";
        if !(is_plain && has_kernel && scale.is_finite() && scale > 0.0) {
            return Ok(false);
        }
        let Some(bias) = bias else { return Ok(true) };
        let scores = queries.meta().shape.with(rank - 1, keys.shape()[rank - 1]);
        let fits = broadcast_shapes(&scores, bias.shape()).is_some_and(|shape| shape == scores);
        // The kernel gives zeros for a query that sees no key, where a softmax gives NaN or the mean of all values.
        Ok(fits
            && bias.rank() > 0
            && !bias.is_empty()
            && bias.tracer().is_none()
            && bias.max(-1)?.min(..)?.item::<f32>()? > HIDDEN)
    }
}
