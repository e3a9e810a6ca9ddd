//! A vector for each token, from its features alone.

use sinew_layers::{
    Initializer, Model, Pass, Value, chain, concatenate, hash_embed, list2ragged, maxout, ragged2list, with_array,
};
use sinew_ops_core::{Error, Result, Tensor};

use super::{Architecture, Input, with_saved_dropout};
use crate::HashMap;
use crate::attribute::Attribute;
use crate::vocabulary::FEATURES;

const NAME: &str = "spacy.MultiHashEmbed.v2";
const MAX_ATTRS: usize = 100;

/// The name of the layer that reads word vectors.
pub(crate) const STATIC_VECTORS: &str = "static_vectors";

/// The column after the features has each token's row in the table of word vectors, which is the context's `memory`.
const ROW_COLUMN: usize = FEATURES.len();

pub(super) fn multi_hash_embed(width: usize, attrs: &[String], rows: &[usize], vectors: bool) -> Result<Architecture> {
    if attrs.len() > MAX_ATTRS {
        return Err(Error::argument(NAME, "attrs", format_args!("at most {MAX_ATTRS}"), attrs.len()));
    }
    if rows.len() != attrs.len() || rows.is_empty() {
        return Err(Error::argument(NAME, "rows", "a number for each of one or more `attrs`", rows));
    }
    let mut columns = attrs.iter().map(|attr| column_of(attr)).collect::<Result<Vec<_>>>()?;
    let table =
        |(column, &rows)| hash_embed(width, rows, 8 + column as u32).column(column as isize).dropout(0.0).into();
    let tables: Vec<Model> = rows.iter().enumerate().map(table).collect();
    let mut layers = vec![extract_features(attrs, &columns), list2ragged(), with_array(concatenate(tables))];
    if vectors {
        layers = vec![concatenate((chain(layers), static_vectors(width)))];
        columns.push(ROW_COLUMN);
    }
    let mix = maxout(width, 3).inputs(width.saturating_mul(columns.len())).normalize(true).dropout(0.0);
    layers.extend([with_array(mix), ragged2list()]);
    let model = Model::from_fn("multi_hash_embed", move |x, pass| embed_distinct(x, &columns, pass));
    let model = with_saved_dropout(model.with_dim("nO", width).with_children(layers));
    Ok(Architecture { model, input: Input::Features { reach: 0 } })
}

fn column_of(attr: &str) -> Result<usize> {
    Attribute::named(attr).ok().and_then(Attribute::column).ok_or_else(|| {
        let known = FEATURES.map(|feature| feature.to_string()).join(", ");
        Error::argument(NAME, "attrs", format_args!("some of {known}"), attr)
    })
}

/// Picks `attrs` out of matrices that have a column for each of [`FEATURES`].
fn extract_features(attrs: &[String], columns: &[usize]) -> Model {
    let columns: Vec<u32> = columns.iter().map(|&column| column as u32).collect();
    let model = Model::from_fn("extract_features", move |x, pass| {
        let columns = Tensor::from_vec(columns.clone(), [columns.len()], pass.device())?;
        x.map(|features| features.take(&columns, 1))
    });
    model.with_attr("columns", attrs.to_vec())
}

/// Projects each token's word vector.
fn static_vectors(width: usize) -> Model {
    let model = Model::from_fn(STATIC_VECTORS, |x, pass| {
        let table = pass.context().memory.as_ref().ok_or_else(|| Error::invalid("the context has no word vectors"))?;
        let tokens = x.to_ragged()?;
        let rows = tokens.data().narrow(1, ROW_COLUMN, 1)?.flatten(0, 1)?;
        let projected = table.array()?.linear(pass.param("W")?, None)?;
        tokens.with_data(projected.take(&rows, 0)?).map(Value::from)
    });
    model.with_dim("nO", width).with_dim("nM", None).with_param("W", ["nO", "nM"], Initializer::glorot_uniform())
}

/// Runs the children in turn, as a chain would, but once for all tokens that agree in `columns`. That halves the work.
fn embed_distinct(documents: &Value, columns: &[usize], pass: &Pass) -> Result<Value> {
    documents.map_ragged(|batch| {
        let indices = |indices: Vec<u64>| Tensor::from_vec(indices.clone(), [indices.len()], pass.device());
        let keys = batch.data().take(&indices(columns.iter().map(|&column| column as u64).collect())?, 1)?;
        let (firsts, numbers) = number_distinct(&keys.to_vec()?, columns.len());
        let distinct = Value::from([batch.data().take(&indices(firsts)?, 0)?]);
        let vectors = pass.children().try_fold(distinct, |x, child| child.forward(&x))?;
        batch.with_data(vectors.to_ragged()?.data().take(&indices(numbers)?, 0)?)
    })
}

/// Where each distinct row first comes, and for every row, which of those it equals.
fn number_distinct(rows: &[u64], width: usize) -> (Vec<u64>, Vec<u64>) {
    let mut known = HashMap::with_capacity_and_hasher(rows.len() / width, Default::default());
    let mut firsts = Vec::new();
    let mut numbers = Vec::new();
    for (position, row) in (0..).zip(rows.chunks(width)) {
        numbers.push(*known.entry(row).or_insert_with(|| {
            firsts.push(position);
            firsts.len() as u64 - 1
        }));
    }
    (firsts, numbers)
}
