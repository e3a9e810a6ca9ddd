//! Rotary position embeddings.

use std::sync::Arc;

use super::pull_first;
use crate::extend::{Call, Derivatives, Meta, Primitive, Recorded, apply, apply_one, arity, broadcast_shapes, map_all};
use crate::{Error, Result, Tensor};

const OP: &str = "rotary";

impl Tensor {
    /// Rotates each head of `[…, time, heads, width]` by its step's position.
    ///
    /// With `n` frequencies, elements `i` and `n + i` are a pair that turns by `position * frequencies[i]`. Elements from
    /// `2n` on stay as they are. `positions` are integers that broadcast to `[…, time]`. The angles are `f32`, or `f64`
    /// if this tensor is.
    pub fn rotary(&self, positions: &Self, frequencies: &[f32]) -> Result<Self> {
        let steps = steps(self.meta())?;
        if broadcast_shapes(positions.shape(), steps).is_none_or(|shape| *shape != *steps) {
            let expected = format!("a shape that broadcasts to {steps:?}");
            return Err(Error::argument(OP, "positions", expected, positions.shape()));
        }
        if let Some(frequency) = frequencies.iter().find(|frequency| !frequency.is_finite()) {
            return Err(Error::argument(OP, "frequencies", "finite numbers", frequency));
        }
        apply_one(&Rotary { frequencies: frequencies.into() }, &[self, &positions.broadcast_to(steps)?])
    }
}

/// The usual frequencies for [`Tensor::rotary`] on heads of this `width`: `base^(-2i / width)`.
pub fn rotary_frequencies(width: usize, base: f64) -> Vec<f32> {
    // Published models round each step to `f32`, and a late position multiplies any difference.
    let power = |pair: usize| base.powf(f64::from((2 * pair) as f32 / width as f32)) as f32;
    (0..width / 2).map(|pair| power(pair).recip()).collect()
}

fn steps(x: &Meta) -> Result<&[usize]> {
    match &x.shape[..] {
        [steps @ .., _, _] if !steps.is_empty() => Ok(steps),
        shape => Err(Error::argument(OP, "x", "shape […, time, heads, width]", shape)),
    }
}

/// Takes `[…, heads, width]` and the integer positions `[…]`.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Rotary {
    /// The angle for each step of a position, for each pair.
    pub frequencies: Arc<[f32]>,
}

impl Primitive for Rotary {
    fn name(&self) -> &'static str {
        OP
    }

    fn infer(&self, inputs: &[&Meta]) -> Result<Vec<Meta>> {
        let [x, positions] = arity(self, inputs)?;
        x.expect_float(OP, "x")?;
        positions.expect_integer(OP, "positions")?;
        positions.expect_like(OP, "positions", &positions.with_shape(steps(x)?))?;
        let width = x.shape[x.rank() - 1];
        if !(1..=width / 2).contains(&self.frequencies.len()) {
            let expected = format_args!("from 1 to {}, for heads that are {width} wide", width / 2);
            return Err(Error::argument(OP, "frequencies", expected, self.frequencies.len()));
        }
        Ok(vec![x.clone()])
    }

    fn decompose(&self, inputs: &[&Tensor]) -> Result<Vec<Tensor>> {
        let [x, positions] = arity(self, inputs)?;
        let pairs = self.frequencies.len();
        let frequencies = Tensor::from_vec(self.frequencies.to_vec(), [pairs], x.device())?.cast(x.dtype())?;
        let angles = (positions.cast(x.dtype())?.unsqueeze(-1)?.unsqueeze(-1)? * frequencies)?;
        let (cos, sin) = (angles.cos()?, angles.sin()?);
        let (first, second) = (x.narrow(-1, 0, pairs)?, x.narrow(-1, pairs, pairs)?);
        let parts = [
            (first.mul(&cos)? - second.mul(&sin)?)?,
            (second.mul(&cos)? + first.mul(&sin)?)?,
            x.slice(-1, 2 * pairs as isize..)?,
        ];
        Ok(vec![Tensor::concat(&parts, -1)?])
    }

    fn is_linear(&self) -> bool {
        true
    }

    fn vjp(&self, call: &Call<'_>, cotangents: &[Option<Tensor>], _: &[bool]) -> Result<Derivatives> {
        let inverse = Self { frequencies: self.frequencies.iter().map(|frequency| -frequency).collect() };
        pull_first(2, cotangents, |dy| apply_one(&inverse, &[dy, &call.inputs[1]]))
    }

    fn vjp_reads(&self, tensor: Recorded, _: &[bool]) -> bool {
        tensor == Recorded::Input(1)
    }

    fn batch(&self, inputs: &[&Tensor], mapped: &[bool]) -> Result<Vec<Tensor>> {
        apply(self, &map_all(inputs, mapped)?.iter().collect::<Vec<_>>())
    }
}
