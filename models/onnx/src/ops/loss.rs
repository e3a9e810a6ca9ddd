//! Losses of classifiers.

use sinew_ops_core::{DType, Result, Tensor};

use super::{Op, many, one};
use crate::attributes::Attributes;
use crate::plan::Kernel;
use crate::run::Inputs;

pub(super) const OPS: &[Op] =
    &[("NegativeLogLikelihoodLoss", 3, negative_log_likelihood), ("SoftmaxCrossEntropyLoss", 3, cross_entropy)];

#[derive(Clone, Copy)]
enum Reduction {
    Mean,
    Sum,
    None,
}

struct Loss {
    ignored: Option<i64>,
    reduction: Reduction,
}

impl Loss {
    fn new(attributes: &Attributes) -> Result<Self> {
        let reductions = [("mean", Reduction::Mean), ("sum", Reduction::Sum), ("none", Reduction::None)];
        Ok(Self { ignored: attributes.int("ignore_index")?, reduction: attributes.choice("reduction", &reductions)? })
    }

    /// The second and third inputs are the labels and the weights of the classes.
    fn of(&self, log_probabilities: &Tensor, inputs: &Inputs) -> Result<Tensor> {
        let labels = inputs.get(1)?.cast(DType::I64)?;
        let counts = self.ignored.map_or_else(|| labels.eq(&labels), |ignored| labels.ne(ignored))?;
        let labels = counts.select(&labels, 0)?;
        let weights = match inputs.maybe(2)? {
            Some(of_classes) => counts.select(&of_classes.take(&labels, 0)?, 0)?,
            None => counts.cast(log_probabilities.dtype())?,
        };
        let picked = log_probabilities.gather(&labels.unsqueeze(1)?, 1)?.squeeze(1)?;
        let losses = counts.select(&picked.neg()?.mul(&weights)?, 0)?;
        match self.reduction {
            Reduction::Mean => losses.sum(..)?.div(&weights.sum(..)?),
            Reduction::Sum => losses.sum(..),
            Reduction::None => Ok(losses),
        }
    }
}

fn negative_log_likelihood(attributes: &Attributes) -> Result<Kernel> {
    let loss = Loss::new(attributes)?;
    one(move |inputs| loss.of(&inputs.get(0)?, inputs))
}

fn cross_entropy(attributes: &Attributes) -> Result<Kernel> {
    let loss = Loss::new(attributes)?;
    many(move |inputs| {
        let log_probabilities = inputs.get(0)?.log_softmax(1)?;
        Ok(vec![loss.of(&log_probabilities, inputs)?, log_probabilities])
    })
}
