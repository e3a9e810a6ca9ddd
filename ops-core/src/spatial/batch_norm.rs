//! Batch normalization.

use crate::elementwise::{Expr, Formula};
use crate::extend::{Meta, Primitive, Shape, apply, arity};
use crate::{DType, Error, Operand, Result, Tensor};

const OP: &str = "batch_norm";

/// The statistics, parameters and settings of a batch norm. Each tensor has one number per channel.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Normalizer<'a> {
    mean: &'a Tensor,
    variance: &'a Tensor,
    weight: Option<&'a Tensor>,
    bias: Option<&'a Tensor>,
    eps: f64,
    momentum: f64,
    relu: bool,
}

impl<'a> Normalizer<'a> {
    /// Running statistics alone, with `eps` 1e-5 and momentum 0.1.
    pub fn new(mean: &'a Tensor, variance: &'a Tensor) -> Self {
        Self { mean, variance, weight: None, bias: None, eps: 1e-5, momentum: 0.1, relu: false }
    }

    /// Multiplies the normalized values.
    pub fn weight(self, weight: impl Into<Option<&'a Tensor>>) -> Self {
        Self { weight: weight.into(), ..self }
    }

    /// Is added after the weight.
    pub fn bias(self, bias: impl Into<Option<&'a Tensor>>) -> Self {
        Self { bias: bias.into(), ..self }
    }

    /// What is added to the variance.
    pub fn eps(self, eps: f64) -> Self {
        Self { eps, ..self }
    }

    /// The share of a training batch in the new running statistics.
    pub fn momentum(self, momentum: f64) -> Self {
        Self { momentum, ..self }
    }

    /// Whether negative results become 0, in the same kernel.
    pub fn relu(self, relu: bool) -> Self {
        Self { relu, ..self }
    }

    /// The scale and the shift with which `x * scale + shift` is the [`batch_norm`](Tensor::batch_norm) of
    /// `x + earlier_bias`, before any ReLU. They suit a convolution's [`Epilogue`](super::Epilogue).
    pub fn fold(&self, earlier_bias: Option<&Tensor>) -> Result<[Tensor; 2]> {
        static FOLD: Formula<6, 2> = Formula::new(
            OP,
            ["mean", "variance", "weight", "bias", "eps", "earlier_bias"],
            |[mean, variance, weight, bias, eps, earlier]| {
                let scale = weight / (variance + eps).sqrt();
                [scale, (earlier - mean) * scale + bias]
            },
        );
        let vector = self.mean.meta().with_shape([self.mean.len()]);
        self.check(&vector)?;
        earlier_bias.map_or(Ok(()), |bias| bias.meta().expect_like(OP, "earlier_bias", &vector))?;
        let (weight, bias, earlier) = (or(self.weight, 1.0), or(self.bias, 0.0), or(earlier_bias, 0.0));
        FOLD.apply_many([self.mean.into(), self.variance.into(), weight, bias, self.eps.into(), earlier])
    }

    fn check(&self, vector: &Meta) -> Result<()> {
        if !(self.eps >= 0.0 && self.eps.is_finite()) {
            return Err(Error::argument(OP, "eps", "a finite number that isn't negative", self.eps));
        }
        if !(0.0..=1.0).contains(&self.momentum) {
            return Err(Error::argument(OP, "momentum", "a number from 0 to 1", self.momentum));
        }
        vector.expect_float(OP, "x")?;
        [("mean", Some(self.mean)), ("variance", Some(self.variance)), ("weight", self.weight), ("bias", self.bias)]
            .into_iter()
            .try_for_each(|(name, given)| given.map_or(Ok(()), |given| given.meta().expect_like(OP, name, vector)))
    }

    /// The weight and the bias for normalizing `x`.
    fn affine(&self, x: &Tensor) -> Result<[Tensor; 2]> {
        self.check(&per_channel(x.meta())?)?;
        let given_or =
            |given: Option<&Tensor>, value: f64| given.cloned().map_or_else(|| self.mean.full_like(value), Ok);
        Ok([given_or(self.weight, 1.0)?, given_or(self.bias, 0.0)?])
    }
}

/// Rounding would lose a small step, and the statistic would stall far from `new`. So it moves by at least its last digit.
fn blend_in_half(old: &Tensor, new: &Tensor, momentum: f64) -> Result<Tensor> {
    static BLEND: Formula<4> = Formula::new(OP, ["old", "new", "momentum", "least"], |[old, new, momentum, least]| {
        let gap = new - old;
        let step = (gap.abs() * momentum).max(gap.abs().min(old.abs() * least));
        [old + gap.lt(0.0).select(-step, step)]
    });
    // A little over half of the last digit, as a share of the value.
    let least = if old.dtype() == DType::BF16 { 0.51 / 128.0 } else { 0.51 / 1024.0 };
    BLEND.apply([(&old.widen()?).into(), new.into(), momentum.into(), least.into()])?.cast(old.dtype())
}

fn or(given: Option<&Tensor>, default: f64) -> Operand<'_> {
    given.map_or(default.into(), Operand::from)
}

