//! Thinc's categorical cross-entropy, over rows or over sequences of them.

use std::sync::Arc;

use sinew_layers::{FinalActivation, Value};
use sinew_losses::{CrossEntropy, Reduction};
use sinew_ops_core::elementwise::Formula;
use sinew_ops_core::{Error, Result, Tensor};

use super::count::rows;
use super::targets::{Batch, Label, Targets};
use super::{Loss, mean_if};
use crate::trainer::abridged;

/// The settings of a cross-entropy [`Loss`], which it converts into.
///
/// The guesses are `[rows, classes]` probabilities. The truths are a vector of class ids, a list of class
/// [names](Self::with_names), or a distribution for each row.
#[derive(Clone, Debug)]
pub struct CategoricalCrossentropy {
    pub(super) over_sequences: bool,
    normalize: bool,
    pub(super) names: Option<Vec<String>>,
    pub(super) missing_value: Option<MissingValue>,
    pub(super) neg_prefix: Option<String>,
    pub(super) label_smoothing: f64,
}

/// The label that stands for "not known". Its rows cost nothing.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum MissingValue {
    /// A class id, which need not be in range. A distribution is missing if it is largest there.
    Id(i64),
    /// A name, which need not be a class.
    Name(String),
}

impl CategoricalCrossentropy {
    /// The mean over rows.
    pub fn new() -> Self {
        Self {
            over_sequences: false,
            normalize: true,
            names: None,
            missing_value: None,
            neg_prefix: None,
            label_smoothing: 0.0,
        }
    }

    /// The mean over sequences of the sum over their rows. Guesses and truths are lists, ragged or padded.
    pub fn over_sequences() -> Self {
        Self { over_sequences: true, ..Self::new() }
    }

    /// Whether to take the mean. If not, the loss is the sum.
    #[must_use]
    pub fn with_normalize(self, normalize: bool) -> Self {
        Self { normalize, ..self }
    }

    /// The name of each class, in order.
    #[must_use]
    pub fn with_names(self, names: impl Into<Option<Vec<String>>>) -> Self {
        Self { names: names.into(), ..self }
    }

    /// The label of rows to leave out. They still count in the mean.
    #[must_use]
    pub fn with_missing_value(self, missing_value: impl Into<Option<MissingValue>>) -> Self {
        Self { missing_value: missing_value.into(), ..self }
    }

    /// A name that starts with this means "anything but that class", and costs `-ln(1 - guess)`.
    #[must_use]
    pub fn with_neg_prefix(self, prefix: impl Into<Option<String>>) -> Self {
        Self { neg_prefix: prefix.into().filter(|prefix| !prefix.is_empty()), ..self }
    }

    /// Moves this much of each label's probability to the other classes.
    #[must_use]
    pub fn with_label_smoothing(self, label_smoothing: f64) -> Self {
        Self { label_smoothing, ..self }
    }

