//! A linear map over hashed features.

use super::hash::Murmur;
use super::{Lengths, Ragged};
use crate::elementwise::Formula;
use crate::{DType, Error, Result, Tensor};

/// Where [`sparse_linear`] finds the weight of class `c` for a hash `h`, with `length` weights for each class.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SparseIndexing {
    /// At `(h & (length - 1)) + c`, so that classes overlap. Models trained with `SparseLinear.v1` need it.
    V1,
    /// At `c * length + h % length`.
    V2,
}

/// Scores bags of features, as `[examples, classes]`. `lengths` cuts the vectors `keys` and `values` into examples,
/// and what is left over is ignored.
///
/// A key is hashed twice, by [MurmurHash3_x86_32](super::murmur::x86_32) with seeds 0 and 1. Each class gains the
/// key's value times both weights. `weight` is `[classes * length]` and `bias` is `[classes]`.
pub fn sparse_linear(
    keys: &Tensor,
    values: &Tensor,
    lengths: &Lengths,
    weight: &Tensor,
    bias: &Tensor,
    indexing: SparseIndexing,
) -> Result<Tensor> {
    const OP: &str = "sparse_linear";
    static MASK: Formula<2> = Formula::new(OP, ["hash", "mask"], |[hash, mask]| [hash & mask]);
    let (classes, features) = (bias.len(), lengths.total());
    bias.meta().expect_like(OP, "bias", &weight.meta().with_shape([classes.max(1)]))?;
    if weight.rank() != 1 || weight.is_empty() || !weight.len().is_multiple_of(classes) {
        return Err(Error::argument(OP, "weight", format_args!("a vector of {classes} equal parts"), weight.meta()));
    }
    for (name, vector) in [("keys", keys), ("values", values)] {
        if vector.rank() != 1 || vector.len() < features {
            let expected = format_args!("a vector of at least {features}, the sum of the lengths");
            return Err(Error::argument(OP, name, expected, vector.meta()));
        }
    }
    values.meta().expect_like(OP, "values", &values.meta().with_dtype(weight.dtype()))?;

    let (keys, length) = (keys.narrow(0, 0, features)?, weight.len() / classes);
    let hashes = Tensor::stack(&[Murmur::X86 { seed: 0 }.of(OP, &keys)?, Murmur::X86 { seed: 1 }.of(OP, &keys)?], 1)?;
    let (hashes, class) = (hashes.cast(DType::I64)?.unsqueeze(2)?, Tensor::iota(classes, weight.device())?);
    let slots = match indexing {
        SparseIndexing::V1 => MASK.apply([(&hashes).into(), (length - 1).into()])? + class,
        SparseIndexing::V2 => hashes.remainder(length)? + class * length,
    }?;
    let scores = (weight.take(&slots, 0)?.widen()?.sum(1)? * values.narrow(0, 0, features)?.widen()?.unsqueeze(1))?;
    (Ragged::from_parts(scores, lengths.clone())?.reduce_sum()? + bias.widen())?.cast(weight.dtype())
}
