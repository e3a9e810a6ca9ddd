//! Computing once for each distinct row of ids.

use std::collections::BTreeMap;

use sinew_ops_core::Tensor;

use super::init_wrapped;
use crate::layers::embed::column_of;
use crate::layers::expand_window::reach;
use crate::layers::remap_ids::host_ids;
use crate::setting::Setting;
use crate::{Error, Init, Layer, Model, Pass, Result, Value};

const SETTINGS: &[Setting] = &[Setting::of::<isize>("column")];

struct Uniqued;

impl Layer for Uniqued {
    fn forward(&self, x: &Value, pass: &Pass) -> Result<Value> {
        let (rows, layer) = (x.array()?, pass.child(0)?.over(None));
        if rows.len() < 2 {
            return layer.forward(x);
        }
        let ids = host_ids("uniqued", &column_of(rows, pass.attr("column")?)?)?;
        // Rows with one id may differ elsewhere, and the layer may read that too.
        let cells = host_ids("uniqued", &rows.flatten(0, -1)?)?;
        let keys: Vec<_> = ids.iter().zip(cells.chunks(cells.len() / ids.len())).collect();
        let mut first_rows = BTreeMap::new();
        for (&key, row) in keys.iter().zip(0i64..) {
            first_rows.entry(key).or_insert(row);
        }
        let (distinct, first_rows): (Vec<_>, Vec<_>) = first_rows.into_iter().unzip();
        let places = keys.iter().map(|key| distinct.partition_point(|other| other < key) as i64).collect();

        let picked = rows.take(&Tensor::from_vec(first_rows, [distinct.len()], rows.device())?, 0)?;
        layer.forward(&picked.into())?.map_array(|y| y.take(&Tensor::from_vec(places, [ids.len()], y.device())?, 0))
    }

    fn check(&self, model: &Model) -> Result<()> {
        if reach(model)? > 0 {
            return Err(Error::invalid("a window inside `uniqued` would see other rows than its neighbours"));
        }
        Ok(())
    }

    fn init(&self, model: &mut Model, init: &mut Init) -> Result<()> {
        init_wrapped(model, init, init.x(), init.y_for(model.child(0)?))
    }

    fn output_child(&self, _: &Model) -> Option<usize> {
        Some(0)
    }

    fn needs_plain_rows(&self) -> bool {
        true
    }
}

/// Runs a layer once on each distinct row of ids, in the order of `column`, and copies its results to the repeats. It
/// pays for an embedding of words, since most of those in a batch are repeats.
pub fn uniqued(layer: impl Into<Model>, column: isize) -> Model {
    let model = Model::built_in("uniqued", Uniqued, SETTINGS).with_dim("nO", None).with_dim("nI", None);
    model.with_attr("column", column).with_wrapped(layer)
}
