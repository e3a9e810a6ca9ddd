//! Thinc's categorical cross-entropy, over rows or over sequences of them.

use std::sync::Arc;

use sinew_layers::{FinalActivation, Value};
use sinew_losses::{CrossEntropy, Reduction};
use sinew_ops_core::{Error, Result, Tensor};

use super::targets::{Batch, Label, Targets};
use super::{Loss, mean_if};
use crate::trainer::abridged;

/// The id of a row that the op should skip.
const LEFT_OUT: i64 = -1;

/// The settings of a cross-entropy [`Loss`], which it converts into.
///
/// The guesses are `[rows, classes]` probabilities. The truths are a vector of class ids, a list of class
/// [names](Self::with_names), or a distribution for each row.
///
/// The guesses may also be `[batch, time, classes]`, with ids of `[batch, time]` or distributions. Each step is a row.
#[derive(Clone, Debug)]
pub struct CategoricalCrossentropy {
    pub(super) over_sequences: bool,
    /// Whether an array of three axes has its classes last.
    pub(super) takes_steps: bool,
    takes_logits: bool,
    normalize: bool,
    /// Whether the mean leaves out the rows whose label is missing.
    pub(super) ignores_missing: bool,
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
            takes_steps: true,
            takes_logits: false,
            normalize: true,
            ignores_missing: false,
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
        Self { missing_value: missing_value.into(), ignores_missing: false, ..self }
    }

    /// The id of rows to leave out, such as padding. As in PyTorch, a mean over rows doesn't count them. It replaces
    /// any [missing value](Self::with_missing_value).
    #[must_use]
    pub fn with_ignore_index(self, id: i64) -> Self {
        Self { missing_value: Some(MissingValue::Id(id)), ignores_missing: true, ..self }
    }

    /// Whether the guesses are logits, as those of a model that doesn't end in a softmax are.
    #[must_use]
    pub fn with_logits(self, takes_logits: bool) -> Self {
        Self { takes_logits, ..self }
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
            (if self.ignores_missing { "ignore_index" } else { "missing_value" }, missing),
            ("logits", self.takes_logits.then(|| true.to_string())),
            ("neg_prefix", self.neg_prefix.clone()),
            ("label_smoothing", (self.label_smoothing != 0.0).then(|| self.label_smoothing.to_string())),
        ];
        let given = settings.into_iter().filter_map(|(name, value)| Some(format!("{name} = {}", value?)));
        format!("{}({})", self.name(), given.collect::<Vec<_>>().join(", "))
    }

    fn of_guesses(&self, guesses: &Value, truths: &Value) -> Result<Tensor> {
        if self.takes_logits {
            return self.of_logits(guesses, truths);
        }
        let batch = self.batch(guesses, truths)?;
        self.expect_probabilities("guesses", &batch.guesses)?;
        mean_if(self.normalize, self.total(&batch, false)?, self.count(&batch)?)
    }

    fn of_logits(&self, logits: &Value, truths: &Value) -> Result<Tensor> {
        let batch = self.batch(logits, truths)?;
        mean_if(self.normalize, self.total(&batch, true)?, self.count(&batch)?)
    }

    /// The sum of the rows' losses.
    fn total(&self, batch: &Batch, with_logits: bool) -> Result<Tensor> {
        let guesses = &batch.guesses;
        let classes = guesses.size(1)?;
        // The op's smoothing gives a share to the label's own class too.
        let smoothing = (self.label_smoothing * classes as f64 / (classes - 1).max(1) as f64).min(1.0);
        let op = CrossEntropy::new().with_logits(with_logits).label_smoothing(smoothing);
        if let Some(ids) = self.ids_on_device(batch)? {
            let missing = if let Some(MissingValue::Id(id)) = self.missing_value { Some(id) } else { None };
            return op.ignore_index(missing).apply(guesses, &ids, Reduction::Sum);
        }
        let labels = match self.targets(batch)? {
            Targets::Labels(labels) => labels,
            Targets::Distributions(weights) => {
                return op.apply(guesses, &weights.to_device(guesses.device())?.cast(guesses.dtype())?, Reduction::Sum);
            }
        };
        let id = |label: &Label| if let Label::Is(class) = *label { class as i64 } else { LEFT_OUT };
        let ids = vector(labels.iter().map(id).collect(), guesses)?;
        let total = op.ignore_index(LEFT_OUT).apply(guesses, &ids, Reduction::Sum)?;

        let negated = |(row, label): (i64, &Label)| match *label {
            Label::IsNot(class) => Some((row, class as i64)),
            _ => None,
        };
        let (rows, excluded): (Vec<_>, Vec<_>) = (0..).zip(&labels).filter_map(negated).unzip();
        if rows.is_empty() {
            return Ok(total);
        }
        let negated_rows = guesses.take(&vector(rows, guesses)?, 0)?;
        total.add(&total_of_negated(&negated_rows, &vector(excluded, guesses)?, with_logits)?)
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

/// "Anything but this class" is a choice between two: all the other classes together, and the `excluded` one.
fn total_of_negated(guesses: &Tensor, excluded: &Tensor, with_logits: bool) -> Result<Tensor> {
    let own = guesses.gather(&excluded.unsqueeze(1)?, 1)?.squeeze(1)?;
    let rest = if with_logits {
        // The log of the others' sum is what `log_softmax` subtracts from them.
        let others = excluded.one_hot(guesses.size(1)?)?.ne(0)?.select(f64::NEG_INFINITY, guesses)?;
        others.max(1)?.sub(&others.log_softmax(1)?.max(1)?)?
    } else {
        own.neg()?.add(1.0)?
    };
    let choices = Tensor::stack(&[rest, own], 1)?;
    CrossEntropy::new().with_logits(with_logits).apply(&choices, &excluded.zeros_like()?, Reduction::Sum)
}

fn vector(ids: Vec<i64>, beside: &Tensor) -> Result<Tensor> {
    let len = ids.len();
    Tensor::from_vec(ids, [len], beside.device())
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
        let [plain, fused, counted] = [(); 3].map(|()| settings.clone());
        let mut loss = Self::from_fn(move |guesses, truths| plain.of_guesses(guesses, truths))
            .with_logits(FinalActivation::Softmax, move |logits, truths| fused.of_logits(logits, truths))
            .with_sum(!settings.normalize)
            .with_count(move |guesses, truths| counted.count(&counted.batch(guesses, truths)?))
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
