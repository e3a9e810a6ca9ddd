//! A vector for each token, from its features alone.

use sinew_layers::{
    Initializer, Model, Pass, Value, chain, concatenate, hash_embed, list2ragged, maxout, ragged2list, with_array,
};
use sinew_ops_core::{Error, Result, Tensor};

use super::{Architecture, Input, with_saved_dropout};
use crate::attribute::Attribute;
use crate::vocabulary::FEATURES;

const NAME: &str = "spacy.MultiHashEmbed.v2";
const MAX_ATTRS: usize = 100;

/// The name of the layer that reads word vectors.
pub(crate) const STATIC_VECTORS: &str = "static_vectors";

pub(super) fn multi_hash_embed(width: usize, attrs: &[String], rows: &[usize], vectors: bool) -> Result<Architecture> {
    if attrs.len() > MAX_ATTRS {
        return Err(Error::argument(NAME, "attrs", format_args!("at most {MAX_ATTRS}"), attrs.len()));
    }
    if rows.len() != attrs.len() || rows.is_empty() {
        return Err(Error::argument(NAME, "rows", "a number for each of one or more `attrs`", rows));
    }
    let columns = attrs.iter().map(|attr| column_of(attr)).collect::<Result<Vec<_>>>()?;
    let table =
        |(column, &rows)| hash_embed(width, rows, 8 + column as u32).column(column as isize).dropout(0.0).into();
    let tables: Vec<Model> = rows.iter().enumerate().map(table).collect();
    let mut layers = vec![extract_features(attrs, &columns), list2ragged(), with_array(concatenate(tables))];
    if vectors {
        layers = vec![concatenate((chain(layers), static_vectors(width)))];
    }
    let inputs = width.saturating_mul(rows.len() + usize::from(vectors));
    let mix = maxout(width, 3).inputs(inputs).normalize(true).dropout(0.0);
    layers.extend([with_array(mix), ragged2list()]);
    let model = with_saved_dropout(chain(layers).with_dim("nO", width));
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
        let tokens = x.to_ragged()?;
        let projected = word_vectors(pass)?.linear(pass.param("W")?, None)?;
        tokens.with_data(projected.take(&vector_rows(tokens.data())?, 0)?).map(Value::from)
    });
    model.with_dim("nO", width).with_dim("nM", None).with_param("W", ["nO", "nM"], Initializer::glorot_uniform())
}

/// The table of word vectors, which the caller gives as the context's `memory`.
pub(crate) fn word_vectors<'a>(pass: &Pass<'a>) -> Result<&'a Tensor> {
    pass.context().memory.as_ref().ok_or_else(|| Error::invalid("the context has no word vectors"))?.array()
}

/// Each token's row in that table, which is the column after its [`FEATURES`].
pub(crate) fn vector_rows(features: &Tensor) -> Result<Tensor> {
    features.narrow(1, FEATURES.len(), 1)?.flatten(0, 1)
}
