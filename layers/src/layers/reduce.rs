//! Pooling each sequence of a ragged batch into one row.

use crate::{Model, Value};

/// The sum of each sequence of a ragged batch. An empty one gives zeros.
pub fn reduce_sum() -> Model {
    Model::built_in_fn("reduce_sum", |x, _| x.ragged()?.reduce_sum().map(Value::Array))
}

/// The mean of each sequence of a ragged batch. An empty one gives zeros.
pub fn reduce_mean() -> Model {
    Model::built_in_fn("reduce_mean", |x, _| x.ragged()?.reduce_mean().map(Value::Array))
}

/// The maximum of each column in each sequence of a ragged batch. An empty one is an error.
pub fn reduce_max() -> Model {
    Model::built_in_fn("reduce_max", |x, _| x.ragged()?.reduce_max().map(|(maxima, _)| Value::Array(maxima)))
}

/// The first row of each sequence of a ragged batch. An empty one is an error.
pub fn reduce_first() -> Model {
    Model::built_in_fn("reduce_first", |x, _| x.ragged()?.reduce_first().map(Value::Array))
}

/// The last row of each sequence of a ragged batch. An empty one is an error.
pub fn reduce_last() -> Model {
    Model::built_in_fn("reduce_last", |x, _| x.ragged()?.reduce_last().map(Value::Array))
}