    pub(super) fn name(&self) -> &'static str {
        if self.over_sequences { "SequenceCategoricalCrossentropy" } else { "CategoricalCrossentropy" }
    }

    fn describe(&self) -> String {
        let missing = self.missing_value.as_ref().map(|missing| match missing {
            MissingValue::Id(id) => id.to_string(),
            MissingValue::Name(name) => name.clone(),
        });
        let settings = [
            ("names", self.names.as_ref().map(|names| abridged(names.join(" ")))),
            ("missing_value", missing),
            ("neg_prefix", self.neg_prefix.clone()),
            ("label_smoothing", (self.label_smoothing != 0.0).then(|| self.label_smoothing.to_string())),
        ];
        let given = settings.into_iter().filter_map(|(name, value)| Some(format!("{name} = {}", value?)));
        format!("{}({})", self.name(), given.collect::<Vec<_>>().join(", "))
    }

    fn of_probabilities(&self, guesses: &Value, truths: &Value) -> Result<Tensor> {
        // The inner select keeps the gradient of an impossible class that has no weight from being 0 / 0.
        static WEIGHTED_LOG: Formula<2> =
            Formula::new("cross_entropy", ["truths", "guesses"], |[t, p]| [t * t.eq(0.0).select(1.0, p).log()]);
        let batch = self.batch(guesses, truths)?;
        self.expect_probabilities("guesses", &batch.guesses)?;
        self.of_batch(&batch, false, |weights, negated| {
            let mut total = WEIGHTED_LOG.apply([weights.into(), (&batch.guesses).into()])?.sum(..)?;
            if let Some(negated) = negated {
                let others = batch.guesses.neg()?.add(1.0)?;
                total = total.add(&WEIGHTED_LOG.apply([negated.into(), (&others).into()])?.sum(..)?)?;
            }
            total.neg()
        })
    }

    fn of_logits(&self, logits: &Value, truths: &Value) -> Result<Tensor> {
        static WEIGHTED: Formula<2> =
            Formula::new("cross_entropy", ["truths", "logits"], |[t, log_p]| [t * t.eq(0.0).select(0.0, log_p)]);
        let batch = self.batch(logits, truths)?;
        self.of_batch(&batch, true, |weights, negated| {
            let log_p = batch.guesses.log_softmax(1)?;
            let mut total = WEIGHTED.apply([weights.into(), (&log_p).into()])?.sum(..)?;
            if let Some(negated) = negated {
                // ln(1 - p) is the log of the other classes' sum, which is what log_softmax subtracts from them.
                let negated = negated.ne(0.0)?;
                let others = negated.select(f64::NEG_INFINITY, &log_p)?;
                let log_rest = others.max(1)?.sub(&others.log_softmax(1)?.max(1)?)?;
                total = total.add(&negated.any(1)?.select(&log_rest, 0.0)?.sum(..)?)?;
            }
            total.neg()
        })
    }

    /// Ids go to the fused kernel. Other truths become [weights](Self::weights), of which `weighted` gives the total.
    fn of_batch(
        &self,
        batch: &Batch,
        with_logits: bool,
        weighted: impl FnOnce(&Tensor, Option<&Tensor>) -> Result<Tensor>,
    ) -> Result<Tensor> {
        let (guesses, classes) = (&batch.guesses, batch.guesses.size(1)?);
        // The kernel's smoothing gives a share to the label's own class too.
        let smoothing = (self.label_smoothing * classes as f64 / (classes - 1).max(1) as f64).min(1.0);
        let fused = |ids: &Tensor, missing: Option<i64>| {
            let options = CrossEntropy::default().with_logits(with_logits).label_smoothing(smoothing);
            options.ignore_index(missing).apply(guesses, ids, Reduction::Sum)
        };
        let total = if let Some(ids) = self.ids_on_device(batch)? {
            fused(&ids, if let Some(MissingValue::Id(id)) = self.missing_value { Some(id) } else { None })
        } else {
            let targets = self.targets(batch)?;
            match targets.ids() {
                Some(ids) => {
                    fused(&Tensor::from_vec(ids, &guesses.shape()[..1], guesses.device())?, Some(Targets::MISSING))
                }
                None => {
                    self.weights(&targets, guesses).and_then(|(weights, negated)| weighted(&weights, negated.as_ref()))
                }
            }
        };
        mean_if(self.normalize, total?, batch.examples)
    }

    /// The weight of each class in each row and, if any label is negated, a 1 at each of those.
    fn weights(&self, targets: &Targets, like: &Tensor) -> Result<(Tensor, Option<Tensor>)> {
        let labels = match targets {
            Targets::Labels(labels) => labels,
            Targets::Distributions(weights) => {
                return Ok((weights.to_device(like.device())?.cast(like.dtype())?, None));
            }
        };
        let classes = like.shape()[1];
        let (mut weights, mut negated) = (vec![0.0; like.len()], Vec::new());
        for (start, label) in (0..).map(|row| row * classes).zip(labels) {
            match *label {
                Label::Missing => {}
                Label::Is(class) => {
                    weights[start..start + classes].fill(self.label_smoothing / (classes - 1).max(1) as f64);
                    weights[start + class] = 1.0 - self.label_smoothing;
                }
                Label::IsNot(class) => {
                    negated.resize(like.len(), 0.0);
                    negated[start + class] = 1.0;
                }
            }
        }
        let upload = |values: Vec<f64>| Tensor::from_vec(values, like.shape(), like.device())?.cast(like.dtype());
        Ok((upload(weights)?, (!negated.is_empty()).then(|| upload(negated)).transpose()?))
    }

    /// NaN passes, so that it shows as a loss that is NaN.
    pub(super) fn expect_probabilities(&self, argument: &'static str, x: &Tensor) -> Result<()> {
        #[cfg(feature = "cuda")]
        if let Some(gpu) = sinew_ops_cuda::Cuda::of(x.device()) {
            let x = &x.concrete(self.name())?;
            return gpu
                .expect_within(self.name(), argument, x, 0.0..=1.0, |fault| improbable(fault.op, fault.argument));
        }
        let outside = x.lt(0.0)?.logical_or(&x.gt(1.0)?)?.any(..)?.item::<bool>()?;
        if outside { Err(improbable(self.name(), argument)) } else { Ok(()) }
    }
}

fn improbable(op: &str, argument: &str) -> Error {
    let hint = if argument == "guesses" { " (does the model end in a softmax?)" } else { "" };
    Error::argument(op, argument, "probabilities", format_args!("a value outside 0 to 1{hint}"))
}

impl Default for CategoricalCrossentropy {
    fn default() -> Self {
        Self::new()
    }
}

impl From<CategoricalCrossentropy> for Loss {
    fn from(settings: CategoricalCrossentropy) -> Self {
        let settings = Arc::new(settings);
        let (plain, fused) = (settings.clone(), settings.clone());
        let mut loss = Self::from_fn(move |guesses, truths| plain.of_probabilities(guesses, truths))
            .with_logits(FinalActivation::Softmax, move |logits, truths| fused.of_logits(logits, truths))
            .with_sum(!settings.normalize)
            .with_count(rows)
            .named(settings.describe());
        if settings.over_sequences {
            loss = loss.with_count(|guesses, _| match guesses {
                Value::Ragged(batch) => Ok(batch.lengths().len()),
                Value::Padded(batch) => Ok(batch.lengths().len()),
                _ => Ok(guesses.list()?.len()),
            });
        }
        Self { classes: Some(settings), moves_truths: true, ..loss }
    }
}
