//! Layers that move sequences from one container to another.

use sinew_ops_core::{Padded, Ragged, sequence};

use crate::value::tensors_of;
use crate::{Layer, Model, Pass, Result, Value};

/// A chain tells the layers after this one where the sequences lie.
pub(crate) struct List2Array;

impl Layer for List2Array {
    fn forward(&self, x: &Value, _: &Pass) -> Result<Value> {
        sequence::flatten(&tensors_of(x.list()?)?, 0).map(Value::from)
    }
}

/// Joins a list of arrays into one. A window later in the same chain stays inside each of them.
pub fn list2array() -> Model {
    Model::built_in("list2array", List2Array, &[])
}

/// Joins a list of arrays into a ragged batch.
pub fn list2ragged() -> Model {
    Model::built_in_fn("list2ragged", |x, _| Ragged::from_list(&tensors_of(x.list()?)?).map(Value::from))
}

/// Pads a list of arrays.
pub fn list2padded() -> Model {
    Model::built_in_fn("list2padded", |x, _| Padded::from_list(&tensors_of(x.list()?)?).map(Value::from))
}

/// The sequences of a ragged batch, as a list.
pub fn ragged2list() -> Model {
    Model::built_in_fn("ragged2list", |x, _| x.ragged()?.to_list().map(Value::from))
}

/// The sequences of a padded batch, as a list in the batch's order.
pub fn padded2list() -> Model {
    Model::built_in_fn("padded2list", |x, _| x.padded()?.to_list().map(Value::from))
}
