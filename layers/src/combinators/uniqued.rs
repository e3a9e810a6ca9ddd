//! Computing once for each distinct id.

use std::collections::BTreeMap;

use sinew_ops_core::Tensor;

use super::init_wrapped;
use crate::layers::embed::column_of;
use crate::layers::remap_ids::host_ids;
use crate::{Init, Layer, Model, Pass, Result, Value};

struct Uniqued;

impl Layer for Uniqued {
    fn forward(&self, x: &Value, pass: &Pass) -> Result<Value> {
        let (rows, layer) = (x.array()?, pass.child(0)?);
        if rows.len() < 2 {
            return layer.forward(x);
        }
        let ids = host_ids("uniqued", &column_of(rows, pass.attr("column")?)?)?;
        let mut first_rows = BTreeMap::new();
        for (&id, row) in ids.iter().zip(0i64..) {
            first_rows.entry(id).or_insert(row);
        }
        let (distinct, first_rows): (Vec<_>, Vec<_>) = first_rows.into_iter().unzip();
        let places = ids.iter().map(|id| distinct.partition_point(|other| other < id) as i64).collect();

        let picked = rows.take(&Tensor::from_vec(first_rows, [distinct.len()], rows.device())?, 0)?;
        layer.forward(&picked.into())?.map_array(|y| y.take(&Tensor::from_vec(places, [ids.len()], y.device())?, 0))
    }

    fn init(&self, model: &mut Model, init: &mut Init) -> Result<()> {
        init_wrapped(model, init, init.x(), init.y_for(model.child(0)?))
    }

    fn output_child(&self, _: &Model) -> Option<usize> {
        Some(0)
    }
}

/// Runs a layer on the first row with each distinct id in `column`, and copies its results to the other rows. It
/// pays for an embedding of words, since most of those in a batch are repeats.
pub fn uniqued(layer: impl Into<Model>, column: isize) -> Model {
    let model = Model::new("uniqued", Uniqued).with_dim("nO", None).with_dim("nI", None);
    model.with_attr("column", column).with_child(layer)
}
