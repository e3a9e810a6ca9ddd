//! The layers for ids and sequences.

use std::collections::BTreeMap;

use sinew_layers::{self as layers, Attr, AttrKey, Initializer, Model};

use super::checked;
use crate::{Error, Registry, Result, register};

type Width = Option<usize>;
type Init = Option<Initializer>;
type Table = BTreeMap<String, i64>;

/// A config's keys are all strings, so one that is written as an integer stands for that integer too.
fn with_integer_keys(table: Table) -> Vec<(AttrKey, i64)> {
    let integers = table.iter().filter_map(|(key, &id)| Some((integer(key)?, id))).collect::<Vec<_>>();
    table.into_iter().map(|(key, id)| (key.into(), id)).chain(integers).collect()
}

fn integer(key: &str) -> Option<AttrKey> {
    let signed = key.parse::<i64>().ok().filter(|number| number.to_string() == key).map(AttrKey::from);
    signed.or_else(|| key.parse::<u64>().ok().filter(|number| number.to_string() == key).map(AttrKey::from))
}

pub(super) fn register(registry: &mut Registry) {
    register! { registry,
        /// A vector for each id below `nV`. With `column`, the ids are that column of a matrix.
        "Embed.v1"(
            nO: Width = null, nV: Width = null, column: Option<isize> = null, initializer: Init = null,
            dropout: Option<f64> = null,
        ) -> Model {
            checked(layers::embed(nO, nV).column(column).init_weights(initializer).dropout(dropout))
        }
        /// A vector for any id: the sum of four of `nV` rows, chosen by hashing. A null `seed` is drawn.
        "HashEmbed.v1"(
            nO: usize, nV: usize, seed: Option<u32> = null, column: Option<isize> = null, initializer: Init = null,
            dropout: Option<f64> = null,
        ) -> Model {
            checked(layers::hash_embed(nO, nV, seed).column(column).init_weights(initializer).dropout(dropout))
        }
        /// A linear model over hashed features, in which classes share weights. Prefer v2.
        "SparseLinear.v1"(nO: Width = null, length: usize = 262144) -> Model {
            checked(layers::sparse_linear_v1(nO, length))
        }
        /// A linear model over hashed features. It takes a tuple of keys, values and lengths.
        "SparseLinear.v2"(nO: Width = null, length: usize = 262144) -> Model {
            checked(layers::sparse_linear(nO, length))
        }
        /// Looks up each string or number in a table, as NumPy's `dtype`.
        "remap_ids.v1"(mapping_table: Table = {}, default: i64 = 0, dtype: String = "i") -> Model {
            checked(layers::remap_ids_v1(with_integer_keys(mapping_table), default, &dtype))
        }
        /// Looks up each string or id in a table. A null table must come from a saved model.
        "remap_ids.v2"(mapping_table: Option<Table> = null, default: i64 = 0, column: Option<isize> = null) -> Model {
            let unset = mapping_table.is_none();
            let layer = layers::remap_ids(with_integer_keys(mapping_table.unwrap_or_default()), default, column);
            Ok(if unset { layer.with_attr("mapping_table", Attr::None) } else { layer })
        }
        /// Looks up each id in a table, whose keys are integers written in decimal.
        "premap_ids.v1"(mapping_table: Table, default: i64 = 0, column: Option<isize> = null) -> Model {
            let entry = |(key, id): (String, i64)| match integer(&key) {
                Some(key) => Ok((key, id)),
                None => Err(Error::argument("premap_ids", "mapping_table", "keys that are integers", key)),
            };
            Ok(layers::premap_ids(mapping_table.into_iter().map(entry).collect::<Result<Vec<_>>>()?, default, column))
        }
        /// Hashes each list of words into a `[words, 1]` array of ids.
        "strings2arrays.v1"() -> Model { Ok(layers::strings2arrays()) }
        /// A long short-term memory. With `bi`, each direction gives half of `nO`. `dropout` falls on the weights.
        "LSTM.v1"(
            nO: Width = null, nI: Width = null, bi: bool = false, depth: usize = 1, dropout: f64 = 0.0,
            init_W: Init = null, init_b: Init = null,
        ) -> Model {
            let layer = layers::lstm(nO).inputs(nI).bidirectional(bi).depth(depth).dropout(dropout);
            checked(layer.init_weights(init_W).init_bias(init_b))
        }
        /// An LSTM with PyTorch's parameter names and gate order. `dropout` falls between the levels.
        "PyTorchLSTM.v1"(nO: usize, nI: usize, bi: bool = false, depth: usize = 1, dropout: f64 = 0.0) -> Model {
            checked(layers::torch_lstm(nO).inputs(nI).bidirectional(bi).depth(depth).dropout(dropout))
        }
        /// Scales each row of a ragged batch by its sequence's softmax of `row · Q`.
        "ParametricAttention.v1"(nO: Width = null) -> Model { Ok(layers::parametric_attention(nO)) }
        /// Scales each row of a ragged batch by its sequence's softmax of `key_transform(row) · Q`.
        "ParametricAttention.v2"(key_transform: Option<Model> = null, nO: Width = null) -> Model {
            Ok(layers::parametric_attention_with(nO, key_transform.unwrap_or_else(layers::noop)))
        }
        /// Joins each row with the `window_size` rows on either side.
        "expand_window.v1"(window_size: usize = 1) -> Model { Ok(layers::expand_window(window_size)) }
        /// The sum of each sequence of a ragged batch.
        "reduce_sum.v1"() -> Model { Ok(layers::reduce_sum()) }
        /// The mean of each sequence of a ragged batch.
        "reduce_mean.v1"() -> Model { Ok(layers::reduce_mean()) }
        /// The maxima of each sequence of a ragged batch.
        "reduce_max.v1"() -> Model { Ok(layers::reduce_max()) }
        /// The first row of each sequence of a ragged batch.
        "reduce_first.v1"() -> Model { Ok(layers::reduce_first()) }
        /// The last row of each sequence of a ragged batch.
        "reduce_last.v1"() -> Model { Ok(layers::reduce_last()) }
        /// Joins a list of arrays into one.
        "list2array.v1"() -> Model { Ok(layers::list2array()) }
        /// Turns a list of arrays into a ragged batch.
        "list2ragged.v1"() -> Model { Ok(layers::list2ragged()) }
        /// Turns a list of arrays into a padded batch.
        "list2padded.v1"() -> Model { Ok(layers::list2padded()) }
        /// Turns a ragged batch into a list of arrays.
        "ragged2list.v1"() -> Model { Ok(layers::ragged2list()) }
        /// Turns a padded batch into a list of arrays.
        "padded2list.v1"() -> Model { Ok(layers::padded2list()) }
    }
}
