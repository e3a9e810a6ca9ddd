//! Where batches come from.

use sinew_layers::Value;
use sinew_ops_core::{Device, Error, Result, Tensor};

/// Numbered examples that can be gathered into batches. Implement it to load or prepare each batch as it is needed.
///
/// A pair of tensors is a dataset with an example in each row, and a pair of vectors is one with a sequence in each
/// item.
pub trait Dataset {
    /// The number of examples, or an error if the data is inconsistent.
    fn count(&self) -> Result<usize>;

    /// The inputs and the truths of these examples, on `device`.
    fn batch(&self, indices: &[usize], device: Device) -> Result<(Value, Value)>;
}

impl Dataset for (Tensor, Tensor) {
    fn count(&self) -> Result<usize> {
        same_count(self.0.size(0)?, self.1.size(0)?)
    }

    fn batch(&self, indices: &[usize], device: Device) -> Result<(Value, Value)> {
        let rows = Tensor::from_vec(indices.iter().map(|&index| index as u64).collect(), [indices.len()], device)?;
        let take = |x: &Tensor| x.take(&rows.to_device(x.device())?, 0)?.to_device(device).map(Value::from);
        Ok((take(&self.0)?, take(&self.1)?))
    }
}

impl<X: Clone + Into<Value>, Y: Clone + Into<Value>> Dataset for (Vec<X>, Vec<Y>) {
    fn count(&self) -> Result<usize> {
        same_count(self.0.len(), self.1.len())
    }

    fn batch(&self, indices: &[usize], device: Device) -> Result<(Value, Value)> {
        Ok((pick(&self.0, indices)?.to_device(device)?, pick(&self.1, indices)?.to_device(device)?))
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