/// # Batch normalization
///
/// The channels are axis 1, and there may be any number of axes after it.
impl Tensor {
    /// `(x - mean) / √(variance + eps) * weight + bias` with the running statistics, as in prediction.
    pub fn batch_norm(&self, norm: Normalizer<'_>) -> Result<Self> {
        let [weight, bias] = norm.affine(self)?;
        normalize(self, [norm.mean, norm.variance, &weight, &bias], norm.eps, norm.relu)
    }

    /// Normalizes with the batch's own mean and biased variance, as in training. Gives the result, the new running
    /// mean and the new running variance, to which the batch contributes its unbiased variance.
    pub fn batch_norm_train(&self, norm: Normalizer<'_>) -> Result<[Self; 3]> {
        static BLEND: Formula<4> = Formula::new(OP, ["old", "kept", "new", "taken"], |[old, kept, new, taken]| {
            [((old * kept).cast(new.dtype()) + new * taken.cast(new.dtype())).cast(old.dtype())]
        });
        let [weight, bias] = norm.affine(self)?;
        let count: usize = self.meta().shape.splice(1, &[]).iter().product();
        if count < 2 {
            return Err(Error::argument(OP, "x", "more than one value per channel in training", self.shape()));
        }
        let mut batch = apply(&BatchNorm { eps: norm.eps, relu: norm.relu }, &[self, &weight, &bias])?;
        let blend = |old: &Self, new: &Self, factor: f64| {
            if old.dtype().is_half() && norm.momentum > 0.0 {
                return blend_in_half(old, &new.widen()?.mul(factor)?, norm.momentum);
            }
            BLEND.apply([old.into(), (1.0 - norm.momentum).into(), new.into(), (norm.momentum * factor).into()])
        };
        let mean = blend(norm.mean, &batch[1], 1.0)?;
        let variance = blend(norm.variance, &batch[2], count as f64 / (count - 1) as f64)?;
        Ok([batch.swap_remove(0), mean, variance])
    }
}

fn per_channel(x: &Meta) -> Result<Meta> {
    match x.shape[..] {
        [_, channels, ..] => Ok(x.with_shape([channels])),
        _ => Err(Error::argument(OP, "x", "shape [batch, channels, …]", &x.shape)),
    }
}

/// A number per channel, shaped to broadcast with `x`.
fn along_channels(vector: &Tensor, x: &Tensor) -> Result<Tensor> {
    vector.reshape((1..x.rank()).map(|axis| if axis == 1 { vector.len() } else { 1 }).collect::<Shape>())
}

fn normalize(x: &Tensor, [mean, variance, weight, bias]: [&Tensor; 4], eps: f64, relu: bool) -> Result<Tensor> {
    const ARGUMENTS: [&str; 4] = ["x", "mean", "scale", "bias"];
    // Beside half-precision images, the vectors are f32.
    fn affine([x, mean, scale, bias]: [Expr<'_>; 4]) -> Expr<'_> {
        (x.cast(scale.dtype()) - mean) * scale + bias
    }
    static PLAIN: Formula<4> = Formula::new(OP, ARGUMENTS, |all| [affine(all).cast(all[0].dtype())]);
    static RELU: Formula<4> = Formula::new(OP, ARGUMENTS, |all| [affine(all).relu().cast(all[0].dtype())]);
    let scale = along_channels(&(weight.widen()? / variance.widen()?.add(eps)?.sqrt())?, x)?;
    let (mean, bias) = (along_channels(&mean.widen()?, x)?, along_channels(&bias.widen()?, x)?);
    if relu { &RELU } else { &PLAIN }.apply([x.into(), (&mean).into(), (&scale).into(), (&bias).into()])
}

/// Takes `x`, a weight and a bias. Gives `x` normalized by its own statistics, the mean of each channel and its biased
/// variance. Those two are `f32` for half-precision inputs.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct BatchNorm {
    /// What is added to the variance.
    pub eps: f64,
    /// Whether negative results become 0.
    pub relu: bool,
}

impl Primitive for BatchNorm {
    fn name(&self) -> &'static str {
        OP
    }

    fn infer(&self, inputs: &[&Meta]) -> Result<Vec<Meta>> {
        let [x, weight, bias] = arity(self, inputs)?;
        let vector = per_channel(x)?;
        x.expect_float(OP, "x")?;
        weight.expect_like(OP, "weight", &vector)?;
        bias.expect_like(OP, "bias", &vector)?;
        let statistic = vector.with_dtype(x.dtype.computed_in());
        Ok(vec![x.clone(), statistic.clone(), statistic])
    }

    fn decompose(&self, inputs: &[&Tensor]) -> Result<Vec<Tensor>> {
        let [x, weight, bias] = arity(self, inputs)?;
        let others: Vec<usize> = (0..x.rank()).filter(|&axis| axis != 1).collect();
        let y = (x.standardize(&others, self.eps)? * along_channels(weight, x)? + along_channels(bias, x)?)?;
        Ok(vec![if self.relu { y.relu()? } else { y }, x.mean(&others)?, x.variance(&others, 0)?])
    }
}
