//! Hashes that tell whether two processes hold the same data. Checkpoints keep them, so they must never change.

use sinew_layers::{Model, Value};
use sinew_ops_core::sequence::murmur::hash64a;
use sinew_ops_core::{Result, Tensor};

use crate::checkpoint::named_tensors;

/// A large tensor is hashed this many elements at a time, or a row if that is more, so that it is never copied whole.
const PIECE: usize = 1 << 20;

/// Each function here goes on from `hash`, the result for what came before.
pub(crate) fn hash_tensor(x: &Tensor, hash: u64) -> Result<u64> {
    let hash = hash64a(x.dtype().to_string().as_bytes(), hash_sizes(x.shape(), hash));
    if x.len() <= PIECE {
        return Ok(hash64a(&x.to_le_bytes()?, hash));
    }
    let rows = x.shape()[0];
    let rows_each = (PIECE / (x.len() / rows)).max(1);
    (0..rows).step_by(rows_each).try_fold(hash, |hash, start| {
        Ok(hash64a(&x.narrow(0, start, rows_each.min(rows - start))?.to_le_bytes()?, hash))
    })
}

pub(crate) fn hash_value(value: &Value, hash: u64) -> Result<u64> {
    match value {
        Value::Text(text) => Ok(hash64a(text.as_bytes(), hash)),
        Value::List(items) | Value::Tuple(items) => {
            items.iter().try_fold(hash_sizes(&[items.len()], hash), |hash, item| hash_value(item, hash))
        }
        Value::Record(fields) => {
            fields.iter().try_fold(hash, |hash, (name, field)| hash_value(field, hash64a(name.as_bytes(), hash)))
        }
        Value::Ragged(_) | Value::Padded(_) => {
            let ragged = value.to_ragged()?;
            hash_tensor(ragged.data(), hash_sizes(ragged.lengths(), hash))
        }
        _ => value.tensors().into_iter().try_fold(hash, |hash, x| hash_tensor(x, hash)),
    }
}

/// The hash of the parameters and the state.
pub(crate) fn hash_model(model: &Model) -> Result<u64> {
    named_tensors(model).filter_map(|(_, tensor)| tensor).try_fold(0, |hash, tensor| hash_tensor(tensor, hash))
}

/// The hash of what training leaves as it is, if there is any such thing.
pub(crate) fn hash_frozen(model: &Model) -> Result<Option<u64>> {
    let all = named_tensors(model).zip(model.frozen_mask());
    let mut frozen = all.filter_map(|((_, tensor), is_frozen)| tensor.filter(|_| is_frozen));
    frozen.try_fold(None, |hash, tensor| hash_tensor(tensor, hash.unwrap_or(0)).map(Some))
}

fn hash_sizes(sizes: &[usize], hash: u64) -> u64 {
    sizes.iter().fold(hash, |hash, &size| hash64a(&(size as u64).to_le_bytes(), hash))
}
