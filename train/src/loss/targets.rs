//! Brings the many forms of classes' guesses and truths into one.

use std::collections::HashMap;

use sinew_layers::Value;
use sinew_ops_core::{DType, Error, Keep, Result, Tensor};
use sinew_ops_cpu::cpu;

use super::{CategoricalCrossentropy, MissingValue};

/// All the rows of a batch, end to end.
pub(super) struct Batch {
    pub(super) guesses: Tensor,
    /// The truths of each sequence, or of all the rows, and how many rows each is for.
    truths: Vec<Value>,
    lengths: Vec<usize>,
    /// The number of rows, or of sequences.
    pub(super) examples: usize,
}

pub(super) enum Targets {
    Labels(Vec<Label>),
    /// A missing row is all zeros.
    Distributions(Tensor),
}

#[derive(Clone, Copy)]
pub(super) enum Label {
    Missing,
    Is(usize),
    IsNot(usize),
}

impl CategoricalCrossentropy {
    pub(super) fn batch(&self, guesses: &Value, truths: &Value) -> Result<Batch> {
        let (guesses, lengths, truths) = match guesses {
            Value::Array(steps) if steps.rank() == 3 && self.takes_steps && !self.over_sequences => {
                (steps.flatten(0, 1)?, None, vec![self.truths_of_steps(steps, truths)?.into()])
            }
            Value::Array(rows) if !self.over_sequences => (rows.clone(), None, vec![truths.clone()]),
            _ if !self.over_sequences => {
                return Err(self.refuse(
                    "guesses",
                    "an array (SequenceCategoricalCrossentropy takes sequences)",
                    guesses,
                ));
            }
            Value::List(none) if none.is_empty() => {
                (Tensor::zeros([0, 1], DType::F32, cpu())?, Some(Vec::new()), self.sequences(truths)?)
            }
            _ => {
                let ragged = guesses.to_ragged().map_err(|error| error.within(format!("{}: guesses", self.name())))?;
                let (data, lengths) = ragged.into_parts();
                match truths {
                    // These are end to end already.
                    Value::Ragged(truths) if *truths.lengths() == lengths => {
                        return self.of_rows(data, vec![truths.data().into()], vec![lengths.total()], lengths.len());
                    }
                    _ => (data, Some(lengths.to_vec()), self.sequences(truths)?),
                }
            }
        };
        let rows = guesses.shape().first().copied().unwrap_or(0);
        let examples = lengths.as_ref().map_or(rows, Vec::len);
        self.of_rows(guesses, truths, lengths.unwrap_or_else(|| vec![rows]), examples)
    }

    /// The truths of `[batch, time, classes]`, with a row for each step.
    fn truths_of_steps(&self, steps: &Tensor, truths: &Value) -> Result<Tensor> {
        let (shape, ids) = (steps.shape(), &steps.shape()[..2]);
        match truths {
            Value::Array(x) if x.shape() == if x.dtype().is_float() { shape } else { ids } => x.flatten(0, 1),
            _ => {
                let expected =
                    format!("ids of shape {ids:?} or distributions, for [batch, time, classes] of {shape:?}");
                Err(self.refuse("truths", &expected, truths))
            }
        }
    }

    /// What the mean divides by.
    pub(super) fn count(&self, batch: &Batch) -> Result<usize> {
        if self.over_sequences || !self.ignores_missing {
            return Ok(batch.examples);
        }
        Ok(self.hard_labels(batch)?.iter().filter(|label| !matches!(label, Label::Missing)).count())
    }

    /// Each row's label. That of a distribution is its likeliest class.
    fn hard_labels(&self, batch: &Batch) -> Result<Vec<Label>> {
        let weights = match self.targets(batch)? {
            Targets::Labels(labels) => return Ok(labels),
            Targets::Distributions(weights) => weights,
        };
        let rows = best(&weights)?.into_iter().zip(weights.ne(0.0)?.any(1)?.to_vec::<bool>()?);
        Ok(rows.map(|(class, known)| if known { Label::Is(class as usize) } else { Label::Missing }).collect())
    }

    fn of_rows(&self, guesses: Tensor, truths: Vec<Value>, lengths: Vec<usize>, examples: usize) -> Result<Batch> {
        if !matches!(guesses.shape(), [_, 1..=usize::MAX]) {
            return Err(Error::argument(self.name(), "guesses", "shape [rows, classes]", guesses.shape()));
        }
        if truths.len() != lengths.len() {
            return Err(Error::argument(self.name(), "truths", format_args!("{examples} sequences"), truths.len()));
        }
        Ok(Batch { guesses, truths, lengths, examples })
    }

    pub(super) fn targets(&self, Batch { guesses, truths, lengths, .. }: &Batch) -> Result<Targets> {
        let classes = guesses.shape()[1];
        if truths.iter().any(|truths| matches!(truths, Value::Array(x) if x.dtype().is_float())) {
            self.distributions(truths, lengths, classes).map(Targets::Distributions)
        } else {
            self.labels(truths, lengths, classes).map(Targets::Labels)
        }
    }

    /// The ids, if they are on a GPU. A kernel checks them, since reading them would wait for the device.
    pub(super) fn ids_on_device(&self, Batch { guesses, truths, lengths, .. }: &Batch) -> Result<Option<Tensor>> {
        if guesses.device() == cpu() {
            return Ok(None);
        }
        let parts = truths.iter().zip(lengths).map(|(truths, &rows)| match truths {
            Value::Array(ids) if ids.meta() == &guesses.meta().with_shape([rows]).with_dtype(ids.dtype()) => Some(ids),
            _ => None,
        });
        let parts = parts.map(|ids| ids.filter(|ids| ids.dtype().is_integer())).collect::<Option<Vec<_>>>();
        let Some(parts) = parts else { return Ok(None) };
        self.check_smoothing(guesses.shape()[1])?;
        Tensor::concat(&parts, 0).map(Some)
    }

