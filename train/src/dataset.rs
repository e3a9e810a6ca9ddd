//! Where batches come from.

use std::collections::BTreeMap;

use sinew_layers::{Model, Value};
use sinew_ops_core::sequence::murmur::hash64a;
use sinew_ops_core::{Device, Error, Result, Tensor};

use crate::fingerprint::{hash_tensor, hash_value};

/// Numbered examples that can be gathered into batches. Implement it to load or prepare each batch as it is needed.
///
/// A pair of tensors is a dataset with an example in each row, and a pair of vectors is one with a sequence in each
/// item.
pub trait Dataset {
    /// The number of examples, or an error if the data is inconsistent.
    fn count(&self) -> Result<usize>;

    /// The inputs of these examples on `device`, and their truths. Those are best left where they are: a
    /// [`Loss`](crate::Loss) moves them, once it has checked their labels.
    fn batch(&self, indices: &[usize], device: Device) -> Result<(Value, Value)>;

    /// As [`batch`](Self::batch), for a training step: the place for random flips, crops and the like.
    ///
    /// There is a seed for each example, which follows from the trainer's seed, the epoch and the example's index. Draw
    /// from nothing else, and a run is the same on any number of ranks and wherever it is resumed.
    fn augmented_batch(&self, indices: &[usize], _seeds: &[u64], device: Device) -> Result<(Value, Value)> {
        self.batch(indices, device)
    }

    /// Scores of your own for `model` on these examples, such as an F1, by name. If there are any, an
    /// [`Evaluation`](crate::Evaluation) has them in place of the accuracy that the loss counts, and a
    /// [`Criterion`](crate::Criterion) may name one.
    fn figures(&self, _model: &Model) -> Result<BTreeMap<String, f64>> {
        Ok(BTreeMap::new())
    }

    /// A hash of the examples, by which other data is noticed on another rank or in a resumed run.
    ///
    /// Without one, a trainer hashes the first 256 examples and as many from all over the rest. It reads them twice,
    /// and leaves out the inputs or the truths if they are random, as augmented images are.
    fn fingerprint(&self) -> Result<Option<u64>> {
        Ok(None)
    }
}

/// Training data as one epoch sees it.
pub(crate) struct Augmented<'a> {
    data: &'a dyn Dataset,
    seed: u64,
}

impl<'a> Augmented<'a> {
    pub(crate) fn new(data: &'a dyn Dataset, seed: u64, epoch: usize) -> Self {
        Self { data, seed: hash64a(&(epoch as u64).to_le_bytes(), seed) }
    }
}

impl Dataset for Augmented<'_> {
    fn count(&self) -> Result<usize> {
        self.data.count()
    }

    fn batch(&self, indices: &[usize], device: Device) -> Result<(Value, Value)> {
        let seeds: Vec<_> = indices.iter().map(|&index| hash64a(&(index as u64).to_le_bytes(), self.seed)).collect();
        self.data.augmented_batch(indices, &seeds, device)
    }
}

impl Dataset for (Tensor, Tensor) {
    fn count(&self) -> Result<usize> {
        same_count(self.0.size(0)?, self.1.size(0)?)
    }

    fn batch(&self, indices: &[usize], device: Device) -> Result<(Value, Value)> {
        let rows: Vec<_> = indices.iter().map(|&index| index as u64).collect();
        let take = |x: &Tensor| x.take(&Tensor::from_vec(rows.clone(), [rows.len()], x.device())?, 0);
        Ok((take(&self.0)?.to_device(device)?.into(), take(&self.1)?.into()))
    }

    fn fingerprint(&self) -> Result<Option<u64>> {
        hash_tensor(&self.1, hash_tensor(&self.0, 0)?).map(Some)
    }
}

impl<X: Clone + Into<Value>, Y: Clone + Into<Value>> Dataset for (Vec<X>, Vec<Y>) {
    fn count(&self) -> Result<usize> {
        same_count(self.0.len(), self.1.len())
    }

    fn batch(&self, indices: &[usize], device: Device) -> Result<(Value, Value)> {
        Ok((pick(&self.0, indices)?.to_device(device)?, pick(&self.1, indices)?))
    }

    fn fingerprint(&self) -> Result<Option<u64>> {
        let mut values = self.0.iter().map(Value::from).chain(self.1.iter().map(Value::from));
        values.try_fold(0, |hash, value| hash_value(&value, hash)).map(Some)
    }
}

fn pick<T: Clone + Into<Value>>(items: &[T], indices: &[usize]) -> Result<Value> {
    let outside = |index| Error::argument("batch", "indices", format_args!("indices in 0..{}", items.len()), index);
    let picked = indices.iter().map(|&index| items.get(index).map(Value::from).ok_or_else(|| outside(index)));
    picked.collect::<Result<_>>().map(Value::List)
}

fn same_count(inputs: usize, truths: usize) -> Result<usize> {
    match inputs == truths {
        true => Ok(inputs),
        false => Err(Error::argument("dataset", "truths", format_args!("one for each of {inputs} inputs"), truths)),
    }
}
