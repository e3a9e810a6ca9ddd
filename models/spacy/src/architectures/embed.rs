//! A vector for each token, from its features alone.

use std::collections::HashMap;

use sinew_layers::{Model, Pass, Value, concatenate, hash_embed, list2ragged, maxout, ragged2list, with_array};
use sinew_ops_core::{Error, Result, Tensor};

use super::{Architecture, Input, with_saved_dropout};
use crate::vocabulary::ATTRIBUTES;

const NAME: &str = "spacy.MultiHashEmbed.v2";
const MAX_ATTRS: usize = 100;

pub(super) fn multi_hash_embed(width: usize, attrs: &[String], rows: &[usize], vectors: bool) -> Result<Architecture> {
    if vectors {
        return Err(Error::invalid(format_args!("{NAME}: this pipeline needs word vectors, which are not supported")));
    }
    if attrs.len() > MAX_ATTRS {
        return Err(Error::argument(NAME, "attrs", format_args!("at most {MAX_ATTRS}"), attrs.len()));
    }
    if rows.len() != attrs.len() || rows.is_empty() {
        return Err(Error::argument(NAME, "rows", "a number for each of one or more `attrs`", rows));
    }
    let tables =
        (0..).zip(rows).map(|(column, &rows)| hash_embed(width, rows, 8 + column as u32).column(column).dropout(0.0));
    let mix = maxout(width, 3).inputs(width.saturating_mul(rows.len())).normalize(true).dropout(0.0);
    let model = Model::from_fn("multi_hash_embed", embed_distinct)
        .with_dim("nO", width)
        .with_child(extract_features(attrs)?)
        .with_child(list2ragged())
        .with_child(with_array(concatenate(tables.map(Model::from).collect::<Vec<_>>())))
        .with_child(with_array(mix))
        .with_child(ragged2list());
    Ok(Architecture { model: with_saved_dropout(model), input: Input::Features { reach: 0 } })
}

/// Picks `attrs` out of matrices that have a column for each of [`ATTRIBUTES`].
fn extract_features(attrs: &[String]) -> Result<Model> {
    let column = |attr: &String| match ATTRIBUTES.iter().position(|known| known.eq_ignore_ascii_case(attr)) {
        Some(column) => Ok(column as u32),
        None => Err(Error::argument(NAME, "attrs", format_args!("some of {}", ATTRIBUTES.join(", ")), attr)),
    };
    let columns = attrs.iter().map(column).collect::<Result<Vec<_>>>()?;
    let model = Model::from_fn("extract_features", move |x, pass| {
        let columns = Tensor::from_vec(columns.clone(), [columns.len()], pass.device())?;
        x.map(|features| features.take(&columns, 1))
    });
    Ok(model.with_attr("columns", attrs.to_vec()))
}

/// Runs the children in turn, as a chain would, but on each distinct token once. That is about half of them.
fn embed_distinct(documents: &Value, pass: &Pass) -> Result<Value> {
    documents.map_ragged(|batch| {
        let features = pass.child(0)?.forward(&batch.data().into())?;
        let (width, features) = (features.array()?.size(1)?, features.array()?.to_vec::<u64>()?);
        let (mut numbers, mut distinct) = (HashMap::with_capacity(batch.lengths().total()), Vec::new());
        let number = |token| {
            *numbers.entry(token).or_insert_with(|| {
                distinct.extend_from_slice(token);
                (distinct.len() / width - 1) as u64
            })
        };
        let rows =
            Tensor::from_vec(features.chunks(width).map(number).collect(), [batch.lengths().total()], pass.device())?;
        let distinct = Value::from([Tensor::from_vec(distinct, [numbers.len(), width], pass.device())?]);
        let vectors = pass.children().skip(1).try_fold(distinct, |x, child| child.forward(&x))?;
        batch.with_data(vectors.to_ragged()?.data().take(&rows, 0)?)
    })
}