    /// How many rows have their best guess on their label, and how many have a label.
    pub(crate) fn count_correct(&self, guesses: &Value, truths: &Value) -> Result<(usize, usize)> {
        let batch = self.batch(guesses, truths)?;
        let labels = self.hard_labels(&batch)?;
        let verdicts = best(&batch.guesses)?.into_iter().zip(labels).filter_map(|(guess, label)| match label {
            Label::Is(class) => Some(guess as usize == class),
            Label::IsNot(_) | Label::Missing => None,
        });
        Ok(verdicts.fold((0, 0), |(correct, count), right| (correct + usize::from(right), count + 1)))
    }

    fn sequences(&self, truths: &Value) -> Result<Vec<Value>> {
        match truths {
            Value::List(sequences) => Ok(sequences.clone()),
            Value::Ragged(_) | Value::Padded(_) => {
                Ok(truths.to_ragged()?.to_list()?.into_iter().map(Value::from).collect())
            }
            _ => Err(self.refuse("truths", "a list, or a ragged or padded batch", truths)),
        }
    }

    fn distributions(&self, truths: &[Value], lengths: &[usize], classes: usize) -> Result<Tensor> {
        if self.label_smoothing != 0.0 {
            let expected = "0 when the truths are distributions";
            return Err(Error::argument(self.name(), "label_smoothing", expected, self.label_smoothing));
        }
        let parts = truths.iter().zip(lengths).map(|(truths, &rows)| match truths {
            Value::Array(x) if x.shape() == [rows, classes] => Ok(x),
            _ => Err(self.refuse(
                "truths",
                &format!("integer ids, or distributions of shape {:?}", [rows, classes]),
                truths,
            )),
        });
        let weights = Tensor::concat(&parts.collect::<Result<Vec<_>>>()?, 0)?;
        self.expect_probabilities("truths", &weights)?;
        match self.missing_value {
            Some(MissingValue::Id(id)) => weights.argmax(Keep(1))?.eq(id)?.select(0.0, &weights),
            _ => Ok(weights),
        }
    }

    fn check_smoothing(&self, classes: usize) -> Result<()> {
        let (smoothing, limit) = (self.label_smoothing, (classes - 1) as f64 / classes as f64);
        if smoothing != 0.0 && !(0.0..limit).contains(&smoothing) {
            let expected = format_args!("a number from 0 up to {limit}, for {classes} classes");
            return Err(Error::argument(self.name(), "label_smoothing", expected, smoothing));
        }
        Ok(())
    }

    fn labels(&self, truths: &[Value], lengths: &[usize], classes: usize) -> Result<Vec<Label>> {
        if !lengths.is_empty() {
            self.check_smoothing(classes)?;
        }
        let by_name: HashMap<&str, usize> = self.names.iter().flatten().map(String::as_str).zip(0..).collect();
        let mut labels = Vec::with_capacity(lengths.iter().sum());
        for (truths, &rows) in truths.iter().zip(lengths) {
            match truths {
                Value::Array(ids) if ids.shape() == [rows] => {
                    for id in ids.cast(DType::I64)?.to_vec::<i64>()? {
                        labels.push(self.label_of_id(id, classes, labels.len())?);
                    }
                }
                Value::List(names) if names.len() == rows => {
                    for name in names {
                        labels.push(self.label_of_name(name.text()?, &by_name, classes)?);
                    }
                }
                _ => return Err(self.refuse("truths", &format!("a label for each of {rows} rows"), truths)),
            }
        }
        Ok(labels)
    }

    fn label_of_id(&self, id: i64, classes: usize, row: usize) -> Result<Label> {
        if self.missing_value == Some(MissingValue::Id(id)) {
            return Ok(Label::Missing);
        }
        usize::try_from(id).ok().filter(|&class| class < classes).map(Label::Is).ok_or_else(|| {
            Error::argument(
                self.name(),
                "truths",
                format_args!("ids in 0..{classes}"),
                format_args!("{id} in row {row}"),
            )
        })
    }

    fn label_of_name(&self, name: &str, by_name: &HashMap<&str, usize>, classes: usize) -> Result<Label> {
        if matches!(&self.missing_value, Some(MissingValue::Name(missing)) if missing == name) {
            return Ok(Label::Missing);
        }
        let count = self.names.as_ref().map_or(0, Vec::len);
        if count != classes {
            return Err(Error::argument(
                self.name(),
                "names",
                format_args!("a name for each of {classes} classes"),
                count,
            ));
        }
        let negated = self.neg_prefix.as_ref().and_then(|prefix| name.strip_prefix(prefix));
        let class = by_name.get(negated.unwrap_or(name));
        let &class = class.ok_or_else(|| Error::argument(self.name(), "truths", "one of `names`", name))?;
        Ok(if negated.is_some() { Label::IsNot(class) } else { Label::Is(class) })
    }

    fn refuse(&self, argument: &str, expected: &str, got: &Value) -> Error {
        Error::argument(self.name(), argument, expected, format_args!("{got}"))
    }
}

fn best(scores: &Tensor) -> Result<Vec<i64>> {
    scores.argmax(1)?.to_vec()
}
